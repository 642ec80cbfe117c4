/** Checks the advice that `ordo store verify` gives for a corrupt log. */
import { expect } from "chai";
import { diagnose } from "../src/offline/verify.js";

/**
 * The store of node n0, whose broker group began with the nodes `initial` and has the voters `current`, if those
 * differ.
 */
function adviceFor(initial, current = null, damage = {}) {
  const identity = {
    nodeId: "n0",
    clusterIdentity: { initialMembers: initial.map((nodeId) => ({ nodeId })) },
    lastMembership: current && { index: 9, members: current.map((id) => ({ id, role: "voter" })) },
  };
  return diagnose({ identity, findings: [{ path: "1.log", local: false }], archives: { findings: [] }, ...damage })
    .kind;
}

describe("the advice for a corrupt log", () => {
  it("is a backup if the node is the only voter, however its broker group began", () => {
    expect(adviceFor(["n0"])).to.equal("needsBackup");
    expect(adviceFor(["n0", "n1", "n2"], ["n0"])).to.equal("needsBackup");
  });

  it("is a repair by the leader if there is another voter, also after a forced recovery or on a slave", () => {
    expect(adviceFor(["n0", "n1", "n2"])).to.equal("needsLeader");
    expect(adviceFor(["n0"], ["n0", "n1", "n2"])).to.equal("needsLeader");
    expect(adviceFor(["master"])).to.equal("needsLeader");
  });
});

describe("the advice for a store whose recovery was cut short", () => {
  it("is to complete that, although nothing is corrupt", () => {
    const identity = { nodeId: "an-unfinished-recovery" };
    expect(adviceFor([], null, { identity, findings: [] })).to.equal("unfinishedRecovery");
  });
});

describe("the advice for a damaged archive", () => {
  const damage = (...inBucket) => ({
    findings: [],
    archives: { findings: inBucket.map((isInBucket) => ({ isInBucket })) },
  });

  it("is a copy from the other members, or from a backup if there are none", () => {
    expect(adviceFor(["n0", "n1", "n2"], null, damage(false))).to.equal("archivesFromMembers");
    expect(adviceFor(["n0"], null, damage(true, false))).to.equal("archivesFromBackup");
  });

  it("is a copy from the bucket if that has every damaged file", () => {
    expect(adviceFor(["n0"], null, damage(true, true))).to.equal("archivesFromBucket");
  });
});
