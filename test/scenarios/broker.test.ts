/** Tests a broker group in virtual time: bootstrap, failover, restarts, and clients that break the protocol. */
import { BrokerDefinition, encodeRecord, PROTOCOL_VERSION } from "@ordomq/protocol";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { VirtualCluster } from "../support/virtual-cluster.js";
import { startWithMessages } from "../support/with-messages.js";

describe("broker: forming a group", () => {
  it("waits for every listed peer, says for whom, and then forms", async () => {
    const cluster = new VirtualCluster();
    cluster.startNameServer("ns0");
    const [n0, n1, n2] = cluster.addGroup("shop", 3);
    await cluster.startNodes([n0, n1]);
    await cluster.pass(5000);
    expect([n0.status.term, n1.status.term]).to.deep.equal([0, 0]);
    for (const node of [n0, n1]) expect(node.logged(/waiting for n2/)).to.have.length(1);
    await cluster.startNodes([n2]);
    await cluster.leader();
  });

  it("says what the conf files disagree on", async () => {
    const cluster = new VirtualCluster();
    cluster.startNameServer("ns0");
    const nodes = cluster.addGroup("shop", 3);
    nodes[2].settings.dLegerGroup = "shpo";
    await cluster.startNodes(nodes);
    await cluster.pass(2000);
    for (const node of nodes) expect(node.logged(/disagree on dLegerGroup/)).to.not.deep.equal([]);
  });

  it("the bootstrapping node, if wiped while the others are joining, does not bootstrap a second broker group", async () => {
    const cluster = new VirtualCluster();
    cluster.startNameServer("ns0");
    const [bootstrapper, ...others] = cluster.addGroup("shop", 3);
    await cluster.startNodes(cluster.nodes);
    for (const node of others) node.diskMs = 100;
    await cluster.until("they are joining", () => others.every(({ store }) => store.joining));
    bootstrapper.kill();
    bootstrapper.wipe();
    await cluster.startNodes([bootstrapper]);
    await cluster.until(
      "it has caught up",
      () => bootstrapper.status.commitIndex > 0 && bootstrapper.status.role === "follower",
    );
  });

  it("goes by its stored members, and not by a dLegerPeers that lists itself alone", async () => {
    const { cluster, leader, send, sent } = await startWithMessages();
    for (const node of cluster.nodes) node.kill();
    leader.settings.dLegerPeers = `${leader.settings.dLegerSelfId}-${leader.name}:40911`;
    await cluster.startNodes([leader]);
    await cluster.pass(5000);
    expect(leader.status.serving).to.equal(false);
    expect(leader.logged(/"level":40.*dLegerPeers/)).to.have.length(1);
    await cluster.startNodes(cluster.others(leader).slice(1));
    await send();
    expect(await cluster.bodies()).to.deep.equal(sent);
  });

  it("a node with a wiped store is replicated to again, and then carries the broker group", async () => {
    const { cluster, send, sent, leader } = await startWithMessages();
    const [wiped] = cluster.others(leader);
    wiped.kill();
    wiped.wipe();
    await cluster.startNodes([wiped]);
    await cluster.until("it abstains", () => wiped.status.role === "learner");
    await cluster.until("it votes again", () => wiped.status.role === "follower");
    leader.kill();
    await send();
    expect(await cluster.bodies()).to.deep.equal(sent);
  });

  it("two wiped nodes do not outvote the one that has the data", async () => {
    const { cluster, leader } = await startWithMessages();
    const { term } = leader.status;
    const wiped = cluster.others(leader);
    for (const node of wiped) {
      node.kill();
      node.wipe();
    }
    await cluster.startNodes(wiped);
    await cluster.pass(20_000);
    for (const { status } of cluster.nodes) expect(status).to.include({ serving: false, term });
  });
});

describe("broker: failover", () => {
  it("replaces a killed leader without waiting for the election timer", async () => {
    const { cluster, producer, leader } = await startWithMessages({ settings: { electionTimeoutMs: 5000 } });
    leader.kill();
    await cluster.run(producer.send({ topic: "orders", body: "" }), 100);
  });

  it("transfers leadership before it stops", async () => {
    const { cluster, leader } = await startWithMessages();
    await cluster.run(leader.stop());
    expect(leader.logged(/transferred leadership/)).to.have.length(1);
    expect(cluster.others(leader).map(({ status }) => status.role)).to.include("leader");
  });

  it("keeps one leader, and fails over once, where every disk operation takes 30 ms", async () => {
    const { cluster, send, leader } = await startWithMessages();
    const { term } = leader.status;
    for (const node of cluster.nodes) node.diskMs = 30;
    for (let i = 0; i < 100; i++) await send();
    leader.kill();
    await send();
    expect((await cluster.leader()).status.term).to.equal(term + 1);
  });

  it("elects a leader where a vote takes longer to save than the election timeout", async () => {
    const { cluster, leader } = await startWithMessages();
    for (const node of cluster.nodes) node.diskMs = 400;
    leader.kill();
    await cluster.until("another serves", () => cluster.others(leader).some(({ status }) => status.serving), 30_000);
  });

  it("the last send of a burst waits for no heartbeat, however many writes share its fsync", async () => {
    const { cluster, producer } = await startWithMessages({
      settings: { heartBeatTimeIntervalMs: 1000, electionTimeoutMs: 5000 },
    });
    for (const node of cluster.nodes) node.diskMs = 30;
    const sends = [];
    for (let i = 0; i < 50; i++) {
      sends.push(producer.send({ topic: "orders", body: "" }));
      await cluster.pass(1);
    }
    await cluster.run(Promise.all(sends), 250);
  });

  it("a leader whose disk is far slower than its followers' transfers leadership", async () => {
    const { cluster, send, leader } = await startWithMessages();
    leader.diskMs = 700;
    await send();
    await send();
    expect(await cluster.leader()).to.not.equal(leader);
  });

  it("a leader keeps its place when every disk is equally slow", async () => {
    const { cluster, producer, leader } = await startWithMessages();
    const { term } = leader.status;
    for (const node of cluster.nodes) Object.defineProperty(node, "diskMs", { get: () => 160 + 80 * cluster.random() });
    for (let i = 0; i < 200; i++) {
      void producer.send({ topic: "orders", body: "" });
      await cluster.pass(100);
    }
    await cluster.run(producer.flush());
    expect(leader.status).to.include({ role: "leader", term });
  });

  it("a node that wins an election while it rebuilds its index passes leadership on", async () => {
    const { cluster, producer, send, leader } = await startWithMessages();
    for (let i = 0; i < 3; i++) await cluster.run(producer.send({ topic: "orders", body: "x".repeat(70_000) }));
    const [rebuilding] = cluster.others(leader);
    await cluster.run(rebuilding.stop());
    rebuilding.index.pairs.clear();
    await cluster.startNodes([rebuilding]);
    rebuilding.store.read = () => new Promise(() => {});
    await cluster.pass(500);
    leader.kill();
    await cluster.until("it leads", () => rebuilding.status.role === "leader");
    await send();
  });

  it("redials a bulk connection that died in silence", async () => {
    const { cluster, send, leader } = await startWithMessages();
    const [follower, down] = cluster.others(leader);
    down.kill();
    cluster.mute(leader.name, follower.name, (frame) => frame.body?.$case === "append");
    const beganAtMs = cluster.nowMs;
    await send();
    expect(cluster.nowMs - beganAtMs).to.be.within(2000, 6000);
  });

  it("a leader whose fsync fails stops, and acknowledges nothing by it", async () => {
    const { cluster, send, sent, leader } = await startWithMessages();
    leader.mayHalt = leader.disk.failSyncs = true;
    await send();
    expect(leader.halted.message).to.contain("EIO");
    expect(await cluster.bodies()).to.deep.equal(sent);
  });

  it("a leader whose disk hangs steps down", async () => {
    const { cluster, send, leader } = await startWithMessages();
    leader.diskMs = 1e9;
    await send();
    await cluster.pass(10_000);
    expect(leader.status.role).to.equal("follower");
  });

  it("every node has a topic that was acknowledged just before the leader died", async () => {
    const { cluster, leader } = await startWithMessages({ settings: { autoCreateTopicEnable: false } });
    await cluster.createTopic("late");
    leader.powerCut();
    const client = await cluster.connect("other");
    await cluster.run(client.producer().send({ topic: "late", body: "" }));
  });

  it("every node has a consumer group that was acknowledged just before the leader died", async () => {
    const { cluster, send, leader } = await startWithMessages();
    const options = { group: "billing", topic: "orders", from: "last" };
    const first = await cluster.connect("first");
    await cluster.run(first.pushConsumer(options, () => {}));
    first.process.kill();
    leader.powerCut();
    await send();
    const got = [];
    await cluster.run(cluster.client.pushConsumer(options, ({ body }) => got.push(body.toString())));
    await cluster.until("a message arrives", () => got.length > 0);
    expect(got).to.deep.equal(["30"]);
  });

  it("a follower that was cut off for long catches up, and the leader and term stay", async () => {
    const { cluster, send, leader } = await startWithMessages();
    const { term } = leader.status;
    const [follower] = cluster.others(leader);
    cluster.isolate(follower);
    for (let i = 0; i < 60; i++) await send().then(() => cluster.pass(2000));
    cluster.heal();
    await cluster.until("it has caught up", () => follower.status.commitIndex === leader.status.commitIndex);
    await cluster.pass(5000);
    expect(leader.status).to.include({ role: "leader", term });
  });

  it("fails over under load, over a large backlog, in as few steps as when idle (long)", async () => {
    // Virtual time counts round trips and disk operations, and not processor time.
    const outageMs = async (backlogMiB) => {
      const { cluster, producer, leader } = await startWithMessages({ settings: { mappedFileSizeCommitLog: 1 << 30 } });
      const flood = (count) =>
        Array.from({ length: count }, () => producer.send({ topic: "orders", body: Buffer.alloc(16_384) }));
      await cluster.run(Promise.all(flood(64 * backlogMiB)));
      for (const node of cluster.nodes) node.diskMs = 1;
      void flood(10 * backlogMiB);
      await cluster.pass(10);
      leader.kill();
      const killedAtMs = cluster.nowMs;
      await cluster.leader();
      return cluster.nowMs - killedAtMs;
    };
    expect(await outageMs(48)).to.be.below(3 * (await outageMs(0)));
  });

  it("a consumer that reaches only a lagging node waits, and is never sent back to the start", async () => {
    const { cluster, send, sent, leader } = await startWithMessages();
    const [lagging] = cluster.others(leader);
    const got = [];
    const client = await cluster.connect("reader");
    await cluster.run(
      client.pushConsumer({ group: "g", topic: "orders", from: "first" }, ({ offset }) => got.push(offset)),
    );
    cluster.isolate(lagging);
    for (let i = 0; i < 10; i++) await send();
    await cluster.pass(500);
    for (const node of cluster.others(lagging)) cluster.partition("reader", node.name);
    await send();
    await cluster.pass(30_000);
    expect(got).to.have.length(40);
    cluster.heal();
    await cluster.until("it goes on", () => got.length > 40);
    expect(got).to.deep.equal(sent.map(Number));
  });

  it("of five nodes, a leader cut off with one follower acknowledges and delivers nothing", async () => {
    const { cluster, leader } = await startWithMessages({ nodes: 5 });
    const got = [];
    await cluster.run(
      cluster.client.pushConsumer({ group: "g", topic: "orders", from: "last" }, ({ body }) =>
        got.push(body.toString()),
      ),
    );
    const side = [leader, cluster.others(leader)[0]];
    const producer = cluster.client.producer({ deadlineMs: 5000 });
    await cluster.run(producer.send({ topic: "orders", body: "before" }));
    cluster.isolate(...side);
    for (const node of cluster.others(...side)) cluster.partition("app", node.name);
    expect(await cluster.run(failureOf(producer.send({ topic: "orders", body: "" })))).to.include({
      outcome: "unknown",
    });
    expect(got).to.deep.equal(["before"]);
  });

  it("one wrong clock, even the leader's, does not move log time", async () => {
    const { cluster, send, leader } = await startWithMessages();
    for (const skewMs of [1e10, -1e10]) {
      leader.process.wallSkewMs = skewMs;
      await cluster.pass(2000);
      await send();
    }
    const messages = await cluster.readAll();
    for (const { bornAtMs, storedAtMs } of messages) expect(storedAtMs).to.be.closeTo(bornAtMs, 20);
  });
});

describe("broker: restarts and the index", () => {
  for (const end of ["powerCut", "kill", "stop"]) {
    it(`has every message and its consumers' progress after a ${end} of all nodes`, async () => {
      const { cluster, send, sent } = await startWithMessages();
      const got = [];
      const consume = async () => {
        const options = { group: "billing", topic: "orders", from: "first" };
        const consumer = await cluster.run(
          cluster.client.pushConsumer(options, ({ body }) => got.push(body.toString())),
        );
        await cluster.until("all is consumed", () => got.length >= sent.length);
        await cluster.run(consumer.close());
      };
      await consume();
      await send();
      await cluster.run(Promise.all(cluster.nodes.map((node) => node[end]())));
      await cluster.startNodes(cluster.nodes);
      await send();
      await consume();
      expect(got).to.deep.equal(sent);
    });
  }

  // The index is flushed during each pause, so each message has a record of its own.
  const pauseMs = 250;
  const ALL = { bytes: Infinity, messages: 100 };
  const runKeys = (pairs) => [...pairs.keys()].filter((key) => key.startsWith("71"));
  for (const [what, corrupt] of Object.entries({
    "is deleted": (pairs) => pairs.clear(),
    "has lost its tail": (pairs) =>
      runKeys(pairs)
        .slice(-5)
        .forEach((key) => pairs.delete(key)),
    "has a hole": (pairs) => pairs.delete(runKeys(pairs)[7]),
    "has a flipped bit": (pairs) => (pairs.get(runKeys(pairs)[7])[13] ^= 1),
    "has two records swapped": (pairs) => pairs.set(runKeys(pairs)[7], pairs.get(runKeys(pairs)[8])),
  })) {
    it(`rebuilds the same offsets when the index ${what}`, async () => {
      const { cluster, sent, leader } = await startWithMessages({ nodes: 1, pauseMs });
      await cluster.run(leader.stop());
      corrupt(leader.index.pairs);
      await cluster.startNodes([leader]);
      const messages = await cluster.readAll();
      expect(messages.map(({ offset, body }) => `${offset}=${body}`)).to.deep.equal(
        sent.map((body) => `${body}=${body}`),
      );
      expect(leader.logged(/rebuilding it from the log/)).to.have.length(1);
    });
  }

  it("a leader that finds its index corrupted transfers leadership while it rebuilds", async () => {
    const { cluster, sent, leader } = await startWithMessages({ pauseMs });
    leader.index.pairs.delete(runKeys(leader.index.pairs)[0]);
    expect(await cluster.bodies()).to.deep.equal(sent);
    expect(await cluster.leader()).to.not.equal(leader);
    expect(
      await cluster.run(leader.broker.reader.batches(leader.broker.reader.queue("orders", 0), 0, ALL)),
    ).to.have.length(30);
  });

  it("starts from its checkpoint, and still drops a repeat from before it", async () => {
    const { cluster, producer, sent, leader } = await startWithMessages({ nodes: 1 });
    cluster.block(leader.name, "app");
    const unanswered = producer.send({ topic: "orders", orderKey: "k", body: "30" });
    await cluster.pass(100);
    await cluster.run(leader.stop());
    cluster.heal();
    await cluster.startNodes([leader]);
    expect(await cluster.run(unanswered)).to.include({ offset: 30 });
    expect(await cluster.bodies()).to.deep.equal([...sent, "30"]);
    expect(leader.logged(/rebuilding/)).to.deep.equal([]);
  });
});

describe("broker: a client that breaks the protocol", () => {
  const header = { protocolVersion: PROTOCOL_VERSION, brokerName: "shop" };
  const fields = { messageId: "m", keys: [], properties: {}, bornAtMs: 0 };

  async function rawProducer(cluster, hello = { header, sessionId: "" }) {
    const heard = [];
    const listener = { onMessage: (reply) => heard.push(reply), onClose: (error) => heard.push(error) };
    const address = `${(await cluster.leader()).name}:10911`;
    const stream = cluster.spawn("raw").environment.network.open(address, BrokerDefinition.methods.produce, listener);
    const ask = (request) => {
      stream.send({ batches: [], fences: [], close: false, ping: false, checked: [], ...request });
      return cluster.until("it answers", () => heard.shift());
    };
    return { ask, first: await ask({ hello: { group: "", instance: "", answersChecks: false, ...hello } }) };
  }

  it("is refused, and stores nothing", async () => {
    const { cluster, sent, leader } = await startWithMessages();
    const { queueMapId } = leader.broker.leaderServices.leadership.state.topics.get("orders").topic;
    const { ask } = await rawProducer(cluster);
    const queue = { topic: "orders", queueMapId, queueId: 0 };
    const records = encodeRecord(fields, "x");
    for (const [change, code] of [
      [{ records: records.subarray(0, -1) }, "INVALID_ARGUMENT"],
      [{ count: 2 }, "INVALID_ARGUMENT"],
      [{ half: true }, "INVALID_ARGUMENT"],
      [{ delays: [{ by: undefined }] }, "INVALID_ARGUMENT"],
      [{ delays: [{ by: { $case: "afterMs", value: 2 ** 50 } }] }, "INVALID_ARGUMENT"],
      [{ delays: [1, 2].map((value) => ({ by: { $case: "level", value } })) }, "INVALID_ARGUMENT"],
      [
        { delays: [{ by: { $case: "level", value: 1 } }], records: encodeRecord({ ...fields, orderKey: "k" }, "") },
        "INVALID_ARGUMENT",
      ],
      [
        { count: 2, records: Buffer.concat([1, 2].map(() => encodeRecord({ ...fields, dedupKey: "d" }, ""))) },
        "INVALID_ARGUMENT",
      ],
      [{ queue: { ...queue, topic: "%DLQ%billing" } }, "INVALID_ARGUMENT"],
      [{ firstSequence: 1 }, "OUT_OF_SEQUENCE"],
      [{ queue: { ...queue, queueId: 1 } }, "INVALID_ARGUMENT"],
      [{ queue: { ...queue, queueMapId: "other" } }, "LAYOUT_CHANGED"],
      [{ queue: { ...queue, topic: "missing" } }, "TOPIC_NOT_FOUND"],
    ]) {
      const batch = {
        requestId: 1,
        queue,
        firstSequence: 0,
        count: 1,
        resolvedBelow: 0,
        records,
        delays: [],
        half: false,
        ...change,
      };
      expect((await ask({ batches: [batch] })).results[0].refusal).to.include({ code });
    }
    const fences = Array.from({ length: 2049 }, () => ({ requestId: 1, queue, nextSequence: 1 }));
    expect(await ask({ fences })).to.include({ code: "LIMIT_EXCEEDED" });
    expect(await cluster.bodies()).to.deep.equal(sent);
  });

  it("is told when it speaks another version, or names a session that does not exist", async () => {
    const { cluster } = await startWithMessages();
    const newer = await rawProducer(cluster, { header: { ...header, protocolVersion: 2 }, sessionId: "" });
    expect(newer.first).to.include({ code: "UNSUPPORTED_VERSION" });
    expect((await rawProducer(cluster, { header, sessionId: "gone" })).first).to.include({ code: "SESSION_EXPIRED" });
  });
});
