/** Tests the sends of RocketMQ's classic clients, in virtual time. */
import { createHook } from "node:async_hooks";
import { deflateSync } from "node:zlib";
import { REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { batchBody, expectAllStored, expectRefusal, send, sendFields, startSend } from "../support/classic-producer.js";
import { bodies, range, setUp } from "../support/orders.js";
import { connectRemoting } from "../support/remoting.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const ZLIB = 0x301;
const texts = (count) => range(0, count).map(String);

/** Inflating takes real time, in which virtual time must stand still. */
async function settleWithRealWork(cluster, promises) {
  let replies;
  void Promise.all(promises).then((all) => (replies = all));
  const done = () => replies !== undefined;
  while (!done()) {
    await cluster.pass(0.01);
    await new Promise((resolve) => setImmediate(resolve));
  }
  return replies;
}

describe("a classic producer's sends to a follower", () => {
  let cluster, join, peer;
  const stored = async (topic, queueId = 0) =>
    cluster.admin("readMessages", { topic, queueId, from: "first", max: 1000 });
  const batch = (topic, messages) => peer.call(REQUEST.sendBatchMessage, sendFields({ topic }), batchBody(messages));

  before(async () => {
    const settings = { messageDelayLevel: "1s 5s", maxMessageSize: 400_000, mappedFileSizeCommitLog: 1_048_576 };
    ({ cluster, join } = await setUp(4, settings));
    peer = connectRemoting(cluster, cluster.others(await cluster.leader())[0]);
  });

  it("reach the SDK in the chosen queue, with id, tag, keys and properties, however often they are sent", async () => {
    const properties = { UNIQ_KEY: "7F000001", TAGS: "paid", KEYS: "a b", WAIT: "true", région: "nörd" };
    const replies = [
      await send(peer, "one", { queueId: 3, properties }),
      await send(peer, "two", { queueId: 3, properties }),
    ];
    expect(replies.map(({ queueId, queueOffset }) => `${queueId}/${queueOffset}`)).to.deep.equal(["3/0", "3/1"]);
    const messages = await stored("orders", 3);
    expect(bodies(messages)).to.deep.equal(["one", "two"]);
    for (const message of messages) {
      const expected = { messageId: "7F000001", tag: "paid", keys: ["a", "b"], properties: { région: "nörd" } };
      expect(message).to.deep.include(expected);
    }
  });

  it("are read under their full field names too, and get an id and a queue if they name none", async () => {
    await cluster.createTopic("long", { queues: 1 });
    const fields = { producerGroup: "shop", topic: "long", queueId: -1, properties: "TAGS\u0001go" };
    for (const body of ["a", "b"]) await peer.ok(REQUEST.sendMessage, fields, Buffer.from(body));
    const messages = await stored("long");
    expect(messages.map(({ tag }) => tag)).to.deep.equal(["go", "go"]);
    expect(new Set(messages.map(({ messageId }) => messageId)).size).to.equal(2);
  });

  it("keep their order while the topic is created and some are decompressed", async () => {
    const sends = texts(12).map((body, i) =>
      i % 3 === 1
        ? startSend(peer, deflateSync(body), { topic: "fresh", queueId: 7, sysFlag: ZLIB })
        : startSend(peer, body, { topic: "fresh", queueId: 7 }),
    );
    await cluster.until("the topic exists", () => cluster.nodes.every(({ broker }) => broker.topic("fresh")));
    expectAllStored(await settleWithRealWork(cluster, sends));
    const more = [
      startSend(peer, deflateSync("12"), { topic: "fresh", queueId: 7, sysFlag: ZLIB }),
      startSend(peer, "13", { topic: "fresh", queueId: 7 }),
    ];
    expectAllStored(await settleWithRealWork(cluster, more));
    expect(bodies(await stored("fresh", 7))).to.deep.equal(texts(14));
  });

  it("are decompressed only a few at a time, since a small request can hold a large body", async () => {
    await cluster.createTopic("packed", { queues: 1 });
    const peers = range(0, 24).map((i) => connectRemoting(cluster, cluster.nodes[0], `packer${i}`));
    for (const each of peers) await send(each, "plain", { topic: "packed" });
    const [inflating, packed] = [new Map(), deflateSync(Buffer.alloc(300_000))];
    let most = 0;
    const countOpen = () => [...inflating.values()].filter((handle) => !handle.isClosed).length;
    const hook = createHook({
      init(id, type, _trigger, handle) {
        if (type !== "ZLIB") return;
        const close = handle.close.bind(handle);
        handle.close = () => ((handle.isClosed = true), close());
        inflating.set(id, handle);
        most = Math.max(most, countOpen());
      },
    }).enable();
    const sends = peers.map((each) => startSend(each, packed, { topic: "packed", sysFlag: ZLIB }));
    expectAllStored(await settleWithRealWork(cluster, sends).finally(() => hook.disable()));
    expect([inflating.size, most <= 8]).to.deep.equal([24, true]);
    for (const each of peers) each.close();
  });

  it("are stored as a whole batch, or not at all", async () => {
    await cluster.createTopic("batches", { queues: 1 });
    const good = texts(3).map((body) => ({ body, properties: { UNIQ_KEY: "same", TAGS: `t${body}` } }));
    const { fields } = await batch("batches", good);
    expect(new Set(fields.get("msgId").split(",")).size).to.equal(3);
    const delayed = { body: "late", properties: { DELAY: "1" } };
    expectRefusal(await batch("batches", [...good, delayed]), RESPONSE.messageIllegal, /must be sent alone/);
    const cut = batchBody(good).subarray(0, -1);
    const reply = await peer.call(REQUEST.sendBatchMessage, sendFields({ topic: "batches" }), cut);
    expectRefusal(reply, RESPONSE.messageIllegal, /message 2 of the batch is cut short/);
    expect((await stored("batches")).map(({ tag }) => tag)).to.deep.equal(["t0", "t1", "t2"]);
  });

  it("may have more messages in a batch than the SDK's", async () => {
    await cluster.createTopic("many", { queues: 1 });
    expectAllStored([
      await batch(
        "many",
        texts(1100).map((body) => ({ body })),
      ),
    ]);
    expect(await cluster.bodies("many")).to.deep.equal(texts(1100));
  });

  it("are refused with the cause if they are faulty", async () => {
    const refusals = [
      [{ queueId: 4 }, RESPONSE.systemError, /has 4 write queues on shop, so there is no queue 4/],
      [{ topic: "TBW102" }, RESPONSE.systemError, /takes no messages/],
      [{ topic: "%DLQ%billing" }, RESPONSE.systemError, /only the brokers write/],
      [{ sysFlag: 0x501 }, RESPONSE.messageIllegal, /unknown compression type 5/],
      [{ properties: { DELAY: "soon" } }, RESPONSE.messageIllegal, /DELAY must be a whole number/],
      [{ properties: { TIMER_DELAY_SEC: "259201" } }, RESPONSE.messageIllegal, /at most 3 days/],
      [{ properties: { DELAY: "1", TRAN_MSG: "true" } }, RESPONSE.messageIllegal, /cannot be delayed/],
      [{ properties: { note: "x".repeat(32_000) } }, RESPONSE.messageIllegal, /no classic client can read/],
    ];
    for (const [options, code, remark] of refusals)
      expectRefusal(await cluster.run(startSend(peer, "x", options)), code, remark);
    const large = await cluster.run(startSend(peer, Buffer.alloc(400_001)));
    expectRefusal(large, RESPONSE.messageIllegal, /maxMessageSize/);
  });

  it("are delayed by level or timer, each on its own under one id, and can be found and recalled", async () => {
    await cluster.createTopic("later", { queues: 1 });
    const delayed = (body, properties) =>
      send(peer, body, { topic: "later", properties: { UNIQ_KEY: "A1", ...properties } });
    const recall = ({ recallHandle }) => peer.call(REQUEST.recallMessage, { topic: "later", recallHandle });
    await delayed("last level", { DELAY: "18", TIMER_DELAY_MS: "1" });
    const found = await cluster.admin("findMessage", { topic: "later", messageId: "A1" });
    expect(found.body.toString()).to.equal("last level");
    const recalled = await delayed("recalled", { TIMER_DELAY_SEC: "2" });
    await delayed("at", {
      TIMER_DELIVER_MS: String(Math.round(cluster.nodes[0].process.environment.clock.wallNow()) + 3000),
    });
    const first = await delayed("after", { TIMER_DELAY_MS: "500" });
    await delayed("past", { TIMER_DELIVER_MS: "1000" });
    expect((await recall(recalled)).fields.get("msgId")).to.equal("A1");
    expect(bodies(await stored("later"))).to.deep.equal(["past"]);
    await cluster.pass(5500);
    const messages = await stored("later");
    expect(bodies(messages)).to.deep.equal(["past", "after", "at", "last level"]);
    expect(messages.map(({ messageId }) => messageId)).to.deep.equal(["A1", "A1", "A1", "A1"]);
    expectRefusal(await recall(first), RESPONSE.systemError, /in its queue already/);
    expectRefusal(await recall({ recallHandle: "nonsense" }), RESPONSE.systemError, /recall handle/);
  });

  it("keep keys beyond the indexed ones, and have every trace found by its message's id", async () => {
    const ids = range(0, 150).map((i) => `ID${i}`);
    const options = { topic: "RMQ_SYS_TRACE_TOPIC", properties: { KEYS: ids.join(" ") } };
    const traces = ids.map((id) => `Pub\u0001${id}\u0001true\u0002`).join("");
    await send(peer, traces, { ...options, group: "_INNER_TRACE_PRODUCER-shop-PRODUCE-1" });
    expect(bodies(await stored(options.topic)).join("")).to.equal(traces);
    const messages = await cluster.admin("findMessages", { topic: options.topic, key: "ID149" });
    expect(bodies(messages).join("")).to.include("\u0001ID149\u0001");
    await send(peer, "plain", { ...options, queueId: 1 });
    const [{ keys, properties }] = await stored(options.topic, 1);
    expect([keys, properties.KEYS]).to.deep.equal([ids.slice(0, 64), ids.join(" ")]);
  });

  it("are not divided into traces if they are larger than any client's traces, since that would stall the node", async () => {
    await cluster.createTopic("flood", { queues: 1 });
    const ids = range(0, 150).map((i) => `ID${i}`);
    const body = ids
      .map((id) => `${id}\u0002`)
      .join("")
      .padEnd(300_000, "\u0002");
    await send(peer, body, { topic: "flood", group: "_INNER_TRACE_PRODUCER", properties: { KEYS: ids.join(" ") } });
    expect(await stored("flood")).to.have.length(1);
  });

  it("stay in queue order for a consumer of the SDK that has chosen no ordering", async () => {
    await cluster.createTopic("steps", { queues: 1 });
    expectAllStored(await cluster.run(Promise.all(texts(4).map((body) => startSend(peer, body, { topic: "steps" })))));
    const handle = ({ offset, attempt }) => (offset === 1 && attempt === 1 ? Promise.reject(new Error("down")) : null);
    const { got } = await join("steps", handle, { topic: "steps", orderly: undefined });
    await cluster.until("all are handled", () => got.length === 5);
    expect(bodies(got)).to.deep.equal(["0", "1", "1", "2", "3"]);
  });

  it("are not stored after their client has given up", async () => {
    await cluster.createTopic("late", { queues: 1 });
    await send(peer, "before", { topic: "late" });
    const follower = cluster.others(await cluster.leader())[0];
    const others = cluster.others(follower);
    const heals = others.flatMap(({ name }) => [
      cluster.block(follower.name, name),
      cluster.block(name, follower.name),
    ]);
    for (const { name } of others) cluster.reset(follower.name, name);
    await cluster.pass(10);
    const [startMs, reply] = [cluster.nowMs, await cluster.run(startSend(peer, "late", { topic: "late" }))];
    expectRefusal(reply, RESPONSE.serviceNotAvailable, /not acknowledged within/);
    expect(cluster.nowMs - startMs).to.be.within(2500, 3000);
    for (const heal of heals) heal();
    await cluster.pass(3000);
    await send(connectRemoting(cluster, follower), "after", { topic: "late" });
    expect(bodies(await stored("late"))).to.deep.equal(["before", "after"]);
  });

  it("all succeed, once each and in order, through an election and a change of the queues", async () => {
    await cluster.createTopic("flow", { queues: 2, order: "normal" });
    const leader = await cluster.leader();
    const own = connectRemoting(cluster, cluster.others(leader)[0]);
    const sends = [];
    let resized;
    for (const body of texts(150)) {
      sends.push(startSend(own, body, { topic: "flow", queueId: 1 }));
      if (body === "20") resized = cluster.client.admin.resizeTopic({ topic: "flow", queues: 3 });
      if (body === "30") leader.kill();
      await cluster.pass(sends.length < 35 ? 0.5 : 20);
    }
    expectAllStored(await cluster.run(Promise.all(sends)));
    await cluster.run(resized);
    expect(bodies(await stored("flow", 1))).to.deep.equal(texts(150));
    await send(own, "new queue", { topic: "flow", queueId: 2 });
  });
});

describe("a topic that classic producers send to", () => {
  it("is resized only with allowReorder if it is strict, whichever host had their messages", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1, settings: { autoCreateTopicEnable: false } });
    const [stock] = await cluster.startGroup("stock", 1, { autoCreateTopicEnable: false });
    await cluster.createTopic("orders", { queues: 2 });
    await cluster.admin("resizeTopic", { topic: "orders", queues: 3 });
    const peer = connectRemoting(cluster, stock);
    await send(peer, "chosen");
    const missing = await cluster.run(startSend(peer, "x", { topic: "absent" }));
    expectRefusal(missing, RESPONSE.topicNotExist, /autoCreateTopicEnable is off/);
    await cluster.run(stock.stop());
    await cluster.startNodes([stock]);
    await cluster.leader([stock]);
    await cluster.pass(100);
    for (const [call, change] of [
      ["resizeTopic", { queues: 4 }],
      ["updateTopic", { brokerNames: ["shop"], writeQueues: 1 }],
    ]) {
      const error = await failureOf(cluster.admin(call, { topic: "orders", ...change }));
      expect(error.message).to.match(/choose their own queues.*--allow-reorder/);
      expect(error.code).to.equal("UNSAFE_CHANGE");
    }
    await cluster.admin("updateTopic", { topic: "orders", retentionMs: 86_400_000 });
    await cluster.admin("resizeTopic", { topic: "orders", queues: 4, allowReorder: true });
    await send(connectRemoting(cluster, stock), "new queue", { queueId: 3 });
  });

  it("takes none of their sends while the broker group is held at an older log format", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1, settings: { maxLogFormat: 7 } });
    const reply = await cluster.run(startSend(connectRemoting(cluster, cluster.nodes[0]), "x"));
    expectRefusal(reply, RESPONSE.systemError, /need log format 8/);
  });
});
