import { expect } from "chai";
import { Bootstrap } from "../src/index.js";

const members = ["n0", "n1", "n2"];
const forming = (nodeId, storeId = `store-${nodeId}`) => new Bootstrap({ nodeId, storeId }, members);
const answer = (nodeId, askedBy, clusterIdentity?) => ({
  nodeId,
  storeId: `store-${nodeId}`,
  askedBy,
  clusterIdentity,
});

function bootstrapped() {
  const first = forming("n0");
  first.onReply(answer("n1", "store-n0"));
  first.onReply(answer("n2", "store-n0"));
  return first.outcome(7).clusterIdentity;
}

describe("raft: bootstrap", () => {
  it("waits for every member, and says for whom", () => {
    const first = forming("n0");
    first.onReply(answer("n1", "store-n0"));
    expect(first.outcome(7)).to.equal(null);
    expect(first.awaitedMembers).to.deep.equal(["n2"]);
  });

  it("is left to the first member", () => {
    const second = forming("n1");
    second.onReply(answer("n0", "store-n1"));
    second.onReply(answer("n2", "store-n1"));
    expect(second.outcome(7)).to.equal(null);
  });

  it("takes a listed store for an initial member, and any other for the replacement of a lost one", () => {
    const clusterIdentity = bootstrapped();
    for (const [storeId, recovering] of [
      ["store-n2", false],
      ["replacement", true],
    ]) {
      const node = forming("n2", storeId);
      node.onReply(answer("n1", storeId, clusterIdentity));
      expect(node.outcome(8)).to.deep.equal({ clusterIdentity, recovering });
    }
  });

  it("ignores answers that were given to a lost store", () => {
    const first = forming("n0", "replacement");
    first.onReply(answer("n1", "store-n0"));
    first.onReply(answer("n2", "store-n0"));
    expect(first.outcome(8)).to.equal(null);
  });
});
