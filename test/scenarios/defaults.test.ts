/** Tests what producers and consumers do when they are given no options, in virtual time. */
import { LIMITS } from "@ordomq/protocol";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { bodies, failing, never, offsets, range, setUp } from "../support/orders.js";

const UNSET = { orderly: undefined, from: undefined };

async function orderingsOf(admin) {
  const { consumers } = await admin("connections", { group: "billing" });
  return consumers.map(({ topic, orderly }) => `${topic}: ${orderly}`).toSorted();
}

describe("a consumer that sets nothing", () => {
  it("gets what was sent before it ran, each key in order and the keys side by side", async () => {
    const { cluster, send, join, sleep } = await setUp(2);
    await send(300, (i) => ({ orderKey: `key-${i % 10}` }));
    const handled = Object.fromEntries(range(0, 10).map((key) => [`key-${key}`, []]));
    const running = { now: 0, most: 0 };
    const handle = async ({ orderKey, body, attempt }) => {
      running.most = Math.max(running.most, ++running.now);
      await sleep(1 + cluster.random() * 20);
      running.now--;
      if (Number(body) % 37 === 0 && attempt === 1) throw new Error("once");
      handled[orderKey].push(Number(body));
    };
    await join("a", handle, UNSET);
    await cluster.pass(5000);
    expect(Object.values(handled)).to.deep.equal(range(0, 10).map((key) => range(0, 30).map((i) => 10 * i + key)));
    expect(running.most).to.equal(10);
  });

  it("blocks a failing key for good, and gives up a failing message without a key after 16 retries", async () => {
    const { cluster, send, join } = await setUp(1, { messageDelayLevel: "1s" });
    await send(3, (i) => ({ body: ["paid", "shipped", "keyless"][i], orderKey: i < 2 ? "order" : undefined }));
    const { got } = await join("a", failing, UNSET);
    await cluster.pass(25_000);
    const count = (body) => bodies(got).filter((each) => each === body).length;
    expect([count("shipped"), count("keyless")]).to.deep.equal([0, 17]);
    expect(count("paid")).to.be.above(20);
    expect(await cluster.bodies("%DLQ%billing")).to.deep.equal(["keyless"]);
  });

  it("has an ordering for each topic, which follows the topic's order", async () => {
    const { cluster, join, admin } = await setUp();
    await cluster.createTopic("news", { order: "normal" });
    for (const name of "ab") await join(name, undefined, { ...UNSET, topics: ["orders", "news"] });
    expect(await orderingsOf(admin)).to.deep.equal(["news: false", "news: false", "orders: key", "orders: key"]);
    await admin("updateTopic", { topic: "news", order: "strict" });
    await cluster.pass(5000);
    expect(await orderingsOf(admin)).to.deep.equal(["news: key", "news: key", "orders: key", "orders: key"]);
  });

  for (const orderly of [false, true]) {
    it(`keeps a group's orderly: ${orderly} through a rolling deploy and a failover`, async () => {
      const { cluster, join, admin, send, sleep, failOver } = await setUp();
      const old = await join("old", undefined, { orderly });
      const fresh = await join("new", () => sleep(60_000), UNSET);
      await cluster.run(old.consumer.close());
      await failOver();
      await send(2, (i) => ({ orderKey: orderly ? `${i}` : "same" }));
      await cluster.pass(3000);
      expect(await orderingsOf(admin)).to.deep.equal([`orders: ${orderly}`]);
      expect([offsets(fresh.got), fresh.errors]).to.deep.equal([orderly ? [0] : [0, 1], []]);
    });
  }

  it("yields to the group's setting, and a consumer that chooses outranks what the group did before", async () => {
    const { cluster, join, admin } = await setUp();
    const first = await join("a", undefined, UNSET);
    await admin("updateGroup", { group: "billing", orderly: false });
    await cluster.pass(1000);
    expect(await orderingsOf(admin)).to.deep.equal(["orders: false"]);
    await cluster.run(first.consumer.close());
    await join("b", undefined, { orderly: true });
    expect(await orderingsOf(admin)).to.deep.equal(["orders: true"]);
  });

  it("is orderly by queue if it reads from a follower, even beside one that does not", async () => {
    const { pull, admin } = await setUp(2, { slaveReadEnable: true });
    await pull("a");
    await pull("b", { readFrom: "follower" });
    expect(await orderingsOf(admin)).to.deep.equal(["orders: key", "orders: true"]);
  });

  it("takes the last choice of a broadcasting group, and not its instance's own", async () => {
    const { cluster, join, admin } = await setUp();
    const early = await join("early", undefined, { broadcast: true, instance: "a", orderly: false });
    await cluster.run(early.consumer.close());
    await join("other", undefined, { broadcast: true, instance: "b", orderly: true });
    await join("back", undefined, { ...UNSET, broadcast: true, instance: "a" });
    expect(await orderingsOf(admin)).to.deep.equal(["orders: true", "orders: true"]);
  });

  for (const orderKey of [undefined, "k"]) {
    it(`${orderKey ? "keeps" : "gives up"} a queue at a rebalance while a message ${orderKey ? "with" : "without"} a key is handled`, async () => {
      const { cluster, join, send } = await setUp(2);
      await send(orderKey ? 8 : 2, (i) => (orderKey ? { orderKey: `${i}` } : { queueId: i }));
      await join("a", never, UNSET);
      await cluster.pass(500);
      const { consumer } = await join("b", undefined, UNSET);
      await cluster.pass(2000);
      expect(consumer.assignment).to.have.length(orderKey ? 0 : 1);
    });
  }

  it("has the signal of a handler aborted when close() gives it up", async () => {
    const { cluster, join, send } = await setUp();
    await send(1);
    const signals = [];
    const { consumer } = await join("a", (_, { signal }) => signals.push(signal) && never(), UNSET);
    await cluster.until("the handler runs", () => signals.length > 0);
    const closing = failureOf(consumer.close());
    await cluster.pass(29_000);
    expect(signals[0].aborted).to.equal(false);
    expect(await cluster.run(closing)).to.include({ code: "DEADLINE_EXCEEDED" });
    expect(signals[0].reason).to.include({ code: "CLOSED" });
  });
});

describe("a producer", () => {
  it("makes a topic on demand strict, whatever it sends first", async () => {
    const { cluster, producer, admin } = await setUp();
    await cluster.run(producer.send({ topic: "fresh", body: "no key" }));
    expect((await admin("topicList")).find(({ topic }) => topic === "fresh")).to.include({ order: "strict" });
  });

  it('with order: "strict" refuses a message that has no orderKey, unless it names a queue', async () => {
    const { cluster } = await setUp(2);
    const producer = cluster.client.producer({ order: "strict" });
    const message = { topic: "orders", orderKey: undefined, body: "lost" };
    for (const sent of [producer.send(message), producer.sendBatch([message, message])].map(failureOf)) {
      expect(await sent).to.include({ code: "INVALID_ARGUMENT", outcome: "refused" });
      expect((await sent).message).to.contain("needs an orderKey or a queueId");
    }
    await cluster.run(producer.send({ ...message, body: "placed", queueId: 1 }));
    expect(await cluster.bodies()).to.deep.equal(["placed"]);
  });

  it("outlives any number of topics, and keeps its blocked keys meanwhile", async () => {
    const limits = { ...LIMITS };
    Object.assign(LIMITS, { producerTopics: 4, producerQueues: 16 });
    try {
      const { cluster, producer, admin } = await setUp();
      const send = (topic, body, orderKey = body) => producer.send({ topic, orderKey, body });
      await cluster.run(failureOf(send("orders", 17, "blocked")));
      await cluster.createTopic("steady", { queues: 1 });
      for (const i of range(0, 30)) {
        await cluster.createTopic(`brief-${i}`, { queues: 2 });
        await cluster.run(
          Promise.all([send("steady", `${i}`, "k"), ...range(0, 6).map((n) => send(`brief-${i}`, `${n}`))]),
        );
        await admin("deleteTopic", { topic: `brief-${i}` });
      }
      expect(await cluster.bodies("steady")).to.deep.equal(range(0, 30).map(String));
      expect(await failureOf(send("orders", "later", "blocked"))).to.include({ code: "KEY_BLOCKED" });
      expect((await cluster.leader()).broker.leaderServices.leadership.state.producers.size).to.equal(1);
    } finally {
      Object.assign(LIMITS, limits);
    }
  });
});

describe("brokerPermission", () => {
  it("4 refuses sends and lets consumers go on, and 2 does the reverse", async () => {
    const { cluster, send, join } = await setUp();
    const restartWith = async (brokerPermission) => {
      for (const node of cluster.nodes) {
        node.settings.brokerPermission = brokerPermission;
        node.kill();
      }
      await cluster.startNodes(cluster.nodes);
      await cluster.leader();
    };
    await restartWith(2);
    const { got } = await join("a");
    await send(1);
    await cluster.pass(1000);
    expect(got).to.deep.equal([]);
    await restartWith(4);
    const error = await failureOf(send(1));
    expect(error).to.include({ code: "NOT_WRITABLE", outcome: "refused" });
    expect(error.message).to.contain("brokerPermission");
    await cluster.pass(2000);
    expect(offsets(got)).to.deep.equal([0]);
  });
});
