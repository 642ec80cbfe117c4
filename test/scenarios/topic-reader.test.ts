/** Tests `client.readTopic` on a topic whose queues do not change, in virtual time. */
import { BrokerDefinition, PROTOCOL_VERSION } from "@ordomq/protocol";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { bodies, range, setUp } from "../support/orders.js";
import { byKey, startReading, take } from "../support/reading.js";
import { recoverOn } from "../support/recovery.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const keyed = (from) => (i) => ({ orderKey: `k${(from + i) % 7}`, body: `${from + i}` });
const expected = (from, to) => byKey(range(from, to).map(keyed(0)));
const EXPIRING = { fileReservedTime: 0.0003, deleteWhen: "*", cleanResourceInterval: 100 };

describe("a topic's reader", () => {
  it("replays the topic, follows it through failovers, and writes nothing to the log", async () => {
    const { cluster, send, failOver } = await setUp(4);
    const receipts = await send(50, keyed(0));
    const leader = await cluster.leader();
    const { commitIndex } = leader.status;
    const { got, errors, untilCount } = await startReading(cluster);
    await untilCount(50);
    expect(leader.status.commitIndex).to.equal(commitIndex);
    const places = (list) => Object.fromEntries(list.map(({ messageId, position }) => [messageId, position]));
    expect(places(got)).to.deep.equal(places(receipts));
    for (const from of [50, 100, 150]) {
      await failOver();
      await send(50, keyed(from));
    }
    await untilCount(200);
    await cluster.pass(5000);
    expect([byKey(got), errors]).to.deep.equal([expected(0, 200), []]);
  });

  it("gets a new message at once, with one waiting call for all queues", async () => {
    const { cluster, send } = await setUp(64);
    const { untilCount, client } = await startReading(cluster);
    const { network, clock } = client.process.environment;
    const [call, names] = [network.call.bind(network), []];
    network.call = (address, method, ...rest) => names.push(method.name) && call(address, method, ...rest);
    await cluster.pass(10_500);
    expect(names.filter((name) => name === "Fetch")).to.have.length.within(5, 6);
    await send(1);
    const sentAtMs = clock.now();
    await untilCount(1);
    expect(clock.now() - sentAtMs).to.be.below(100);
  });

  it("goes on when the leader is cut off without a word", async () => {
    const { cluster, send } = await setUp(2);
    const { got, untilCount } = await startReading(cluster);
    await send(10, keyed(0));
    await untilCount(10);
    const leader = await cluster.leader();
    cluster.isolate(leader);
    cluster.partition(leader.name, "reader");
    await cluster.leader(cluster.others(leader));
    await send(10, keyed(10));
    await untilCount(20);
    expect(byKey(got)).to.deep.equal(expected(0, 20));
  });

  it("starts at the end or at a time, and without `follow` ends where the topic ended when it began", async () => {
    const { cluster, send } = await setUp(4);
    await send(20, keyed(0));
    await cluster.pass(1000);
    const time = new Date(cluster.client.process.environment.clock.wallNow());
    await cluster.pass(1000);
    await send(20, keyed(20));
    const readers = [{ from: "first" }, { from: time }, { from: "last" }, { from: "last", follow: true }].map((each) =>
      cluster.client.readTopic({ topic: "orders", follow: false, ...each }),
    );
    await cluster.run(Promise.all(readers.map((reader) => reader.ready())));
    await send(20, keyed(40));
    const results = [];
    for (const reader of readers) results.push(byKey(await cluster.run(take(reader, reader === readers[3] ? 20 : 99))));
    expect(results).to.deep.equal([expected(0, 40), expected(20, 40), {}, expected(40, 60)]);
  });

  it("filters by tags or SQL, however long the stretch that does not match", async () => {
    const { cluster, send } = await setUp(1);
    await send(30_000, (i) => ({ tag: i % 10_000 >= 9998 ? "rare" : "usual", properties: { n: `${i}` } }));
    const read = async (filter) => {
      const messages = await cluster.run(take(cluster.client.readTopic({ topic: "orders", follow: false, ...filter })));
      expect(messages.map(({ offset }) => `${offset}`)).to.deep.equal(bodies(messages));
      return bodies(messages).map(Number);
    };
    expect(await read({ tags: "rare || other" })).to.deep.equal([9998, 9999, 19_998, 19_999, 29_998, 29_999]);
    expect(await read({ sql: "n = 1 OR n BETWEEN 3 AND 4" })).to.deep.equal([1, 3, 4]);
  });

  it("goes on from a cursor with the very next message", async () => {
    const { cluster, send } = await setUp(4);
    await send(100, keyed(0));
    const got = [];
    for (let cursor, more = true; more;) {
      const reader = cluster.client.readTopic({ topic: "orders", follow: false, cursor });
      const page = await cluster.run(take(reader, 13));
      got.push(...page);
      [cursor, more] = [reader.cursor, page.length === 13];
    }
    expect(byKey(got)).to.deep.equal(expected(0, 100));
  });

  it("fetches little ahead of an application that has stopped, and serves every queue in turn", async () => {
    const { cluster, send } = await setUp(8, { mappedFileSizeCommitLog: 4 * 2 ** 20 });
    for (const queueId of range(0, 8)) await send(4, () => ({ queueId, body: Buffer.alloc(300_000) }));
    const { network } = cluster.client.process.environment;
    const call = network.call.bind(network);
    let bytes = 0;
    network.call = async (address, method, ...rest) => {
      const reply = await call(address, method, ...rest);
      for (const { deliveries } of method.name === "Fetch" ? reply.queues : [])
        for (const { records } of deliveries) bytes += records.length;
      return reply;
    };
    const iterator = cluster.client.readTopic({ topic: "orders" })[Symbol.asyncIterator]();
    const queueIds = [(await cluster.run(iterator.next())).value.queueId];
    await cluster.pass(10_000);
    expect(bytes).to.be.within(2 ** 20, 3 * 2 ** 20);
    while (queueIds.length < 8) queueIds.push((await cluster.run(iterator.next())).value.queueId);
    expect(queueIds).to.have.members(range(0, 8));
  });

  it("ends on a signal, `close` or the client's `close`, and throws then if it was to read to the end", async () => {
    const { cluster, send } = await setUp(1);
    await send(3);
    for (const how of ["signal", "reader", "client"]) {
      for (const follow of [true, false]) {
        const client = await cluster.connect(`${how}-${follow}`);
        const abort = new AbortController();
        const reader = client.readTopic({ topic: "orders", follow, signal: abort.signal });
        const iterator = reader[Symbol.asyncIterator]();
        for (const _ of range(0, follow ? 3 : 1)) await cluster.run(iterator.next());
        const waiting = follow ? iterator.next() : null;
        if (how === "signal") abort.abort();
        else await cluster.run((how === "reader" ? reader : client).close());
        if (follow) expect(await waiting).to.include({ done: true });
        else expect(await failureOf(iterator.next())).to.include({ code: "CLOSED" });
      }
    }
    expect(await take(cluster.client.readTopic({ topic: "orders", signal: AbortSignal.abort() }))).to.deep.equal([]);
  });

  it("waits for a topic that may be created on demand, and then gets all of it", async () => {
    const cluster = await VirtualCluster.start();
    const { got, reader, untilCount } = await startReading(cluster, { from: "last" });
    expect(reader.awaitingTopic).to.equal(true);
    const once = take(cluster.client.readTopic({ topic: "orders", follow: false }));
    expect(await cluster.run(failureOf(once))).to.include({ code: "TOPIC_NOT_FOUND" });
    await cluster.run(cluster.client.producer().send({ topic: "orders", body: "first" }));
    await untilCount(1);
    expect([bodies(got), reader.awaitingTopic]).to.deep.equal([["first"], false]);
  });

  it("throws when its topic is deleted, and its cursor then gives all of a new topic of that name", async () => {
    const { cluster, send, admin } = await setUp(1);
    await send(5);
    const { reader, untilCount, ended } = await startReading(cluster);
    await untilCount(5);
    await admin("deleteTopic", { topic: "orders" });
    expect(await cluster.run(ended)).to.include({ code: "TOPIC_NOT_FOUND" });
    await cluster.pass(10);
    await cluster.createTopic("orders", { queues: 1 });
    await send(7);
    const again = cluster.client.readTopic({ topic: "orders", follow: false, cursor: reader.cursor });
    expect(bodies(await cluster.run(take(again)))).to.deep.equal(range(0, 7).map(String));
  });

  it("reads a consumer group's dead letters, from before there is one", async () => {
    const { cluster, send, join } = await setUp(1);
    const { got, untilCount } = await startReading(cluster, { topic: "%DLQ%billing" });
    await join("worker", () => Promise.reject(new Error("no")), { maxRetries: 0 });
    await send(2);
    await untilCount(2);
    expect(got.map(({ origin }) => origin.offset)).to.deep.equal([0, 1]);
  });

  it("throws when messages have expired unread, or reports them with `skipExpired`", async () => {
    const { cluster, send } = await setUp(1, EXPIRING);
    const start = cluster.client.readTopic({ topic: "orders" });
    await cluster.run(start.ready());
    const { cursor } = start;
    for (const _ of range(0, 3)) await send(1, () => ({ body: Buffer.alloc(70_000) }));
    await cluster.pass(3000);
    await cluster.admin("updateTopic", { topic: "orders", retentionMs: "forever" });
    await send(1, () => ({ body: "kept" }));
    expect(await cluster.run(failureOf(take(start)))).to.include({ code: "MESSAGES_EXPIRED", missed: 3 });
    const read = async (options) =>
      bodies(await cluster.run(take(cluster.client.readTopic({ topic: "orders", follow: false, ...options }))));
    const missed = [];
    expect(await read({ cursor, skipExpired: true, onError: (e) => missed.push(e.missed) })).to.deep.equal(["kept"]);
    expect(missed).to.deep.equal([3]);
    expect([await read({ cursor: start.cursor }), await read({})]).to.deep.equal([["kept"], ["kept"]]);
  });

  it("gets the messages that take the offsets of those that a recovery has lost", async () => {
    const { cluster, send } = await setUp(1);
    const { got, untilCount } = await startReading(cluster);
    await send(5, keyed(0));
    await cluster.pass(500);
    const [survivor] = cluster.others(await cluster.leader());
    survivor.kill();
    await send(5, keyed(5));
    await untilCount(10);
    for (const { name } of cluster.nodes) cluster.partition(name, "reader");
    for (const node of cluster.others(survivor)) node.kill();
    await recoverOn(cluster, survivor, survivor.config.nodeId, `${survivor.name}:40911`);
    await cluster.startNodes([survivor]);
    await send(8, keyed(10));
    cluster.heal();
    await untilCount(18);
    expect(bodies(got)).to.deep.equal(range(0, 18).map(String));
    expect(got.map(({ offset }) => offset)).to.deep.equal([...range(0, 10), ...range(5, 13)]);
  });

  it("reports a broker group that is down and goes on, or throws if it does not follow", async () => {
    const { cluster, send } = await setUp(1);
    await send(1);
    const { errors, untilCount } = await startReading(cluster, { deadlineMs: 5000 });
    const once = cluster.client.readTopic({ topic: "orders", follow: false, deadlineMs: 5000 });
    await cluster.run(once.ready());
    for (const node of cluster.nodes) node.kill();
    expect(await cluster.run(failureOf(take(once)))).to.include({ code: "DEADLINE_EXCEEDED" });
    await cluster.until("the reader reports it", () => errors.length > 0);
    expect(errors[0]).to.include({ code: "DEADLINE_EXCEEDED" });
    await cluster.startNodes(cluster.nodes);
    await send(1);
    await untilCount(2);
  });

  it("names the cause of bad options, of a topic that may not be read, and of a second iteration", async () => {
    const { cluster, admin } = await setUp(1);
    const open = (options) => () => cluster.client.readTopic({ topic: "orders", ...options });
    const reader = open({ follow: false })();
    await cluster.run(take(reader));
    expect((await failureOf(take(reader))).message).to.contain("only once");
    expect(open({ group: "billing" })).to.throw(/bad options for readTopic.*group/);
    expect(open({ sql: "a >" }))
      .to.throw()
      .with.property("code", "INVALID_FILTER");
    expect(open({ cursor: "17" })).to.throw(`cursor must be the cursor of a topic's reader, not "17"`);
    expect(open({ topic: "other", cursor: reader.cursor })).to.throw('belongs to topic "orders"');
    await admin("updateTopic", { topic: "orders", perm: 2 });
    expect((await cluster.run(failureOf(open({})().ready()))).message).to.contain("while its perm is 2");
  });

  it("is refused while the waiting calls name too many queues, and served once they have ended", async () => {
    const { cluster } = await setUp(1);
    const { members, nodeId } = (await cluster.leader()).status;
    const { address } = members.find((member) => member.nodeId === nodeId);
    const header = { protocolVersion: PROTOCOL_VERSION, brokerName: "shop" };
    const queues = range(0, 4096).map((queueId) => ({ queueId, version: 0 }));
    const request = { header, topic: "absent", queues, waitMs: 1000, topicId: 0, revision: 0, generation: 0 };
    const { network } = cluster.client.process.environment;
    const fetch = (more = {}) =>
      network.call(address, BrokerDefinition.methods.fetch, { ...request, ...more }, 5000).then(
        () => "served",
        ({ code }) => code,
      );
    const outcomes = await cluster.run(Promise.all(range(0, 245).map(() => fetch())));
    expect(outcomes.filter((outcome) => outcome !== "served")).to.deep.equal(["LIMIT_EXCEEDED"]);
    expect(await cluster.run(fetch())).to.equal("served");
    expect(await cluster.run(fetch({ queues: [queues[0], queues[0]] }))).to.equal("INVALID_ARGUMENT");
  });
});
