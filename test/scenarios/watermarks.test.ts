/** Tests a broker group in virtual time while its durable watermarks trail its logs. */
import { expect } from "chai";
import { startWithMessages } from "../support/with-messages.js";

describe("trailing watermarks", () => {
  it("a send waits for no watermark, and survives a leader that applied it and then loses it unawares", async () => {
    const { cluster, leader, send, sent } = await startWithMessages();
    const path = [...leader.disk.names.keys()].findLast((name) => name.endsWith(".log"));
    const { lastIndex, logBytes } = leader.store;
    for (const node of cluster.nodes) node.voteFileStalls++;
    await send();
    // The index gets ahead of what the log will keep.
    await cluster.pass(500);
    leader.kill();
    for (const node of cluster.others(leader)) node.powerCut();
    leader.disk.corrupt(path, (bytes) => bytes.subarray(0, logBytes));
    for (const node of cluster.nodes) node.voteFileStalls--;

    await cluster.startNodes([leader]);
    expect([leader.store.lastIndex, leader.store.corruption]).to.deep.equal([lastIndex, []]);
    const [intact] = cluster.others(leader);
    await cluster.startNodes([intact]);
    expect(await cluster.leader()).to.equal(intact);
    await send();
    expect(await cluster.bodies()).to.deep.equal(sent);
    await cluster.pass(500);
    expect(leader.broker.report.appliedIndex).to.equal(intact.broker.report.appliedIndex);
  });
});
