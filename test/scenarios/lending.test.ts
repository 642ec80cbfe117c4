import { expect } from "chai";
import { failureOf, propertyRuns } from "../support/basics.js";
import { attempts, offsets, range, setUp } from "../support/orders.js";
import { ACK, GIVE_BACK, popClientAt, postpone, renew } from "../support/pop-client.js";

const LETTERS = "%DLQ%billing";

/** `keys` has the order key of each message that is sent, as one letter. */
async function withBorrower(keys = "", group = {}, settings = {}) {
  const scene = await setUp(1, settings);
  const { cluster, admin } = scene;
  await admin("updateGroup", { group: "billing", ...group });
  await scene.send(keys.length, (i) => ({ orderKey: keys[i] }));
  const raw = await popClientAt(cluster, "gateway");
  const running =
    (name) =>
    (...given) =>
      cluster.run(raw[name](...given));
  const [call, borrow, settle, bury] = ["call", "borrow", "settle", "bury"].map(running);
  /** Borrows and acknowledges until nothing comes. */
  const drain = async (fields = {}) => {
    const all = [];
    for (let got; (got = await borrow(`drain-${all.length}`, fields)).length > 0; all.push(...got))
      await settle({ receiptId: got[0].receiptId }, ACK, fields);
    return all;
  };
  return { ...scene, raw, call, borrow, settle, bury, drain };
}

describe("lending", () => {
  it("a loan outlives its leader, and a restart of every node from a checkpoint", async () => {
    const { cluster, borrow, settle, failOver, progress } = await withBorrower("abbc", { orderly: true });
    const [first, second] = await borrow("one", { maxMessages: 2, invisibleMs: 30_000, renewable: true });
    await failOver();
    expect(await settle(first, ACK)).to.equal(true);
    await cluster.run(Promise.all(cluster.nodes.map((node) => node.stop())));
    await cluster.startNodes(cluster.nodes);
    expect(attempts(await borrow("two"))).to.deep.equal(["3#1"]);
    expect(await settle({ receiptId: "one" }, renew(30_000))).to.equal(true);
    expect((await progress())[0]).to.include({ lag: 3, inFlight: 2 });
    expect(await settle(second, ACK)).to.equal(true);
    expect(attempts(await borrow("three"))).to.deep.equal(["2#1"]);
  });

  it("a repeat under the same loan id gets the same messages as the same attempt, and a whole term", async () => {
    const { cluster, raw, borrow, failOver } = await withBorrower("abcd");
    const terms = { maxMessages: 2, invisibleMs: 5000 };
    const first = await borrow("one", terms);
    await failOver();
    await cluster.pass(6000);
    expect(await borrow("one", terms)).to.deep.equal(first);
    const twins = await cluster.run(Promise.all([raw.borrow("two"), raw.borrow("two")]));
    expect([...new Set(attempts(twins.flat()))]).to.deep.equal(["2#1", "3#1"]);
    expect(await borrow("three")).to.deep.equal([]);
  });

  it("a lapsed message recalls those that follow it, whose handles are refused and whose attempts do not count", async () => {
    const { cluster, borrow, settle, drain } = await withBorrower("aaba", { orderly: true });
    const [head, follower, other] = await borrow("one");
    await settle(head, postpone(1000));
    expect(await borrow("two")).to.deep.equal([]);
    await cluster.pass(1000);
    const [again, ...rest] = await borrow("three");
    expect(attempts([again, ...rest])).to.deep.equal(["0#2"]);
    for (const action of [ACK, postpone(0), renew(0)])
      for (const stale of [head, follower]) expect(await settle(stale, action)).to.equal(false);
    expect(await settle(other, ACK)).to.equal(true);
    expect(await settle(again, ACK)).to.equal(true);
    expect(await settle(again, ACK)).to.equal(true);
    expect(attempts(await drain())).to.deep.equal(["1#1", "3#1"]);
  });

  it("a borrower is heard after its term until the message goes to another; one given back is the same attempt", async () => {
    const { cluster, borrow, settle } = await withBorrower("ab");
    const [late] = await borrow("one", { invisibleMs: 100 });
    await cluster.pass(1000);
    expect(await settle(late, ACK)).to.equal(true);
    expect(await settle({ receiptId: "one" }, renew(1000))).to.equal(false);
    expect(await settle({ receiptId: "one" }, GIVE_BACK)).to.equal(true);
    expect(attempts(await borrow("two"))).to.deep.equal(["1#1"]);
  });

  it("an SDK consumer that takes the queue over waits for the loans, and the lender comes back after it", async () => {
    const { cluster, borrow, settle, join, send } = await withBorrower("abab", { orderly: true });
    const [a] = await borrow("one", { maxMessages: 2, invisibleMs: 20_000 });
    expect(await failureOf(join("by-queue"))).to.include({ code: "GROUP_CONFLICT" });
    const { got, consumer } = await join("by-key", undefined, { orderly: "key" });
    await cluster.pass(8000);
    expect(got).to.deep.equal([]);
    expect(await settle(a, ACK)).to.equal(true);
    await cluster.until("the SDK has the rest", () => got.length === 3);
    expect(attempts(got)).to.deep.equal(["2#1", "1#2", "3#1"]);
    await cluster.run(consumer.close());
    await send(1);
    expect(attempts(await borrow("two"))).to.deep.equal(["4#1"]);
  });

  it("a reset ends the loans", async () => {
    const { borrow, settle, admin, drain } = await withBorrower("aaa", { orderly: true });
    const [first, second] = await borrow("one");
    await settle(first, ACK);
    await admin("resetOffset", { group: "billing", topic: "orders", to: "first" });
    expect(await settle(second, ACK)).to.equal(false);
    expect(attempts(await drain())).to.deep.equal(["0#1", "1#1", "2#1"]);
  });

  it("a message whose last attempt lapses, or that is buried, becomes one dead letter and frees its key", async () => {
    const { cluster, borrow, bury, settle, admin, drain } = await withBorrower("aaa", { orderly: true, maxRetries: 1 });
    const [stale] = await borrow("one", { invisibleMs: 100 });
    expect(attempts(await borrow("two", { invisibleMs: 100 }))).to.deep.equal(["0#2"]);
    await bury(stale);
    const [next] = await borrow("three");
    expect(attempts([next])).to.deep.equal(["1#1"]);
    for (const _ of range(0, 2)) await bury(next, { attempts: 7 });
    expect(attempts(await drain())).to.deep.equal(["2#1"]);
    expect(attempts((await cluster.readAll(LETTERS)).map(originOf))).to.deep.equal(["0#2", "1#7"]);
    const [letter] = await borrow("letters", { topic: LETTERS });
    await bury(letter, { topic: LETTERS });
    expect(await settle(letter, ACK, { topic: LETTERS })).to.equal(false);
    expect(attempts(await drain({ topic: LETTERS }))).to.deep.equal(["0#1", "1#1"]);
    await admin("redrive", { group: "billing" });
    expect(attempts(await drain())).to.deep.equal(["0#1", "1#1"]);
  });

  it("a last attempt that is put off just after its term is not made a dead letter", async () => {
    const { cluster, raw, borrow, settle } = await withBorrower("a", { maxRetries: 0 });
    const [message] = await borrow("one", { invisibleMs: 100 });
    await cluster.pass(200);
    for (const node of cluster.nodes) node.slowSyncs.add({ ms: 100 });
    const putOff = raw.settle(message, postpone(60_000));
    await cluster.pass(10);
    expect(await cluster.run(Promise.all([putOff, raw.borrow("two")]))).to.deep.equal([true, []]);
    expect(await settle(message, postpone(60_000))).to.equal(true);
  });

  it("a late request to bury a dead letter leaves the rest of its loan alone", async () => {
    const { borrow, bury, settle } = await withBorrower("ab", { maxRetries: 16 });
    for (const message of await borrow("one")) await bury(message);
    const topic = { topic: LETTERS };
    const [first, second] = await borrow("letters", topic);
    await settle(first, ACK, topic);
    await bury(first, topic);
    expect(await settle(second, ACK, topic)).to.equal(true);
  });

  it("a redriven message comes before the later ones of its key that have not been lent", async () => {
    const { borrow, bury, admin, drain } = await withBorrower("abaa", { orderly: true, maxRetries: 16 });
    await bury((await borrow("one", { maxMessages: 1 }))[0]);
    expect(offsets(await borrow("two", { maxMessages: 1 }))).to.deep.equal([1]);
    await admin("redrive", { group: "billing" });
    expect(offsets(await drain())).to.deep.equal([0, 2, 3]);
  });

  it("a topic that is deleted and made anew is lent from its start, although the first borrower came as it went", async () => {
    for (const order of [0, 1]) {
      const { cluster, raw, admin, borrow, drain, send } = await withBorrower("ab");
      await cluster.run(raw.settle({ receiptId: "none" }, ACK));
      // What the leader logs while it is cut off is applied in one turn.
      cluster.isolate(await cluster.leader());
      const calls = [() => raw.borrow("early").catch(() => []), () => raw.removeTopic()];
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
      expect(await failureOf(borrow("late"))).to.include({ code: "TOPIC_NOT_FOUND" });
    }
  });

  it("a loan that retention overtakes frees its key", async () => {
    const expiring = { fileReservedTime: "0.005", deleteWhen: "*", cleanResourceInterval: 500 };
    const { cluster, borrow, send, drain, progress } = await withBorrower("a", { orderly: true }, expiring);
    await borrow("one", { invisibleMs: 3_600_000 });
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
    const { call, borrow, settle, bury } = await withBorrower("a");
    const codeOf = async (promise) => (await failureOf(promise)).code;
    const tooLong = 4 * 86_400_000;
    for (const fields of [{ receiptId: "" }, { receiptId: "x".repeat(65) }, { maxMessages: 0 }, { maxMessages: 1025 }])
      expect(await codeOf(borrow("one", fields))).to.equal("INVALID_ARGUMENT");
    for (const fields of [{ invisibleMs: tooLong }, { group: "" }, { topic: "a/b" }])
      expect(await codeOf(borrow("one", fields))).to.equal("INVALID_ARGUMENT");
    expect(await codeOf(borrow("one", { topic: "nowhere" }))).to.equal("TOPIC_NOT_FOUND");
    const [message] = await borrow("one");
    for (const action of [undefined, GIVE_BACK, postpone(tooLong), renew(tooLong)])
      expect(await codeOf(settle(message, action))).to.equal("INVALID_ARGUMENT");
    const updates = range(0, 1025).map(() => ({ receiptId: "one", action: ACK, reason: "" }));
    expect(await codeOf(call("settle", { updates }))).to.equal("LIMIT_EXCEEDED");
    for (const wrong of [{ queueId: 9 }, { offset: 2 ** 50 }, { receiptId: "other" }]) {
      expect(await settle({ ...message, ...wrong }, ACK)).to.equal(false);
      await bury({ ...message, ...wrong });
    }
    expect(await settle(message, ACK, { group: "nobody" })).to.equal(false);
    await bury({ receiptId: "one" });
    expect(await settle(message, postpone(0))).to.equal(true);
  });

  it("refuses a second filter while a borrower with the first may be live, even under a new leader", async () => {
    const { cluster, borrow, settle, join, failOver } = await withBorrower("a");
    const filter = { tags: "other", sql: "" };
    const codeAfter = async (ms, attempt = () => borrow("two", { filter })) => {
      await cluster.pass(ms);
      return (await failureOf(attempt())).code;
    };
    const [message] = await borrow("one", { invisibleMs: 600_000 });
    expect(await codeAfter(70_000)).to.equal("GROUP_CONFLICT");
    await settle(message, ACK);
    await borrow("pause");
    expect(await codeAfter(20_000)).to.equal("GROUP_CONFLICT");
    expect(await codeAfter(0, () => join("sdk", undefined, { orderly: undefined, tags: "other" }))).to.equal(
      "GROUP_CONFLICT",
    );
    await failOver();
    expect(await codeAfter(20_000)).to.equal("GROUP_CONFLICT");
    await cluster.pass(45_000);
    expect(await borrow("two", { filter })).to.deep.equal([]);
  });

  it("lends nothing while a member applies only an older log format", async () => {
    const { borrow } = await withBorrower("a", {}, { maxLogFormat: 2 });
    expect(await failureOf(borrow("one"))).to.include({ code: "UNSUPPORTED_VERSION" });
  });
});

describe("the order of lending", () => {
  const PUSH = { renewable: true };

  it("is by key on a strict topic and none on a normal one, in one group, unless the group is set", async () => {
    for (const [orderly, strict, normal] of [
      [undefined, [0, 2], [0, 1, 2]],
      [true, [0, 2], [0, 2]],
      [false, [0, 1, 2], [0, 1, 2]],
    ]) {
      const { cluster, borrow, send } = await withBorrower("aab", { orderly });
      await cluster.createTopic("events", { queues: 1, order: "normal" });
      await send(3, (i) => ({ topic: "events", orderKey: "aab"[i] }));
      expect(offsets(await borrow("one", PUSH)), `orderly: ${orderly}`).to.deep.equal(strict);
      expect(offsets(await borrow("two", { ...PUSH, topic: "events" })), `orderly: ${orderly}`).to.deep.equal(normal);
      expect(await borrow("three", PUSH)).to.deep.equal([]);
    }
  });

  it("stays what it was for a group that has consumed the topic, through a change of leader", async () => {
    for (const [orderly, expected] of [
      [false, [0, 1, 2]],
      [true, [0]],
    ]) {
      const { cluster, borrow, join, send, failOver } = await withBorrower();
      await cluster.run((await join("earlier", undefined, { orderly })).consumer.close());
      await send(3, (i) => ({ orderKey: "aab"[i] }));
      await failOver();
      expect(offsets(await borrow("one", PUSH)), `orderly: ${orderly}`).to.deep.equal(expected);
    }
  });

  it("gives push consumers the next message of a key only once the last is acknowledged", async () => {
    const { borrow, settle } = await withBorrower("aabbab");
    const [slow, quick] = await borrow("one", PUSH);
    expect(offsets([slow, quick])).to.deep.equal([0, 2]);
    let last = quick;
    for (const offset of [3, 5]) {
      await settle(last, ACK);
      const got = await borrow(`next-${offset}`, PUSH);
      expect(offsets(got)).to.deep.equal([offset]);
      [last] = got;
    }
    await settle(slow, ACK);
    expect(offsets(await borrow("two", PUSH))).to.deep.equal([1]);
  });

  it("fills a simple consumer's batch with what is stored, although that takes several reads", async () => {
    const { borrow, send } = await withBorrower();
    for (const _ of range(0, 3)) await send(1, () => ({ orderKey: "a", body: Buffer.alloc(300_000) }));
    expect(offsets(await borrow("one"))).to.deep.equal([0, 1, 2]);
  });

  it("refuses an ack behind a message of its key that is not acknowledged, but not one that has only passed it", async () => {
    const { cluster, raw, borrow, settle, drain } = await withBorrower("aabbb");
    const [paid, shipped, ...others] = await borrow("one", { invisibleMs: 5000 });
    expect(await settle(shipped, ACK)).to.equal(false);
    const acks = [];
    for (const message of others.toReversed()) {
      acks.push(raw.settle(message, ACK));
      await cluster.pass(100);
    }
    expect(await cluster.run(Promise.all(acks))).to.deep.equal([true, true, true]);
    await settle(paid, postpone(0));
    expect(attempts(await drain())).to.deep.equal(["0#2", "1#1"]);
  });

  it("never has an ack outlive the leader without the one before it, which came in a call that still waits", async () => {
    const { cluster, raw, borrow } = await withBorrower("xxkk");
    const other = await popClientAt(cluster, "other");
    const [, , , shipped] = await borrow("one", { invisibleMs: 5000 });
    const updates = [1, 2].map((offset) => ({
      receiptId: "one",
      message: { queueId: 0, offset },
      action: ACK,
      reason: "",
    }));
    raw.call("settle", { updates }).catch(() => {});
    await cluster.pass(50);
    expect(await cluster.run(other.settle(shipped, ACK))).to.equal(true);
    for (const { name } of cluster.nodes) cluster.partition("gateway", name);
    (await cluster.leader()).kill();
    await cluster.pass(8000);
    const again = await cluster.run(other.borrow("two"));
    expect(again.map(({ orderKey }) => orderKey))
      .to.include("x")
      .and.not.include("k");
  });

  for (const maxLogFormat of [3, 4])
    it(`leaves a strict topic's messages that have no key to back off and become dead letters, in log format ${maxLogFormat}`, async () => {
      const { cluster, borrow, settle, bury, send } = await withBorrower("", {}, { maxLogFormat });
      await send(2);
      const [patient, hopeless] = await borrow("one", PUSH);
      await settle(patient, postpone(3_600_000), { backoff: true });
      await bury(hopeless, { attempts: 17 });
      await cluster.pass(2000);
      expect(await borrow("two", PUSH)).to.deep.equal([]);
      expect(attempts((await cluster.readAll(LETTERS)).map(originOf))).to.deep.equal(["1#17"]);
    });

  const FAILURES = {
    "lets its time run out": () => {},
    "backs off": ({ settle }, message) => settle(message, postpone(3_600_000), { backoff: true }),
    "asks for a dead letter": ({ bury }, message) => bury(message, { attempts: 17 }),
  };
  for (const [action, fail] of Object.entries(FAILURES)) {
    it(`blocks a key for as long as its consumer ${action}, until the group is given a limit`, async () => {
      const scene = await withBorrower("aa");
      const { cluster, borrow, admin } = scene;
      const next = async (receiptId) => {
        await cluster.pass(1000);
        return borrow(receiptId, { ...PUSH, invisibleMs: 500 });
      };
      for (const attempt of range(1, 21)) {
        const got = await next(`try-${attempt}`);
        expect(attempts(got)).to.deep.equal([`0#${attempt}`]);
        await fail(scene, got[0]);
      }
      expect(await cluster.readAll(LETTERS)).to.deep.equal([]);
      await admin("updateGroup", { group: "billing", maxRetries: 16 });
      expect(attempts(await next("limited"))).to.deep.equal(["1#1"]);
      expect(attempts((await cluster.readAll(LETTERS)).map(originOf))).to.deep.equal(["0#20"]);
    });
  }

  it("lets a group with no order give up after 16 retries, and back off for as long as it likes", async () => {
    const { cluster, borrow, settle } = await withBorrower("ab", { orderly: false });
    const [, patient] = await borrow("first", { ...PUSH, invisibleMs: 100 });
    await settle(patient, postpone(3_600_000), { backoff: true });
    const seen = [];
    for (const i of range(0, 18)) seen.push(...(await borrow(`try-${i}`, { invisibleMs: 100 })));
    expect(attempts(seen)).to.deep.equal(range(2, 18).map((attempt) => `0#${attempt}`));
    expect(attempts((await cluster.readAll(LETTERS)).map(originOf))).to.deep.equal(["0#17"]);
  });

  it("is promised to be one message a key only once every member keeps that promise", async () => {
    for (const [settings, onePerKey] of [
      [{ maxLogFormat: 3 }, false],
      [{}, true],
    ]) {
      const { cluster, call } = await withBorrower("a", { orderly: true }, settings);
      await cluster.pass(1000);
      expect(await call("getGroup", {})).to.include({ orderly: true, onePerKey });
    }
  });
});

describe("lending under faults", () => {
  const { seed: firstSeed, numRuns } = propertyRuns(4);
  for (const seed of range(firstSeed, firstSeed + numRuns))
    it(`keeps each key's order and delivers everything (SEED=${seed} RUNS=1)`, () => storm(seed));
});

/** Borrowers that lose replies, dawdle and give up, with an SDK consumer among them at times, while leaders fail. */
async function storm(seed) {
  const { cluster, admin, send, sleep, join, progress } = await setUp(1 + (seed % 3), {}, seed);
  const chance = (share) => cluster.random() < share;
  const upTo = (limit) => Math.floor(cluster.random() * limit);
  await admin("updateGroup", { group: "billing", orderly: true, maxRetries: seed % 4 === 0 ? 1 : 1000 });
  const idOf = ({ queueId, offset }) => `${queueId}/${offset}`;
  const [predecessors, lastOfKey] = [new Map(), new Map()];
  /** How many acks or burials of each message are on their way or were honoured. */
  const claims = new Map();
  const honouredAtMs = new Map();
  /** As which attempt each message was last lent, and the next of its key on that loan. */
  const lastLoans = new Map();
  /** Messages that were passed without an ack, which only a dead letter excuses. */
  const passed = new Set();
  const claim = (message, change = 1) => claims.set(idOf(message), (claims.get(idOf(message)) ?? 0) + change);
  const hadItsTurn = (message, before = []) => {
    const earlier = predecessors.get(idOf(message));
    if (earlier !== undefined && !claims.get(earlier) && !before.map(idOf).includes(earlier)) passed.add(earlier);
  };
  const produce = async (count) => {
    const keys = range(0, count).map(() => `key-${upTo(1 + (seed % 7))}`);
    for (const [i, receipt] of (await send(count, (n) => ({ orderKey: keys[n] }))).entries()) {
      predecessors.set(idOf(receipt), lastOfKey.get(keys[i]));
      lastOfKey.set(keys[i], idOf(receipt));
    }
  };
  const run = { calm: false, over: false };
  const mishap = (share) => !run.calm && chance(share);

  async function work({ borrow, settle, bury }, receiptId) {
    const terms = { invisibleMs: 200 + upTo(1500), renewable: chance(0.5), maxMessages: 1 + upTo(8) };
    const askedAtMs = cluster.nowMs;
    let messages = await borrow(receiptId, terms);
    while (mishap(0.2)) messages = await sleep(upTo(1000)).then(() => borrow(receiptId, terms));
    for (const [i, message] of messages.entries()) {
      hadItsTurn(message, terms.renewable ? [] : messages.slice(0, i));
      expect(honouredAtMs.get(idOf(message)) ?? Infinity, `${idOf(message)} is back`).to.be.at.least(askedAtMs);
    }
    for (const [i, message] of messages.entries()) {
      const { attempt = Infinity, follower } = lastLoans.get(idOf(message)) ?? {};
      const next = messages.slice(i + 1).find(({ orderKey }) => orderKey === message.orderKey);
      lastLoans.set(idOf(message), { attempt: message.attempt, follower: next });
      if (attempt < message.attempt && follower !== undefined)
        expect(await settle(follower, postpone(0)), `${idOf(follower)} was not recalled`).to.equal(false);
    }
    if (mishap(0.1)) return chance(0.5) && settle({ receiptId }, GIVE_BACK);
    const dropped = new Set();
    for (const message of messages) {
      if (dropped.has(message.orderKey)) continue;
      await sleep(mishap(0.1) ? upTo(2500) : upTo(20));
      if (mishap(0.1)) await settle({ receiptId }, renew(upTo(1500)));
      if (mishap(0.1)) {
        dropped.add(message.orderKey);
        await settle(message, postpone(upTo(500)));
        continue;
      }
      if (mishap(0.02)) await bury(message);
      // Like RocketMQ's clients, it goes on with the key even when an ack is refused.
      claim(message);
      if (await settle(message, ACK)) {
        hadItsTurn(message);
        if (!honouredAtMs.has(idOf(message))) honouredAtMs.set(idOf(message), cluster.nowMs);
      } else claim(message, -1);
    }
  }

  const handle = async (message) => {
    hadItsTurn(message);
    await sleep(upTo(50));
    if (mishap(0.2)) throw new Error("not now");
    claim(message);
  };

  await produce(60);
  const borrowers = [];
  for (const name of ["a", "b", "c"]) borrowers.push(await popClientAt(cluster, name));
  const loops = Promise.all(
    borrowers.map(async (borrower, i) => {
      for (let n = 0; !run.over; n++) await work(borrower, `loan-${i}-${n}`);
    }),
  );
  loops.catch((error) => cluster.fail(error));
  let member = null;
  for (const step of range(0, 6)) {
    await produce(10);
    await cluster.pass(upTo(1200));
    const leader = await cluster.leader();
    const fault = upTo(5);
    if (fault === 0) {
      cluster.isolate(leader);
      await cluster.leader(cluster.others(leader));
      cluster.heal();
    } else if (fault === 1 && member !== null) {
      await (chance(0.5) ? member.process.kill() : cluster.run(member.consumer.close()));
      member = null;
    } else if (fault <= 2) {
      member ??= await join(`sdk-${step}`, handle, { orderly: "key", retryDelayMs: 100 });
    } else {
      await (fault === 3 ? leader.kill() : cluster.run(leader.stop()));
      await cluster.startNodes([leader]);
    }
  }
  run.calm = true;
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
    alive(predecessors.keys()).filter((id) => !claims.get(id)),
    "lost",
  ).to.deep.equal([]);
}

function originOf({ origin: { queueId, offset, attempts: attempt } }) {
  return { queueId, offset, attempt };
}
