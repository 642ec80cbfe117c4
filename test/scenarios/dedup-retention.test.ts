/** Tests that a dedup key lasts its whole window, however early its segment leaves the log, in virtual time. */
import { expect } from "chai";
import { withShortRetention } from "../support/short-retention.js";
import { range } from "../support/orders.js";
import { queueMapOf, setUpResizing } from "../support/resizing.js";

async function withKeys(settings = {}) {
  const context = await withShortRetention(1, { dedupWindowMs: 200_000, ...settings });
  const { cluster, producer } = context;
  const sendOnce = (dedupKey, fields = {}) =>
    cluster.run(producer.send({ topic: "orders", body: "x", dedupKey, ...fields }));
  return { ...context, sendOnce };
}

describe("a dedup key whose segment has left the log", () => {
  it("gives the first receipt through several trims, and is free after its window", async () => {
    const { cluster, sendOnce, age, startOf, trims } = await withKeys();
    const first = await sendOnce("a");
    for (let round = 0; round < 3; round++) {
      const before = trims();
      await age();
      expect(trims()).to.be.above(before);
      expect(await sendOnce("a")).to.deep.equal({ ...first, duplicate: true });
    }
    expect(await startOf()).to.equal(1);
    await cluster.pass(130_000);
    const second = await sendOnce("a");
    expect(second.offset).to.equal(1);
    await age();
    expect(await sendOnce("a")).to.deep.equal({ ...second, duplicate: true });
  });

  it("is one of thousands that all last", async () => {
    const { send, age, startOf } = await withKeys();
    const first = await send(2500, (i) => ({ dedupKey: `key-${i}` }));
    await age();
    expect(await startOf()).to.equal(2500);
    const again = await send(2500, (i) => ({ dedupKey: `key-${i}` }));
    expect(range(0, 2500).filter((i) => !again[i].duplicate || again[i].offset !== first[i].offset)).to.deep.equal([]);
  });

  it("is known to a new member, which installs a snapshot", async () => {
    const { cluster, sendOnce, age, admin } = await withKeys();
    const first = await sendOnce("a");
    await age();
    const node = await cluster.addMember("n3");
    await cluster.startNodes([node]);
    await cluster.pass(10_000);
    await admin("transferLeader", { nodeId: "n3" });
    expect((await cluster.leader()).name).to.equal(node.name);
    expect(await sendOnce("a")).to.deep.equal({ ...first, duplicate: true });
  });

  it("is known after every node has rebuilt its index", async () => {
    const { cluster, sendOnce, age } = await withKeys();
    const first = await sendOnce("a");
    await age();
    for (const node of cluster.nodes) {
      node.kill();
      await node.index.wipe();
    }
    await cluster.startNodes(cluster.nodes);
    expect(await sendOnce("a")).to.deep.equal({ ...first, duplicate: true });
  });

  it("lasts for a delayed message, pending or released, and not for a cancelled one", async () => {
    const { cluster, producer, sendOnce, age } = await withKeys();
    await cluster.createTopic("later", { queues: 1, order: "normal" });
    const topic = "later";
    await sendOnce("pending", { topic, delayMs: 1_000_000 });
    await sendOnce("released", { topic, delayMs: 1000 });
    const cancelled = await sendOnce("cancelled", { topic, delayMs: 1_000_000 });
    await cluster.run(producer.cancel(topic, cancelled));
    await age();
    await age();
    const duplicates = [];
    for (const key of ["pending", "released", "cancelled"]) duplicates.push((await sendOnce(key, { topic })).duplicate);
    expect(duplicates).to.deep.equal([true, true, undefined]);
  });
});

describe("a dedup key below log format 7", () => {
  it("keeps its segment in the log until its window has passed", async () => {
    const { cluster, sendOnce, age, trims } = await withKeys({ maxLogFormat: 6, dedupWindowMs: 60_000 });
    await sendOnce("a");
    await age();
    expect(trims()).to.equal(0);
    expect((await sendOnce("a")).duplicate).to.equal(true);
    await cluster.until("the log is trimmed", () => trims() > 0, 120_000);
  });
});

describe("a dedup key whose message has expired", () => {
  for (const last of [1, 3]) {
    it(`keeps its broker group a host for its window, through resizes to ${last} queues elsewhere`, async () => {
      const settings = { dedupWindowMs: 60_000, cleanResourceInterval: 500 };
      const { cluster, producer, operate, resize } = await setUpResizing({ queues: 1, settings });
      const sendOnce = () => cluster.run(producer.send({ topic: "orders", orderKey: "k", body: "x", dedupKey: "a" }));
      await operate("updateTopic", { retentionMs: 1000 });
      const first = await sendOnce();
      await cluster.pass(15_000);
      expect((await operate("topicStatus"))[0].minOffset).to.equal(1);
      await resize(1, "stock");
      await resize(0, "shop");
      for (const queues of range(1, last + 1)) await resize(queues, "stock");
      expect(await sendOnce()).to.deep.equal({ ...first, duplicate: true });
      await cluster.pass(60_000);
      expect(queueMapOf(await resize(last, "stock"))).to.deep.equal([`stock ${last}/${last}`]);
    });
  }
});

describe("an updateTopic that takes all of a normal topic's queues from a broker group", () => {
  const topic = "plain";
  async function withDrainedHost() {
    const context = await setUpResizing({ settings: { dedupWindowMs: 60_000 } });
    const { cluster, producer, operate, consume } = context;
    await cluster.createTopic(topic, { queues: 1, order: "normal", brokerNames: ["shop"] });
    const sendOnce = () => cluster.run(producer.send({ topic, body: "x", dedupKey: "a" }));
    const first = await sendOnce();
    await operate("updateTopic", { topic, writeQueues: 1, readQueues: 1, brokerNames: ["stock"] });
    await consume("billing", { topic });
    await cluster.pass(5000);
    const options = { topic, writeQueues: 0, readQueues: 0, brokerNames: ["shop"] };
    const remove = async (force = false) => queueMapOf(await operate("updateTopic", { ...options, force }));
    return { cluster, first, sendOnce, remove };
  }

  it("leaves it one read queue until its dedup keys have passed their window", async () => {
    const { cluster, first, sendOnce, remove } = await withDrainedHost();
    const queueMap = await remove();
    expect(await sendOnce()).to.deep.equal({ ...first, duplicate: true });
    expect(queueMap).to.deep.equal(["shop 0/1", "stock 1/1"]);
    await cluster.pass(60_000);
    expect(await remove()).to.deep.equal(["stock 1/1"]);
  });

  it("removes it at once if it is forced", async () => {
    const { remove } = await withDrainedHost();
    expect(await remove(true)).to.deep.equal(["stock 1/1"]);
  });
});
