/** Starts real servers from the sample conf files in configs/. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, until } from "../support/basics.js";
import { startRealLoad } from "../support/load.js";
import { withSamples } from "../support/samples.js";

describe("the conf files in configs/", () => {
  const defer = cleanups();

  for (const [folder, roles, tag] of [
    ["single", "leader", ""],
    ["master-slave", "leader learner", ""],
    ["five-nodes", "follower follower follower follower leader", " (long)"],
    ["two-groups", "follower follower follower follower leader leader", " (long)"],
  ]) {
    it(`${folder} passes ordo check, starts, and carries ordered messages${tag}`, async () => {
      const { files, ordo, startAll } = await withSamples(defer, folder);
      expect((await ordo("check", ...files)).stdout).to.match(/OK, with 0 warnings.\n$/);
      const client = await startAll();
      const { shards } = await client.admin.createTopic({ topic: "orders", queues: 2, order: "strict" });
      const load = await startRealLoad(defer, client);
      await load.finish();
      expect(load.places.size).to.equal(2 * shards.length);
      expect(
        (await client.admin.clusterList())
          .map(({ role }) => role)
          .toSorted()
          .join(" "),
      ).to.equal(roles);
    });
  }

  it("three-machines passes ordo secure and ordo check, which finds each slip between a group's files", async () => {
    const { cwd, files, ordo } = await withSamples(defer, "three-machines");
    expect((await ordo("check", ...files)).stdout).to.match(/OK, with 0 warnings.\n$/);
    expect((await ordo("secure", ...files)).stdout).to.contain("for 192.0.2.10, 192.0.2.11, 192.0.2.12, localhost");
    const path = join(cwd, files[1]);
    writeFileSync(path, `${readFileSync(path, "utf8")}dLegerSelfId=n0\n`);
    const { code, stdout } = await ordo("check", ...files, "missing.conf");
    expect(stdout)
      .to.match(/error: \S+n0.conf and \S+n1.conf are each node n0 of broker-a/)
      .and.to.contain("error: cannot read missing.conf");
    expect(code).to.equal(1);
  });
});

describe("the 3-node group in configs/, under strict-order load", () => {
  const defer = cleanups();
  const confOf = (nodeId) => `configs/broker-${nodeId}.conf`;
  const caughtUp = (client, nodeId) =>
    until(`${nodeId} has caught up`, async () => {
      const [{ members }] = await client.admin.raftStatus();
      return members.some(
        (each) =>
          each.nodeId === nodeId && each.role !== "learner" && each.reachable && each.matchIndex > 0 && each.lag < 20,
      );
    });

  it("has all three nodes replaced, one by one, with no failed send (long)", async () => {
    const { cwd, onFreePorts, ordo, start, stop, startAll } = await withSamples(defer);
    const client = await startAll();
    await client.admin.createTopic({ topic: "orders", queues: 4, order: "strict" });
    const load = await startRealLoad(defer, client);
    for (const i of [0, 1, 2]) {
      const fresh = `n${i + 3}`;
      const ports = await onFreePorts(`-a 127.0.0.1:3000${i} --listenPort 3100${i}`);
      const added = await ordo("admin", "addNode", "-i", fresh, ...ports.split(" "), "--store", `data/${fresh}`);
      writeFileSync(join(cwd, confOf(fresh)), added.stdout);
      await start(confOf(fresh));
      await caughtUp(client, fresh);
      const removed = await ordo("admin", "removeNode", "-i", `n${i}`);
      expect(removed.code, removed.stderr).to.equal(0);
      expect((await stop(confOf(`n${i}`))).code).to.equal(0);
      await load.progresses();
    }
    await load.finish();
    expect((await client.admin.clusterList()).map(({ nodeId }) => nodeId)).to.deep.equal(["n3", "n4", "n5"]);
    const queues = await client.admin.topicStatus({ topic: "orders" });
    expect(queues.reduce((sum, { maxOffset }) => sum + maxOffset, 0)).to.equal(load.sent);
  });

  it("goes through a rolling restart with no failed send (long)", async () => {
    const { start, stop, startAll } = await withSamples(defer);
    const client = await startAll();
    await client.admin.createTopic({ topic: "orders", queues: 4, order: "strict" });
    const load = await startRealLoad(defer, client);
    await stop("configs/namesrv.conf");
    await start("configs/namesrv.conf");
    for (const nodeId of ["n0", "n1", "n2"]) {
      expect((await stop(confOf(nodeId))).code).to.equal(0);
      await load.progresses();
      await start(confOf(nodeId));
      await caughtUp(client, nodeId);
    }
    await load.finish();
  });
});
