/** Tests how long dead letters are kept, and their redrive after the originals have expired, in virtual time. */
import { expect } from "chai";
import { withShortRetention } from "../support/short-retention.js";
import { failureOf } from "../support/basics.js";
import { bodies, failing, never, offsets } from "../support/orders.js";
import { ACK, popClientAt } from "../support/pop-client.js";
import { queueMapOf, setUpResizing } from "../support/resizing.js";

const LETTERS = "%DLQ%billing";
const group = "billing";
const identity = ({ offset, position, storedAtMs, messageId, body }) => [
  offset,
  position,
  storedAtMs,
  messageId,
  `${body}`,
];

/** Three messages of one key, with the tags "t0" to "t2", have become dead letters. */
async function withLetters(settings = {}) {
  const context = await withShortRetention(1, settings);
  const { cluster, send, join } = context;
  for (let i = 0; i < 3; i++) await send(1, () => ({ orderKey: "k", body: `${i}`, tag: `t${i}` }));
  await cluster.pass(1000);
  const { got: originals, consumer } = await join("first", failing, { maxRetries: 0 });
  await cluster.pass(1000);
  await cluster.run(consumer.close());
  expect(offsets(originals)).to.deep.equal([0, 1, 2]);
  const audit = (options = {}, handle?) => join("auditor", handle, { group: "audit", topic: LETTERS, ...options });
  return { ...context, originals, audit };
}

/** The originals have expired too. */
async function withOnlyLetters() {
  const context = await withLetters({ slaveReadEnable: true });
  await context.age();
  expect([await context.startOf(), await context.startOf(LETTERS)]).to.deep.equal([3, 0]);
  return context;
}

describe("a dead letter", () => {
  it("expires once it is consumed, even if that consumer group is then deleted and the nodes restart", async () => {
    const { cluster, audit, admin, age, startOf } = await withLetters();
    const { consumer } = await audit({}, ({ offset }) => (offset === 2 ? failing() : undefined));
    await cluster.pass(500);
    await cluster.run(consumer.close());
    await admin("deleteGroup", { group: "audit", removeOffsets: true });
    await cluster.pass(11_000);
    for (const node of cluster.nodes) node.kill();
    await cluster.startNodes(cluster.nodes);
    await age();
    expect(await startOf(LETTERS)).to.equal(2);
  });

  it("is consumed by an ack with emitted messages", async () => {
    const { audit, age, startOf } = await withLetters();
    await audit({}, ({ body }, { emit }) => emit({ topic: "filler", orderKey: "k", body }));
    await age();
    expect(await startOf(LETTERS)).to.equal(3);
  });

  it("is consumed by a POP receiver's ack, and not by its receive or its filter", async () => {
    const { cluster, age, startOf, admin } = await withLetters();
    const pop = await popClientAt(cluster, "front");
    const subject = { group: "audit", topic: LETTERS };
    const got = await cluster.run(pop.receive("r", { ...subject, filter: { tags: "t0 || t2", sql: "" } }));
    expect(offsets(got)).to.deep.equal([0, 2]);
    await age();
    expect(await startOf(LETTERS)).to.equal(0);
    for (const message of got) await cluster.run(pop.update(message, ACK, subject));
    await age();
    expect(await startOf(LETTERS)).to.equal(1);
    expect(await admin("discardDeadLetters", { group })).to.deep.equal({ discarded: 1 });
  });

  it("is not consumed by a consumer group that began after it, was reset past it or filtered it out", async () => {
    const { cluster, audit, join, admin, age, startOf, progress } = await withLetters();
    await audit({ from: "last" });
    await join("picky", undefined, { group: "picky", topic: LETTERS, tags: "other" });
    await join("stuck", never, { group: "stuck", topic: LETTERS });
    await admin("resetOffset", { group: "stuck", topic: LETTERS, to: "last" });
    await cluster.pass(1000);
    for (const each of ["audit", "picky", "stuck"]) expect((await progress(each))[0].consumerOffset).to.equal(3);
    await age();
    expect(await startOf(LETTERS)).to.equal(0);
    expect(await admin("discardDeadLetters", { group })).to.deep.equal({ discarded: 3 });
  });

  it("expires once it is discarded, and can be redriven until then", async () => {
    const { cluster, admin, age, startOf, originals, join } = await withLetters();
    const discard = async (options) => (await admin("discardDeadLetters", { group, ...options })).discarded;
    const [first, second] = originals.map(({ messageId }) => ({ messageId }));
    expect(await discard({ topic: "filler" })).to.equal(0);
    expect(await discard({ group: "unknown" })).to.equal(0);
    expect([await discard(first), await discard(first), await discard(second)]).to.deep.equal([1, 0, 1]);
    expect(await admin("redrive", { group, ...second })).to.deep.equal({ redriven: 1, left: 0 });
    const { got } = await join("second");
    await age();
    expect(bodies(got)).to.deep.equal(["1"]);
    expect(await startOf(LETTERS)).to.equal(2);
    expect(await discard({ topic: "orders" })).to.equal(1);
    await cluster.pass(2000);
    expect(await startOf(LETTERS)).to.equal(3);
  });

  it("is not taken for settled because an earlier dead-letter topic's letter at its offset was", async () => {
    const { cluster, admin, age, startOf, send, join } = await withLetters();
    await admin("discardDeadLetters", { group });
    await admin("deleteTopic", { topic: LETTERS });
    await send(1, () => ({ orderKey: "k" }));
    await join("second", failing, { maxRetries: 0 });
    await cluster.pass(1000);
    await age();
    expect((await admin("topicStatus", { topic: LETTERS }))[0].maxOffset).to.equal(1);
    expect(await startOf(LETTERS)).to.equal(0);
  });

  it("leaves no trace of consumption or redrive in the state while the log format is below 7", async () => {
    const { cluster, admin, audit } = await withLetters({ maxLogFormat: 6 });
    await audit();
    await cluster.pass(1000);
    expect(await admin("redrive", { group })).to.deep.equal({ redriven: 3, left: 0 });
    const { state } = (await cluster.leader()).broker.reader;
    expect(state.settledLetters.save()).to.deep.equal([]);
    expect(state.subscriptions.ofGroup(group)[0].queues[0].save().letters).to.deep.equal([]);
  });

  it("cannot be discarded while the log format is below 7", async () => {
    const { admin } = await withLetters({ maxLogFormat: 6 });
    expect((await failureOf(admin("discardDeadLetters", { group }))).code).to.equal("UNSUPPORTED_VERSION");
  });
});

describe("a redrive after the original has expired", () => {
  for (const options of [{}, { orderly: "key" }]) {
    it(`gives a push consumer with ${JSON.stringify(options)} the message as it was, and then lets the letter go`, async () => {
      const { cluster, admin, join, originals, startOf, send } = await withOnlyLetters();
      const { got, errors } = await join("second", undefined, options);
      expect(await admin("redrive", { group })).to.deep.equal({ redriven: 3, left: 0 });
      await send(1, () => ({ orderKey: "k" }));
      await cluster.pass(2000);
      expect(offsets(got)).to.deep.equal([0, 1, 2, 3]);
      expect(got.slice(0, 3).map(identity)).to.deep.equal(originals.map(identity));
      for (const message of got.slice(0, 3))
        expect(message).to.include({ redriven: true, attempt: 1, origin: undefined });
      expect(errors).to.deep.equal([]);
      expect(await startOf(LETTERS)).to.equal(3);
    });
  }

  for (const readFrom of ["leader", "follower"]) {
    it(`serves a pull consumer that reads from the ${readFrom}, although the topic has forgotten the generation`, async () => {
      const { cluster, admin, pull, originals, send } = await withOnlyLetters();
      for (const queues of [2, 4]) await admin("resizeTopic", { topic: "orders", queues });
      await send(1, () => ({ queueId: 0 }));
      await admin("redrive", { group });
      const { consumer, errors } = await pull("second", { readFrom, orderly: false });
      await cluster.pass(1000);
      const got = await cluster.run(consumer.poll());
      expect(got.map(({ redriven }) => redriven)).to.deep.equal([true, true, true, false]);
      expect(got.slice(0, 3).map(identity)).to.deep.equal(originals.map(identity));
      expect(errors).to.deep.equal([]);
    });
  }

  it("serves a POP receiver, also with a repeated receive, and each way to a new dead letter works", async () => {
    const { cluster, admin, join, originals, age, startOf } = await withOnlyLetters();
    await admin("updateGroup", { group, maxRetries: 0 });
    await admin("redrive", { group });
    const pop = await popClientAt(cluster, "front");
    const receive = (id) => cluster.run(pop.receive(id, { invisibleMs: 2000, maxMessages: 1 }));
    const [first] = await receive("a");
    expect(await receive("a")).to.deep.equal([first]);
    await cluster.run(pop.deadLetter(first));
    expect(offsets(await receive("b"))).to.deep.equal([1]);
    await admin("deadLetter", { group, topic: "orders", queueId: 0, offset: 2 });
    await cluster.pass(2500);
    expect(await receive("c")).to.deep.equal([]);
    await age();
    expect(await startOf(LETTERS)).to.equal(3);
    expect(await admin("redrive", { group })).to.deep.equal({ redriven: 3, left: 0 });
    const { got } = await join("second");
    await cluster.pass(2000);
    expect(got.map(identity)).to.deep.equal(originals.map(identity));
  });

  it("holds the letter through retries, a reset and a failover, until it is a dead letter again", async () => {
    const { cluster, admin, join, originals, age, startOf, failOver } = await withOnlyLetters();
    await admin("redrive", { group });
    const { got } = await join("second", failing);
    await admin("resetOffset", { group, topic: "orders", to: "first" });
    await age();
    await failOver();
    await age();
    expect(await startOf(LETTERS)).to.equal(0);
    expect(new Set(offsets(got))).to.deep.equal(new Set([0]));
    expect(got.at(-1).attempt).to.be.above(10);
    await admin("updateGroup", { group, maxRetries: 0 });
    await cluster.pass(5000);
    expect(await startOf(LETTERS)).to.equal(3);
    got.length = 0;
    await admin("redrive", { group });
    await cluster.pass(2000);
    expect(got.map(identity)).to.deep.equal(originals.map(identity));
  });

  it("loses nothing when a waived expiry passes over the redriven messages", async () => {
    const { cluster, admin, join, age, startOf, send, progress } = await withLetters();
    await admin("redrive", { group });
    await send(1, () => ({ orderKey: "k" }));
    await admin("updateTopic", { topic: "orders", expireUnacknowledged: true });
    await age();
    expect(await startOf()).to.equal(4);
    const { got } = await join("second");
    await cluster.pass(2000);
    expect(offsets(got)).to.deep.equal([0, 1, 2]);
    expect((await progress())[0].missed).to.equal(1);
  });

  for (const how of ["deleted", "expired by force"]) {
    it(`counts the messages as missed, and unblocks their key, when the dead-letter topic is ${how}`, async () => {
      const { cluster, admin, join, send, progress, age } = await withLetters({ cleanFileForciblyEnable: true });
      await age();
      await admin("redrive", { group });
      await send(1, () => ({ orderKey: "k" }));
      const { got, errors } = await join("second", ({ redriven }) => (redriven ? failing() : undefined));
      await cluster.pass(2000);
      expect(offsets(got)).not.to.include(3);
      if (how === "deleted") await admin("deleteTopic", { topic: LETTERS });
      else for (const { disk } of cluster.nodes) Object.assign(disk, { foreignBytes: 8_600_000, freeBytes: 1_400_000 });
      await cluster.until("the key goes on", () => offsets(got).includes(3));
      expect((await progress())[0]).to.include({ missed: 3 });
      expect(errors.find(({ code }) => code === "MESSAGES_EXPIRED").missed).to.equal(3);
    });
  }

  for (const steps of [
    ["redrive", "resize"],
    ["resize", "redrive"],
  ]) {
    it(`delivers the message of a queue that a resize retires, in the order ${steps.join(", ")}`, async () => {
      const { cluster, admin, join, send, age } = await withShortRetention(2);
      await send(1, () => ({ queueId: 1 }));
      const { consumer } = await join("first", failing, { maxRetries: 0 });
      await cluster.pass(1000);
      await cluster.run(consumer.close());
      await age();
      const resize = () => admin("resizeTopic", { topic: "orders", queues: 1 });
      for (const step of steps) await (step === "resize" ? resize() : admin("redrive", { group }));
      await age();
      const { got } = await join("second");
      await cluster.pass(1000);
      expect(got.map(({ queueId, redriven }) => [queueId, redriven])).to.deep.equal([[1, true]]);
      expect((await resize()).shards[0].readQueues).to.equal(1);
    });
  }

  it("leaves a discarded letter whose retired queue a resize is about to hide", async () => {
    const settings = { cleanResourceInterval: 500 };
    const context = await setUpResizing({ queues: 2, brokerNames: ["shop", "stock"], settings });
    const { cluster, shop, stock, producer, operate, resize, consume } = context;
    await operate("updateTopic", { retentionMs: 1000 });
    const { consumer } = await consume(group, { maxRetries: 0 }, failing);
    await cluster.run(producer.send({ topic: "orders", body: "x", brokerName: "stock", queueId: 1 }));
    await cluster.pass(15_000);
    await cluster.run(consumer.close());
    expect(queueMapOf(await resize(1, "stock"))).to.deep.equal(["shop 2/2", "stock 1/2"]);
    expect(await operate("discardDeadLetters", { group })).to.deep.equal({ discarded: 1 });
    // The broker group "stock" reports that its queue is unused, and gets the change only after the redrive.
    for (const a of shop) for (const b of stock) cluster.delay(a.name, b.name, 300);
    const readQueuesOn = ([node]) => node.broker.reader.state.topics.get("orders").topic.shards[1].readQueues;
    const resizing = context.operator.admin.resizeTopic({ topic: "orders", queues: 1, brokerNames: ["stock"] });
    await cluster.until("the coordinator has the change", () => readQueuesOn(shop) === 1);
    const result = await operate("redrive", { group });
    expect(readQueuesOn(stock)).to.equal(2);
    expect(queueMapOf(await cluster.run(resizing))).to.deep.equal(["shop 2/2", "stock 1/1"]);
    expect(result).to.deep.equal({ redriven: 0, left: 1 });
  });

  it("delivers a discarded letter of a queue that takes sends", async () => {
    const { cluster, admin, join } = await withOnlyLetters();
    await admin("discardDeadLetters", { group });
    expect(await admin("redrive", { group })).to.deep.equal({ redriven: 3, left: 0 });
    const { got } = await join("second");
    await cluster.pass(2000);
    expect(offsets(got)).to.deep.equal([0, 1, 2]);
  });

  it("leaves the letters of a topic that was deleted and created again", async () => {
    const { cluster, admin, join, send } = await withOnlyLetters();
    await admin("deleteTopic", { topic: "orders" });
    await cluster.createTopic("orders", { queues: 1 });
    const { got } = await join("second");
    await send(3, () => ({ orderKey: "k" }));
    await cluster.pass(1000);
    expect(await admin("redrive", { group })).to.deep.equal({ redriven: 0, left: 3 });
    await cluster.pass(1000);
    expect(offsets(got)).to.deep.equal([0, 1, 2]);
  });
});

describe("what is unacknowledged", () => {
  it("is held for a POP consumer group, in flight or not, after its receivers have gone", async () => {
    const { cluster, send, age, startOf } = await withShortRetention();
    for (let i = 0; i < 3; i++) await send(1, () => ({ orderKey: `k${i}` }));
    const pop = await popClientAt(cluster, "front");
    const [first] = await cluster.run(pop.receive("a", { maxMessages: 2, invisibleMs: 1000 }));
    await cluster.run(pop.update(first, ACK));
    await age();
    expect(await startOf()).to.equal(1);
    expect(offsets(await cluster.run(pop.receive("b")))).to.deep.equal([1, 2]);
  });

  it("is held for a broadcasting instance until the instance expires, and its dead letter is held beyond that", async () => {
    const { cluster, send, age, startOf, join, admin } = await withShortRetention(1, {
      broadcastInstanceExpiryMs: 60_000,
    });
    const options = { broadcast: true, maxRetries: 0 };
    await join("a", undefined, { ...options, instance: "a" });
    const { consumer } = await join("b", failing, { ...options, instance: "b" });
    await send(1, () => ({ orderKey: "k" }));
    await cluster.pass(1000);
    await cluster.run(consumer.close());
    await send(1, () => ({ orderKey: "k" }));
    await age();
    expect(await startOf()).to.equal(1);
    await cluster.pass(70_000);
    expect([await startOf(), await startOf(LETTERS)]).to.deep.equal([2, 0]);
    expect(await admin("redrive", { group })).to.deep.equal({ redriven: 0, left: 1 });
  });
});
