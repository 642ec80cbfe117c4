import { expect } from "chai";
import { PendingAcks } from "../src/consumer/pending-acks.js";

describe("PendingAcks", () => {
  let pending;
  beforeEach(() => (pending = new PendingAcks()));

  it("merges acks into ranges, hands each out once, and keeps it until it is committed", () => {
    for (const offset of [5, 3, 4, 9]) pending.acknowledge(offset);
    expect(pending.takeUnsent().ranges).to.deep.equal([3, 6, 9, 10]);
    expect(pending.takeUnsent().ranges).to.deep.equal([]);
    pending.onAcked([3, 6]);
    expect([pending.has(4), pending.has(9), pending.firstAck, pending.empty]).to.deep.equal([false, true, 9, false]);
    pending.onAcked([9, 10]);
    expect([pending.firstAck, pending.empty]).to.deep.equal([Infinity, true]);
  });

  it("hands out again, after a lost connection, only what is not committed", () => {
    for (const offset of [1, 2]) pending.acknowledge(offset);
    for (const offset of [3, 4]) pending.fail({ offset }, 0);
    pending.takeUnsent();
    pending.onAcked([1, 2]);
    pending.onFailed(3);
    pending.markAllUnsent();
    expect(pending.takeUnsent()).to.deep.equal({ ranges: [2, 3], failures: [{ offset: 4 }] });
  });

  it("puts only the later messages of the same ordering group behind a failure, until it is committed", () => {
    pending.fail({ offset: 5 }, 7);
    pending.fail({ offset: 1 }, 0);
    const behind = (orderingGroupId) => [4, 5, 6].filter((offset) => pending.isBehindFailure(offset, orderingGroupId));
    expect([behind(7), behind(8), behind(0)]).to.deep.equal([[6], [], []]);
    pending.onFailed(5);
    expect(behind(7)).to.deep.equal([]);
  });
});
