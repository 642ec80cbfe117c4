/** Tests that a message has one `position` on every path, and that `redriven` marks exactly the redriven ones. */
import { formatPosition } from "@ordomq/protocol";
import { expect } from "chai";
import { backUp } from "../support/backups.js";
import { setUp } from "../support/orders.js";
import { popClientAt } from "../support/pop-client.js";
import { take } from "../support/reading.js";

const topic = "orders";
const positions = (list) => list.map(({ position }) => position);

/** Stores six messages in the only queue, in every way that gives a receipt with a position. */
async function sendEveryWay({ cluster }, round) {
  const producer = cluster.client.producer({ group: "accounts", checkTransaction: () => "unknown" });
  const half = { topic, body: "half", keys: ["all"] };
  const message = (name) => ({ ...half, body: name, orderKey: "k", dedupKey: `${name}-${round}` });
  return cluster.run(
    (async () => {
      const receipts = [await producer.send(message("send"))];
      receipts.push(...(await producer.sendBatch(["one", "two"].map(message))));
      receipts.push(await (await producer.prepare(half)).commit());
      const { messageId } = await producer.prepare(half);
      receipts.push(await cluster.client.admin.commitTransaction({ topic, messageId }));
      receipts.push(await producer.send(message("last")));
      return receipts;
    })(),
  );
}

/** The positions of the queue's first `count` messages, as each way of reading gives them. */
async function readEveryWay({ cluster, join, pull, admin }, count, name) {
  const read = {};
  const group = (path) => ({ group: `${name}-${path}` });
  for (const [path, options] of Object.entries({ push: {}, byKey: { orderly: "key" }, batch: { batchSize: 4 } })) {
    const { got } = await join(`${name}-${path}`, undefined, { ...group(path), ...options });
    await cluster.until(`${path} has all`, () => got.flat().length === count);
    read[path] = got.flat().toSorted((a, b) => a.offset - b.offset);
  }
  for (const readFrom of ["leader", "follower"]) {
    const { consumer } = await pull(`${name}-${readFrom}`, { ...group(readFrom), readFrom, orderly: false });
    read[`pull from ${readFrom}`] = await cluster.run(take(consumer, count));
    read[`readMessages from ${readFrom}`] = await admin("readMessages", { topic, queueId: 0, offset: 0, readFrom });
  }
  const pop = await popClientAt(cluster, `${name}-pop`);
  const receive = { ...group("pop"), receiptId: name, invisibleMs: 60_000, maxMessages: 32, waitMs: 500 };
  read["POP"] = [];
  for (let i = 0; read["POP"].length < count; i++) {
    const receiptId = `${name}-${i}`;
    const { messages } = await cluster.run(pop.call("borrow", { ...receive, receiptId, renewable: false }));
    expect(messages).to.have.length.above(0);
    read["POP"].push(...messages.map(({ delivery }) => delivery));
    const updates = [{ receiptId, action: { $case: "acknowledge", value: true }, reason: "" }];
    await cluster.run(pop.call("settle", { ...group("pop"), updates }));
  }
  read["POP"] = read["POP"]
    .toSorted((a, b) => a.firstOffset - b.firstOffset)
    .map(({ generation, firstOffset }) => ({ position: formatPosition(generation, firstOffset) }));
  const all = await cluster.run(take(cluster.client.readTopic({ topic, follow: false })));
  read["findMessages"] = (await admin("findMessages", { topic, key: "all" })).toSorted((a, b) => a.offset - b.offset);
  read["findMessage"] = [];
  for (const { messageId } of all) read["findMessage"].push(await admin("findMessage", { topic, messageId }));
  return Object.entries({ ...read, readTopic: all }).map(([path, messages]) => [path, positions(messages)]);
}

describe("a message's position", () => {
  it("is the same in its receipt, in a duplicate's and on every way of reading, after a restart and a restore", async () => {
    const fixture = await setUp(1, { slaveReadEnable: true });
    const { cluster } = fixture;
    const receipts = await sendEveryWay(fixture, 1);
    const check = async (when) => {
      const expected = positions(receipts);
      expect(expected, when).to.deep.equal([...new Set(expected)].toSorted());
      for (const [path, read] of await readEveryWay(fixture, receipts.length, when))
        expect(read, `${path}, ${when}`).to.deep.equal(expected);
      const producer = cluster.client.producer();
      const again = (name) => ({ topic, orderKey: "k", body: name, dedupKey: `${name}-1` });
      const duplicates = [await cluster.run(producer.send(again("send")))];
      duplicates.push(...(await cluster.run(producer.sendBatch([again("one"), again("two")]))));
      expect(positions(duplicates.filter(({ duplicate }) => duplicate)), when).to.deep.equal(expected.slice(0, 3));
    };
    await check("fresh");

    for (const node of cluster.nodes) await cluster.run(node.stop());
    await cluster.startNodes(cluster.nodes);
    await check("restarted");

    const restore = await backUp(cluster);
    const lost = await sendEveryWay(fixture, 2);
    await restore();
    receipts.push(...(await sendEveryWay(fixture, 3)));
    expect(receipts[6].offset).to.equal(lost[0].offset);
    expect(receipts[6].position > lost.at(-1).position).to.equal(true);
    await check("restored");
  });

  it("is in the receipt of a send whose first reply was lost, though a resize came before the retry", async () => {
    const { cluster, producer, send } = await setUp(1);
    await send(1);
    const operator = await cluster.connect("operator");
    for (const { name } of cluster.nodes) cluster.block(name, "app");
    const sending = producer.send({ topic, orderKey: "k", body: "unanswered" });
    await cluster.pass(200);
    await cluster.run(operator.admin.resizeTopic({ topic, queues: 4 }));
    cluster.reset("app");
    cluster.heal();
    const { position, messageId } = await cluster.run(sending);
    expect(await cluster.admin("findMessage", { topic, messageId })).to.include({ position, offset: 1 });
  });

  it("is empty for a delayed message until it is due, and then follows those stored meanwhile", async () => {
    const { cluster, send, join, admin } = await setUp(1);
    const [delayed] = await send(1, () => ({ delayMs: 5000, dedupKey: "d" }));
    const { messageId } = delayed;
    expect(positions([delayed, await admin("findMessage", { topic, messageId })])).to.deep.equal(["", ""]);
    await admin("resizeTopic", { topic, queues: 2 });
    const [between] = await send(1, () => ({ queueId: 0 }));
    const { got } = await join("worker");
    await cluster.until("it is due", () => got.length === 2);
    expect(got[1].position > between.position).to.equal(true);
    expect(await admin("findMessage", { topic, messageId })).to.include({ position: got[1].position });
  });
});

describe("`redriven`", () => {
  /** Offset 0 is a dead letter that has been redriven, and offset 1 has not been delivered yet. */
  async function setUpRedriven() {
    const fixture = await setUp(1, { slaveReadEnable: true });
    const { cluster, send, admin } = fixture;
    const receipts = await send(2);
    await admin("resetOffset", { group: "billing", topic, to: "first", createGroup: true });
    await admin("deadLetter", { group: "billing", topic, queueId: 0, offset: 0 });
    await admin("redrive", { group: "billing" });
    for (const node of cluster.nodes) await cluster.run(node.stop());
    await cluster.startNodes(cluster.nodes);
    return { ...fixture, expected: receipts.map(({ position }, offset) => [position, offset === 0]) };
  }
  const marks = (messages) =>
    messages.toSorted((a, b) => a.offset - b.offset).map(({ position, redriven }) => [position, redriven]);

  for (const [path, options] of Object.entries({
    push: {},
    batch: { batchSize: 4 },
    "key order": { orderly: "key" },
  })) {
    it(`is set for ${path}, after a restart and on a retry`, async () => {
      const { cluster, join, expected } = await setUpRedriven();
      const failOnce = (given) => ([given].flat()[0].attempt === 1 ? Promise.reject(new Error("once")) : undefined);
      const { got } = await join("worker", failOnce, { retryDelayMs: 10, ...options });
      await cluster.until("both are retried", () => got.flat().length === 4);
      expect(marks(got.flat())).to.deep.equal(expected.flatMap((mark) => [mark, mark]));
    });
  }

  for (const readFrom of ["leader", "follower"]) {
    it(`is set for a pull from the ${readFrom}, and for no other consumer group`, async () => {
      const { cluster, pull, expected } = await setUpRedriven();
      const read = async (group) =>
        marks(await cluster.run(take((await pull(group, { group, readFrom, orderly: false })).consumer, 2)));
      expect(await read("billing")).to.deep.equal(expected);
      expect(await read("audit")).to.deep.equal(expected.map(([position]) => [position, false]));
    });
  }

  it("is set for POP, and after a restore", async () => {
    const { cluster, expected } = await setUpRedriven();
    const restore = await backUp(cluster);
    await restore();
    const { call } = await popClientAt(cluster, "gateway");
    const receive = { receiptId: "r", invisibleMs: 60_000, renewable: false, maxMessages: 32, waitMs: 500 };
    const { messages } = await cluster.run(call("borrow", receive));
    const received = messages.map(({ delivery: { generation, firstOffset: offset, redriven } }) => ({
      position: formatPosition(generation, offset),
      offset,
      redriven,
    }));
    expect(marks(received)).to.deep.equal(expected);
  });
});
