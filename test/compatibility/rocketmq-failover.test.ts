/** Runs RocketMQ's own Node client against real processes, while nodes are killed, paused and partitioned. */
import { appendFileSync, readFileSync } from "node:fs";
import { expect } from "chai";
import { Proxies } from "../../jepsen-like-tests/src/chaos/proxies.js";
import { Code, MessageType, TransactionResolution } from "../../packages/frontends/src/rocketmq-grpc/schema.js";
import { cleanups, failureOf, until } from "../support/basics.js";
import { allReady, httpAddressOf } from "../support/monitoring.js";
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
  textsOf,
} from "../support/rocketmq.js";

/**
 * gRPC leaves an address that refused it alone for two backoffs, of up to 1.2 s and 1.92 s. No server can shorten that.
 */
const CLIENT_BACKOFF_MS = 3200;
const KEYS = ["a", "b", "c", "d"];

/** Sends 0, 1, 2 and so on for each key, awaiting each. Any send that fails, fails the test. */
function stream(producer) {
  const sent = Object.fromEntries(KEYS.map((key) => [key, []]));
  let going = true;
  const sending = Promise.all(
    KEYS.map(async (messageGroup) => {
      for (let i = 0; i < 100_000; i++) {
        await producer.say(`${i}`, { messageGroup });
        sent[messageGroup].push(i);
        if (!going) return;
      }
    }),
  );
  sending.catch(() => {});
  const advance = () => {
    const before = KEYS.map((key) => sent[key].length);
    return Promise.race([
      sending,
      until("sends go on", () => KEYS.every((key, i) => sent[key].length > before[i] + 5)),
    ]);
  };
  return { advance, stop: () => ((going = false), sending.then(() => sent)) };
}

const byKey = (messages, keyOf) =>
  Object.fromEntries(KEYS.map((key) => [key, messages.filter((m) => keyOf(m) === key).map((m) => Number(m.body))]));

async function storedIn(admin, topic) {
  const messages = [];
  for (const { brokerName, queueId, maxOffset } of await admin.topicStatus({ topic }))
    for (let offset = 0; offset < maxOffset;) {
      const page = await admin.readMessages({ topic, brokerName, queueId, offset });
      messages.push(...page);
      offset += page.length;
    }
  return messages;
}

describe("rocketmq-client-nodejs through failures (long)", () => {
  const defer = cleanups();
  const settings = { transactionTimeOut: 500, transactionCheckInterval: 500, transactionCheckMax: 1000 };

  it("no send fails, and each is stored once and handled in order, as every node is killed and then stopped (long)", async () => {
    const { cluster, client } = await startCluster(defer);
    await client.admin.createTopic({ topic: "orders", queues: 4, order: "strict" });
    await client.admin.updateGroup({ group: "billing", orderly: true });
    const rocket = new RocketMq(defer, addressOf(cluster.brokers[0]));
    const { seen } = await rocket.push("billing", "orders");
    const traffic = stream(await rocket.producer("orders"));
    await cluster.nameServers[0].stop("SIGKILL");
    for (const signal of ["SIGKILL", "SIGTERM"]) {
      for (const server of cluster.brokers) {
        await traffic.advance();
        await server.stop(signal);
        const shunnedUntilMs = Date.now() + CLIENT_BACKOFF_MS;
        await traffic.advance();
        await server.start();
        await allReady(cluster.brokers.map(httpAddressOf));
        await until("the client would dial it again", () => Date.now() > shunnedUntilMs);
      }
    }
    const sent = await traffic.stop();
    await cluster.nameServers[0].start();
    expect(byKey(await storedIn(client.admin, "orders"), (m) => m.orderKey)).to.eql(sent);
    const handled = () => byKey(seen, (m) => m.messageGroup);
    await until("all are handled", () => KEYS.every((key) => handled()[key].includes(sent[key].at(-1))));
    for (const numbers of Object.values(handled()))
      expect(
        numbers.filter((n, i) => n > (numbers[i - 1] ?? -1) + 1),
        "handled out of turn",
      ).to.eql([]);
  }).timeout(240_000);

  it("no send fails, and a live and a replaying consumer get each message group in order, through resizes", async () => {
    const { cluster, client } = await startCluster(defer);
    await client.admin.createTopic({ topic: "orders", queues: 2, order: "strict" });
    const rocket = new RocketMq(defer, addressOf(cluster.brokers[0]));
    const live = await rocket.push("billing", "orders");
    const traffic = stream(await rocket.producer("orders"));
    for (const queues of [7, 1, 3]) {
      await traffic.advance();
      await client.admin.resizeTopic({ topic: "orders", queues });
    }
    await traffic.advance();
    const sent = await traffic.stop();
    for (const { seen } of [live, await rocket.push("replay", "orders")]) {
      await until("all are handled", () => seen.length >= Object.values(sent).flat().length);
      expect(byKey(seen, (m) => m.messageGroup)).to.eql(sent);
    }
  });

  it("receipt handles, transaction ids and recall handles outlive the leader that gave them", async () => {
    const { cluster, client } = await startCluster(defer, { settings });
    const { admin } = client;
    await admin.createTopic({ topic: "deals", queues: 1 });
    const leader = await cluster.leader(client);
    const rocket = new RocketMq(defer, addressOf(cluster.brokers.find((server) => server !== leader)));
    let decided = false;
    const { COMMIT, TRANSACTION_RESOLUTION_UNSPECIFIED: UNSURE } = TransactionResolution;
    const check = ({ body }) => (decided && body.includes("orphan") ? COMMIT : UNSURE);
    const producer = await rocket.producer("deals", { checker: { check } });
    const consumer = await rocket.simple("deals", "deals");
    for (const text of ["acknowledged", "given up"]) await producer.say(text);
    const [acknowledged, givenUp] = await consumer.take(2);
    const delayed = await producer.say("recalled", { delay: 600_000 });
    const transaction = producer.beginTransaction();
    await producer.say("committed", {}, transaction);
    await producer.say("orphan", {}, producer.beginTransaction());

    await leader.stop("SIGKILL");
    await producer.say("after");
    await Promise.all([
      consumer.ack(acknowledged),
      consumer.changeInvisibleDuration(givenUp, 0),
      transaction.commit(),
      producer.recallMessage("deals", delayed.recallHandle),
    ]);
    decided = true;
    const rest = await consumer.take(4);
    expect(rest.map(({ body, deliveryAttempt }) => `${body} ${deliveryAttempt}`)).to.have.members([
      "given up 2",
      "after 1",
      "committed 1",
      "orphan 1",
    ]);
    for (const message of rest) await consumer.ack(message);
    expect((await admin.consumerProgress({ group: "deals" }))[0].lag).to.equal(0);
    expect((await admin.topicStatus({ topic: "deals" }))[0]).to.include({ held: 0, maxOffset: 5 });
  });

  it("a single call waits through the election that follows a frozen leader (long)", async () => {
    const { cluster, client } = await startCluster(defer);
    await client.admin.createTopic({ topic: "orders", queues: 1 });
    const leader = await cluster.leader(client);
    const ask = rawClient(defer, addressOf(cluster.brokers.find((server) => server !== leader)));
    const send = async (text) => (await ask("sendMessage", { messages: [rawMessage("orders", text)] })).status.code;
    expect(await send("before")).to.equal(Code.OK);
    expect(textsOf(messagesIn(await ask("receiveMessage", rawReceive("g", "orders"))))).to.eql(["before"]);
    leader.signal("SIGSTOP");
    const [code, replies] = await Promise.all([send("during"), ask("receiveMessage", rawReceive("g", "orders"))]);
    expect([code, ...textsOf(messagesIn(replies))]).to.eql([Code.OK, "during"]);
  });

  it("a node that is cut off from its group sends its clients on to the others (long)", async () => {
    const proxies = new Proxies();
    defer(() => proxies.close());
    const { cluster, client } = await startCluster(defer, { route: (from, to, port) => proxies.add(from, to, port) });
    await client.admin.createTopic({ topic: "orders", queues: 1 });
    const producer = await new RocketMq(defer, addressOf(cluster.brokers[0])).producer("orders");
    await producer.say("before");
    const asProducer = rawClient(defer, addressOf(cluster.brokers[0]), { "x-mq-client-id": producer.clientId });
    const { messageQueues } = await asProducer("queryRoute", { topic: named("orders") });
    const [{ port }] = messageQueues[0].broker.endpoints.addresses;
    const { nodeId } = (await client.admin.clusterList()).find(({ address }) => address.endsWith(`:${port}`));
    const cut = cluster.brokers.find(({ name }) => name === nodeId);
    for (const { name } of cluster.brokers) {
      proxies.block(nodeId, name);
      proxies.block(name, nodeId);
    }
    await until("it hangs up", () => readFileSync(cut.logPath, "utf8").includes("sends its RocketMQ clients on"));
    await producer.say("moved");
    // The client would wait for a frozen node for ever.
    cut.signal("SIGSTOP");
    await until("a send is stored", () => producer.say("for good").catch(() => null));
    cut.signal("SIGCONT");
  });
});

describe("rocketmq-client-nodejs against a topic on two groups", () => {
  const atEnd = cleanups(after);
  const keys = Array.from({ length: 24 }, (_, i) => `key-${i}`);
  let client, rocket, second, ask;

  before(async () => {
    let cluster;
    ({ cluster, client } = await startCluster(atEnd, { settings: { autoCreateSubscriptionGroup: false } }));
    second = await cluster.addGroup("warehouse", ["w0"]);
    await cluster.start(second);
    await until(
      "both groups have leaders",
      async () => (await client.admin.clusterList()).filter(({ role }) => role === "leader").length === 2,
    );
    await client.admin.createTopic({ topic: "wide", queues: 3, order: "strict" });
    for (const group of ["simple", "pushed"]) await client.admin.updateGroup({ group, orderly: true });
    rocket = new RocketMq(atEnd, addressOf(cluster.brokers[1]));
    ask = rawClient(atEnd, addressOf(second[0]));
  });

  it("a message group lands on the queue of the same order key, and both kinds of consumer read every group", async () => {
    const [theirs, ours] = [await rocket.producer("wide"), client.producer()];
    for (const key of keys) {
      await theirs.say(`${key} 0`, { messageGroup: key });
      await ours.send({ topic: "wide", orderKey: key, body: `${key} 1` });
      await ask("sendMessage", { messages: [rawMessage("wide", `${key} 2`, { messageGroup: key, messageType: 2 })] });
    }
    const stored = await storedIn(client.admin, "wide");
    const placesOf = (messages) => new Set(messages.map(({ brokerName, queueId }) => `${brokerName}/${queueId}`));
    expect(placesOf(stored).size).to.equal(6);
    for (const key of keys) expect(placesOf(stored.filter(({ orderKey }) => orderKey === key)).size, key).to.equal(1);

    const inOrder = (messages) =>
      expect(keys.map((key) => textsOf(messages.filter(({ messageGroup }) => messageGroup === key)))).to.eql(
        keys.map((key) => [0, 1, 2].map((i) => `${key} ${i}`)),
      );
    const { seen } = await rocket.push("pushed", "wide");
    const simple = await rocket.simple("simple", "wide");
    const taken = [];
    while (taken.length < stored.length) {
      const [message] = await simple.take(1);
      taken.push(message);
      await simple.ack(message);
    }
    inOrder(taken);
    await until("the listener has all", () => seen.length >= stored.length);
    inOrder(seen);
  });

  it("a transaction and a recall are decided through a node of any group", async () => {
    await client.admin.createTopic({ topic: "scheduled", queues: 1 });
    const producer = await rocket.producer("scheduled", { checker: { check: () => 0 } });
    for (let i = 0; i < 20; i++) {
      const { transactionId, messageId } = await producer.say(`${i}`, {}, producer.beginTransaction());
      const end = { topic: named("scheduled"), messageId, transactionId, source: 1, traceContext: "", resolution: 1 };
      expect((await ask("endTransaction", end)).status.code).to.equal(Code.OK);
      await producer.recallMessage("scheduled", (await producer.say("never", { delay: 600_000 })).recallHandle);
    }
    const queues = await client.admin.topicStatus({ topic: "scheduled" });
    expect(queues.map(({ held, maxOffset }) => held === 0 && maxOffset > 0)).to.eql([true, true]);
    expect(queues[0].maxOffset + queues[1].maxOffset).to.equal(20);
  });

  it("a group that nobody has made is refused where groups are not created on demand", async () => {
    expect((await failureOf(rocket.simple("unknown", "wide"))).cause.code).to.equal(Code.CONSUMER_GROUP_NOT_FOUND);
  });
});

describe("RocketMQ's clients against broker groups with limits", () => {
  const defer = cleanups();

  it("are refused what a broker's conf forbids, and keep order themselves while a group is not upgraded (long)", async () => {
    const { cluster, client } = await startCluster(defer, { nodes: 1, settings: { rejectTransactionMessage: true } });
    const { admin } = client;
    await admin.createTopic({ topic: "narrow", queues: 1 });
    const [other] = await cluster.addGroup("warehouse", ["w0"]);
    appendFileSync(other.confPath, "\nmaxLogFormat=3\nbrokerPermission=4\n");
    await cluster.start([other]);
    await until(
      "both lead",
      async () => (await admin.clusterList()).filter(({ role }) => role === "leader").length === 2,
    );
    await admin.createTopic({ topic: "wide", queues: 1, order: "strict" });
    await admin.updateGroup({ group: "billing", orderly: true });
    const ask = rawClient(defer, addressOf(cluster.brokers[0]));
    const send = async (...message) => (await ask("sendMessage", { messages: [rawMessage(...message)] })).status;

    const half = await send("narrow", "half", { messageType: MessageType.TRANSACTION });
    expect(half.code).to.equal(Code.FORBIDDEN);
    expect(half.message).to.contain("rejectTransactionMessage");
    const statuses = await Promise.all(
      KEYS.map((messageGroup) => send("wide", "x", { messageGroup, messageType: MessageType.FIFO })),
    );
    expect([...new Set(statuses.map(({ code }) => code))]).to.have.members([Code.OK, Code.FORBIDDEN]);
    expect(statuses.find(({ code }) => code !== Code.OK).message).to.contain("brokerPermission");

    const fifoFor = async (topic) => {
      const { command } = await ask("telemetry", rawSettings("billing", [{ topic: named(topic) }]));
      return command.value.pubSub.value.fifo;
    };
    expect([await fifoFor("narrow"), await fifoFor("wide")]).to.eql([false, true]);
    await other.stop("SIGKILL");
    expect([await fifoFor("narrow"), await fifoFor("wide")]).to.eql([false, true]);
  });
});
