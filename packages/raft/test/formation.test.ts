import { expect } from "chai";
import { Formation } from "../src/index.js";

const members = ["n0", "n1", "n2"];
const forming = (nodeId, storeId = `store-${nodeId}`) => new Formation({ nodeId, storeId }, members);
const answer = (nodeId, askedBy, founding?) => ({ nodeId, storeId: `store-${nodeId}`, askedBy, founding });

function found() {
  const first = forming("n0");
  first.hear(answer("n1", "store-n0"));
  first.hear(answer("n2", "store-n0"));
  return first.outcome(7).founding;
}

describe("raft: forming a group", () => {
  it("waits for every member, and says for whom", () => {
    const first = forming("n0");
    first.hear(answer("n1", "store-n0"));
    expect(first.outcome(7)).to.equal(null);
    expect(first.awaited).to.deep.equal(["n2"]);
  });

  it("is left to the first member", () => {
    const second = forming("n1");
    second.hear(answer("n0", "store-n1"));
    second.hear(answer("n2", "store-n1"));
    expect(second.outcome(7)).to.equal(null);
  });

  it("takes a listed store for a founder, and any other for the replacement of a lost one", () => {
    const founding = found();
    for (const [storeId, recovering] of [
      ["store-n2", false],
      ["replacement", true],
    ]) {
      const node = forming("n2", storeId);
      node.hear(answer("n1", storeId, founding));
      expect(node.outcome(8)).to.deep.equal({ founding, recovering });
    }
  });

  it("ignores answers that were given to a lost store", () => {
    const first = forming("n0", "replacement");
    first.hear(answer("n1", "store-n0"));
    first.hear(answer("n2", "store-n0"));
    expect(first.outcome(8)).to.equal(null);
  });
});
