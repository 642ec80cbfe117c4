/** Tests the limits that brokers and name servers enforce, in virtual time. */
import {
  BrokerDefinition,
  encodeRecord,
  LIMITS,
  NameServerDefinition,
  OperatorDefinition,
  planTopic,
} from "@ordomq/protocol";
import { expect } from "chai";
import { batchOf, consumerHello, header, producerHello, recordOf, topicOf } from "../support/valid-requests.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const METHODS = { ...BrokerDefinition.methods, ...OperatorDefinition.methods, ...NameServerDefinition.methods };
const range = (count) => Array.from({ length: count }, (_, i) => i);
const wide = (name, queues = LIMITS.queuesPerShard) => planTopic(name, "normal", [{ brokerName: "shop", queues }]);

/** A single node with the topic "fuzz", and a caller that bypasses the SDK's own checks. */
async function setUp(settings = {}) {
  const cluster = await VirtualCluster.start({ nodes: 1, settings });
  const [node] = cluster.nodes;
  const { network } = cluster.spawn("raw").environment;
  const address = `${node.name}:10911`;
  const fullRequest = (name, fields) => ({ ...METHODS[name].requestType.decode(Buffer.alloc(0)), header, ...fields });
  const OK = { code: "ok", message: "" };
  const start = (name, fields) =>
    network.call(address, METHODS[name], fullRequest(name, fields), 600_000).then(
      () => OK,
      (error) => error,
    );
  const call = (name, fields) => cluster.run(start(name, fields));
  /** Resolves with the answer to the last frame. */
  const talk = async (name, frames, to = address) => {
    const heard = [];
    const listener = { onMessage: (reply) => heard.push({ ...OK, ...reply }), onClose: (error) => heard.push(error) };
    const stream = network.open(to, METHODS[name], listener);
    let answer;
    for (const fields of frames) {
      stream.send(fullRequest(name, fields));
      answer = await cluster.until("it answers", () => heard.shift());
    }
    return answer;
  };
  const burst = async (name, requests) => {
    const answers = await cluster.run(Promise.all(requests.map((fields) => start(name, fields))));
    expect(new Set(answers.map(({ code }) => code))).to.deep.equal(new Set(["ok", "LIMIT_EXCEEDED"]));
    return answers.filter((answer) => answer === OK).length;
  };
  await call("createTopic", { topic: topicOf("fuzz") });
  const state = () => node.broker.leaderServices.leadership.state;
  return { cluster, node, call, talk, burst, state };
}

function expectLimit({ code, message }, words) {
  expect(`${code}: ${message}`)
    .to.match(/^LIMIT_EXCEEDED/)
    .and.contain(words);
}

/** Stands in for a table that would take too long to fill. */
const pretend = (table, name, value) => Object.defineProperty(table, name, { value, configurable: true });

describe("limits: a broker group", () => {
  it("counts the queues of topics that are created at once", async () => {
    const { burst } = await setUp();
    const requests = range(60).map((i) => ({ topic: wide(`wide-${i}`) }));
    expect(await burst("createTopic", requests)).to.equal(Math.floor(200_000 / 4096));
  });

  it("counts the queues of groups that subscribe at once, and the length of a filter", async () => {
    const { call, talk, burst, state } = await setUp();
    const { subscriptions } = state();
    const weight = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(subscriptions), "weight");
    Object.defineProperty(subscriptions, "weight", { get: () => 499_900 + weight.get.call(subscriptions) });
    await call("createTopic", { topic: wide("wide", 29) });
    const requests = range(9).map((i) => ({ group: `g${i}`, topic: "wide" }));
    expect(await burst("awaitTopic", requests)).to.equal(3);
    const join = (tags) =>
      talk("consume", [
        { hello: { ...consumerHello, options: { ...consumerHello.options, filter: { tags, sql: "" } } } },
      ]);
    expectLimit(await join("t".repeat(8000)), "500000 queues over all consumer groups");
    expect((await join("t")).code).to.equal("ok");
  });

  it("holds 10,000 topics beside those of dead letters", async () => {
    const { call, state } = await setUp();
    for (const i of range(9998)) state().topics.put(wide(`t${i}`, 1), 1e6 + i);
    await call("awaitTopic", { group: "g", topic: "%DLQ%billing" });
    expect((await call("createTopic", { topic: wide("last", 1) })).code).to.equal("ok");
    expectLimit(await call("createTopic", { topic: wide("more", 1) }), "10000 topics");
    expect((await call("createTopic", { topic: wide("last", 1) })).code, "a repeat").to.equal("ok");
  });

  it("bounds the size of all queue maps, and reports a conflict with a large one briefly", async () => {
    const { call, state } = await setUp();
    const shards = ["shop", ...range(1023).map((i) => `far-${i}`)].map((brokerName) => ({ brokerName, queues: 1 }));
    const spread = planTopic("spread", "normal", shards);
    for (const i of range(194)) state().topics.put({ ...spread, name: `t${i}` }, 1e6 + i);
    expect((await call("createTopic", { topic: spread })).code).to.equal("ok");
    expectLimit(await call("createTopic", { topic: { ...spread, name: "more" } }), "200000 broker groups");
    const conflict = await call("createTopic", { topic: topicOf("spread") });
    expect([conflict.code, conflict.message.length < 1000]).to.deep.equal(["TOPIC_CONFLICT", true]);
  });

  for (const [table, count, limit, words] of [
    ["subscriptions", "size", 100_000, "subscriptions"],
    ["topics", "size", 110_000, "topics, with those of dead letters"],
  ]) {
    it(`takes no new consumer group at ${limit} ${words}, and still serves the old`, async () => {
      const { call, state } = await setUp();
      const subscribe = (group) => call("awaitTopic", { group, topic: "fuzz" });
      pretend(state()[table], count, limit - 1);
      expect((await subscribe("old")).code).to.equal("ok");
      pretend(state()[table], count, limit);
      expectLimit(await subscribe("new"), `${limit} ${words}`);
      expect((await subscribe("old")).code).to.equal("ok");
    });
  }

  it("keeps settings for 100,000 consumer groups", async () => {
    const { call, state } = await setUp();
    const update = (group) => call("updateGroup", { settings: { group, clearMaxRetries: false } });
    for (const i of range(99_999)) state().groups.ensure(`g${i}`);
    expect((await update("last")).code).to.equal("ok");
    expectLimit(await update("more"), "100000 consumer groups");
    expect((await update("last")).code).to.equal("ok");
  });

  it("admits 10,000 consumers to a consumer group, each of which names 4,096 queues at most", async () => {
    const { node, talk } = await setUp();
    const join = (fields) => talk("consume", [{ hello: { ...consumerHello, ...fields } }]);
    const { registry } = node.broker.leaderServices.consume;
    for (const i of range(9999)) registry.add({ spec: { ...consumerHello, consumerId: `c${i}` }, lastHeardAtMs: 0 });
    expect((await join({ consumerId: "last" })).code).to.equal("ok");
    expectLimit(await join({ consumerId: "more" }), "10000 consumers of one group");
    const options = { ...consumerHello.options, sharing: "assigned" };
    expectLimit(await join({ group: "other", options, queueIds: Array(4097).fill(0) }), "4096 queues");
  });

  it("opens no producer session beyond 100,000, or once they use a million queues", async () => {
    const { cluster, talk, state } = await setUp();
    const { producers } = state();
    const hello = { hello: producerHello };
    const batches = [0, 1].map((queueId) => batchOf(queueId, 0, [recordOf("id")]));
    await talk("produce", [hello, { batches }]);
    await cluster.pass(100);
    expect(producers.queues).to.equal(2);
    producers.close(producers.ids()[0]);
    expect(producers.queues).to.equal(0);
    pretend(producers, "queues", 1_000_000);
    expectLimit(await talk("produce", [hello]), "1000000 queues over all producer sessions");
    pretend(producers, "queues", 0);
    for (const i of range(99_999)) producers.open(`s${i}`);
    expect((await talk("produce", [hello])).code).to.equal("ok");
    expectLimit(await talk("produce", [hello]), "100000 producer sessions");
  });

  it("refuses two largest bodies in one batch, and properties that the SDK would not have sent", async () => {
    const { talk } = await setUp({ maxMessageSize: 1_000_000 });
    const refusalOf = async (...records) =>
      (await talk("produce", [{ hello: producerHello }, { batches: [batchOf(0, 0, records)] }])).results[0].refusal;
    const fields = { messageId: "id", keys: [], properties: {}, bornAtMs: 0 };
    const largest = encodeRecord({ ...fields, tag: "t".repeat(65_000) }, Buffer.alloc(1_000_000));
    expect(await refusalOf(encodeRecord(fields, Buffer.alloc(LIMITS.batchBytes - 20)), largest)).to.equal(undefined);
    expect(await refusalOf(largest, largest)).to.include({ code: "MESSAGE_TOO_LARGE" });
    // The key becomes a property's name, and the name that follows becomes its value.
    const record = encodeRecord({ ...fields, keys: ["k".repeat(40_000), "v"] }, "");
    record[19] = 5;
    record[19 + 3 + 40_000] = 6;
    expect((await refusalOf(record)).message).to.contain("properties take 40001 bytes");
  });

  it("starts again from its checkpoint after a topic was deleted at the greatest revision and made anew", async () => {
    const { cluster, node, call } = await setUp();
    const revision = Number.MAX_SAFE_INTEGER;
    const answers = [
      await call("removeTopic", { topic: "fuzz", revision }),
      await call("updateTopic", { change: { topic: { ...topicOf("fuzz"), revision } } }),
      await call("removeTopic", { topic: "fuzz", revision: 2 ** 48 }),
      await call("createTopic", { topic: topicOf("fuzz") }),
    ];
    expect(answers.map(({ code }) => code)).to.deep.equal(["INVALID_ARGUMENT", "INVALID_ARGUMENT", "ok", "ok"]);
    await cluster.run(node.stop());
    await cluster.startNodes([node]);
    await cluster.leader();
    expect((await call("removeTopic", { topic: "fuzz", revision: 2 ** 48 + 1 })).code).to.equal("ok");
  });

  it("refuses long names and lists, and pages of the log that cannot be, in few words", async () => {
    const { call, talk } = await setUp();
    const long = "x".repeat(100_000);
    const join = (consumerId, tags) =>
      talk("consume", [
        { hello: { ...consumerHello, consumerId, options: { ...consumerHello.options, filter: { tags, sql: "" } } } },
      ]);
    await join("first", "😀".repeat(4000));
    for (const [code, answer] of [
      ["GROUP_CONFLICT", await join("second", "é".repeat(8000))],
      ["INVALID_ARGUMENT", await talk("consume", [{ hello: { ...consumerHello, topic: long } }])],
      ["INVALID_ARGUMENT", await call("read", { topic: long })],
      ["INVALID_ARGUMENT", await call("moveToDeadLetters", { topic: "fuzz", group: long, requestId: "r" })],
      ["INVALID_ARGUMENT", await call("changeNameServers", { changes: { added: [], removed: [`${long}:1`] } })],
      ["LIMIT_EXCEEDED", await call("changeNameServers", { changes: { added: [], removed: Array(65).fill("a:1") } })],
      ["INVALID_ARGUMENT", await call("readLog", { fromIndex: 2 ** 50 })],
      ["INVALID_ARGUMENT", await call("readLog", { fromIndex: 3, throughIndex: 2 })],
    ]) {
      expect(answer.code, answer.message.slice(0, 200)).to.equal(code);
      expect(answer.message.length).to.be.below(1500);
    }
  });
});

describe("limits: a name server", () => {
  const far = { ...header, brokerName: "far", nodeId: "n0", address: "far:1", clusterEpoch: 1, appliedIndex: 1 };

  it("hands on no registration that is larger than a broker's can be", async () => {
    const { cluster, talk } = await setUp();
    const register = (fields) => talk("register", [{ ...far, ...fields }], cluster.nameServerAddresses[0]);
    expect((await register({ topics: [wide("wide")] })).code).to.equal("ok");
    expectLimit(await register({ topics: [wide("wide", 2 ** 32 - 1)] }), "4096 queues");
    expectLimit(await register({ members: range(65).map((i) => ({ nodeId: `n${i}`, address: "" })) }), "64 members");
    expectLimit(await register({ hostname: "h".repeat(256) }), "255 characters");
    expectLimit(await register({ address: `${"h".repeat(300)}:1` }), "260 characters");
  });
});
