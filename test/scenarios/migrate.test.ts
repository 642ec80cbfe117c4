import { deflateSync } from "node:zlib";
import { offsetIdOf } from "@ordomq/rocketmq";
import { every } from "@ordomq/runtime";
import { expect } from "chai";
import { callLeader, closeSource, queueOf, startMigration, startSource } from "../support/migration.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const bodiesOf = (messages) => messages.map(({ body }) => body.toString());
const numbered = (prefix, count, from = 0) => Array.from({ length: count }, (_, i) => `${prefix}${from + i}`);

describe("ordo migrate", () => {
  let cluster, source, broker;
  const runs = [];
  const start = (mode, options?) => runs[runs.push(startMigration(cluster, source, mode, options)) - 1];
  const cutOver = async (options?) => (closeSource(source), (await start("cut over", options).end()).summary);
  const fill = (topic, queueId, bodies, on = broker) => bodies.map((body) => on.send(topic, queueId, body));
  const bodiesIn = async (...queue) => bodiesOf(await queueOf(cluster, ...queue));
  /** What an SDK consumer of the consumer group gets within that time. */
  const consume = async (group, topic, ms) => {
    const got = [];
    const consumer = await cluster.run(
      cluster.client.pushConsumer({ group, topic, orderly: false }, (message) => void got.push(message)),
    );
    await cluster.pass(ms);
    await cluster.run(consumer.close());
    return got;
  };

  before(async () => {
    cluster = await VirtualCluster.start({ nodes: 1, settings: { maxMessageSize: 4096 } });
    await cluster.startGroup("store", 1, { maxMessageSize: 4096 });
  });
  beforeEach(() => {
    source = startSource(cluster);
    [broker] = source.brokers;
  });
  afterEach(() => {
    for (const { process } of [source, ...runs.splice(0)]) process.kill();
    expect(source.changes).to.eql([]);
  });

  it("says what it would copy and what it cannot, and writes nothing in a dry run", async () => {
    broker.addTopic("planned", 2, { order: true });
    fill("planned", 1, ["a", "b"]);
    broker.commit("listeners", "planned", 0, 1);
    broker.connected.set("listeners", "BROADCASTING");
    broker.config.timerWheelEnable = true;
    broker.timers = { planned: { count: 3 } };
    const { plan } = await start("plan").end();
    expect(plan.topics.map(({ name, order, messages }) => [name, order, messages])).to.eql([["planned", "strict", 2]]);
    expect(plan.groups).to.eql(["listeners"]);
    expect(plan.notCarried.join("\n"))
      .to.contain("listeners, which is broadcasting")
      .and.contain("time of their own: 3");
    expect(await cluster.admin("topicList")).to.eql([]);
  });

  it("refuses to start with a topic that it cannot read, unless that is skipped", async () => {
    broker.addTopic("hidden", 1, { perm: 2 });
    expect((await start("follow").failure()).message).to.contain("topic hidden cannot be copied: its perm");
    expect((await start("plan", { skipTopics: ["hidden"] }).end()).plan.obstacles).to.eql([]);
    broker.groups.delete("TOOLS_CONSUMER");
    expect((await start("follow").failure()).message).to.contain("TOOLS_CONSUMER");
  });

  it("carries each message's id, tag, keys, properties and born time, and keeps it until the cut-over", async () => {
    broker.addTopic("fields", 1);
    const sent = broker.send(
      "fields",
      0,
      deflateSync("plain"),
      { TAGS: "t", KEYS: "k1 k2", CLUSTER: "c", own: "é" },
      { sysFlag: 0x301 },
    );
    const nameless = broker.send("fields", 0, "", { UNIQ_KEY: undefined });
    const retention = async () => (await cluster.admin("topicRoute", { topic: "fields" })).retentionMs;
    const follower = await start("follow").caughtUp(2);
    expect(await retention()).to.equal("forever");
    const [{ source: theirs, target: ours }] = (await cutOver()).comparisons;
    expect([theirs.count, ours]).to.eql([2, theirs]);
    expect(await retention()).to.equal(null);
    expect((await follower.failure()).message).to.equal("another run of ordo migrate has taken over");
    const [first, second] = await queueOf(cluster, "fields", 0);
    const expected = { messageId: sent.properties.get("UNIQ_KEY"), bornAtMs: sent.bornAtMs, body: "plain", tag: "t" };
    expect(first).to.deep.include({ ...expected, keys: ["k1", "k2"], properties: { own: "é" } });
    expect(second.messageId).to.equal(offsetIdOf(nameless.storeHost, nameless.physicalOffset));
  });

  it("keeps a selector's list of queues when broker groups are merged or listed by a name server", async () => {
    source.process.kill();
    source = startSource(cluster, ["a", "b", "c"]);
    for (const each of source.brokers) {
      each.addTopic("merged", 3, { writeQueueNums: 2, order: true });
      each.addTopic("listed", 1, { order: true });
      for (const queueId of [0, 1, 2]) each.send("merged", queueId, `${each.name}${queueId}`);
      each.send("listed", 0, each.name);
    }
    source.orderTopicConf.listed = "c:1;a:1;b:1";
    await cutOver();
    const listOf = async (topic, count) => {
      const bodies = [];
      for (const shard of (await cluster.admin("topicRoute", { topic })).shards)
        for (let queueId = 0; queueId < shard[count]; queueId++)
          bodies.push(...(await bodiesIn(topic, queueId, shard.brokerName)));
      return bodies.join(" ");
    };
    expect(await listOf("merged", "queues")).to.equal("a0 a1 b0 b1 c0 c1");
    expect(await listOf("merged", "readQueues")).to.equal("a0 a1 b0 b1 a2 b2 c0 c1 c2");
    expect(await listOf("listed", "queues")).to.equal("c a b");
  });

  it("carries settings, places, retries and dead letters, and makes a dead letter of a retry without an original", async () => {
    broker.addTopic("jobs", 1);
    const jobs = fill("jobs", 0, numbered("j", 10));
    const twin = broker.send("jobs", 0, "twin", { UNIQ_KEY: jobs[3].properties.get("UNIQ_KEY") });
    fill("jobs", 0, ["unread"]);
    broker.queue("jobs", 0).start = 2;
    broker.commit("workers", "jobs", 11);
    broker.groups.set("workers", { retryMaxTimes: 5, consumeBroadcastEnable: false });
    for (const job of [jobs[2], jobs[0], jobs[3], twin]) broker.sendBack("workers", job, 0, 2);
    broker.commit("workers", "%RETRY%workers", 1);
    broker.sendBack("workers", jobs[4], 3, 3);
    broker.sendBack("workers", jobs[5], 4);
    for (const job of [jobs[6], jobs[1]]) broker.sendBack("workers", job, -1, 6);
    broker.commit("auditors", "%DLQ%workers", 1);
    expect(await cutOver()).to.include({ retries: 4, deadLetteredRetries: 1 });
    const { settings } = await callLeader(cluster, "shop", "updateGroup", {
      settings: { group: "workers", clearMaxRetries: false },
    });
    expect(settings).to.include({ maxRetries: 5, broadcast: false });
    const letters = await queueOf(cluster, "%DLQ%workers", 0);
    expect(letters.map(({ body, origin }) => `${body}: ${origin.reason}`)).to.eql([
      "j6: a dead letter on RocketMQ",
      "j1: a dead letter on RocketMQ, whose original has expired",
      "j0: a pending retry on RocketMQ, whose original has expired",
    ]);
    const attempts = (await consume("workers", "jobs", 12_000)).map(({ body, attempt }) => `${body} ${attempt}`);
    expect(attempts).to.have.members(["j3 3", "twin 3", "unread 1", "j4 4"]);
    expect(await cluster.admin("redrive", { group: "workers" })).to.include({ redriven: 1 });
    expect(bodiesOf(await consume("workers", "jobs", 500))).to.eql(["j6"]);
    expect(bodiesOf(await consume("auditors", "%DLQ%workers", 500))).to.eql(["j1", "j0"]);
    // A second cut-over must not take the consumer group back.
    expect((await start("cut over").end()).plan.finished).to.eql(["jobs"]);
    expect(await consume("workers", "jobs", 500)).to.eql([]);
  });

  it("waits for producers, consumers, open transactions and unread FIFO messages", async () => {
    broker.addTopic("fifo", 1, { attributes: { "message.type": "FIFO" } });
    fill("fifo", 0, ["f"]);
    broker.commit("fifo-readers", "fifo", 0);
    broker.connected.set("fifo-readers", "CLUSTERING");
    for (const topic of ["RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC"]) broker.addTopic(topic, 1);
    for (const body of "abc") broker.send("RMQ_SYS_TRANS_HALF_TOPIC", 0, body, { REAL_TOPIC: "fifo" });
    fill("RMQ_SYS_TRANS_OP_HALF_TOPIC", 0, ["0,2,"]);
    const run = start("cut over");
    await run.until("it says what it waits for", () => run.progress?.waitingFor);
    expect(run.progress.waitingFor).to.eql([
      "broker-a takes sends",
      "consumer group fifo-readers is connected",
      "broker-a has transactions that may be open: 1",
      "consumer group fifo-readers has not drained the FIFO topic fifo",
    ]);
    closeSource(source);
    broker.commit("fifo-readers", "fifo", 1);
    fill("RMQ_SYS_TRANS_OP_HALF_TOPIC", 0, ["1"]);
    expect((await run.end()).summary.groups).to.equal(1);
  });

  it("takes the retries of RocketMQ 5's POP consumers, and waits for their deliveries unless told not to", async () => {
    for (const topic of ["pop_jobs", "%RETRY%pop_readers_pop_jobs", "rmq_sys_REVIVE_LOG_DefaultCluster"])
      broker.addTopic(topic, 1);
    const [, failed] = fill("pop_jobs", 0, ["a", "b"]);
    broker.commit("pop_readers", "pop_jobs", 2);
    broker.send("%RETRY%pop_readers_pop_jobs", 0, "b", Object.fromEntries(failed.properties), { reconsumeTimes: 1 });
    for (const TAGS of ["ck", "ack"]) broker.send("rmq_sys_REVIVE_LOG_DefaultCluster", 0, "", { TAGS });
    closeSource(source);
    const run = start("cut over");
    await run.until("it says what it waits for", () => run.progress?.waitingFor);
    expect(run.progress.waitingFor).to.eql(["broker-a has records of POP deliveries: 1"]);
    await cutOver({ leavePending: true });
    expect(bodiesOf(await consume("pop_readers", "pop_jobs", 500))).to.eql(["b"]);
  });

  it("moves one topic at a time, each with its own dead letters and delayed messages", async () => {
    for (const topic of ["one", "two"]) {
      broker.addTopic(topic, 1);
      broker.sendBack("both", broker.send(topic, 0, topic), -1);
      broker.sendDelayed(topic, 0, "later", 4);
    }
    await start("follow", { topics: ["one"] }).caughtUp(1);
    broker.topics.get("one").perm = 4;
    expect((await start("cut over", { topics: ["one"] }).end()).summary.delayed).to.equal(1);
    expect((await cluster.admin("topicRoute", { topic: "one" })).perm).to.equal(6);
    expect(await bodiesIn("%DLQ%both", 0)).to.eql(["one"]);
    expect((await cutOver()).delayed).to.equal(1);
    expect(await bodiesIn("%DLQ%both", 0)).to.eql(["one", "two"]);
  });

  it("makes dead letters of the retries that a queue has no room for (long)", async () => {
    broker.addTopic("failing", 1);
    for (const job of fill("failing", 0, numbered("f", 10_002))) broker.sendBack("failers", job, 4);
    broker.commit("failers", "failing", 10_002);
    expect(await cutOver()).to.include({ retries: 10_000, deadLetteredRetries: 2 });
    expect(await bodiesIn("%DLQ%failers", 0)).to.eql(["f10000", "f10001"]);
  });

  it("stops at a message over the limits, and goes on without it only if it is named", async () => {
    broker.addTopic("large", 1);
    fill("large", 0, ["a", "x".repeat(5000), "b", "c"]);
    broker.commit("large-readers", "large", 3);
    const { code, message } = await start("follow").failure();
    expect(code).to.equal("MESSAGE_TOO_LARGE");
    expect(message).to.contain("over the limit of 4096").and.contain("--skip-message large/broker-a/0/1");
    await cutOver({ skipMessages: ["large/broker-a/0/1"] });
    expect(await bodiesIn("large", 0)).to.eql(["a", "b", "c"]);
    expect(bodiesOf(await consume("large-readers", "large", 500))).to.eql(["c"]);
  });

  it("tells of messages that expire on RocketMQ while it is down, and keeps the places right", async () => {
    broker.addTopic("aging", 1);
    fill("aging", 0, numbered("a", 5));
    (await start("follow").caughtUp(5)).process.kill();
    fill("aging", 0, numbered("a", 15, 5));
    broker.queue("aging", 0).start = 12;
    broker.commit("slow", "aging", 3);
    broker.commit("quick", "aging", 18);
    const [{ source: theirs, expired }] = (await cutOver()).comparisons;
    expect([theirs.count, expired]).to.eql([8, 5]);
    expect(runs[1].warnings.join()).to.contain("has deleted 7 messages of queue 0 of aging");
    expect(bodiesOf(await consume("slow", "aging", 500))).to.eql(["a3", "a4", ...numbered("a", 8, 12)]);
    expect(bodiesOf(await consume("quick", "aging", 500))).to.eql(["a18", "a19"]);
  });

  it("refuses a topic that somebody else has written to, before or during the copy", async () => {
    const send = (topic) => cluster.run(cluster.client.producer().send({ topic, body: "foreign" }));
    await cluster.createTopic("used", { queues: 1, order: "normal", brokerNames: ["shop"] });
    await send("used");
    broker.addTopic("used", 1);
    expect((await start("follow").failure()).message).to.contain("somebody else has written to topic used");
    await cluster.admin("deleteTopic", { topic: "used" });
    fill("used", 0, ["a"]);
    const run = await start("follow").caughtUp(1);
    await send("used");
    fill("used", 0, ["b"]);
    for (const each of [() => run, () => start("follow")])
      expect((await each().failure()).message).to.contain("somebody else has written to topic used");
  });

  it("finds a message that differs from its copy, and a tail that RocketMQ has lost", async () => {
    broker.addTopic("lossy", 1);
    const sent = fill("lossy", 0, numbered("l", 5));
    (await start("follow").caughtUp(5)).process.kill();
    sent[2].body = Buffer.from("other");
    expect((await start("cut over").failure()).message).to.contain("offset 2 of queue 0 of lossy on broker-a differs");
    broker.queue("lossy", 0).messages.length = 4;
    fill("lossy", 0, ["new4", "new5"]);
    expect((await start("follow").failure()).message).to.contain(
      "offset 4 of queue 0 of lossy on broker-a has another message",
    );
  });

  it("stores no write of an earlier run that arrives late", async () => {
    broker.addTopic("late", 1);
    fill("late", 0, ["a"]);
    const { process } = await start("follow").caughtUp(1);
    let deliver;
    const undo = cluster.tamper(({ from, to, message }) => {
      if (from === process.name && message.batches?.length > 0) deliver ??= (process.freeze(), cluster.block(from, to));
      return null;
    });
    fill("late", 0, ["b"]);
    await cluster.until("a batch is on its way", () => deliver);
    undo();
    await start("follow").caughtUp(2);
    deliver();
    await cutOver();
    expect(await bodiesIn("late", 0)).to.eql(["a", "b"]);
  });

  it("lets no late call of an earlier run take a consumer group back", async () => {
    broker.addTopic("undone", 1);
    fill("undone", 0, ["a"]);
    broker.commit("undoers", "undone", 0);
    closeSource(source);
    const { process } = start("cut over");
    let deliver;
    const undo = cluster.tamper(({ from, to, message }) => {
      if (from === process.name && message.replacesRetries) deliver ??= (process.freeze(), cluster.block(from, to));
      return null;
    });
    await cluster.until("the place is on its way", () => deliver);
    undo();
    broker.commit("undoers", "undone", 1);
    await cutOver();
    deliver();
    await cluster.pass(100);
    expect(await consume("undoers", "undone", 500)).to.eql([]);
  });

  it("copies what a producer sends before it has learned that RocketMQ is closed", async () => {
    broker.addTopic("stale", 1);
    closeSource(source);
    const run = start("cut over", { closedForMs: undefined });
    await cluster.pass(30_000);
    fill("stale", 0, ["by an old route"]);
    await run.end();
    expect(await bodiesIn("stale", 0)).to.eql(["by an old route"]);
  });

  it("does not pass over a topic that RocketMQ has been opened to since its cut, complete or not", async () => {
    broker.addTopic("returned", 1);
    closeSource(source);
    const { process } = start("cut over");
    const isCut = ({ batches = [] }) => batches.some(({ records }) => records.includes('"kind":"delayed"'));
    const undo = cluster.tamper(({ message }) => (isCut(message) && process.kill(), null));
    await cluster.until("the run is killed", () => !process.alive);
    undo();
    for (let round = 0; round < 2; round++) {
      broker.config.brokerPermission = 6;
      expect((await start("cut over").failure())?.message).to.contain("topic returned is past its cut-over");
      await cutOver();
    }
  });

  it("finds a tail that RocketMQ has replaced with one of the same length since the comparison", async () => {
    broker.addTopic("replaced", 1);
    fill("replaced", 0, ["a", "lost"]);
    const run = start("cut over");
    await run.until("both are compared", () => run.progress?.compared === 2);
    broker.queue("replaced", 0).messages.pop();
    fill("replaced", 0, ["new"]);
    closeSource(source);
    expect((await run.failure())?.message).to.contain("offset 1 of queue 0 of replaced on broker-a has another");
  });

  it("stores a dead letter once although RocketMQ moves it out of a delay queue between two runs", async () => {
    broker.addTopic("moving", 1);
    const [expired, failed] = fill("moving", 0, ["expired", "failed"]);
    broker.queue("moving", 0).start = 1;
    broker.commit("movers", "moving", 2);
    broker.sendBack("movers", expired, 3);
    broker.addTopic("%DLQ%movers", 1);
    broker.sendBack("movers", failed, 3).properties.set("REAL_TOPIC", "%DLQ%movers");
    closeSource(source);
    const { process } = start("cut over");
    const undo = cluster.tamper(({ message }) => (message.replacesRetries && process.kill(), null));
    await cluster.until("the run is killed", () => !process.alive);
    undo();
    expect(await bodiesIn("%DLQ%movers", 0)).to.eql(["expired", "failed"]);
    await cluster.until("RocketMQ has released both", () => broker.released.get(3) === 2);
    await cutOver();
    expect(await bodiesIn("%DLQ%movers", 0)).to.eql(["expired", "failed"]);
  });

  it("takes a topic that appears while the consumer groups are being set", async () => {
    broker.addTopic("early", 1);
    broker.commit("early-readers", "early", 0);
    const undo = cluster.tamper(({ message }) => (message.replacesRetries && broker.addTopic("appeared", 1), null));
    const { comparisons } = await cutOver();
    undo();
    expect(comparisons.map(({ topic }) => topic)).to.eql(["early", "appeared"]);
  });

  it("gives no write queue to a read-only part of a topic whose copy begins when the brokers are closed", async () => {
    source.process.kill();
    source = startSource(cluster, ["broker-a", "broker-b"]);
    for (const [i, each] of source.brokers.entries()) each.addTopic("drained", 2, { perm: [6, 4][i] });
    await cutOver();
    const { shards } = await cluster.admin("topicRoute", { topic: "drained" });
    expect(shards.map(({ queues }) => queues)).to.eql([2, 0]);
  });

  it("refuses to complete a cut-over if RocketMQ has taken a message since it began", async () => {
    broker.addTopic("reopened", 1);
    closeSource(source);
    const { process } = start("cut over");
    const isCut = ({ batches = [] }) => batches.some(({ records }) => records.includes('"kind":"delayed"'));
    const undo = cluster.tamper(({ message }) => (isCut(message) && process.kill(), null));
    await cluster.until("the run is killed", () => !process.alive);
    undo();
    fill("reopened", 0, ["missed"]);
    expect((await start("cut over").failure()).message).to.contain("has taken a message for topic reopened since");
    await cluster.admin("deleteTopic", { topic: "reopened" });
    await cutOver();
    expect(await bodiesIn("reopened", 0)).to.eql(["missed"]);
  });
});

describe("ordo migrate under faults", () => {
  for (const seed of [1, 2]) {
    it(`copies everything once through kills and failovers on both sides, with seed ${seed} (long)`, async () => {
      const cluster = await VirtualCluster.start({ seed });
      const source = startSource(cluster);
      const [broker] = source.brokers;
      const below = (count) => Math.floor(cluster.random() * count);
      broker.addTopic("orders", 2, { order: true });
      broker.addTopic("reminders", 1);
      const [orders, reminders, letters, retries] = [[[], []], [], [], []];
      const load = (count) => {
        for (let i = 0; i < count; i++) {
          const queueId = below(2);
          const order = broker.send("orders", queueId, `o${queueId}-${orders[queueId].length}`);
          orders[queueId].push(order.body.toString());
          const level = [-1, 0, 1, 2, 3][below(60)];
          if (level !== undefined)
            (level < 0 ? letters : retries).push(broker.sendBack("billing", order, level).body.toString());
          if (i % 4 === 0)
            reminders.push(
              broker
                .sendDelayed("reminders", 0, `r${reminders.length}`, 1 + below(3), {
                  UNIQ_KEY: [undefined, "same"][below(2)],
                })
                .body.toString(),
            );
        }
      };
      /** Kills the run as it sends its nth packet that matches. A packet may be lost, arrive, or arrive during a later run. */
      const runUntilKilled = async (mode, count, matches) => {
        const run = startMigration(cluster, source, mode);
        const { process } = run;
        let killed = false;
        const undo = cluster.tamper(({ from, to, message }) => {
          if (from !== process.name || !matches(message) || count-- !== 0) return null;
          killed = true;
          process.freeze();
          cluster.schedule([0, 30, 100, 400, 100_000][below(5)], cluster.block(from, to));
          return null;
        });
        await run.until("the run is killed or ends", () => killed || run.ended);
        undo();
        return run;
      };
      const isWrite = (message) =>
        (message.batches ?? message.letters ?? message.offsets)?.length > 0 || message.change !== undefined;

      load(600);
      const loader = every(source.process.environment.clock, 50, () => load(4));
      for (let kills = 0; kills < 8; kills++) {
        cluster.schedule(below(1500), () => {
          [broker.listedMaster, broker.master] = [broker.master, 1 - broker.master];
          if (below(2) === 0) cluster.reset(source.process.name);
          cluster.schedule(700, () => delete broker.listedMaster);
        });
        const leader = await cluster.leader();
        if (kills % 4 === 1) cluster.schedule(below(300), () => (leader.kill(), void leader.start()));
        await runUntilKilled("follow", below(12), isWrite);
      }
      loader.cancel();
      closeSource(source);
      broker.commit("billing", "orders", orders[0].length, orders[1].length);
      // Each run gets a little further into the cut-over than the one before.
      let run;
      for (let writes = 2; !run?.ended; writes += below(2)) {
        run = await runUntilKilled("cut over", writes, isWrite);
      }
      await cluster.pass(11_000);
      for (const queueId of [0, 1]) expect(bodiesOf(await queueOf(cluster, "orders", queueId))).to.eql(orders[queueId]);
      expect(bodiesOf(await queueOf(cluster, "reminders", 0)).toSorted()).to.eql(reminders.toSorted());
      expect(bodiesOf(await queueOf(cluster, "%DLQ%billing", 0))).to.eql(letters);
      const retried = [];
      await cluster.run(
        cluster.client.pushConsumer(
          { group: "billing", topic: "orders", orderly: false },
          ({ body }) => void retried.push(body.toString()),
        ),
      );
      await cluster.pass(2000);
      expect(retried.toSorted()).to.eql(retries.toSorted());
      expect(source.changes).to.eql([]);
    });
  }
});
