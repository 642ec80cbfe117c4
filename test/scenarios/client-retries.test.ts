/** Tests the retries and dead letters of client-assigned consumer groups, and their moves to the SDK and to POP. */
import { expect } from "chai";
import { failureOf, seededRandom } from "../support/basics.js";
import { attempts, offsets, range, setUp } from "../support/orders.js";
import { popClientAt } from "../support/pop-client.js";
import { pullClientsAt, RETRY } from "../support/pull-client.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const SETTINGS = { messageDelayLevel: "1s 1s 1s 2s 1h", lockMaxLiveTime: 3000 };
const WAITING = { ...RETRY, waitMs: 1500 };

describe("the retries of a client-assigned consumer group", () => {
  let cluster, send, admin, progress, failOver, join, clientOf;
  before(async () => {
    ({ cluster, send, admin, progress, failOver, join } = await setUp(1, SETTINGS));
    await cluster.createTopic("plain", { queues: 1, order: "normal" });
    await send(6);
    await send(6, () => ({ topic: "plain" }));
    clientOf = await pullClientsAt(cluster);
  });
  const joined = async (group, topic = "plain", fields = {}) => {
    const client = clientOf("a", { group, topic });
    await client.heartbeat(fields);
    await client.pull(0, RETRY);
    return client;
  };
  const letters = async (group) =>
    (await admin("readMessages", { topic: `%DLQ%${group}`, queueId: 0, from: "first" })).length;
  const restart = async () => {
    await cluster.run(Promise.all(cluster.nodes.map((node) => node.stop())));
    await cluster.startNodes(cluster.nodes);
  };

  it("come when they are due, outlive every node, and end with a commit", async () => {
    const client = await joined("retrying");
    for (const _ of range(0, 2)) await client.sendBack(1);
    await client.commit(6);
    await client.sendBack(1);
    expect([await client.offset(), (await client.pull(0, RETRY)).messages]).to.deep.equal([6, []]);
    expect((await progress("retrying"))[0]).to.include({ lag: 1, retrying: 1 });
    expect(attempts((await client.pull(0, WAITING)).messages)).to.deep.equal(["1#2"]);
    await restart();
    expect(attempts((await client.pull(0, RETRY)).messages)).to.deep.equal(["1#2"]);
    for (const _ of range(0, 2)) await client.sendBack(0, RETRY);
    await client.commit(1, RETRY);
    expect((await client.pull(1, WAITING)).messages, "the second retry waits for 2 s").to.deep.equal([]);
    expect(attempts((await client.pull(1, WAITING)).messages)).to.deep.equal(["1#3"]);
    await client.commit(2, RETRY);
    await client.sendBack(1);
    await client.sendBack(1, RETRY);
    expect((await progress("retrying"))[0]).to.include({ consumerOffset: 6, lag: 0 });
  });

  it("are kept for a message that a commit has already passed", async () => {
    const client = await joined("late");
    await client.commit(6);
    await client.sendBack(2);
    expect(attempts((await client.pull(0, WAITING)).messages)).to.deep.equal(["2#2"]);
  });

  it("end in one dead letter, which a redrive brings back", async () => {
    const client = await joined("failing");
    await client.sendBack(0, { maxRetries: 1 });
    await client.pull(0, WAITING);
    for (const _ of range(0, 2)) await client.sendBack(0, { ...RETRY, maxRetries: 1 });
    await client.commit(6);
    for (const _ of range(0, 2)) await client.sendBack(3, { deadLetter: true });
    expect([await letters("failing"), (await progress("failing"))[0].lag]).to.deep.equal([2, 0]);
    await admin("redrive", { group: "failing" });
    // The commit passes the message's earlier entry, which must not finish it.
    await client.commit(1, RETRY);
    expect(attempts((await client.pull(1, WAITING)).messages)).to.deep.equal(["0#1", "3#1"]);
    await client.commit(3, RETRY);
    expect((await progress("failing"))[0].lag).to.equal(0);
  });

  it("show in the track of each message", async () => {
    const client = await joined("tracked", "orders");
    await client.sendBack(0, { delayLevel: 5 });
    await client.sendBack(1, { deadLetter: true });
    await client.commit(3);
    const tracks = [];
    for (const offset of range(0, 4)) {
      const all = await admin("trackMessage", { topic: "orders", queueId: 0, offset });
      const { state, deadLettered } = all.find(({ group }) => group === "tracked");
      tracks.push(deadLettered ? `${state}, as a dead letter` : state);
    }
    expect(tracks).to.deep.equal(["retrying", "done, as a dead letter", "done", "waiting"]);
  });

  it("let an administrator take the message that blocks an orderly client", async () => {
    const client = await joined("blocked", "orders");
    await client.lock(0);
    await client.pull(0);
    await admin("deadLetter", { group: "blocked", topic: "orders", queueId: 0, offset: 0 });
    expect(await client.pull(6)).to.include({ outcome: "moved", nextOffset: 1 });
  });

  it("move to the SDK and back with the consumer group's place, and never reach both", async () => {
    const options = { group: "moving", topic: "plain", orderly: undefined };
    const client = await joined("moving");
    await client.sendBack(1);
    await client.commit(4);
    expect((await failureOf(join("early", undefined, options))).message).to.contain("divide the queues of plain");
    await client.leave();
    const { got, consumer } = await join(
      "sdk",
      ({ offset }) => (offset === 4 ? Promise.reject(new Error()) : 0),
      options,
    );
    await cluster.until("the retry has come", () => offsets(got).includes(1));
    expect(attempts(got.filter(({ offset }) => offset !== 4))).to.deep.equal(["5#1", "1#2"]);
    expect((await client.heartbeat()).problems.join()).to.contain("through the SDK or by POP");
    expect(await failureOf(client.pull(4))).to.include({ code: "GROUP_CONFLICT" });
    expect([await client.offset(), await client.lock(0)]).to.deep.equal([6, []]);
    await cluster.run(consumer.close());
    expect(await client.pull(4)).to.include({ outcome: "moved", nextOffset: 6 });
    await cluster.pass(2000);
    expect(offsets((await client.pull(0, WAITING)).messages)).to.deep.equal([4]);
  });

  it("go to one kind of consumer if both start at once", async () => {
    for (const serial of range(0, 6)) {
      const subject = { group: `racing-${serial}`, topic: "plain" };
      const client = clientOf("a", subject);
      await client.heartbeat({ subscriptions: [], push: false });
      const receive = { receiptId: "r", invisibleMs: 9000, maxMessages: 1, waitMs: 300 };
      const calls = [
        client.start("lockQueues", { queues: [{ topic: "plain", queueId: 0 }] }).then(({ locked }) => locked.length),
        client.start("borrow", receive).then(
          ({ messages }) => messages.length,
          () => 0,
        ),
      ];
      const got = await cluster.run(Promise.all(calls));
      expect(got).to.have.members([0, 1]);
    }
  });

  it("stay in order when an orderly consumer group moves", async () => {
    const options = { group: "ordered", topic: "plain", orderly: undefined };
    const client = await joined("ordered");
    await client.lock(0);
    await client.commit(2);
    await client.leave();
    expect((await failureOf(join("locked-out", undefined, options))).message).to.contain("lock on queue 0");
    await cluster.pass(3500);
    const { got, consumer } = await join("orderly", () => Promise.reject(new Error()), options);
    await cluster.until("it is retried", () => got.length >= 2);
    await cluster.run(consumer.close());
    expect(new Set(offsets(got))).to.deep.equal(new Set([2]));
    await client.heartbeat();
    expect(offsets((await client.pull(await client.offset())).messages)).to.deep.equal(range(2, 6));
    expect((await client.pull(0, WAITING)).messages).to.deep.equal([]);
  });

  it("wait for what POP receivers have in flight, and leave out what those have acknowledged", async () => {
    const subject = { group: "popping", topic: "plain" };
    const pop = await popClientAt(cluster, "gateway");
    const got = await cluster.run(pop.receive("one", { ...subject, maxMessages: 3, invisibleMs: 8000 }));
    await cluster.run(pop.update(got[1], { $case: "acknowledge", value: true }, subject));
    const client = await joined("popping", "plain", { push: false });
    await cluster.pass(6000);
    expect(await failureOf(client.pull(0))).to.include({ code: "GROUP_CONFLICT" });
    await cluster.pass(2500);
    expect(await client.offset()).to.equal(0);
    expect(offsets([...(await client.pull(0)).messages, ...(await client.pull(1)).messages])).to.deep.equal([
      0, 2, 3, 4, 5,
    ]);
    expect(await failureOf(cluster.run(pop.receive("two", subject)))).to.include({ code: "GROUP_CONFLICT" });
  });

  it("can be imported with the offsets, again and again, until a client joins", async () => {
    const client = clientOf("a", { group: "imported", topic: "plain" });
    const place = (offset) => ({ offsets: [{ queueId: 0, offset }], replacesRetries: true });
    const retries = (...pending) => ({
      retries: pending.map((offset) => ({ queueId: 0, offset, failures: 4, dueAtMs: 1 })),
    });
    for (const fields of [place(5), retries(0), place(4), retries(1, 2), retries(1, 2)])
      await client.call("importProgress", fields);
    expect((await failureOf(client.call("importProgress", place(7)))).message).to.contain("from 0 to before 6");
    const late = await failureOf(client.call("importProgress", { ...place(0), sessionId: "ended" }));
    expect(late).to.include({ code: "SESSION_EXPIRED" });
    await client.heartbeat({ start: "from_last" });
    expect(await client.pull(6)).to.include({ outcome: "moved", nextOffset: 4 });
    expect(attempts((await client.pull(0, RETRY)).messages)).to.deep.equal(["1#5", "2#5"]);
    expect(await failureOf(client.call("importProgress", place(0)))).to.include({ code: "GROUP_CONFLICT" });
  });

  it("are refused at their bound, so that the client keeps the message (long)", async () => {
    await cluster.createTopic("flood", { queues: 1, order: "normal" });
    await send(10_001, () => ({ topic: "flood" }));
    const client = clientOf("a", { group: "flooded", topic: "flood" });
    const retries = range(0, 10_000).map((offset) => ({ queueId: 0, offset, failures: 1, dueAtMs: 1 }));
    await client.call("importProgress", { retries });
    await client.heartbeat();
    expect(await failureOf(client.sendBack(10_000))).to.include({ code: "LIMIT_EXCEEDED" });
    expect(await client.pull(0, RETRY)).to.include({ nextOffset: 32, end: 4096 });
    await client.commit(32, RETRY);
    await client.sendBack(10_000);
    expect((await progress("flooded"))[0]).to.include({ lag: 10_001 - 32 });
  });

  it("lose no message under random failures, repeats, lost commits and elections (long)", async () => {
    const random = seededRandom(1);
    await cluster.createTopic("random", { queues: 1, order: "normal" });
    await send(60, () => ({ topic: "random" }));
    const client = await joined("random", "random");
    const [handled, next] = [new Set(), { random: 0, "": 0 }];
    for (let round = 0; round < 200 && (await progress("random"))[0].lag > 0; round++) {
      if (round % 20 === 7) await failOver();
      const topic = round % 2 ? "" : "random";
      if (random() < 0.2) next[topic] = await client.offset({ topic });
      const { messages, nextOffset } = await client.pull(next[topic], { topic, maxMessages: 8, waitMs: 200 });
      for (const { offset, retryOffset = offset } of messages) {
        const sendBacks = Math.floor(random() * 4) - 1;
        if (sendBacks <= 0) handled.add(offset);
        for (const _ of range(0, sendBacks)) await client.sendBack(retryOffset, { topic, delayLevel: 1 });
      }
      next[topic] = nextOffset;
      if (random() < 0.7) await client.commit(nextOffset, { topic });
    }
    expect([handled.size, (await progress("random"))[0].lag]).to.deep.equal([60, 0]);
  });
});

describe("the pending retries of all client-assigned consumer groups (long)", () => {
  it("are bounded, so that they fit in a checkpoint, and may still fail again or become dead letters", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1 });
    await cluster.createTopic("orders", { queues: 1, order: "normal" });
    const producer = cluster.client.producer();
    await cluster.run(Promise.all(range(0, 10_000).map(() => producer.send({ topic: "orders", body: "" }))));
    const clientOf = await pullClientsAt(cluster);
    const retries = range(0, 10_000).map((offset) => ({ queueId: 0, offset, failures: 1, dueAtMs: 1 }));
    for (const i of range(0, 50)) await clientOf("a", { group: `full-${i}` }).call("importProgress", { retries });
    const [client, full] = [clientOf("a"), clientOf("a", { group: "full-0" })];
    expect((await failureOf(client.sendBack(0))).message).to.contain("at most 500000 pending retries");
    await full.sendBack(0, { earlierFailures: 1 });
    await full.sendBack(1, { earlierFailures: 1, deadLetter: true });
    await cluster.pass(1000);
    await client.sendBack(0);
    expect(await failureOf(client.sendBack(1))).to.include({ code: "LIMIT_EXCEEDED" });
  });
});
