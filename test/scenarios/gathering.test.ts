/** Tests the work that gathers for a few milliseconds while nobody waits for it: a follower's applies, and acks. */
import { expect } from "chai";
import { range, setUp } from "../support/orders.js";

const topic = "orders";

/** Sends a message every millisecond, and returns the number of entries that the log gains. */
async function trickle({ cluster, producer }, count) {
  const { store } = await cluster.leader();
  const before = store.lastIndex;
  const sends = [];
  for (const i of range(0, count)) {
    sends.push(producer.send({ topic, body: `${i}` }));
    await cluster.pass(1);
  }
  await cluster.run(Promise.all(sends));
  await cluster.pass(100);
  return store.lastIndex - before;
}

describe("a push consumer that keeps up", () => {
  it("has all its acks committed, in far fewer entries than the sends take", async () => {
    const fixture = await setUp();
    await fixture.send(1);
    const alone = await trickle(fixture, 100);
    await fixture.join("a");
    await fixture.cluster.pass(1000);
    expect((await trickle(fixture, 100)) - alone).to.be.within(1, 15);
    expect((await fixture.progress()).map(({ lag }) => lag)).to.deep.equal([0]);
  });
});

describe("a follower", () => {
  it("applies a trickle of entries in a few runs, and all of them in the end", async () => {
    const { cluster, producer, send } = await setUp();
    await send(1);
    const leader = await cluster.leader();
    const [follower] = cluster.others(leader);
    const seen = new Set();
    for (const i of range(0, 100)) {
      void producer.send({ topic, body: `${i}` });
      await cluster.pass(1);
      seen.add(follower.broker.report.appliedIndex);
    }
    expect(seen.size).to.be.within(2, 7);
    await cluster.pass(500);
    expect(follower.broker.report.appliedIndex).to.equal(leader.store.lastIndex);
  });
});
