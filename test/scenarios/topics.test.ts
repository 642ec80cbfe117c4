/** Tests changes to topics and to the settings of consumer groups, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { range, setUp } from "../support/orders.js";
import { queueMapOf } from "../support/resizing.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const placesOf = (receipts) =>
  [...new Set(receipts.map(({ brokerName, queueId }) => `${brokerName}/${queueId}`))].toSorted();

/** The groups "shop" and "stock", with the topic "orders" on both. */
async function twoGroups(order, queues = 2) {
  const cluster = await VirtualCluster.start();
  const stock = await cluster.startGroup("stock");
  await cluster.createTopic("orders", { queues, order });
  const producer = cluster.client.producer();
  const send = (count, fieldsOf = (_i) => ({})) =>
    cluster.run(
      Promise.all(range(0, count).map((i) => producer.send({ topic: "orders", body: `${i}`, ...fieldsOf(i) }))),
    );
  // Another client's changes, as those of the command are.
  const { admin } = await cluster.connect("operator");
  const operate = (call, options = {}) => cluster.run(admin[call]({ topic: "orders", ...options }));
  return { cluster, stock, send, operate };
}

describe("a topic on several groups", () => {
  it("has its queues spread over a group's consumers as a whole", async () => {
    const { cluster } = await twoGroups("normal", 3);
    const consumers = [];
    for (const name of ["a", "b"]) {
      const client = await cluster.connect(name);
      consumers.push(await cluster.run(client.pushConsumer({ group: "billing", topic: "orders" }, () => {})));
    }
    await cluster.pass(2000);
    expect(consumers.map(({ assignment }) => assignment.length)).to.deep.equal([3, 3]);
  });

  it("is not changed at all while one of them is down", async () => {
    const { cluster, stock, operate } = await twoGroups("normal");
    for (const node of stock) node.kill();
    expect((await failureOf(operate("updateTopic", { writeQueues: 4, deadlineMs: 3000 }))).outcome).to.equal("refused");
    expect(queueMapOf(await cluster.admin("topicRoute", { topic: "orders" }))).to.deep.equal(["shop 2/2", "stock 2/2"]);
  });

  it("grows onto a new group, whose messages reach running and stopped consumers from the first", async () => {
    const { cluster, send, operate } = await twoGroups("normal", 1);
    const got = { running: [], stopped: [] };
    const join = (group) =>
      cluster.run(cluster.client.pushConsumer({ group, topic: "orders" }, (message) => got[group].push(message)));
    await join("running");
    await cluster.run((await join("stopped")).close());
    await send(2);
    await cluster.startGroup("third", 1);
    await operate("updateTopic", { cluster: "DefaultCluster" });
    await send(2);
    await cluster.pass(100);
    expect(placesOf(await send(3))).to.deep.equal(["shop/0", "stock/0", "third/0"]);
    await join("stopped");
    await cluster.until("both have all", () => got.running.length === 7 && got.stopped.length === 7);
  });

  it("a write-protected group gets nothing that can go elsewhere, and refuses its strict keys", async () => {
    const { cluster, send } = await twoGroups("strict", 1);
    const homes = (await send(8, (i) => ({ orderKey: `k${i}` }))).map(({ brokerName }) => brokerName);
    await cluster.admin("wipeWritePerm", { brokerNames: ["stock"] });
    expect(placesOf(await send(8))).to.deep.equal(["shop/0"]);
    const error = await failureOf(send(1, () => ({ orderKey: `k${homes.indexOf("stock")}` })));
    expect(error).to.include({ code: "NOT_WRITABLE", outcome: "refused" });
    await cluster.admin("addWritePerm", { brokerNames: ["stock"] });
    for (const _ of range(0, 2)) await cluster.pass(11_000).then(() => send(1));
    await cluster.pass(100);
    expect(placesOf(await send(8))).to.deep.equal(["shop/0", "stock/0"]);
  });

  it("is deleted everywhere, and one made anew starts empty for the same producer", async () => {
    const { cluster, send, operate } = await twoGroups("strict");
    await send(8, (i) => ({ orderKey: `k${i}` }));
    expect((await failureOf(operate("deleteTopic", { brokerNames: ["shop"] }))).message).to.contain("is on stock too");
    expect(await operate("deleteTopic")).to.deep.equal({ brokerNames: ["shop", "stock"] });
    await cluster.pass(1000);
    expect(await cluster.admin("topicList")).to.deep.equal([]);
    expect((await failureOf(operate("topicStatus"))).code).to.equal("TOPIC_NOT_FOUND");
    await operate("updateTopic", { brokerNames: ["stock"], writeQueues: 1, order: "strict" });
    expect((await send(8, (i) => ({ orderKey: `k${i}` }))).map(({ offset }) => offset).toSorted()).to.deep.equal(
      range(0, 8),
    );
    expect(await cluster.bodies()).to.have.length(8);
  });
});

describe("queue counts and permissions", () => {
  it("shrinks without loss: the write count first, and the read count only once drained, or by force", async () => {
    const { cluster, send, operate } = await twoGroups("normal");
    const pull = await cluster.run(cluster.client.pullConsumer({ group: "billing", topic: "orders" }));
    await cluster.run(pull.close());
    await send(8);
    expect(queueMapOf(await operate("updateTopic", { writeQueues: 1 }))).to.deep.equal(["shop 1/2", "stock 1/2"]);
    expect(placesOf(await send(8))).to.deep.equal(["shop/0", "stock/0"]);
    const error = await failureOf(operate("updateTopic", { readQueues: 1 }));
    expect(error).to.include({ code: "NOT_DRAINED", outcome: "refused" });
    expect(error.message).to.contain("not consumed by group billing");
    await operate("updateTopic", { readQueues: 1, brokerNames: ["stock"], force: true });
    const got = [];
    await cluster.run(
      cluster.client.pushConsumer({ group: "billing", topic: "orders" }, (message) => got.push(message)),
    );
    await cluster.pass(2000);
    expect(got).to.have.length(14);
    expect(queueMapOf(await operate("updateTopic", { readQueues: 1 }))).to.deep.equal(["shop 1/1", "stock 1/1"]);
  });

  it("a dead letter from a queue that is no longer read is left where it is", async () => {
    const { cluster, send, join, admin } = await setUp(2);
    await cluster.run((await join("a")).consumer.close());
    await send(1, () => ({ queueId: 1 }));
    await admin("deadLetter", { group: "billing", topic: "orders", queueId: 1 });
    await admin("updateTopic", { topic: "orders", readQueues: 1, force: true });
    expect(await admin("redrive", { group: "billing" })).to.deep.equal({ redriven: 0, left: 1 });
    await admin("updateTopic", { topic: "orders", writeQueues: 1, readQueues: 2 });
    expect(await admin("redrive", { group: "billing" })).to.deep.equal({ redriven: 1, left: 0 });
  });

  it("perm 4 refuses sends, and perm 2 holds deliveries back", async () => {
    const { cluster, send, join, admin } = await setUp();
    const { got } = await join("a");
    await admin("updateTopic", { topic: "orders", perm: 4 });
    expect(await failureOf(send(1))).to.include({ code: "NOT_WRITABLE", outcome: "refused" });
    expect(await admin("updateTopic", { topic: "orders", perm: 2 })).to.include({ order: "strict" });
    await cluster.pass(1000);
    await send(3);
    await cluster.pass(2000);
    expect(got).to.have.length(0);
    await admin("updateTopic", { topic: "orders", perm: 6 });
    await cluster.until("they are delivered", () => got.length === 3);
  });

  it("refuses counts that make no sense", async () => {
    const { admin } = await setUp();
    for (const [options, words] of [
      [{ writeQueues: 4, readQueues: 2 }, "4 write queues on shop, and only 2 that are read"],
      [{ writeQueues: 0 }, "needs a write queue"],
      [{ perm: 7 }, "perm"],
      [{ cluster: "Other" }, 'no cluster "Other" is registered'],
    ]) {
      expect((await failureOf(admin("updateTopic", { topic: "orders", ...options }))).message).to.contain(words);
    }
  });
});

describe("a strict topic", () => {
  it("becomes normal only while it is write-protected and drained, or with allowReorder", async () => {
    const { cluster, send, join, admin } = await setUp(2);
    await cluster.run((await join("a")).consumer.close());
    await send(4);
    const update = (options) => admin("updateTopic", { topic: "orders", ...options });
    expect((await failureOf(update({ order: "normal" }))).code).to.equal("UNSAFE_CHANGE");
    await update({ perm: 4 });
    expect((await failureOf(update({ order: "normal" }))).message).to.contain("not drained by group billing");
    await join("b");
    await cluster.pass(1000);
    expect(await update({ order: "normal", perm: 6 })).to.include({ order: "normal" });
    await update({ order: "strict" });
    expect(await update({ order: "normal", allowReorder: true })).to.include({ order: "normal" });
  });
});

describe("a topic change that is interrupted", () => {
  it("a resize onto a group that cannot take the consumers changes nothing", async () => {
    const { cluster, join, admin } = await setUp();
    await join("a");
    await cluster.startGroup("strict", 1, { autoCreateSubscriptionGroup: false });
    const error = await failureOf(admin("resizeTopic", { topic: "orders", queues: 2, cluster: "DefaultCluster" }));
    expect(error).to.include({ code: "GROUP_NOT_FOUND", outcome: "refused" });
    expect(queueMapOf((await admin("topicList"))[0])).to.deep.equal(["shop 1/1"]);
  });

  it("a resize that loses a race undoes nothing of the winner's", async () => {
    const { cluster, admin } = await setUp();
    const rival = await cluster.connect("rival");
    for (const { name } of cluster.nodes) cluster.delay("app", name, 100);
    const resize = failureOf(cluster.client.admin.resizeTopic({ topic: "orders", queues: 2 }));
    await cluster.pass(150);
    await cluster.run(rival.admin.updateTopic({ topic: "orders", perm: 4 }));
    expect(await cluster.run(resize)).to.include({ code: "TOPIC_CONFLICT", outcome: "refused" });
    expect((await admin("topicList"))[0]).to.include({ perm: 4, paused: false });
  });

  it("a host that is not registered stops a change and a deletion before any write, unless it is forced off", async () => {
    const { cluster, stock, operate, send } = await twoGroups("normal");
    for (const node of stock) node.kill();
    await cluster.pass(140_000);
    for (const [call, options] of [
      ["deleteTopic"],
      ["resizeTopic", { queues: 4 }],
      ["updateTopic", { perm: 4, force: true }],
    ]) {
      expect((await failureOf(operate(call, options))).message).to.contain("is on stock, which is not registered");
    }
    expect(
      queueMapOf(await operate("updateTopic", { brokerNames: ["stock"], readQueues: 0, force: true })),
    ).to.deep.equal(["shop 2/2"]);
    expect(placesOf(await send(4))).to.deep.equal(["shop/0", "shop/1"]);
  });

  it("a key stays in order when its topic becomes strict while its group is down", async () => {
    const { cluster, stock, operate, send } = await twoGroups("normal", 1);
    const orderKey = `k${(await send(8, (i) => ({ orderKey: `k${i}` }))).findIndex(({ brokerName }) => brokerName === "stock")}`;
    const producer = cluster.client.producer();
    await cluster.run(producer.send({ topic: "orders", orderKey, body: "0" }));
    await operate("updateTopic", { order: "strict" });
    for (const node of stock) node.process.freeze();
    const sends = [producer.send({ topic: "orders", orderKey, body: "1" })];
    await cluster.pass(4000);
    sends.push(producer.send({ topic: "orders", orderKey, body: "2" }));
    await cluster.pass(2000);
    for (const node of stock) node.process.thaw();
    const [first, second] = await cluster.run(Promise.all(sends));
    expect(second).to.include({ brokerName: "stock", offset: first.offset + 1 });
  });

  it("a strict producer is taken once the topic has become strict", async () => {
    const { cluster, operate } = await twoGroups("normal");
    const producer = cluster.client.producer({ order: "strict" });
    const send = () => cluster.run(producer.send({ topic: "orders", brokerName: "shop", queueId: 0, body: "" }));
    expect((await failureOf(send())).code).to.equal("TOPIC_NOT_STRICT");
    await operate("updateTopic", { order: "strict" });
    await cluster.pass(100);
    expect(await send()).to.include({ offset: 0 });
  });

  it("a consumer follows its topic when that is made anew on another group", async () => {
    const { cluster, join, admin, send } = await setUp();
    const { got } = await join("a");
    await cluster.startGroup("stock", 1);
    await admin("deleteTopic", { topic: "orders" });
    await cluster.createTopic("orders", { order: "normal", brokerNames: ["stock"] });
    await send(3);
    await cluster.until("it has them", () => got.length === 3);
  });
});

describe("a consumer group's settings", () => {
  it("change one at a time, and say who may join", async () => {
    const { cluster, send, join, admin } = await setUp();
    const update = async (options) => (await admin("updateGroup", { group: "billing", ...options }))[0];
    await update({ maxRetries: 3, orderly: true });
    expect(await update({ broadcast: false })).to.include({
      maxRetries: 3,
      orderly: true,
      broadcast: false,
      enabled: true,
    });
    expect((await failureOf(join("a", undefined, { orderly: false }))).message).to.contain("only orderly");
    expect((await failureOf(join("b", undefined, { broadcast: true, instance: "b" }))).message).to.contain(
      "no broadcasting",
    );
    expect(await update({ maxRetries: null, enabled: false })).to.include({ maxRetries: null });
    const { got } = await join("c");
    await send(2);
    await cluster.pass(2000);
    expect(got).to.have.length(0);
    await update({ enabled: true });
    await cluster.until("they are delivered", () => got.length === 2);
  });

  it("are deleted alone, or with the progress of a group that has no live consumer", async () => {
    const { cluster, send, join, admin, progress } = await setUp();
    const { consumer } = await join("a");
    await send(2);
    await cluster.pass(500);
    await admin("deleteGroup", { group: "billing" });
    expect((await progress())[0].consumerOffset).to.equal(2);
    expect((await failureOf(admin("deleteGroup", { group: "billing", removeOffsets: true }))).code).to.equal(
      "GROUP_CONFLICT",
    );
    await cluster.run(consumer.close());
    await admin("deleteGroup", { group: "billing", removeOffsets: true });
    expect(await progress()).to.deep.equal([]);
    expect((await failureOf(admin("deleteGroup", { group: "billing" }))).code).to.equal("GROUP_NOT_FOUND");
  });
});
