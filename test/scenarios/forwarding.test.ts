import { expect } from "chai";
import { ClusterApi } from "@ordomq/broker";
import { asBuffer, decodeRecord, encodeRecord, forwardedProducerGroup } from "@ordomq/protocol";
import { failureOf } from "../support/basics.js";
import { offsets, range, setUp } from "../support/orders.js";
import { recoverOn } from "../support/recovery.js";

const TIMEOUT_MS = 2500;
const USUAL_SEND = {
  topic: "orders",
  orderKey: undefined,
  schedule: null,
  dedup: true,
  body: null,
  timeoutMs: TIMEOUT_MS,
};

/** A front end's view of the cluster on this node. Each message's id is also its body and, as a rule, its dedup key. */
function frontEndOn(node, limits = {}) {
  const { environment } = node.process;
  const api = new ClusterApi(environment, node.config, node.broker, limits);
  const deadline = (ms = TIMEOUT_MS) => environment.clock.now() + ms;
  const send = (ids, options = {}) => {
    const { topic, orderKey, schedule, dedup, body, timeoutMs } = { ...USUAL_SEND, ...options };
    const messageIds = [ids].flat().map(String);
    const records = messageIds.map((messageId) => {
      const header = { messageId, orderKey, dedupKey: dedup ? messageId : undefined, keys: [], properties: {} };
      return encodeRecord({ ...header, bornAtMs: 0 }, body ?? messageId, "");
    });
    const request = { topic, messageIds, orderKey, schedule, records: Buffer.concat(records) };
    return api.send(request, deadline(timeoutMs));
  };
  return { api, node, deadline, send };
}

const failures = (results) => results.flatMap(({ reason }) => reason?.code ?? []);

for (const role of ["the leader", "a follower"]) {
  describe(`forwarding on ${role}`, () => {
    const start = async (queues = 1, { settings = {}, limits = {} } = {}) => {
      const scenario = await setUp(queues, settings);
      const { cluster } = scenario;
      const leader = await cluster.leader();
      const front = frontEndOn(role === "the leader" ? leader : cluster.others(leader)[0], limits);
      /** The leader is replaced, and the front end's node lives on. */
      const replaceLeader = async () => {
        if (role === "a follower") return scenario.failOver();
        const heals = cluster
          .others(leader)
          .flatMap(({ name }) => [cluster.block(leader.name, name), cluster.block(name, leader.name)]);
        await cluster.leader(cluster.others(leader));
        for (const heal of heals) heal();
      };
      return { ...scenario, ...front, leader, replaceLeader };
    };

    it("batches the sends of a queue, in call order, and never dials its own node", async () => {
      const { cluster, leader, api, node, send, deadline } = await start();
      const toItself = [];
      cluster.watch((packet) => {
        if (packet.from === packet.to) toItself.push(packet);
      });
      await cluster.run(send("first"));
      const before = leader.status.commitIndex;
      const receipts = await cluster.run(Promise.all(range(0, 200).map((id) => send(id))));
      expect(offsets(receipts.flat())).to.deep.equal(range(1, 201));
      expect(leader.status.commitIndex - before).to.be.below(3);
      const own = api.ownBrokerGroup;
      expect((await cluster.run(own.memberStatus(node.config.advertisedAddress))).nodeId).to.equal(node.config.nodeId);
      expect((await cluster.run(own.getTopic({ topic: "orders" }, deadline()))).topic.name).to.equal("orders");
      expect(toItself).to.deep.equal([]);
    });

    it("stores a sender's repeats once, through two nodes and a change of leader", async () => {
      const { cluster, leader, node, send, replaceLeader } = await start(4);
      const sends = [send, frontEndOn(cluster.others(leader, node)[0]).send];
      const ids = range(0, 10).map(String);
      const repeats = () => Promise.allSettled(sends.flatMap((each) => [...ids, ...ids].map((id) => each(id))));
      const early = repeats();
      await cluster.pass(3);
      await replaceLeader();
      await cluster.run(early);
      expect(failures(await cluster.run(repeats()))).to.deep.equal([]);
      expect((await cluster.bodies()).toSorted()).to.deep.equal(ids);
    });

    it("stores each batch in one piece, once and in order, whenever the leader is replaced", async () => {
      for (const delayMs of [0, 0.5, 1, 2, 4]) {
        const { cluster, send, replaceLeader } = await start();
        await cluster.run(send("first"));
        const batches = ["x", "y", "z"].map((name) => range(0, 5).map((i) => name + i));
        // Without dedup keys, only the session's numbers keep a batch from being stored twice.
        const sending = Promise.all(batches.map((ids) => send(ids, { dedup: false, timeoutMs: 20_000 })));
        await cluster.pass(delayMs);
        await replaceLeader();
        expect(offsets((await cluster.run(sending)).flat()), `after ${delayMs} ms`).to.deep.equal(range(1, 16));
        expect(await cluster.bodies()).to.deep.equal(["first", ...batches.flat()]);
      }
    });

    it("reports a duplicate's original, and refuses a batch that is partly new", async () => {
      const { cluster, send } = await start();
      await cluster.run(send(["a", "b"]));
      const [[again], [fresh]] = await cluster.run(Promise.all([send("b"), send("c")]));
      expect(again).to.include({ messageId: "b", offset: 1, duplicate: true });
      expect(fresh).to.include({ messageId: "c", offset: 2, duplicate: false });
      const error = await cluster.run(failureOf(send(["c", "d"])));
      expect(error).to.include({ code: "PARTLY_DUPLICATE", outcome: "refused" });
      expect(await cluster.bodies()).to.deep.equal(["a", "b", "c"]);
    });

    it("fails only the message at fault in a batch that the leader refuses", async () => {
      const { cluster, send } = await start(1, { settings: { maxMessageSize: 1024 } });
      const sends = [send("a"), send("big", { body: "x".repeat(2000) }), send("b"), send(range(100, 200)), send("c")];
      const results = await cluster.run(Promise.allSettled(sends));
      expect(failures(results)).to.deep.equal(["MESSAGE_TOO_LARGE", "MESSAGE_TOO_LARGE"]);
      expect(await cluster.bodies()).to.deep.equal(["a", "b", "c"]);
    });

    it("never stores a send that it refused at its deadline, and frees its buffer", async () => {
      const { cluster, node, send } = await start(1, { limits: { maxBufferedBytes: 2000 } });
      await cluster.run(send("before"));
      const others = cluster.others(node);
      for (const other of others) other.kill();
      await cluster.pass(5000);
      const results = await cluster.run(Promise.allSettled(range(0, 4).map((id) => send(id))));
      expect(failures(results)).to.deep.equal([...Array(3).fill("DEADLINE_EXCEEDED"), "BUFFER_FULL"]);
      expect(results.map(({ reason }) => reason.outcome)).to.deep.equal(Array(4).fill("refused"));
      expect(results[0].reason.message).to.contain("broker group shop has no leader in reach");
      await cluster.startNodes(others);
      await cluster.run(send("after", { timeoutMs: 20_000 }));
      expect(await cluster.bodies()).to.deep.equal(["before", "after"]);
    });

    it("does not send a batch again whose deadline passed while its outcome was unknown", async () => {
      const { cluster, leader, node, send } = await start();
      await cluster.run(send("before"));
      const heals = cluster.others(node).map(({ name }) => cluster.block(node.name, name));
      const error = await cluster.run(failureOf(send("late", { timeoutMs: 300 })));
      expect(error).to.include({ code: "DEADLINE_EXCEEDED", outcome: "unknown" });
      if (node !== leader) leader.kill();
      else await cluster.leader(cluster.others(leader));
      for (const heal of heals) heal();
      await cluster.run(send("after", { timeoutMs: 20_000 }));
      expect(await cluster.bodies()).to.deep.equal(["before", "after"]);
    });

    it("follows a topic that grows, is deleted and is created again", async () => {
      const { cluster, admin, send } = await start();
      await cluster.createTopic("events", { queues: 1, order: "normal" });
      const queuesUsed = async (from) => {
        const sends = range(from, from + 30).map((id) => send(id, { topic: "events" }));
        return new Set((await cluster.run(Promise.all(sends))).map(([{ queueId }]) => queueId)).size;
      };
      expect(await queuesUsed(0)).to.equal(1);
      await admin("updateTopic", { topic: "events", writeQueues: 3 });
      await queuesUsed(100);
      await cluster.pass(100);
      expect(await queuesUsed(200)).to.equal(3);
      await admin("deleteTopic", { topic: "events" });
      const error = await cluster.run(failureOf(send("gone", { topic: "events" })));
      expect(error).to.include({ code: "TOPIC_NOT_FOUND", outcome: "refused" });
      await cluster.createTopic("events", { queues: 2, order: "normal" });
      expect(await queuesUsed(300)).to.equal(2);
      expect(await cluster.bodies("events")).to.have.length(30);
    });

    it("keeps a key's order while a strict topic is paused and given another queue map", async () => {
      const { cluster, admin, send, sleep } = await start(1);
      const receipts = [];
      let resizing = true;
      const sendUntilResized = async () => {
        for (let id = 0, after = 0; after < 20; id++, after += Number(!resizing), await sleep(1))
          receipts.push(send(id, { orderKey: `k${id % 4}`, dedup: false }));
      };
      const sending = sendUntilResized();
      await cluster.pass(20);
      await admin("resizeTopic", { topic: "orders", queues: 4 });
      resizing = false;
      await cluster.run(sending);
      const stored = (await cluster.run(Promise.all(receipts))).flat();
      expect(new Set(stored.map(({ queueId }) => queueId)).size).to.be.above(1);
      for (const key of range(0, 4)) {
        const ofKey = stored.filter((_, id) => id % 4 === key);
        const moved = ofKey.filter(({ queueId }) => queueId !== 0);
        expect(ofKey.slice(ofKey.length - moved.length)).to.deep.equal(moved);
        for (const part of [moved, ofKey.filter(({ queueId }) => queueId === 0)])
          expect(offsets(part)).to.deep.equal(offsets(part).toSorted((a, b) => a - b));
      }
      expect(await cluster.bodies()).to.have.length(stored.length);
    });

    it("moves waiting sends off an unreachable broker group once the topic has left it", async () => {
      const { cluster, admin, node, send } = await start();
      const [stock] = await cluster.startGroup("stock", 1);
      await cluster.createTopic("events", { queues: 1, order: "normal" });
      cluster.tamper(({ from, to, message }) =>
        from === node.name && to === stock.name && message?.hello ? [] : null,
      );
      const sendAll = (ids) => Promise.all(ids.map((id) => send(id, { topic: "events", timeoutMs: 8000 })));
      const waiting = sendAll(range(0, 10));
      await cluster.pass(500);
      await admin("updateTopic", { topic: "events", brokerNames: ["stock"], writeQueues: 0 });
      await cluster.run(Promise.all([waiting, sendAll(range(10, 20))]));
      expect(await cluster.bodies("events")).to.have.members(range(0, 20).map(String));
    });

    it("leaves a leader that still runs once a forced recovery has replaced its broker group", async () => {
      const { cluster, leader, node, api, send, deadline } = await start();
      await cluster.run(send("before"));
      await cluster.pass(500);
      const [survivor] = cluster.others(leader, node);
      await recoverOn(cluster, survivor, survivor.config.nodeId, `${survivor.name}:40911`);
      await cluster.startNodes([survivor]);
      await cluster.pass(2000);
      await cluster.run(api.freshTopic("orders", deadline()));
      await cluster.pass(100);
      expect([leader.status.serving, survivor.status.serving]).to.deep.equal([true, true]);
      await cluster.run(send("after"));
      for (const replaced of cluster.others(survivor)) replaced.kill();
      expect(await cluster.bodies()).to.deep.equal(["before", "after"]);
    });

    it("reports an unknown outcome when its session has expired, and opens another", async () => {
      const { cluster, leader, send } = await start();
      await cluster.run(send("before"));
      const { leadership } = leader.broker.leaderServices;
      await cluster.run(
        leadership.commit({ $case: "closeProducers", value: { sessionIds: leadership.state.producers.ids() } }),
      );
      expect(await cluster.run(failureOf(send("lost")))).to.include({ code: "SESSION_EXPIRED", outcome: "unknown" });
      await cluster.run(send("after"));
      expect(await cluster.bodies()).to.deep.equal(["before", "after"]);
    });

    it("goes on after more topics and queues than it keeps at once", async () => {
      const { cluster, api, send } = await start(4, { limits: { maxTopics: 2, queuesPerSession: 3 } });
      const topics = ["orders", "a", "b"];
      for (const topic of topics.slice(1)) await cluster.createTopic(topic);
      const atOnce = await cluster.run(Promise.allSettled(topics.map((topic) => send("m", { topic }))));
      expect(failures(atOnce)).to.deep.equal(["LIMIT_EXCEEDED"]);
      const sessionIds = new Set();
      for (const topic of topics) {
        await cluster.pass(100);
        await cluster.run(Promise.all(range(0, 20).map((id) => send(id, { topic, dedup: false }))));
        for (const id of (await cluster.leader()).broker.leaderServices.leadership.state.producers.ids())
          sessionIds.add(id);
      }
      expect(sessionIds.size).to.be.above(2);
      expect(await cluster.bodies("b")).to.have.members(range(0, 20).map(String));
      await cluster.run(api.close());
      expect((await cluster.leader()).broker.leaderServices.leadership.state.producers.size).to.equal(0);
      expect(await failureOf(send("closed"))).to.include({ code: "CLOSED", outcome: "refused" });
    });

    it("gets the transaction checks of its chosen topics from every broker group and every leader", async () => {
      const settings = { transactionTimeOut: 200, transactionCheckInterval: 200, transactionCheckMax: 1000 };
      const { cluster, api, send, deadline, replaceLeader } = await start(1, { settings });
      await cluster.startGroup("stock", 1, settings);
      await cluster.createTopic("payments", { queues: 1, order: "normal" });
      const half = { schedule: "transaction", dedup: false };
      const ids = range(0, 8).map(String);
      const receipts = await cluster.run(Promise.all(ids.map((id) => send(id, { topic: "payments", ...half }))));
      expect(new Set(receipts.map(([{ brokerName }]) => brokerName))).to.have.keys("shop", "stock");
      await cluster.run(send("unasked", half));
      const asked = new Set();
      const onCheck = async ({ record }) => void asked.add(decodeRecord(asBuffer(record), 0).messageId);
      api.answerChecks({ topics: ["payments"], onCheck });
      await cluster.until("every transaction is checked", () => asked.size >= ids.length);
      await replaceLeader();
      asked.clear();
      await cluster.until("the new leader checks them too", () => asked.size >= ids.length);
      expect([...asked]).to.have.members(ids);
      const decision = { topic: "payments", transactionGroup: forwardedProducerGroup("payments") };
      const decide = (messageId, release) => cluster.run(api.decide({ ...decision, messageId, release }, deadline()));
      for (const id of ids)
        expect(await decide(id, Number(id) < 4)).to.equal(Number(id) < 4 ? "released" : "discarded");
      expect([await decide("0", false), await decide("none", true)]).to.deep.equal(["released", undefined]);
      expect(await cluster.bodies("payments")).to.have.members(ids.slice(0, 4));
    });

    it("holds a receive through an election, and the next leader honours its receipt", async () => {
      const { cluster, api, send, deadline, replaceLeader, progress } = await start();
      await cluster.run(send("a"));
      const subscription = { group: "billing", topic: "orders" };
      const options = { invisibleMs: 60_000, renewable: false, onePerKey: false, maxMessages: 8, waitMs: 500 };
      const replacing = replaceLeader();
      const receiving = api.ownBrokerGroup.receive({ ...subscription, ...options, receiptId: "r" }, deadline(20_000));
      await replacing;
      expect((await cluster.run(receiving)).messages).to.have.length(1);
      const action = { $case: "acknowledge", value: true };
      const updates = [{ receiptId: "r", message: { queueId: 0, offset: 0 }, action, reason: "" }];
      const acking = api.ownBrokerGroup.updateInFlight({ ...subscription, updates, backoff: false }, deadline());
      expect((await cluster.run(acking)).accepted).to.deep.equal([true]);
      expect((await progress()).map(({ lag }) => lag)).to.deep.equal([0]);
    });
  });
}
