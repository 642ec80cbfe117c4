/** Tests the choice of a queue, atomic batches and dedup keys, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { bodies, offsets, range, setUp } from "../support/orders.js";

const tally = (receipts, field) => {
  const counts = {};
  for (const receipt of receipts) counts[receipt[field]] = (counts[receipt[field]] ?? 0) + 1;
  return counts;
};

describe("sending: the choice of a queue", () => {
  /** The normal topic "wide" has two queues on each of "shop" and "west". */
  async function twoGroups() {
    const scene = await setUp();
    const west = scene.cluster.addGroup("west", 1);
    await scene.cluster.startNodes(west);
    await scene.cluster.pass(100);
    await scene.cluster.createTopic("wide", { queues: 2, order: "normal" });
    const sendWide = (count, fieldsOf = (_i) => ({})) => scene.send(count, (i) => ({ topic: "wide", ...fieldsOf(i) }));
    return { ...scene, west, sendWide };
  }

  it("unordered sends spread evenly, avoid a group while it is down, and return to it", async () => {
    const { cluster, west, sendWide } = await twoGroups();
    const spread = await sendWide(40);
    expect([tally(spread, "brokerName"), tally(spread, "queueId")]).to.deep.equal([
      { shop: 20, west: 20 },
      { 0: 20, 1: 20 },
    ]);
    west[0].kill();
    await cluster.pass(10);
    expect(tally(await sendWide(40), "brokerName")).to.deep.equal({ shop: 40 });
    const beganAtMs = cluster.nowMs;
    await sendWide(40);
    expect(cluster.nowMs - beganAtMs, "new sends wait for nothing").to.be.below(50);
    await cluster.startNodes(west);
    await cluster.pass(2000);
    expect(tally(await sendWide(40), "brokerName")).to.deep.equal({ shop: 20, west: 20 });
  });

  it("a send that may have reached a group never moves to another", async () => {
    const { cluster, west, producer, sendWide } = await twoGroups();
    await sendWide(4);
    const undo = cluster.block(west[0].name, "app");
    const sends = range(0, 4).map((i) => producer.send({ topic: "wide", body: `doubtful ${i}` }));
    await cluster.pass(5000);
    undo();
    expect(tally(await cluster.run(Promise.all(sends)), "brokerName")).to.deep.equal({ shop: 2, west: 2 });
    expect(await cluster.bodies("wide")).to.have.length(8);
  });

  it("a normal topic's key keeps its queue, moves while its group is down, and then returns", async () => {
    const { cluster, west, sendWide } = await twoGroups();
    const places = async () =>
      (await sendWide(20, (i) => ({ orderKey: `k${i}` }))).map(({ brokerName, queueId }) => `${brokerName}/${queueId}`);
    const home = await places();
    expect(new Set(home).size).to.equal(4);
    west[0].kill();
    await cluster.pass(10);
    const away = await places();
    expect(
      away.filter((place, i) => !place.startsWith("shop") || (home[i].startsWith("shop") && place !== home[i])),
    ).to.deep.equal([]);
    await cluster.startNodes(west);
    await cluster.pass(2000);
    expect(await places()).to.deep.equal(home);
  });

  it("goes to a chosen queue, and says what is wrong with a choice", async () => {
    const { sendWide, send } = await twoGroups();
    expect((await sendWide(1, () => ({ brokerName: "west", queueId: 1 })))[0]).to.include({
      brokerName: "west",
      queueId: 1,
    });
    for (const [fields, words] of [
      [{ topic: "wide", queueId: 1 }, "needs a brokerName"],
      [{ topic: "wide", brokerName: "west", queueId: 2 }, 'has no queue 2 on "west"'],
      [{ queueId: 0, orderKey: "k" }, "a queueId would take a message out of its orderKey's order"],
    ]) {
      const error = await failureOf(send(1, () => fields));
      expect(error).to.include({ code: "INVALID_ARGUMENT", outcome: "refused" });
      expect(error.message).to.contain(words);
    }
  });

  it("refuses a batch whose dedup keys would not meet their earlier copies", async () => {
    const { cluster, producer } = await twoGroups();
    const batchOf = (fields) => ["a", "b"].map((dedupKey) => ({ topic: "wide", body: "", dedupKey, ...fields }));
    expect((await cluster.run(failureOf(producer.sendBatch(batchOf({}))))).message).to.contain(
      "needs an orderKey or a queue",
    );
    await cluster.run(producer.sendBatch(batchOf({ orderKey: "k" })));
    expect(await cluster.run(producer.send(batchOf({ orderKey: "k" })[1]))).to.include({ duplicate: true });
  });

  it("lists a producer group's instances", async () => {
    const { cluster, admin } = await setUp();
    await cluster.run(
      cluster.client.producer({ group: "checkout", instance: "web-1" }).send({ topic: "orders", body: "" }),
    );
    expect((await admin("connections", { group: "checkout" })).producers).to.deep.equal([
      { instance: "web-1", brokerName: "shop", checksTransactions: false },
    ]);
  });
});

describe("sending: atomic batches", () => {
  const batchOf = (count, fields = {}) => range(0, count).map((i) => ({ topic: "orders", body: `${i}`, ...fields }));

  it("one whose ack is lost is stored once, side by side in one queue, however large", async () => {
    const { cluster, producer, send } = await setUp(4);
    await send(4);
    const leader = await cluster.leader();
    cluster.block(leader.name, "app");
    const sending = producer.sendBatch(batchOf(1000, { body: "x".repeat(600) }));
    await cluster.pass(100);
    leader.kill();
    const receipts = await cluster.run(sending);
    expect([offsets(receipts), Object.values(tally(receipts, "queueId"))]).to.deep.equal([range(1, 1001), [1000]]);
    expect(await cluster.readAll()).to.have.length(1004);
  });

  it("one bad message stores none of them, and blocks their key", async () => {
    const { cluster, producer } = await setUp(1, { maxMessageSize: 1000 });
    for (const [orderKey, odd, code] of [
      ["a", { body: "x".repeat(1001) }, "MESSAGE_TOO_LARGE"],
      ["b", { body: 17 }, "INVALID_ARGUMENT"],
      ["c", { orderKey: "other" }, "INVALID_ARGUMENT"],
      ["e", { keys: range(0, 65).map(String) }, "MESSAGE_TOO_LARGE"],
      ["d", { delayMs: 5 }, "INVALID_ARGUMENT"],
    ]) {
      const batch = [...batchOf(2, { orderKey }), { ...batchOf(1, { orderKey })[0], ...odd }];
      expect(await cluster.run(failureOf(producer.sendBatch(batch)))).to.include({ code, outcome: "refused" });
      expect((await cluster.run(failureOf(producer.send(batch[0])))).code).to.equal("KEY_BLOCKED");
    }
    expect(await cluster.bodies()).to.deep.equal([]);
  });
});

describe("sending: dedup keys", () => {
  it("a message that a restarted application sends again is stored once, through a failover and a lost index", async () => {
    const { cluster, send, failOver } = await setUp(4);
    const fieldsOf = (i) => ({ dedupKey: `payment-${i}` });
    const first = await send(5, fieldsOf);
    await failOver();
    for (const node of cluster.nodes) {
      node.kill();
      await node.index.wipe();
    }
    await cluster.startNodes(cluster.nodes);
    const producer = (await cluster.connect("restarted")).producer();
    const again = await cluster.run(
      Promise.all(range(0, 6).map((i) => producer.send({ topic: "orders", body: `${i}`, ...fieldsOf(i) }))),
    );
    expect(again.slice(0, 5)).to.deep.equal(first.map((receipt) => ({ ...receipt, duplicate: true })));
    expect(await cluster.bodies()).to.have.members(range(0, 6).map(String));
  });

  it("copies that are in flight together, from one producer or two, are stored once", async () => {
    const { cluster, producer } = await setUp(4);
    const producers = [producer, producer, cluster.client.producer()];
    const receipts = await cluster.run(
      Promise.all(producers.map((each) => each.send({ topic: "orders", body: "", dedupKey: "k" }))),
    );
    expect([tally(receipts, "duplicate").true, Object.values(tally(receipts, "messageId"))]).to.deep.equal([2, [3]]);
    expect(await cluster.bodies()).to.have.length(1);
  });

  it("a duplicate in the middle of a key's messages leaves the others in order, with true receipts", async () => {
    const { cluster, send } = await setUp();
    await send(1, () => ({ orderKey: "k", dedupKey: "1", body: "early" }));
    expect(offsets(await send(3, (i) => ({ orderKey: "k", dedupKey: `${i}` })))).to.deep.equal([1, 0, 2]);
    expect(bodies(await cluster.readAll())).to.deep.equal(["early", "0", "2"]);
  });

  it("a batch is all new, all duplicate, or refused, and the sends beside it are not affected", async () => {
    const { cluster, producer } = await setUp();
    const message = (body) => ({ topic: "orders", queueId: 0, body, dedupKey: body === "plain" ? undefined : body });
    const batch = (...names) => producer.sendBatch(names.map(message));
    await cluster.run(producer.send(message("v1")));
    const results = await cluster.run(
      Promise.allSettled([
        batch("before"),
        batch("v1", "v2"),
        batch("v1"),
        batch("v1", "plain"),
        batch("v2", "v3"),
        batch("v2", "v3"),
        batch("after"),
      ]),
    );
    const told = ({ value, reason }) =>
      value?.map(({ duplicate }) => (duplicate ? "duplicate" : "new")).join() ?? `${reason.code} ${reason.outcome}`;
    const refused = "PARTLY_DUPLICATE refused";
    expect(results.map(told)).to.deep.equal([
      "new",
      refused,
      "duplicate",
      refused,
      "new,new",
      "duplicate,duplicate",
      "new",
    ]);
    expect(results[1].reason.message).to.contain('1 of the batch\'s 2 messages is stored already (dedupKey "v1")');
    expect(await cluster.bodies()).to.deep.equal(["v1", "before", "v2", "v3", "after"]);
  });

  it("a batch with one dedup key, whose ack is lost, is not taken for a part of itself", async () => {
    const { cluster, producer, send, failOver } = await setUp();
    await send(1);
    for (const node of cluster.nodes) cluster.block(node.name, "app");
    const sent = producer.sendBatch([
      { topic: "orders", body: "a", dedupKey: "a" },
      { topic: "orders", body: "b" },
    ]);
    await cluster.pass(100);
    await failOver();
    cluster.heal();
    expect((await cluster.run(sent)).map(({ offset, duplicate }) => duplicate ?? offset)).to.deep.equal([1, 2]);
  });

  it("a delayed message holds its key until it is cancelled", async () => {
    const { cluster, producer, send } = await setUp();
    const schedule = async (body) => (await send(1, () => ({ body, dedupKey: "k", delayMs: 500 })))[0];
    const first = await schedule("first");
    expect(await schedule("again")).to.deep.equal({ ...first, duplicate: true });
    await cluster.run(producer.cancel("orders", first));
    await schedule("replacement");
    await cluster.pass(600);
    expect(await cluster.bodies()).to.deep.equal(["replacement"]);
  });

  it("a key counts within one topic and dedupWindowMs", async () => {
    const { cluster, send } = await setUp(1, { dedupWindowMs: 5000 });
    const isDuplicate = async (topic) => (await send(1, () => ({ topic, dedupKey: "k" })))[0].duplicate === true;
    expect([await isDuplicate("orders"), await isDuplicate("refunds")]).to.deep.equal([false, false]);
    await cluster.pass(4000);
    expect(await isDuplicate("orders")).to.equal(true);
    await cluster.pass(1500);
    expect([await isDuplicate("orders"), await isDuplicate("orders")]).to.deep.equal([false, true]);
  });
});
