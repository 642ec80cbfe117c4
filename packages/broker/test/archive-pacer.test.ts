import { expect } from "chai";
import { ArchivePacer } from "../src/replication/archives/archive-pacer.js";

const MIB = 1024 * 1024;

/** Resolves with how long the pacer rests after a step that took `workMs`, in which the log gained `bytes`. */
async function restAfter({ workMs, bytes, isUrgent = false }) {
  let [nowMs, logBytes] = [0, 100 * MIB];
  const after = (ms, action) => {
    nowMs += ms;
    action();
  };
  const pacer = new ArchivePacer({ now: () => nowMs, after, defer: (action) => action() }, () => logBytes);
  await pacer.rest(false);
  expect(nowMs).to.equal(0);
  [nowMs, logBytes] = [workMs, logBytes + bytes];
  await pacer.rest(isUrgent);
  return nowMs - workMs;
}

describe("archiving", () => {
  it("does not rest while nothing is sent, or after the log has shrunk", async () => {
    for (const bytes of [0, -MIB]) expect(await restAfter({ workMs: 10, bytes })).to.equal(0);
  });

  it("rests in proportion to a light load", async () => {
    expect(await restAfter({ workMs: 10, bytes: MIB / 50 })).to.be.closeTo(2, 0.01);
  });

  it("keeps a third of its time under any load, and never rests for long", async () => {
    expect(await restAfter({ workMs: 10, bytes: 100 * MIB })).to.equal(20);
    expect(await restAfter({ workMs: 3_600_000, bytes: 100 * MIB })).to.equal(100);
  });

  it("does not rest while a disk is filling up", async () => {
    expect(await restAfter({ workMs: 10, bytes: MIB, isUrgent: true })).to.equal(0);
  });
});
