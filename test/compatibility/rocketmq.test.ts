/** Runs RocketMQ's own Node client, and raw calls where it has none, against a real broker group. */
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect } from "chai";
import { Code, MessageType, TransactionResolution } from "../../packages/frontends/src/rocketmq-grpc/schema.js";
import { cleanups, failureOf, until } from "../support/basics.js";
import { startCluster } from "../support/processes.js";
import {
  addressOf,
  messagesIn,
  named,
  rawClient,
  rawMessage,
  rawReceive,
  rawSettings,
  RocketMq,
  sqlFilter,
  textsOf,
} from "../support/rocketmq.js";

const { COMMIT, ROLLBACK, TRANSACTION_RESOLUTION_UNSPECIFIED: UNSURE } = TransactionResolution;
const MIB = 1024 * 1024;

describe("rocketmq-client-nodejs against a real group", () => {
  const atEnd = cleanups(after);
  let cluster, client, admin, rocket, raw;

  before(async () => {
    const settings = {
      messageDelayLevel: "1s 1s 1s",
      transactionTimeOut: 500,
      transactionCheckInterval: 500,
      maxMessageSize: 6 * MIB,
    };
    ({ cluster, client } = await startCluster(atEnd, { settings }));
    admin = client.admin;
    const leader = await cluster.leader(client);
    const follower = addressOf(cluster.brokers.find((server) => server !== leader));
    rocket = new RocketMq(atEnd, follower);
    raw = rawClient(atEnd, follower);
  });

  const topic = (name, options = {}) => admin.createTopic({ topic: name, queues: 4, ...options });
  const drained = (group) =>
    until(`${group} has no lag`, async () => (await admin.consumerProgress({ group })).every(({ lag }) => lag === 0));
  const lettersOf = (group, count) =>
    until(`${group} has dead letters`, async () => {
      const letters = await admin.readMessages({ topic: `%DLQ%${group}`, queueId: 0, offset: 0 });
      return letters.length >= count && letters;
    });

  it("is the release that the RocketMQ front end is tested with", () => {
    const manifest = readFileSync(new URL("../../node_modules/rocketmq-client-nodejs/package.json", import.meta.url));
    expect(JSON.parse(manifest.toString()).version).to.equal("1.0.8");
  });

  it("messages cross both ways with the SDK, with tags, keys, properties and order keys", async () => {
    await topic("crossing", { order: "strict" });
    // This group holds both messages of a key unacknowledged, in however many receives.
    await admin.updateGroup({ group: "crossing", orderly: false });
    const properties = Object.fromEntries([
      ["region", "eu ✓"],
      ["__proto__", "x"],
    ]);
    const fields = { tag: "paid", keys: ["k1", "k2"] };
    const producer = await rocket.producer("crossing");
    const theirs = await producer.say("theirs", {
      ...fields,
      messageGroup: "order-1",
      properties: new Map([["region", "eu ✓"]]),
    });
    const ours = await client
      .producer()
      .send({ topic: "crossing", orderKey: "order-1", body: "ours", ...fields, properties });
    expect([theirs.offset, ours.offset]).to.eql([0, 1]);
    expect(theirs.transactionId).to.equal(theirs.messageId);

    const [stored] = await admin.readMessages({ topic: "crossing", queueId: ours.queueId, offset: 0 });
    expect(stored).to.deep.include({ ...fields, messageId: theirs.messageId, orderKey: "order-1" });
    expect(stored.properties).to.eql({ region: "eu ✓" });

    const received = await (await rocket.simple("crossing", "crossing")).take(2);
    expect(textsOf(received)).to.eql(["theirs", "ours"]);
    expect(received.map(({ messageId }) => messageId)).to.eql([theirs.messageId, ours.messageId]);
    for (const message of received) {
      expect(message).to.deep.include({ ...fields, topic: "crossing", messageGroup: "order-1", deliveryAttempt: 1 });
      expect(message.corrupted).to.not.equal(true);
      expect(message.properties.get("region")).to.equal("eu ✓");
      expect(message.properties.get("__SHARDINGKEY")).to.equal("order-1");
    }
    expect(received[0].bornHost).to.not.equal("");
    const [, last] = messagesIn(await raw("receiveMessage", rawReceive("crossing-raw", "crossing")));
    expect(last.userProperties.get("__proto__")).to.equal("x");
  });

  it("a compressed body arrives plain, and one too large for the client's frame is compressed for it", async () => {
    await topic("bodies", { queues: 1 });
    const send = async (body) =>
      (await raw("sendMessage", { messages: [rawMessage("bodies", body, { bodyEncoding: 2 })] })).status.code;
    expect(await send(gzipSync("squeezed"))).to.equal(Code.OK);
    expect(await send("not gzip")).to.equal(Code.MESSAGE_CORRUPTED);
    expect(await send(gzipSync(Buffer.alloc(7 * MIB)))).to.equal(Code.MESSAGE_BODY_TOO_LARGE);
    expect(textsOf(await admin.readMessages({ topic: "bodies", queueId: 0, offset: 0 }))).to.eql(["squeezed"]);

    const largest = randomBytes(4 * MIB - 64 * 1024);
    await (await rocket.producer("bodies")).say(largest);
    await client.producer().send({ topic: "bodies", body: Buffer.alloc(5 * MIB, "z") });
    const received = await (await rocket.simple("bodies", "bodies")).take(3);
    expect(received[0].body.toString()).to.equal("squeezed");
    expect(received[1].body.equals(largest) && received[2].body.equals(Buffer.alloc(5 * MIB, "z"))).to.equal(true);
    expect(received.some(({ corrupted }) => corrupted)).to.equal(false);
  });

  it("a message that no frame of the client can hold fails with that reason, and the others still come", async () => {
    await topic("huge", { queues: 1 });
    for (const body of [randomBytes(5 * MIB), "small"]) await client.producer().send({ topic: "huge", body });
    expect(textsOf(await (await rocket.simple("huge", "huge")).take(1))).to.eql(["small"]);
    const [{ failing }] = await admin.consumerProgress({ group: "huge" });
    expect(failing.reason).to.contain("too large for rocketmq-client-nodejs");
  });

  it("a client's repeat of a send is stored once, through any node, and another client's same id is not mistaken for it", async () => {
    await topic("repeats");
    const request = { messages: [rawMessage("repeats", "once")] };
    const replies = await Promise.all(
      cluster.brokers.map((server) => rawClient(atEnd, addressOf(server))("sendMessage", request)),
    );
    expect(replies.map(({ entries: [{ status, offset }] }) => [status.code, offset])).to.eql(
      cluster.brokers.map(() => [Code.OK, 0]),
    );
    const stored = async () => (await admin.topicStatus({ topic: "repeats" })).reduce((sum, q) => sum + q.maxOffset, 0);
    expect(await stored()).to.equal(1);
    await rawClient(atEnd, rocket.endpoints, { "x-mq-client-id": "twin" })("sendMessage", request);
    expect(await stored()).to.equal(2);
  });

  it("a batch is stored in one piece and once, or not at all", async () => {
    await topic("batches", { order: "strict" });
    const one = (body, system = {}) => rawMessage("batches", body, system);
    const send = (...messages) => raw("sendMessage", { messages });
    const stored = async () => (await admin.topicStatus({ topic: "batches" })).map((q) => q.maxOffset + q.held);
    const fifo = (messageGroup) => ({ messageGroup, messageType: MessageType.FIFO });
    const good = one("good");
    for (const [code, ...messages] of [
      [Code.ILLEGAL_MESSAGE_KEY, good, one("bad", { keys: [""] })],
      [Code.ILLEGAL_MESSAGE_ID, good, good],
      [
        Code.MESSAGE_BODY_TOO_LARGE,
        ...["a", "b"].map((c) => one(gzipSync(Buffer.alloc(4 * MIB, c)), { bodyEncoding: 2 })),
      ],
      [Code.BAD_REQUEST, good, rawMessage("elsewhere", "x")],
      [Code.BAD_REQUEST, one("a", fifo("a")), one("b", fifo("b"))],
      [Code.UNSUPPORTED, good, one("half", { messageType: MessageType.TRANSACTION })],
    ]) {
      const { status, entries } = await send(...messages);
      expect([status.code, ...entries.map((entry) => entry.status.code)]).to.eql([code, code, code]);
    }
    expect(await stored()).to.eql([0, 0, 0, 0]);
    const batch = Array.from({ length: 20 }, (_, i) => one(`${i}`));
    for (const _ of ["first", "repeat"]) {
      const { entries } = await send(...batch);
      expect(entries.map(({ offset }) => offset)).to.eql([...batch.keys()]);
    }
    expect((await send(batch[0], good)).status.code).to.equal(Code.BAD_REQUEST);
    expect(await stored()).to.have.members([20, 0, 0, 0]);
  });

  it("a topic that the SDK has created on demand takes every type of message", async () => {
    await client.producer().send({ topic: "demanded", body: "first" });
    const producer = await rocket.producer("demanded", { checker: { check: () => UNSURE } });
    await producer.say("normal");
    await producer.say("fifo", { messageGroup: "a" });
    await producer.say("delayed", { delay: 10 });
    const transaction = producer.beginTransaction();
    await producer.say("committed", {}, transaction);
    await transaction.commit();
    const received = await (await rocket.simple("demanded", "demanded")).take(5);
    expect(textsOf(received)).to.have.members(["first", "normal", "fifo", "delayed", "committed"]);
  });

  it("with nothing set, a push consumer of a strict topic keeps each key's order, and a stuck key holds up no other (long)", async () => {
    await topic("plain", { queues: 1, order: "strict" });
    const producer = await rocket.producer("plain");
    for (const step of ["paid", "shipped"])
      for (const messageGroup of ["slow", "failing", "quick"]) await producer.say(step, { messageGroup });
    let release;
    const released = new Promise((resolve) => (release = resolve));
    atEnd(() => release());
    const { seen } = await rocket.push("plain", "plain", ({ messageGroup, deliveryAttempt, body }) => {
      if (messageGroup === "slow") return released;
      return messageGroup === "quick" || deliveryAttempt > 2 || body.includes("shipped");
    });
    const steps = (key) => textsOf(seen.filter(({ messageGroup }) => messageGroup === key));
    await until("the others are shipped", () => ["failing", "quick"].every((key) => steps(key).includes("shipped")));
    expect(["slow", "failing", "quick"].map(steps)).to.eql([
      ["paid"],
      ["paid", "paid", "paid", "shipped"],
      ["paid", "shipped"],
    ]);
    release();
    await drained("plain");
    expect(steps("slow")).to.eql(["paid", "shipped"]);
  });

  it("a simple consumer's message comes again after its invisible time, unless that is extended, and then is a dead letter", async () => {
    await topic("simple");
    await admin.updateGroup({ group: "simple", maxRetries: 1 });
    const producer = await rocket.producer("simple");
    const consumer = await rocket.simple("simple", "simple");
    await producer.say("kept");
    const [kept] = await consumer.take(1, 2000);
    await consumer.changeInvisibleDuration(kept, 600_000);
    await producer.say("dropped");
    const [first] = await consumer.take(1, 2100);
    const [second] = await consumer.take(1, 100);
    expect([first, second].map((m) => `${m.body} ${m.deliveryAttempt}`)).to.eql(["dropped 1", "dropped 2"]);
    expect((await failureOf(consumer.ack(first))).code).to.equal(Code.INVALID_RECEIPT_HANDLE);
    await until("it is a dead letter", async () => {
      expect(await consumer.receive(10, 100)).to.eql([]);
      return (await lettersOf("simple", 0)).length > 0;
    });
    await consumer.ack(kept);
    await consumer.ack(kept);
    await drained("simple");
    const [letter] = await (await rocket.simple("undertaker", "%DLQ%simple")).take(1);
    expect(letter).to.include({ messageId: first.messageId, topic: "%DLQ%simple" });
  });

  it("filters by tag and by SQL, and refuses a bad filter at the start", async () => {
    await topic("filtered");
    const producer = await rocket.producer("filtered");
    for (const [i, tag] of ["a", "b", "c"].entries())
      await producer.say(tag, { tag, properties: new Map([["n", `${i}`]]) });
    const sql = sqlFilter("n > 0");
    const byTag = await rocket.simple("by-tag", "filtered", { filter: "a || c" });
    const bySql = await rocket.push("by-sql", "filtered", undefined, { filter: sql });
    const tagged = await byTag.take(2);
    for (const message of tagged) await byTag.ack(message);
    await until("the listener has two", () => bySql.seen.length >= 2);
    await Promise.all([drained("by-tag"), drained("by-sql")]);
    expect(textsOf(tagged)).to.have.members(["a", "c"]);
    expect(textsOf(bySql.seen)).to.have.members(["b", "c"]);

    const rival = await rocket.simple("by-sql", "filtered", { filter: "a" });
    expect((await failureOf(rival.receive())).message).to.contain('its members read filtered with sql "n > 0"');
    const broken = rocket.simple("broken", "filtered", { filter: sqlFilter("n >") });
    expect((await failureOf(broken)).cause.code).to.equal(Code.ILLEGAL_FILTER_EXPRESSION);
  });

  it("a push consumer's failure comes again after the delay level, and then is a dead letter (long)", async () => {
    await topic("pushed");
    await admin.updateGroup({ group: "pushed", maxRetries: 2 });
    const producer = await rocket.producer("pushed");
    for (const text of ["good", "bad"]) await producer.say(text);
    const { seen } = await rocket.push("pushed", "pushed", ({ body }) => body.toString() === "good");
    const [letter] = await lettersOf("pushed", 1);
    expect(letter.origin).to.include({ attempts: 3, reason: "the consumer failed on it" });
    const bad = seen.filter(({ text }) => text === "bad");
    expect(bad.map(({ deliveryAttempt }) => deliveryAttempt)).to.eql([1, 2, 3]);
    expect(bad[1].seenAtMs - bad[0].seenAtMs).to.be.at.least(990);
    expect(seen).to.have.length(4);
  });

  it("two push consumers of an orderly group handle each message group in order, past retries and a dead letter (long)", async () => {
    await topic("fifo", { order: "strict" });
    await admin.updateGroup({ group: "fifo", orderly: true, maxRetries: 1 });
    const producer = await rocket.producer("fifo");
    const keys = ["a", "b", "c", "d", "e"];
    const handled = Object.fromEntries(keys.map((key) => [key, []]));
    const busy = new Set();
    const overlaps = [];
    const handle = async ({ messageGroup: key, body, deliveryAttempt }) => {
      if (busy.has(key)) overlaps.push(key);
      busy.add(key);
      await new Promise(setImmediate);
      busy.delete(key);
      handled[key].push(Number(body));
      return !(key === "a" && Number(body) === 3) && !(key === "b" && Number(body) === 5 && deliveryAttempt === 1);
    };
    await Promise.all([1, 2].map(() => rocket.push("fifo", "fifo", handle)));
    const numbers = Array.from({ length: 50 }, (_, i) => i);
    await Promise.all(
      keys.map(async (messageGroup) => {
        for (const i of numbers) await producer.say(`${i}`, { messageGroup });
      }),
    );
    await until("all are handled", () => keys.every((key) => handled[key].includes(49)));
    const twice = (n) => numbers.toSpliced(n, 0, n);
    expect(handled).to.eql({ a: twice(3), b: twice(5), c: numbers, d: numbers, e: numbers });
    expect(overlaps).to.eql([]);
    const letters = await lettersOf("fifo", 1);
    expect(letters.map(({ orderKey, body, origin }) => `${orderKey} ${body} ${origin.attempts}`)).to.eql(["a 3 2"]);
  });

  it("a push consumer's message is renewed while its listener runs (long)", async () => {
    await topic("slow", { queues: 1 });
    await (await rocket.producer("slow")).say("slow");
    await client.producer().send({ topic: "slow", body: "timer", delayMs: 35_000 });
    let finish;
    const finished = new Promise((resolve) => (finish = resolve));
    atEnd(() => finish());
    const { seen } = await rocket.push("slow", "slow", ({ body }) => body.toString() === "timer" || finished);
    await until("the first invisible time would have ended", () => seen.length > 1);
    expect(textsOf(seen)).to.eql(["slow", "timer"]);
    finish();
    await drained("slow");
  });

  it("a poll that is repeated under its attempt id gets the same messages, and a client that ends gives them up", async () => {
    await topic("attempts");
    await client.producer().send({ topic: "attempts", body: "one" });
    const poll = async (ask, attemptId) =>
      messagesIn(await ask("receiveMessage", rawReceive("attempts", "attempts", { autoRenew: true, attemptId }))).map(
        ({ body, systemProperties }) => `${body} ${systemProperties.deliveryAttempt}`,
      );
    const [one, other] = cluster.brokers.map((s) => rawClient(atEnd, addressOf(s), { "x-mq-client-id": "pusher" }));
    expect(await poll(one, "first")).to.eql(["one 1"]);
    expect(await poll(other, "first")).to.eql(["one 1"]);
    await other("notifyClientTermination", {});
    expect(await poll(raw, "first")).to.eql(["one 2"]);
  });

  it("one call acknowledges several messages, and says which handles are no good", async () => {
    await topic("acks", { queues: 1 });
    for (const body of ["a", "b"]) await client.producer().send({ topic: "acks", body });
    const received = messagesIn(await raw("receiveMessage", rawReceive("acks", "acks")));
    const [a, b] = received.map(({ systemProperties }) => systemProperties.receiptHandle);
    const entries = [a, "nonsense", b].map((receiptHandle) => ({ messageId: "", receiptHandle }));
    const reply = await raw("ackMessage", { group: named("acks"), topic: named("acks"), entries });
    expect(reply.status.code).to.equal(Code.MULTIPLE_RESULTS);
    expect(reply.entries.map(({ status }) => status.code)).to.eql([Code.OK, Code.INVALID_RECEIPT_HANDLE, Code.OK]);
    await drained("acks");
  });

  it("a delayed message waits for its time, and a recalled one never comes", async () => {
    await topic("delayed", { queues: 1 });
    const producer = await rocket.producer("delayed");
    const deliveryTimestamp = new Date(Date.now() + 1000);
    const recalled = await producer.say("recalled", { delay: 600_000 });
    const due = await producer.say("due", { deliveryTimestamp });
    expect((await producer.recallMessage("delayed", recalled.recallHandle)).messageId).to.equal(recalled.messageId);
    const [message] = await (await rocket.simple("delayed", "delayed")).take(1);
    expect(message).to.deep.include({ messageId: due.messageId, deliveryTimestamp });
    expect(new Date()).to.be.at.least(deliveryTimestamp);
    expect(await admin.findMessage({ topic: "delayed", messageId: recalled.messageId })).to.include({
      state: "cancelled",
    });
    expect((await failureOf(producer.recallMessage("delayed", due.recallHandle))).message).to.contain("already");
    const tooLate = await failureOf(producer.say("far", { delay: 4 * 86_400_000 }));
    expect(tooLate.code).to.equal(Code.ILLEGAL_DELIVERY_TIME);
  });

  it("a transaction is committed, rolled back, or decided by a check of another producer", async () => {
    await topic("deals", { queues: 1 });
    const unsure = await rocket.producer("deals", { checker: { check: () => UNSURE } });
    const prepare = async (text) => {
      const transaction = unsure.beginTransaction();
      return Object.assign(transaction, { receipt: await unsure.say(text, {}, transaction) });
    };
    const undone = await prepare("undone");
    await undone.rollback();
    expect((await failureOf(undone.commit())).message).to.contain("rolled back first");
    const done = await prepare("done");
    await done.commit();
    await done.commit();
    const orphans = [await prepare("orphan no"), await prepare("orphan yes")];
    await rocket.stop(unsure);

    const checked = new Set();
    const check = ({ body, properties }) => {
      checked.add(properties.get("__transactionId__"));
      return body.includes("yes") ? COMMIT : ROLLBACK;
    };
    await rocket.producer("deals", { checker: { check } });
    const received = await (await rocket.simple("deals", "deals")).take(2);
    expect(textsOf(received)).to.eql(["done", "orphan yes"]);
    expect(received[0].properties.get("__transactionId__")).to.equal(done.receipt.transactionId);
    await until("no half message is left", async () => (await admin.topicStatus({ topic: "deals" }))[0].held === 0);
    expect([...checked]).to.have.members(orphans.map(({ receipt }) => receipt.transactionId));
  });

  it("a second scheduled message with one id is refused, so that a decision cannot hit the wrong one", async () => {
    await topic("twins");
    const half = (body) => rawMessage("twins", body, { messageId: "same", messageType: MessageType.TRANSACTION });
    const replies = await Promise.all(["a", "b"].map((body) => raw("sendMessage", { messages: [half(body)] })));
    expect(replies.map(({ status }) => status.code)).to.have.members([Code.OK, Code.ILLEGAL_MESSAGE_ID]);
    const end = { topic: named("twins"), messageId: "same", transactionId: "same", source: 1, traceContext: "" };
    expect((await raw("endTransaction", { ...end, resolution: COMMIT })).status.code).to.equal(Code.OK);
    const received = messagesIn(await raw("receiveMessage", rawReceive("twins", "twins")));
    expect(textsOf(received)).to.eql([replies[0].status.code === Code.OK ? "a" : "b"]);
  });

  it("a client's repeat of a transaction, as Go's and Python's make it, is stored once, unless it was rolled back", async () => {
    await topic("resent", { queues: 1 });
    const messages = [rawMessage("resent", "half", { messageId: "same", messageType: MessageType.TRANSACTION })];
    const codeFrom = async (ask) => (await ask("sendMessage", { messages })).status.code;
    for (const server of cluster.brokers) expect(await codeFrom(rawClient(atEnd, addressOf(server)))).to.equal(Code.OK);
    const twin = rawClient(atEnd, rocket.endpoints, { "x-mq-client-id": "twin" });
    expect(await codeFrom(twin)).to.equal(Code.ILLEGAL_MESSAGE_ID);
    expect((await admin.topicStatus({ topic: "resent" }))[0].held).to.equal(1);
    const end = { topic: named("resent"), messageId: "same", transactionId: "same", source: 1, traceContext: "" };
    await raw("endTransaction", { ...end, resolution: ROLLBACK });
    expect(await codeFrom(raw)).to.equal(Code.ILLEGAL_MESSAGE_ID);
  });

  it("namespaces keep topics and groups apart", async () => {
    for (const name of ["east%news", "west%news"]) await topic(name);
    for (const namespace of ["east", "west"]) await (await rocket.producer("news", { namespace })).say(namespace);
    for (const namespace of ["east", "west"]) {
      const consumer = await rocket.simple("readers", "news", { namespace });
      const [message] = await consumer.take(1);
      expect([message.topic, message.body.toString()]).to.eql(["news", namespace]);
      await consumer.ack(message);
      const progress = await admin.consumerProgress({ group: `${namespace}%readers` });
      expect(progress.map((queue) => `${queue.topic} ${queue.lag}`)).to.eql(Array(4).fill(`${namespace}%news 0`));
    }
    const outside = await rocket.producer(undefined);
    expect((await failureOf(outside.say("x", { topic: "news" }))).code).to.equal(Code.TOPIC_NOT_FOUND);
  });

  it("what is not supported, or not allowed, gets the protocol's status for that", async () => {
    await topic("odd");
    const producer = await rocket.producer("odd");
    expect((await failureOf(producer.say("x", { priority: 3 }))).code).to.equal(Code.UNSUPPORTED);
    expect((await failureOf(producer.say("x", { liteTopic: "l" }))).code).to.equal(Code.UNSUPPORTED);
    const { messageQueue, group } = rawReceive("odd", "odd");
    const lite = { action: 0, topic: named("odd"), group, liteTopicSet: [] };
    const codeOf = async (name, request) => {
      const [reply] = [await raw(name, request)].flat();
      return (reply.status ?? reply.content.value).code;
    };
    const send = (...args) => ["sendMessage", { messages: [rawMessage(...args)] }];
    const receive = (fields) => ["receiveMessage", rawReceive("odd", "odd", fields)];
    const ack = (receiptHandle) => [
      "ackMessage",
      { group, topic: named("odd"), entries: [{ messageId: "", receiptHandle }] },
    ];
    const cases = [
      [Code.NOT_IMPLEMENTED, "pullMessage", { group, messageQueue, offset: 0, batchSize: 1 }],
      [Code.NOT_IMPLEMENTED, "updateOffset", { group, messageQueue, offset: 0 }],
      [Code.NOT_IMPLEMENTED, "getOffset", { group, messageQueue }],
      [Code.NOT_IMPLEMENTED, "queryOffset", { messageQueue, queryOffsetPolicy: 0 }],
      [Code.NOT_IMPLEMENTED, "syncLiteSubscription", lite],
      [Code.UNSUPPORTED, "telemetry", { command: { $case: "settings", value: { clientType: 5 } } }],
      [Code.OK, "heartbeat", { clientType: 1 }],
      [Code.TOPIC_NOT_FOUND, "queryRoute", { topic: named("absent") }],
      [Code.TOPIC_NOT_FOUND, ...send("absent", "x")],
      [Code.ILLEGAL_TOPIC, ...send("a b", "x")],
      [Code.ILLEGAL_TOPIC, ...send("%DLQ%odd", "x")],
      [Code.ILLEGAL_MESSAGE_ID, ...send("odd", "x", { messageId: "" })],
      [Code.ILLEGAL_MESSAGE_KEY, ...send("odd", "x", { keys: [""] })],
      [Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, ...send("odd", "x", { messageType: MessageType.FIFO })],
      [Code.MESSAGE_PROPERTIES_TOO_LARGE, ...send("odd", "x", { tag: "t".repeat(70_000) })],
      [Code.MESSAGE_BODY_TOO_LARGE, ...send("odd", Buffer.alloc(6 * MIB + 1))],
      [Code.ILLEGAL_CONSUMER_GROUP, ...receive({ group: named("") })],
      [Code.ILLEGAL_INVISIBLE_TIME, ...receive({ invisibleDuration: undefined })],
      [Code.MESSAGE_NOT_FOUND, ...receive({ longPollingTimeout: { seconds: 0, nanos: 0 } })],
      [Code.INVALID_RECEIPT_HANDLE, ...ack("nonsense")],
      [Code.INVALID_RECEIPT_HANDLE, ...ack("1:0:0:fabc:shop")],
    ];
    for (const [code, name, request] of cases) expect(await codeOf(name, request), name).to.equal(code);
    await admin.updateTopic({ topic: "odd", perm: 4 });
    expect((await failureOf(producer.say("x"))).code).to.equal(Code.FORBIDDEN);
  });

  it("other clients get a plain list of addresses and true delays, and an untested Node client one address", async () => {
    await topic("routed");
    const addressesFor = async (headers) => {
      const route = await rawClient(atEnd, rocket.endpoints, headers)("queryRoute", { topic: named("routed") });
      return route.messageQueues.flatMap(({ broker }) => broker.endpoints.addresses.map((a) => `${a.host}:${a.port}`));
    };
    expect(await addressesFor({})).to.have.members(cluster.brokers.map(addressOf));
    const newer = await addressesFor({ "x-mq-language": "HTTP", "x-mq-client-version": "1.1.0" });
    expect(newer).to.have.length(1);
    expect(cluster.brokers.map(addressOf)).to.include(newer[0]);
    const { command } = await raw("telemetry", rawSettings("routed"));
    expect(command.value.backoffPolicy).to.nested.include({ maxAttempts: 17, "strategy.value.next[0].seconds": 1 });
  });

  it("a push consumer of an orderly group is not told to handle a receive in sequence", async () => {
    await admin.updateGroup({ group: "sorted", orderly: true });
    const told = async () => (await raw("telemetry", rawSettings("sorted"))).command.value.pubSub.value.fifo;
    await until("every member is known to keep order for it", async () => (await told()) === false);
  });
});
