/** Tests POP consumption, in which each delivered message stays invisible until its ack or a timeout. */
import { expect } from "chai";
import { failureOf, propertyRuns } from "../support/basics.js";
import { attempts, offsets, range, setUp } from "../support/orders.js";
import { ACK, RELEASE, popClientAt, postpone, renew } from "../support/pop-client.js";

const LETTERS = "%DLQ%billing";

/** `keys` has the order key of each message that is sent, as one letter. */
async function withReceiver(keys = "", group = {}, settings = {}) {
  const setup = await setUp(1, settings);
  const { cluster, admin } = setup;
  await admin("updateGroup", { group: "billing", ...group });
  await setup.send(keys.length, (i) => ({ orderKey: keys[i] }));
  const raw = await popClientAt(cluster, "frontend");
  const running =
    (name) =>
    (...given) =>
      cluster.run(raw[name](...given));
  const [call, receive, update, deadLetter] = ["call", "receive", "update", "deadLetter"].map(running);
  /** Receives and acknowledges until nothing comes. */
  const drain = async (fields = {}) => {
    const all = [];
    for (let got; (got = await receive(`drain-${all.length}`, fields)).length > 0; all.push(...got))
      await update({ receiptId: got[0].receiptId }, ACK, fields);
    return all;
  };
  return { ...setup, raw, call, receive, update, deadLetter, drain };
}

describe("POP", () => {
  it("an in-flight message outlives its leader, and a restart of every node from a checkpoint", async () => {
    const { cluster, receive, update, failOver, progress } = await withReceiver("abbc", { orderly: true });
    const [first, second] = await receive("one", { maxMessages: 2, invisibleMs: 30_000, renewable: true });
    await failOver();
    expect(await update(first, ACK)).to.equal(true);
    await cluster.run(Promise.all(cluster.nodes.map((node) => node.stop())));
    await cluster.startNodes(cluster.nodes);
    expect(attempts(await receive("two"))).to.deep.equal(["3#1"]);
    expect(await update({ receiptId: "one" }, renew(30_000))).to.equal(true);
    expect((await progress())[0]).to.include({ lag: 3, inFlight: 2 });
    expect(await update(second, ACK)).to.equal(true);
    expect(attempts(await receive("three"))).to.deep.equal(["2#1"]);
  });

  it("a repeat under the same receipt id gets the same messages as the same attempt, and the full invisible time", async () => {
    const { cluster, raw, receive, failOver } = await withReceiver("abcd");
    const options = { maxMessages: 2, invisibleMs: 5000 };
    const first = await receive("one", options);
    await failOver();
    await cluster.pass(6000);
    expect(await receive("one", options)).to.deep.equal(first);
    const twins = await cluster.run(Promise.all([raw.receive("two"), raw.receive("two")]));
    expect([...new Set(attempts(twins.flat()))]).to.deep.equal(["2#1", "3#1"]);
    expect(await receive("three")).to.deep.equal([]);
  });

  it("a message that times out recalls those that follow it, whose handles are refused and whose attempts do not count", async () => {
    const { cluster, receive, update, drain } = await withReceiver("aaba", { orderly: true });
    const [head, follower, other] = await receive("one");
    await update(head, postpone(1000));
    expect(await receive("two")).to.deep.equal([]);
    await cluster.pass(1000);
    const [again, ...rest] = await receive("three");
    expect(attempts([again, ...rest])).to.deep.equal(["0#2"]);
    for (const action of [ACK, postpone(0), renew(0)])
      for (const stale of [head, follower]) expect(await update(stale, action)).to.equal(false);
    expect(await update(other, ACK)).to.equal(true);
    expect(await update(again, ACK)).to.equal(true);
    expect(await update(again, ACK)).to.equal(true);
    expect(attempts(await drain())).to.deep.equal(["1#1", "3#1"]);
  });

  it("a late ack is accepted until the message is redelivered; a released message keeps its attempt number", async () => {
    const { cluster, receive, update } = await withReceiver("ab");
    const [late] = await receive("one", { invisibleMs: 100 });
    await cluster.pass(1000);
    expect(await update(late, ACK)).to.equal(true);
    expect(await update({ receiptId: "one" }, renew(1000))).to.equal(false);
    expect(await update({ receiptId: "one" }, RELEASE)).to.equal(true);
    expect(attempts(await receive("two"))).to.deep.equal(["1#1"]);
  });

  it("an SDK consumer that takes the queue over waits for the in-flight messages, and POP resumes after it", async () => {
    const { cluster, receive, update, join, send } = await withReceiver("abab", { orderly: true });
    const [a] = await receive("one", { maxMessages: 2, invisibleMs: 20_000 });
    expect(await failureOf(join("by-queue"))).to.include({ code: "GROUP_CONFLICT" });
    const { got, consumer } = await join("by-key", undefined, { orderly: "key" });
    await cluster.pass(8000);
    expect(got).to.deep.equal([]);
    expect(await update(a, ACK)).to.equal(true);
    await cluster.until("the SDK has the rest", () => got.length === 3);
    expect(attempts(got)).to.deep.equal(["2#1", "1#2", "3#1"]);
    await cluster.run(consumer.close());
    await send(1);
    expect(attempts(await receive("two"))).to.deep.equal(["4#1"]);
  });

  it("a reset invalidates the in-flight messages", async () => {
    const { receive, update, admin, drain } = await withReceiver("aaa", { orderly: true });
    const [first, second] = await receive("one");
    await update(first, ACK);
    await admin("resetOffset", { group: "billing", topic: "orders", to: "first" });
    expect(await update(second, ACK)).to.equal(false);
    expect(attempts(await drain())).to.deep.equal(["0#1", "1#1", "2#1"]);
  });

  it("a message whose last attempt times out, or that its receiver dead-letters, becomes one dead letter and frees its key", async () => {
    const { cluster, receive, deadLetter, update, admin, drain } = await withReceiver("aaa", {
      orderly: true,
      maxRetries: 1,
    });
    const [stale] = await receive("one", { invisibleMs: 100 });
    expect(attempts(await receive("two", { invisibleMs: 100 }))).to.deep.equal(["0#2"]);
    await deadLetter(stale);
    const [next] = await receive("three");
    expect(attempts([next])).to.deep.equal(["1#1"]);
    for (const _ of range(0, 2)) await deadLetter(next, { attempts: 7 });
    expect(attempts(await drain())).to.deep.equal(["2#1"]);
    expect(attempts((await cluster.readAll(LETTERS)).map(originOf))).to.deep.equal(["0#2", "1#7"]);
    const [letter] = await receive("letters", { topic: LETTERS });
    await deadLetter(letter, { topic: LETTERS });
    expect(await update(letter, ACK, { topic: LETTERS })).to.equal(false);
    expect(attempts(await drain({ topic: LETTERS }))).to.deep.equal(["0#1", "1#1"]);
    await admin("redrive", { group: "billing" });
    expect(attempts(await drain())).to.deep.equal(["0#1", "1#1"]);
  });

  it("a last attempt that is postponed just after its invisible time is not made a dead letter", async () => {
    const { cluster, raw, receive, update } = await withReceiver("a", { maxRetries: 0 });
    const [message] = await receive("one", { invisibleMs: 100 });
    await cluster.pass(200);
    for (const node of cluster.nodes) node.slowSyncs.add({ ms: 100 });
    const postponing = raw.update(message, postpone(60_000));
    await cluster.pass(10);
    expect(await cluster.run(Promise.all([postponing, raw.receive("two")]))).to.deep.equal([true, []]);
    expect(await update(message, postpone(60_000))).to.equal(true);
  });

  it("a late request to dead-letter a dead letter leaves the rest of its receipt alone", async () => {
    const { receive, deadLetter, update } = await withReceiver("ab", { maxRetries: 16 });
    for (const message of await receive("one")) await deadLetter(message);
    const topic = { topic: LETTERS };
    const [first, second] = await receive("letters", topic);
    await update(first, ACK, topic);
    await deadLetter(first, topic);
    expect(await update(second, ACK, topic)).to.equal(true);
  });

  it("a redriven message comes before the later ones of its key that have not been delivered", async () => {
    const { receive, deadLetter, admin, drain } = await withReceiver("abaa", { orderly: true, maxRetries: 16 });
    await deadLetter((await receive("one", { maxMessages: 1 }))[0]);
    expect(offsets(await receive("two", { maxMessages: 1 }))).to.deep.equal([1]);
    await admin("redrive", { group: "billing" });
    expect(offsets(await drain())).to.deep.equal([0, 2, 3]);
  });

  it("a topic that is deleted and created again is delivered from its start, although the first receive raced the deletion", async () => {
    for (const order of [0, 1]) {
      const { cluster, raw, admin, receive, drain, send } = await withReceiver("ab");
      await cluster.run(raw.update({ receiptId: "none" }, ACK));
      // What the leader logs while it is cut off is applied in one turn.
      cluster.isolate(await cluster.leader());
      const calls = [() => raw.receive("early").catch(() => []), () => raw.removeTopic()];
      const first = calls[order]();
      await cluster.pass(10);
      const second = calls[1 - order]();
      await cluster.pass(10);
      cluster.heal();
      await cluster.run(Promise.all([first, second]));
      await cluster.createTopic("orders", { queues: 1 });
      await send(3);
      expect(attempts(await drain()), `order ${order}`).to.deep.equal(["0#1", "1#1", "2#1"]);
      await admin("deleteTopic", { topic: "orders" });
      expect(await failureOf(receive("late"))).to.include({ code: "TOPIC_NOT_FOUND" });
    }
  });

  it("an in-flight message that retention deletes frees its key", async () => {
    const expiring = { fileReservedTime: "0.005", deleteWhen: "*", cleanResourceInterval: 500 };
    const { cluster, receive, send, drain, progress } = await withReceiver("a", { orderly: true }, expiring);
    await cluster.admin("updateTopic", { topic: "orders", expireUnacknowledged: true });
    await receive("one", { invisibleMs: 3_600_000 });
    for (const _ of range(0, 8)) await send(1, () => ({ orderKey: "a", body: Buffer.alloc(10_000) }));
    await cluster.pass(15_000);
    await send(1, () => ({ orderKey: "a" }));
    let got = [];
    for (let i = 0; i < 40 && got.length === 0; i++) got = await drain();
    const [{ missed, lag }] = await progress();
    expect([offsets(got), lag]).to.deep.equal([range(missed, 10), 0]);
    expect(missed).to.be.above(0);
  });

  it("refuses bad input", async () => {
    const { call, receive, update, deadLetter } = await withReceiver("a");
    const codeOf = async (promise) => (await failureOf(promise)).code;
    const tooLong = 4 * 86_400_000;
    for (const fields of [{ receiptId: "" }, { receiptId: "x".repeat(65) }, { maxMessages: 0 }, { maxMessages: 1025 }])
      expect(await codeOf(receive("one", fields))).to.equal("INVALID_ARGUMENT");
    for (const fields of [{ invisibleMs: tooLong }, { group: "" }, { topic: "a/b" }])
      expect(await codeOf(receive("one", fields))).to.equal("INVALID_ARGUMENT");
    expect(await codeOf(receive("one", { topic: "nowhere" }))).to.equal("TOPIC_NOT_FOUND");
    const [message] = await receive("one");
    for (const action of [undefined, RELEASE, postpone(tooLong), renew(tooLong)])
      expect(await codeOf(update(message, action))).to.equal("INVALID_ARGUMENT");
    const updates = range(0, 1025).map(() => ({ receiptId: "one", action: ACK, reason: "" }));
    expect(await codeOf(call("settle", { updates }))).to.equal("LIMIT_EXCEEDED");
    for (const wrong of [{ queueId: 9 }, { offset: 2 ** 50 }, { receiptId: "other" }]) {
      expect(await update({ ...message, ...wrong }, ACK)).to.equal(false);
      await deadLetter({ ...message, ...wrong });
    }
    expect(await update(message, ACK, { group: "nobody" })).to.equal(false);
    await deadLetter({ receiptId: "one" });
    expect(await update(message, postpone(0))).to.equal(true);
  });

  it("refuses a second filter while a receiver with the first may be live, even under a new leader", async () => {
    const { cluster, receive, update, join, failOver } = await withReceiver("a");
    const filter = { tags: "other", sql: "" };
    const codeAfter = async (ms, attempt = () => receive("two", { filter })) => {
      await cluster.pass(ms);
      return (await failureOf(attempt())).code;
    };
    const [message] = await receive("one", { invisibleMs: 600_000 });
    expect(await codeAfter(70_000)).to.equal("GROUP_CONFLICT");
    await update(message, ACK);
    await receive("pause");
    expect(await codeAfter(20_000)).to.equal("GROUP_CONFLICT");
    expect(await codeAfter(0, () => join("sdk", undefined, { orderly: undefined, tags: "other" }))).to.equal(
      "GROUP_CONFLICT",
    );
    await failOver();
    expect(await codeAfter(20_000)).to.equal("GROUP_CONFLICT");
    await cluster.pass(45_000);
    expect(await receive("two", { filter })).to.deep.equal([]);
  });

  it("delivers nothing while a member applies only an older log format", async () => {
    const { receive } = await withReceiver("a", {}, { maxLogFormat: 2 });
    expect(await failureOf(receive("one"))).to.include({ code: "UNSUPPORTED_VERSION" });
  });
});

describe("the order of POP deliveries", () => {
  const PUSH = { renewable: true };

  it("is by key on a strict topic and none on a normal one, in one consumer group, unless its settings say otherwise", async () => {
    for (const [orderly, strict, normal] of [
      [undefined, [0, 2], [0, 1, 2]],
      [true, [0, 2], [0, 2]],
      [false, [0, 1, 2], [0, 1, 2]],
    ]) {
      const { cluster, receive, send } = await withReceiver("aab", { orderly });
      await cluster.createTopic("events", { queues: 1, order: "normal" });
      await send(3, (i) => ({ topic: "events", orderKey: "aab"[i] }));
      expect(offsets(await receive("one", PUSH)), `orderly: ${orderly}`).to.deep.equal(strict);
      expect(offsets(await receive("two", { ...PUSH, topic: "events" })), `orderly: ${orderly}`).to.deep.equal(normal);
      expect(await receive("three", PUSH)).to.deep.equal([]);
    }
  });

  it("stays what it was for a group that has consumed the topic, through a change of leader", async () => {
    for (const [orderly, expected] of [
      [false, [0, 1, 2]],
      [true, [0]],
    ]) {
      const { cluster, receive, join, send, failOver } = await withReceiver();
      await cluster.run((await join("earlier", undefined, { orderly })).consumer.close());
      await send(3, (i) => ({ orderKey: "aab"[i] }));
      await failOver();
      expect(offsets(await receive("one", PUSH)), `orderly: ${orderly}`).to.deep.equal(expected);
    }
  });

  it("gives push consumers the next message of a key only once the last is acknowledged", async () => {
    const { receive, update } = await withReceiver("aabbab");
    const [slow, quick] = await receive("one", PUSH);
    expect(offsets([slow, quick])).to.deep.equal([0, 2]);
    let last = quick;
    for (const offset of [3, 5]) {
      await update(last, ACK);
      const got = await receive(`next-${offset}`, PUSH);
      expect(offsets(got)).to.deep.equal([offset]);
      [last] = got;
    }
    await update(slow, ACK);
    expect(offsets(await receive("two", PUSH))).to.deep.equal([1]);
  });

  it("fills a simple consumer's batch with what is stored, although that takes several reads", async () => {
    const { receive, send } = await withReceiver();
    for (const _ of range(0, 3)) await send(1, () => ({ orderKey: "a", body: Buffer.alloc(300_000) }));
    expect(offsets(await receive("one"))).to.deep.equal([0, 1, 2]);
  });

  it("refuses an ack behind a message of its key that is not acknowledged, but not one that has only passed it", async () => {
    const { cluster, raw, receive, update, drain } = await withReceiver("aabbb");
    const [paid, shipped, ...others] = await receive("one", { invisibleMs: 5000 });
    expect(await update(shipped, ACK)).to.equal(false);
    const acks = [];
    for (const message of others.toReversed()) {
      acks.push(raw.update(message, ACK));
      await cluster.pass(100);
    }
    expect(await cluster.run(Promise.all(acks))).to.deep.equal([true, true, true]);
    await update(paid, postpone(0));
    expect(attempts(await drain())).to.deep.equal(["0#2", "1#1"]);
  });

  it("never has an ack outlive the leader without the one before it, which came in a call that still waits", async () => {
    const { cluster, raw, receive } = await withReceiver("xxkk");
    const other = await popClientAt(cluster, "other");
    const [, , , shipped] = await receive("one", { invisibleMs: 5000 });
    const updates = [1, 2].map((offset) => ({
      receiptId: "one",
      message: { queueId: 0, offset },
      action: ACK,
      reason: "",
    }));
    raw.call("settle", { updates }).catch(() => {});
    await cluster.pass(50);
    expect(await cluster.run(other.update(shipped, ACK))).to.equal(true);
    for (const { name } of cluster.nodes) cluster.partition("frontend", name);
    (await cluster.leader()).kill();
    await cluster.pass(8000);
    const again = await cluster.run(other.receive("two"));
    expect(again.map(({ orderKey }) => orderKey))
      .to.include("x")
      .and.not.include("k");
  });

  for (const maxLogFormat of [3, 4])
    it(`leaves a strict topic's messages that have no key to back off and become dead letters, in log format ${maxLogFormat}`, async () => {
      const { cluster, receive, update, deadLetter, send } = await withReceiver("", {}, { maxLogFormat });
      await send(2);
      const [postponed, failed] = await receive("one", PUSH);
      await update(postponed, postpone(3_600_000), { backoff: true });
      await deadLetter(failed, { attempts: 17 });
      await cluster.pass(2000);
      expect(await receive("two", PUSH)).to.deep.equal([]);
      expect(attempts((await cluster.readAll(LETTERS)).map(originOf))).to.deep.equal(["1#17"]);
    });

  const FAILURES = {
    "lets its time run out": () => {},
    "backs off": ({ update }, message) => update(message, postpone(3_600_000), { backoff: true }),
    "asks for a dead letter": ({ deadLetter }, message) => deadLetter(message, { attempts: 17 }),
  };
  for (const [action, fail] of Object.entries(FAILURES)) {
    it(`blocks a key for as long as its consumer ${action}, until the group is given a limit`, async () => {
      const setup = await withReceiver("aa");
      const { cluster, receive, admin } = setup;
      const next = async (receiptId) => {
        await cluster.pass(1000);
        return receive(receiptId, { ...PUSH, invisibleMs: 500 });
      };
      for (const attempt of range(1, 21)) {
        const got = await next(`try-${attempt}`);
        expect(attempts(got)).to.deep.equal([`0#${attempt}`]);
        await fail(setup, got[0]);
      }
      expect(await cluster.readAll(LETTERS)).to.deep.equal([]);
      await admin("updateGroup", { group: "billing", maxRetries: 16 });
      expect(attempts(await next("limited"))).to.deep.equal(["1#1"]);
      expect(attempts((await cluster.readAll(LETTERS)).map(originOf))).to.deep.equal(["0#20"]);
    });
  }

  it("lets a group with no order give up after 16 retries, and back off for as long as it likes", async () => {
    const { cluster, receive, update } = await withReceiver("ab", { orderly: false });
    const [, postponed] = await receive("first", { ...PUSH, invisibleMs: 100 });
    await update(postponed, postpone(3_600_000), { backoff: true });
    const seen = [];
    for (const i of range(0, 18)) seen.push(...(await receive(`try-${i}`, { invisibleMs: 100 })));
    expect(attempts(seen)).to.deep.equal(range(2, 18).map((attempt) => `0#${attempt}`));
    expect(attempts((await cluster.readAll(LETTERS)).map(originOf))).to.deep.equal(["0#17"]);
  });

  it("is promised to be one message a key only once every member keeps that promise", async () => {
    for (const [settings, onePerKey] of [
      [{ maxLogFormat: 3 }, false],
      [{}, true],
    ]) {
      const { cluster, call } = await withReceiver("a", { orderly: true }, settings);
      await cluster.pass(1000);
      expect(await call("getGroup", {})).to.include({ orderly: true, onePerKey });
    }
  });
});

describe("POP under faults", () => {
  const { seed: firstSeed, numRuns } = propertyRuns(4);
  for (const seed of range(firstSeed, firstSeed + numRuns))
    it(`keeps each key's order and delivers everything (SEED=${seed} RUNS=1)`, () => runUnderFaults(seed));
});

/**
 * Runs receivers that lose replies, stall and give up, with an SDK consumer among them at times, while leaders fail.
 */
async function runUnderFaults(seed) {
  const { cluster, admin, send, sleep, join, progress } = await setUp(1 + (seed % 3), {}, seed);
  const chance = (share) => cluster.random() < share;
  const upTo = (limit) => Math.floor(cluster.random() * limit);
  await admin("updateGroup", { group: "billing", orderly: true, maxRetries: seed % 4 === 0 ? 1 : 1000 });
  const idOf = ({ queueId, offset }) => `${queueId}/${offset}`;
  const [predecessors, lastOfKey] = [new Map(), new Map()];
  /** How many acks of each message are in transit or were accepted. */
  const acks = new Map();
  const ackedAtMs = new Map();
  /** The attempt with which each message was last delivered, and the next message of its key in that receipt. */
  const lastDeliveries = new Map();
  /** Messages that were passed without an ack, which only a dead letter excuses. */
  const passed = new Set();
  const countAck = (message, change = 1) => acks.set(idOf(message), (acks.get(idOf(message)) ?? 0) + change);
  const checkPredecessor = (message, before = []) => {
    const earlier = predecessors.get(idOf(message));
    if (earlier !== undefined && !acks.get(earlier) && !before.map(idOf).includes(earlier)) passed.add(earlier);
  };
  const produce = async (count) => {
    const keys = range(0, count).map(() => `key-${upTo(1 + (seed % 7))}`);
    for (const [i, receipt] of (await send(count, (n) => ({ orderKey: keys[n] }))).entries()) {
      predecessors.set(idOf(receipt), lastOfKey.get(keys[i]));
      lastOfKey.set(keys[i], idOf(receipt));
    }
  };
  const run = { healed: false, over: false };
  const misbehaves = (share) => !run.healed && chance(share);

  async function work({ receive, update, deadLetter }, receiptId) {
    const options = { invisibleMs: 200 + upTo(1500), renewable: chance(0.5), maxMessages: 1 + upTo(8) };
    const askedAtMs = cluster.nowMs;
    let messages = await receive(receiptId, options);
    while (misbehaves(0.2)) messages = await sleep(upTo(1000)).then(() => receive(receiptId, options));
    for (const [i, message] of messages.entries()) {
      checkPredecessor(message, options.renewable ? [] : messages.slice(0, i));
      expect(ackedAtMs.get(idOf(message)) ?? Infinity, `${idOf(message)} is back`).to.be.at.least(askedAtMs);
    }
    for (const [i, message] of messages.entries()) {
      const { attempt = Infinity, follower } = lastDeliveries.get(idOf(message)) ?? {};
      const next = messages.slice(i + 1).find(({ orderKey }) => orderKey === message.orderKey);
      lastDeliveries.set(idOf(message), { attempt: message.attempt, follower: next });
      if (attempt < message.attempt && follower !== undefined)
        expect(await update(follower, postpone(0)), `${idOf(follower)} was not recalled`).to.equal(false);
    }
    if (misbehaves(0.1)) return chance(0.5) && update({ receiptId }, RELEASE);
    const dropped = new Set();
    for (const message of messages) {
      if (dropped.has(message.orderKey)) continue;
      await sleep(misbehaves(0.1) ? upTo(2500) : upTo(20));
      if (misbehaves(0.1)) await update({ receiptId }, renew(upTo(1500)));
      if (misbehaves(0.1)) {
        dropped.add(message.orderKey);
        await update(message, postpone(upTo(500)));
        continue;
      }
      if (misbehaves(0.02)) await deadLetter(message);
      // Like RocketMQ's clients, it goes on with the key even when an ack is refused.
      countAck(message);
      if (await update(message, ACK)) {
        checkPredecessor(message);
        if (!ackedAtMs.has(idOf(message))) ackedAtMs.set(idOf(message), cluster.nowMs);
      } else countAck(message, -1);
    }
  }

  const handle = async (message) => {
    checkPredecessor(message);
    await sleep(upTo(50));
    if (misbehaves(0.2)) throw new Error("not now");
    countAck(message);
  };

  await produce(60);
  const receivers = [];
  for (const name of ["a", "b", "c"]) receivers.push(await popClientAt(cluster, name));
  const loops = Promise.all(
    receivers.map(async (receiver, i) => {
      for (let n = 0; !run.over; n++) await work(receiver, `receipt-${i}-${n}`);
    }),
  );
  loops.catch((error) => cluster.fail(error));
  let member = null;
  for (const step of range(0, 6)) {
    await produce(10);
    await cluster.pass(upTo(1200));
    const leader = await cluster.leader();
    const kind = upTo(5);
    if (kind === 0) {
      cluster.isolate(leader);
      await cluster.leader(cluster.others(leader));
      cluster.heal();
    } else if (kind === 1 && member !== null) {
      await (chance(0.5) ? member.process.kill() : cluster.run(member.consumer.close()));
      member = null;
    } else if (kind <= 2) {
      member ??= await join(`sdk-${step}`, handle, { orderly: "key", retryDelayMs: 100 });
    } else {
      await (kind === 3 ? leader.kill() : cluster.run(leader.stop()));
      await cluster.startNodes([leader]);
    }
  }
  run.healed = true;
  const lag = async () => (await progress()).reduce((sum, queue) => sum + queue.lag, 0);
  for (let waits = 0; (await lag()) > 0; waits++) {
    expect(waits, "the group has stalled").to.be.below(120);
    await cluster.pass(500);
  }
  run.over = true;
  await cluster.run(loops);
  const letters = new Set((await cluster.readAll(LETTERS)).map((letter) => idOf(originOf(letter))));
  const alive = (ids) => [...ids].filter((id) => !letters.has(id));
  expect(alive(passed), "overtaken").to.deep.equal([]);
  expect(
    alive(predecessors.keys()).filter((id) => !acks.get(id)),
    "lost",
  ).to.deep.equal([]);
}

function originOf({ origin: { queueId, offset, attempts: attempt } }) {
  return { queueId, offset, attempt };
}
