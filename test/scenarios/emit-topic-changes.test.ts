/** Tests what becomes of a stuck outbox when the topics on either side of it are deleted or moved, in virtual time. */
import { expect } from "chai";
import { bodiesByKey, setUpPipeline } from "../support/pipeline.js";

/** After this long, the name servers have forgotten a broker group that they do not hear from. */
const FORGOTTEN_MS = 130_000;
const isRound = (message) => message?.sourceClusterEpoch !== undefined;

/** "ledger" is on "bank", and there is a third broker group, "stock". */
async function setUp(options = {}) {
  const pipeline = await setUpPipeline(["bank"], options);
  const { cluster, nodes, order, outboxOf } = pipeline;
  const stock = await cluster.startGroup("stock", 1);
  await pipeline.join("relay");
  /** Leaves the messages of some orders in the outbox of "shop", until the returned function is called. */
  const fillOutbox = async (count) => {
    const deliver = cluster.tamper(({ message }) => (isRound(message) && message.source === "shop" ? [] : null));
    await cluster.run(order(count));
    await cluster.pass(1000);
    expect((await outboxOf()).get("ledger").messages).to.equal(2 * count);
    return deliver;
  };
  const takeDown = (...names) => {
    for (const node of names.flatMap((name) => nodes[name])) node.kill();
    return cluster.pass(FORGOTTEN_MS);
  };
  const dropped = () => nodes.shop.flatMap((node) => node.logged(/dropped emitted messages/));
  return { ...pipeline, stock, fillOutbox, takeDown, dropped };
}

describe("an outbox whose broker group misses the deletion of its topic", () => {
  for (const [where, host, down] of [
    ["the same host", "bank", []],
    ["another host", "stock", []],
    ["another host, while the old one is gone", "stock", ["bank"]],
    ["a host that never knew the old one", "fresh", []],
    ["a host that never knew the old one, whose host is gone", "fresh", ["bank"]],
  ] as const) {
    it(`drops the old messages, and keeps those for a new topic on ${where}`, async () => {
      const { cluster, nodes, admin, order, orders, fillOutbox, takeDown, dropped, expectRelayed } = await setUp();
      const deliver = await fillOutbox(3);
      await takeDown("shop", ...down);
      await admin("deleteTopic", { topic: "ledger", force: true });
      if (host === "fresh") await cluster.startGroup("fresh", 1);
      await cluster.createTopic("ledger", { queues: 3, brokerNames: [host] });
      await cluster.startNodes(nodes.shop);
      await cluster.run(order(4));
      await cluster.pass(3000);
      deliver();
      await expectRelayed(orders.slice(3));
      expect(dropped()).to.have.length(1);
      expect(dropped()[0]).to.match(/"messages":6\b/);
    });
  }

  it("keeps what it accepts after the topic is created again, while it still knows only the old one", async () => {
    const { cluster, nodes, stock, admin, order, orders, fillOutbox, outboxOf, expectRelayed } = await setUp();
    const deliver = await fillOutbox(3);
    for (const { name } of nodes.shop)
      for (const other of ["ns0", ...[...nodes.bank, ...stock].map((node) => node.name)])
        cluster.partition(name, other);
    await cluster.pass(FORGOTTEN_MS);
    await admin("deleteTopic", { topic: "ledger" });
    await cluster.createTopic("ledger", { queues: 3, brokerNames: ["bank"] });
    await cluster.pass(2000);
    await cluster.run(order(4));
    await cluster.pass(20_000);
    expect((await outboxOf()).get("ledger").messages).to.equal(14);
    cluster.heal();
    deliver();
    await cluster.pass(40_000);
    await expectRelayed(orders.slice(3));
  });

  it("keeps the messages if the topic's host has missed the deletion too, and still has the topic", async () => {
    const { cluster, nodes, admin, fillOutbox, takeDown, dropped, expectRelayed } = await setUp();
    // "stock" is a host only while the messages are accepted, and is later asked about the deletion that it has seen.
    await admin("resizeTopic", { topic: "ledger", queues: 1, brokerNames: ["stock"] });
    const deliver = await fillOutbox(3);
    await admin("resizeTopic", { topic: "ledger", queues: 0, brokerNames: ["stock"] });
    await admin("updateTopic", { topic: "ledger", perm: 4 });
    deliver();
    await cluster.pass(30_000);
    await takeDown("shop", "bank");
    await admin("deleteTopic", { topic: "ledger", force: true });
    await cluster.startNodes(nodes.shop);
    await cluster.pass(20_000);
    await cluster.startNodes(nodes.bank);
    await cluster.pass(20_000);
    expect(dropped()).to.deep.equal([]);
    await admin("updateTopic", { topic: "ledger", perm: 6 });
    await expectRelayed();
  });
});

describe("an outbox whose topic has the name of a deleted one", () => {
  it("keeps its messages when the topic moves to a host that remembers the deleted one, even if the clocks jump", async () => {
    const { cluster, nodes, admin, fillOutbox, dropped, expectRelayed } = await setUp();
    await admin("deleteTopic", { topic: "ledger" });
    const [fresh] = await cluster.startGroup("fresh", 1);
    await cluster.createTopic("ledger", { queues: 3, brokerNames: ["fresh"] });
    const deliver = await fillOutbox(3);
    for (const { process } of nodes.shop) process.wallSkewMs = 3_600_000;
    await cluster.pass(15_000);
    await admin("resizeTopic", { topic: "ledger", queues: 2, brokerNames: ["bank"] });
    await admin("resizeTopic", { topic: "ledger", queues: 0, brokerNames: ["fresh"] });
    fresh.kill();
    deliver();
    await expectRelayed();
    expect(dropped()).to.deep.equal([]);
  });
});

describe("a broker group whose outbox holds what was emitted for a topic", () => {
  /** The topic "orders" has withdrawn from "shop", where all its messages have expired. */
  async function withdrawn() {
    const pipeline = await setUp({ shop: { fileReservedTime: 0.001, deleteWhen: "*", cleanResourceInterval: 100 } });
    const { cluster, admin, producer, fillOutbox } = pipeline;
    const deliver = await fillOutbox(7);
    await admin("resizeTopic", { topic: "orders", queues: 2, brokerNames: ["stock"] });
    await admin("resizeTopic", { topic: "orders", queues: 0, brokerNames: ["shop"] });
    await cluster.createTopic("filler", { queues: 1, brokerNames: ["shop"] });
    for (const size of [70_000, 70_000, 1])
      await cluster.run(producer.send({ topic: "filler", body: "x".repeat(size) }));
    await cluster.pass(10_000);
    for (const { minOffset, maxOffset } of await admin("topicStatus", { topic: "orders" }))
      expect(minOffset).to.equal(maxOffset);
    const hostsAfter = async (call, options) =>
      (await admin(call, { topic: "orders", ...options })).shards.map(({ brokerName }) => brokerName);
    return { ...pipeline, deliver, hostsAfter };
  }

  it("stays a host of it until that has left, so that the new hosts' emits do not overtake it", async () => {
    const { cluster, order, deliver, hostsAfter, expectRelayed } = await withdrawn();
    for (const queues of [3, 4, 2]) await hostsAfter("resizeTopic", { queues });
    await cluster.run(order(7));
    await cluster.pass(5000);
    expect(bodiesByKey(await cluster.readAll("ledger"))).to.deep.equal({});
    expect(await hostsAfter("resizeTopic", { queues: 2 })).to.deep.equal(["shop", "stock"]);
    deliver();
    await expectRelayed();
    expect(await hostsAfter("resizeTopic", { queues: 2 })).to.deep.equal(["stock"]);
  });

  it("leaves it if the change is forced", async () => {
    const { hostsAfter } = await withdrawn();
    const leave = { brokerNames: ["shop"], readQueues: 0 };
    expect(await hostsAfter("updateTopic", leave)).to.deep.equal(["shop", "stock"]);
    expect(await hostsAfter("updateTopic", { ...leave, force: true })).to.deep.equal(["stock"]);
  });
});
