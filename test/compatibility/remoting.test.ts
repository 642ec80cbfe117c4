/** Runs `ali-ons`, a real client of RocketMQ's remoting protocol, against a real broker group with access control. */
import { readdirSync, readFileSync } from "node:fs";
import { expect } from "chai";
import { AliOns } from "../fixtures/remoting/ali-ons.js";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { ROOT, startCluster } from "../support/processes.js";
import { addressOf, RocketMq, textsOf } from "../support/rocketmq.js";
import { accessSettings, keysOf } from "../support/secrets.js";

const ACCOUNTS = {
  operator: { admin: true },
  shop: { defaultTopicPerm: "PUB|SUB", defaultGroupPerm: "PUB|SUB", topicPerms: ["forbidden=SUB"] },
};
/** The client's own intervals are 3 to 30 s. */
const INTERVALS = {
  pollNameServerInteval: 500,
  rebalanceInterval: 500,
  persistConsumerOffsetInterval: 200,
  pullTimeDelayMillsWhenException: 200,
};
const texts = (messages) => messages.map(({ text }) => text);

describe("ali-ons against a real broker group (long)", () => {
  const atEnd = cleanups(after);
  const defer = cleanups();
  let cluster, client, admin, ons, producer;

  before(async () => {
    const access = accessSettings(scratchDirectory(atEnd), ACCOUNTS);
    ({ cluster, client } = await startCluster(atEnd, {
      settings: { ...access, messageDelayLevel: "500ms 100ms 100ms" },
      nameServerSettings: access,
      credentials: keysOf("operator"),
    }));
    admin = client.admin;
    const consumeFromWhere = "CONSUME_FROM_FIRST_OFFSET";
    ons = new AliOns(atEnd, {
      nameSrv: cluster.nameServerAddresses,
      consumeFromWhere,
      ...INTERVALS,
      ...keysOf("shop"),
    });
    producer = await ons.producer();
  });

  const topic = (name, queues = 1) => admin.createTopic({ topic: name, queues });
  const read = (name) => admin.readMessages({ topic: name, queueId: 0, offset: 0 });
  const lagOf = async (group) => (await admin.consumerProgress({ group })).reduce((sum, { lag }) => sum + lag, 0);
  const drained = (group) => until(`${group} has no lag`, async () => (await lagOf(group)) === 0);
  async function sendAll(name, ...bodies) {
    for (const text of bodies) await producer.send({ topic: name, text });
  }
  async function consumer(...args) {
    const started = await ons.consumer(...args);
    defer(started.close);
    return started;
  }
  async function consumeWithSdk(group, name) {
    const seen = [];
    const sdk = await client.pushConsumer({ group, topic: name }, (message) => void seen.push(message));
    defer(() => sdk.close());
    return seen;
  }

  it("is the release that the front end is tested with", () => {
    expect(JSON.parse(readFileSync(`${ROOT}node_modules/ali-ons/package.json`, "utf8")).version).to.equal("3.12.0");
  });

  it("messages cross to and from the SDK and the gRPC client, with ids, tags, keys and properties", async () => {
    await topic("crossing");
    const rocket = new RocketMq(atEnd, addressOf(cluster.brokers[0]));
    const signed = { sessionCredentials: { accessKey: "shop", accessSecret: keysOf("shop").secretKey } };
    const [grpcProducer, grpcConsumer] = await Promise.all([
      rocket.producer("crossing", signed),
      rocket.simple("grpc", "crossing", signed),
    ]);
    const fields = { topic: "crossing", tag: "paid", keys: ["k1", "k2"] };
    const properties = { region: "eu ✓" };
    const classic = await producer.send({
      ...fields,
      text: "classic",
      properties: { ...properties, UNIQ_KEY: "id-1" },
    });
    const sdk = await client.producer().send({ ...fields, body: "sdk", properties });
    const grpc = await grpcProducer.say("grpc", { ...fields, properties: new Map(Object.entries(properties)) });
    expect(classic).to.include({ sendStatus: "SEND_OK", queueOffset: 0 });
    const sent = [
      ["classic", "id-1"],
      ["sdk", sdk.messageId],
      ["grpc", grpc.messageId],
    ];

    const bySdk = await read("crossing");
    expect(bySdk.map(({ body, messageId }) => [body.toString(), messageId])).to.eql(sent);
    for (const message of bySdk) expect(message).to.deep.include({ ...fields, properties });

    const byGrpc = await grpcConsumer.take(3);
    expect(byGrpc.map(({ body, messageId }) => [body.toString(), messageId])).to.eql(sent);
    for (const message of byGrpc) {
      expect(message).to.deep.include(fields);
      expect(message.properties.get("region")).to.equal("eu ✓");
    }

    const byClassic = await (await consumer("classic", "crossing")).take(3);
    expect(byClassic.map((message) => [message.text, message.properties.UNIQ_KEY])).to.eql(sent);
    for (const message of byClassic)
      expect(message.properties).to.include({ ...properties, TAGS: "paid", KEYS: "k1 k2" });
    // This client shows applications the offset id.
    expect(byClassic[0].msgId).to.equal(classic.msgId);
  });

  it("messages without an id get ids of their own, and a compressed body is stored plain", async () => {
    await topic("bodies");
    const bodies = ["same", "same", "compress me ".repeat(5000)];
    await sendAll("bodies", ...bodies);
    const stored = await read("bodies");
    expect(textsOf(stored)).to.eql(bodies);
    const ids = stored.map(({ messageId }) => messageId);
    expect(new Set(ids).size).to.equal(3);
    const received = await (await consumer("bodies", "bodies")).take(3);
    expect(texts(received)).to.eql(bodies);
    expect(received.map(({ properties }) => properties.UNIQ_KEY)).to.eql(ids);
  });

  it("a delayed message wakes a waiting consumer, no sooner than its level says", async () => {
    await topic("delays");
    const waiting = await consumer("delays", "delays");
    await until("the consumer has its queue", async () => (await waiting.queues()).length === 1);
    const sentAtMs = Date.now();
    await producer.send({ topic: "delays", text: "late", properties: { DELAY: "1" } });
    expect(texts(await waiting.take(1))).to.eql(["late"]);
    expect(Date.now() - sentAtMs).to.be.at.least(500);
  });

  it("consumers filter by tag and by SQL, and each broadcasting consumer gets every message", async () => {
    await topic("filters");
    for (const [n, tag] of ["a", "b", "c", "a"].entries())
      await producer.send({ topic: "filters", text: `${tag}${n}`, tag, properties: { n: `${n}` } });
    const sql = { expressionType: "SQL92", subString: "n > 0 AND TAGS <> 'c'" };
    const expectations = [
      ["by-tag", { filter: "a || c" }, ["a0", "c2", "a3"]],
      ["by-sql", { filter: sql }, ["b1", "a3"]],
      ["everyone", { isBroadcast: true }, ["a0", "b1", "c2", "a3"]],
      ["everyone", { isBroadcast: true }, ["a0", "b1", "c2", "a3"]],
    ] as const;
    for (const [group, options, expected] of expectations)
      expect(texts(await (await consumer(group, "filters", options)).take(expected.length)), group).to.eql(expected);
  });

  it("a failed message comes again, and becomes a dead letter after its last retry", async () => {
    await topic("failing");
    await producer.send({ topic: "failing", text: "always", tag: "t", keys: ["k"], properties: { UNIQ_KEY: "id-2" } });
    await sendAll("failing", "once", "never");
    const failing = await consumer("failing", "failing", { maxReconsumeTimes: 2, failures: { always: 99, once: 1 } });
    const seen = await failing.take(6);
    await drained("failing");
    const deliveries = failing.seen().map(({ text, reconsumeTimes }) => `${text} ${reconsumeTimes}`);
    expect(deliveries).to.have.members(["always 0", "always 1", "always 2", "once 0", "once 1", "never 0"]);
    for (const { properties } of seen.filter(({ text }) => text === "always"))
      expect(properties).to.include({ UNIQ_KEY: "id-2", TAGS: "t", KEYS: "k" });
    const letters = await read("%DLQ%failing");
    expect(textsOf(letters)).to.eql(["always"]);
    expect(letters[0]).to.deep.include({ messageId: "id-2", tag: "t", keys: ["k"] });
    // After a failed send-back, the client would have sent a copy to the retry topic.
    expect(failing.errors().filter((error) => !error.includes("the handler has failed"))).to.eql([]);
  });

  it("two members divide the queues, and one takes them all when the other leaves", async () => {
    await topic("shared", 4);
    const members = [await consumer("shared", "shared"), await ons.consumer("shared", "shared")];
    const owned = async () =>
      (await Promise.all(members.map((member) => member.queues()))).map((ids) => ids.toSorted());
    await until(
      "each has two queues",
      async () => (await owned()).join(" ") === "0,1 2,3" || (await owned()).join(" ") === "2,3 0,1",
    );
    await sendAll("shared", "a", "b", "c", "d");
    const halves = await Promise.all(members.map((member) => member.take(2)));
    expect(texts(halves.flat())).to.have.members(["a", "b", "c", "d"]);
    await drained("shared");
    await members[1].close();
    await sendAll("shared", "e", "f", "g", "h");
    expect(texts((await members[0].take(6)).slice(2))).to.have.members(["e", "f", "g", "h"]);
  });

  it("a consumer group moves to the SDK and keeps its place", async () => {
    await topic("moving");
    await sendAll("moving", "a", "b");
    const classic = await ons.consumer("moving", "moving");
    await classic.take(2);
    await drained("moving");
    await classic.close();
    await sendAll("moving", "c");
    expect(await lagOf("moving")).to.equal(1);
    const seen = await consumeWithSdk("moving", "moving");
    await drained("moving");
    expect(textsOf(seen)).to.eql(["c"]);
  });

  it("a wrong secret, and a send without the right to it, store nothing", async () => {
    await Promise.all([topic("guarded"), topic("forbidden")]);
    const guesser = await ons.producer({ secretKey: "not-the-secret" });
    expect((await failureOf(guesser.send({ topic: "guarded", text: "x" }))).message).to.match(/signature|secret/i);
    await failureOf(producer.send({ topic: "forbidden", text: "x" }));
    await sendAll("guarded", "signed");
    expect(textsOf(await read("guarded"))).to.eql(["signed"]);
    expect(textsOf(await read("forbidden"))).to.eql([]);
  });

  it("offsets and messages survive the kill of the leader, and a running consumer goes on", async () => {
    await topic("failover");
    await sendAll("failover", "a", "b");
    const [stopped, running] = [await ons.consumer("stopped", "failover"), await consumer("running", "failover")];
    await Promise.all([stopped.take(2), running.take(2)]);
    await Promise.all([drained("stopped"), drained("running")]);
    await stopped.close();
    await sendAll("failover", "c");

    await (await cluster.leader(client)).stop("SIGKILL");
    // Without a stable address, sends fail until the client has polled its route.
    await until("a send succeeds", () => producer.send({ topic: "failover", text: "d" }).catch(() => false));
    expect(texts(await running.take(4))).to.eql(["a", "b", "c", "d"]);
    expect(texts(await (await consumer("stopped", "failover")).take(2))).to.eql(["c", "d"]);
  });

  it("the client has written no file", () => {
    expect(readdirSync(ons.directory)).to.eql([]);
  });
});
