/** Tests log entries that hold the sends and acks of a whole turn, and how batches are read out of them. */
import { expect } from "chai";
import { read } from "../../packages/broker/src/storage/lookups.js";
import { bodies, range, setUp } from "../support/orders.js";

const topic = "orders";
const QUEUES = 40;
const SETTINGS = { scrubBytesPerSecond: 0, mappedFileSizeCommitLog: 4 * 1024 * 1024 };
const bodyOf = (i) => `message ${i} `.padEnd(1000, ".");

/** Sends one message to each queue, in one turn. */
async function sendToAll(settings = {}, fieldsOf = (_i) => ({})) {
  const fixture = await setUp(QUEUES, { ...SETTINGS, ...settings });
  await fixture.cluster.pass(1000);
  await fixture.send(1, () => ({ queueId: 0, body: "first" }));
  const { store } = await fixture.cluster.leader();
  const before = store.lastIndex;
  const receipts = await fixture.send(QUEUES, (i) => ({ queueId: i, body: bodyOf(i), ...fieldsOf(i) }));
  return { ...fixture, receipts, entries: store.lastIndex - before };
}

/** Restarts every node, so that nothing is in memory, and counts what the new leader reads from its log. */
async function restartAll(cluster) {
  for (const node of cluster.nodes) await cluster.run(node.stop());
  await cluster.startNodes(cluster.nodes);
  const leader = await cluster.leader();
  const [path, file] = [...leader.disk.names].find(([name]) => name.endsWith("1.log"));
  const reads = [];
  const readFile = file.read.bind(file);
  file.read = (position, length) => reads.push(length) && readFile(position, length);
  return { leader, path, reads };
}

describe("entries that hold many operations", () => {
  it("take one turn's sends to all queues, but only once every member can apply them", async () => {
    expect((await sendToAll()).entries).to.equal(1);
    expect((await sendToAll({ maxLogFormat: 4 })).entries).to.equal(QUEUES);
  });

  it("take sends with dedup keys too, and store a key that two of their batches have only once", async () => {
    expect((await sendToAll({}, (i) => ({ dedupKey: `once-${i}` }))).entries).to.equal(1);
    const { cluster, receipts } = await sendToAll({}, (i) => ({ dedupKey: `once-${i % 30}` }));
    const ids = receipts.map(({ messageId }) => messageId);
    expect(ids.slice(30)).to.deep.equal(ids.slice(0, 10));
    expect(await cluster.bodies()).to.have.members(["first", ...range(0, 30).map(bodyOf)]);
  });

  it("take two dedup keys that have the same hash as different keys, in one batch or in two", async () => {
    // These two words have the same CRC-32.
    const keys = ["plumless", "buckeroo"];
    for (const queueOf of [() => 0, (i) => i]) {
      const { cluster, send } = await setUp(2, SETTINGS);
      await send(2, (i) => ({ queueId: queueOf(i), body: keys[i], dedupKey: keys[i] }));
      expect(await cluster.bodies()).to.have.members(keys);
    }
  });

  it("leave each message to be found by its id, and by a key that it shares with other queues", async () => {
    const { admin, receipts } = await sendToAll({}, () => ({ keys: ["invoice", "invoice"] }));
    expect(bodies(await admin("findMessages", { topic, key: "invoice", max: 100 }))).to.deep.equal(
      range(0, QUEUES).map(bodyOf),
    );
    for (const receipt of [receipts[0], receipts.at(-1)])
      expect(await admin("findMessage", { topic, messageId: receipt.messageId })).to.include(receipt);
  });

  it("are not read whole for one queue, and are read once for all", async () => {
    const { cluster, admin } = await sendToAll();
    const { reads } = await restartAll(cluster);
    const readQueue = async (queueId) => bodies(await admin("readMessages", { topic, queueId, offset: 0, max: 1 }));
    expect(await readQueue(20)).to.deep.equal([bodyOf(20)]);
    expect(Math.max(...reads)).to.be.within(1000, 2000);
    for (const queueId of range(1, QUEUES)) expect(await readQueue(queueId)).to.deep.equal([bodyOf(queueId)]);
    expect(reads.length).to.be.below(QUEUES / 2);
  });

  it("are read about once when a thousand queues drain a backlog that is larger than the cache (long)", async () => {
    const [queues, waves] = [1000, 60];
    const { cluster, send, join } = await setUp(queues, { ...SETTINGS, mappedFileSizeCommitLog: 64 * 1024 * 1024 });
    await cluster.pass(1000);
    for (let wave = 0; wave < waves; wave++) await send(queues, (i) => ({ queueId: i, body: bodyOf(i) }));
    const { reads } = await restartAll(cluster);
    const { got } = await join("reader");
    await cluster.until("the backlog is drained", () => got.length === queues * waves);
    expect(reads.reduce((sum, bytes) => sum + bytes) / (queues * waves)).to.be.within(1000, 1200);
  });

  it("are not kept in memory by a reply that has only one of their batches", async () => {
    const { cluster } = await sendToAll();
    const { reader } = (await cluster.leader()).broker;
    const from = { at: { $case: "offset", value: 0 } };
    const { deliveries } = await cluster.run(read(reader, { topic, queueId: 20, from, maxMessages: 1 }));
    expect(deliveries[0].records.toString()).to.include(bodyOf(20));
    expect(deliveries[0].records.buffer.byteLength).to.be.at.most(Buffer.poolSize);
  });

  it("give out no batch that is corrupt on the disk, and the node is repaired", async () => {
    const { cluster, admin } = await sendToAll();
    const { leader, path } = await restartAll(cluster);
    leader.disk.corrupt(path, (bytes) => ((bytes[bytes.indexOf("message 20 ") + 100] ^= 1), bytes));
    expect(bodies(await admin("readMessages", { topic, queueId: 20, offset: 0 }))).to.deep.equal([bodyOf(20)]);
    expect(leader.logged(/the log is corrupt/)).to.have.length(1);
  });

  it("are not saved in the index half applied when the node halts", async () => {
    const { cluster, producer } = await sendToAll();
    await cluster.pass(1000);
    await cluster.run(producer.send({ topic, queueId: 0, body: "starts the flush timer" }));
    const leader = await cluster.leader();
    const { lastIndex } = leader.store;
    leader.broker.leaderServices.onEvent = () => {
      throw new Error("a broken invariant");
    };
    // A real process lives on for a moment after the halt, while it unregisters.
    Object.assign(leader, { mayHalt: true, kill: () => {} });
    await cluster.run(Promise.all([1, 2].map((queueId) => producer.send({ topic, queueId, body: "half" }))));
    await cluster.pass(1000);
    const point = JSON.parse(leader.index.pairs.get(Buffer.from("p").toString("hex")).subarray(0, -4));
    expect(point.index).to.be.at.most(lastIndex);
  });

  it("put a small send ahead of another producer's flood of keys", async () => {
    const { cluster, producer } = await setUp(QUEUES, SETTINGS);
    const other = (await cluster.connect("other")).producer();
    await cluster.run(Promise.all([producer, other].map((each) => each.send({ topic, body: "open" }))));
    const keysOf = (i) => range(0, 64).map((key) => `${i}/${key}`);
    let stored = 0;
    const flood = range(0, 800).map((i) =>
      producer.send({ topic, queueId: i % QUEUES, body: "flood", keys: keysOf(i) }).then(() => stored++),
    );
    await cluster.run(flood[0]);
    expect(await cluster.run(other.send({ topic, body: "small" }).then(() => stored))).to.be.below(400);
    await cluster.run(Promise.all(flood));
  });
});
