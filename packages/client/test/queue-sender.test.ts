import { LIMITS } from "@ordomq/protocol";
import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { DEADLINE_MS, MAX_BODY_BYTES, SenderHarness } from "./queue-sender-harness.js";

/** A call's offsets if it resolved, and otherwise its error's code and outcome. */
function outcomeOf({ results: [result] }) {
  if (result === undefined) return "pending";
  return result instanceof Error ? `${result.code} ${result.outcome}` : result.map(({ offset }) => offset);
}

const rangesOf = (requests) => requests.map(({ batch }) => (batch ? [batch.firstSequence, batch.count] : "fence"));

describe("QueueSender", () => {
  let harness;
  const outcomes = () => harness.calls.map(outcomeOf);
  beforeEach(() => (harness = new SenderHarness()));

  it("puts waiting sends in one batch, and gives each message its offset", () => {
    harness.send();
    harness.send({ count: 2 });
    expect(rangesOf(harness.transmit())).to.deep.equal([[0, 3]]);
    harness.runToIdle();
    expect(outcomes()).to.deep.equal([[0], [1, 2]]);
  });

  it("keeps a conditional send from a leader that would ignore its condition", () => {
    harness.send({ orderKey: "a" });
    harness.send({ orderKey: "b", expectedPosition: "" });
    harness.send({ orderKey: "c" });
    harness.runToIdle();
    expect(outcomes()).to.deep.equal([[0], "UNSUPPORTED_VERSION refused", [1]]);
  });

  it("resends a batch unchanged after a lost reply, and keeps newer sends out of it", () => {
    harness.send();
    const [first] = harness.transmit();
    harness.receive();
    harness.disconnect();
    harness.send();
    const [again, next] = harness.transmit();
    expect(again.batch).to.deep.equal(first.batch);
    expect(next.batch).to.include({ firstSequence: 1, count: 1, resolvedBelow: 0 });
    harness.runToIdle();
    expect(harness.log).to.deep.equal(["m0", "m1"]);
  });

  it("starts a new batch for another kind of message, a repeated dedup key, or a sendBatch with dedup keys", () => {
    const delay = { by: { $case: "afterMs", value: 5 } };
    harness.send({ dedupKey: "a" });
    harness.send({ dedupKey: "a" });
    harness.send({ dedupKey: "b", count: 2 });
    harness.send({ schedule: delay });
    harness.send({ schedule: "transaction" });
    const traits = harness.transmit().map(({ batch }) => [batch.count, batch.allOrNone, batch.delays, batch.half]);
    expect(traits).to.deep.equal([
      [1, undefined, [], false],
      [1, undefined, [], false],
      [2, true, [], false],
      [1, undefined, [delay], false],
      [1, undefined, [], true],
    ]);
  });

  it("keeps to the broker's limits on a batch's messages and on unanswered batches", () => {
    for (let i = 0; i <= LIMITS.batchMessages; i++) harness.send();
    expect(rangesOf(harness.transmit())).to.deep.equal([
      [0, LIMITS.batchMessages],
      [LIMITS.batchMessages, 1],
    ]);
    for (let i = 0; i < LIMITS.unresolvedBatches; i++) harness.send({ dedupKey: "same" });
    harness.transmit();
    expect(harness.requests).to.have.length(LIMITS.unresolvedBatches);
    harness.runToIdle();
    expect(outcomes()).not.to.include("pending");
  });

  it("refuses a message that is too large without sending it, and blocks only its key", () => {
    harness.send({ orderKey: "a", body: "x".repeat(MAX_BODY_BYTES + 1) });
    harness.send({ orderKey: "a" });
    harness.send({ orderKey: "b" });
    harness.runToIdle();
    expect(outcomes()).to.deep.equal(["MESSAGE_TOO_LARGE refused", "KEY_BLOCKED refused", [0]]);
  });

  it("resends each send of an invalid batch alone, so that only the one at fault fails", () => {
    for (const tag of ["good", "invalid", "good"]) harness.send({ tag });
    harness.runToIdle();
    expect(outcomes()).to.deep.equal([[0], "INVALID_ARGUMENT refused", [1]]);
  });

  it("resolves a refused send if the fence shows that an earlier attempt was stored", () => {
    harness.send();
    harness.transmit();
    harness.disconnect();
    harness.transmit();
    harness.receive("PERMISSION_DENIED");
    harness.reply();
    expect(outcomes()).to.deep.equal(["pending"]);
    harness.lateRequests[0].apply();
    harness.runToIdle();
    expect(outcomes()).to.deep.equal([[0]]);
  });

  it("fails a send as unknown at its deadline, and fences the queue so that a late attempt is not stored", () => {
    harness.send({ orderKey: "a" });
    harness.transmit();
    harness.disconnect();
    harness.send();
    harness.clock.advance(DEADLINE_MS);
    expect(outcomes()).to.deep.equal(["DEADLINE_EXCEEDED unknown", "DEADLINE_EXCEEDED refused"]);
    expect(rangesOf(harness.transmit())).to.deep.equal(["fence"]);
    harness.runToIdle();
    harness.lateRequests[0].apply();
    expect(harness.log).to.deep.equal([]);
    expect(harness.resume("a")).to.deep.equal({ stored: [], notStored: ["m0"], unknown: [] });
  });

  it("hands all its sends back in call order when the topic is paused", () => {
    harness.send();
    harness.transmit();
    harness.receive("TOPIC_PAUSED");
    harness.send();
    harness.runToIdle();
    expect(harness.reroutes).to.deep.equal([["TOPIC_PAUSED", ["m0", "m1"]]]);
  });

  it("fails in-flight sends as unknown when the session expires, and numbers the next batch from 0", () => {
    harness.send({ orderKey: "a" });
    harness.transmit();
    harness.send();
    harness.expireSession();
    expect(outcomes()).to.deep.equal(["SESSION_EXPIRED unknown", "pending"]);
    expect(rangesOf(harness.transmit())).to.deep.equal([[0, 1]]);
    expect(harness.resume("a").unknown).to.deep.equal(["m0"]);
  });
});

describe("QueueSender, under random faults", () => {
  const KEYS = ["a", "b", undefined];
  const RETRIED_CODES = ["TOPIC_PAUSED", "LAYOUT_CHANGED", "OUT_OF_SEQUENCE"];
  const RECOVERABLE = { send: 8, transmit: 8, receive: 7, reply: 7, disconnect: 2, arriveLate: 3, refuseForNow: 2 };
  const FATAL = { sendInvalid: 1, refuseForGood: 1, wait: 2, expireSession: 1, resume: 3 };

  function scheduleOf(weights) {
    const steps = Object.entries(weights).map(([kind, weight]) => ({
      weight,
      arbitrary: fc.tuple(fc.constant(kind), fc.nat(59)),
    }));
    return fc.array(fc.oneof(...steps), { maxLength: 120, size: "max" });
  }

  /**
   * Plays the schedule, heals the network, and lets every lost request arrive. Each call gets the `resumes` before it.
   */
  function play(schedule) {
    const harness = new SenderHarness();
    const resumed = { a: [], b: [] };
    const send = (n, tag) => {
      const call = harness.send({ orderKey: KEYS[n % 3], count: n % 4 === 0 ? 2 : 1, tag });
      call.resumes = resumed[call.orderKey]?.length;
    };
    const resume = (orderKey) => resumed[orderKey].push(...[harness.resume(orderKey) ?? []].flat());
    const actions = {
      send: (n) => send(n),
      sendInvalid: (n) => send(n, "invalid"),
      transmit: (n) => harness.transmit(1 + (n % 3)),
      receive: () => harness.receive(),
      reply: () => harness.reply(),
      disconnect: () => harness.disconnect(),
      arriveLate: (n) => harness.lateRequests[n % harness.lateRequests.length]?.apply(),
      refuseForNow: (n) => harness.receive(RETRIED_CODES[n % 3]),
      refuseForGood: () => harness.receive("PERMISSION_DENIED"),
      wait: (n) => harness.clock.advance(2 * n),
      expireSession: () => harness.expireSession(),
      resume: (n) => resume(KEYS[n % 2]),
    };
    for (const [kind, n] of schedule) actions[kind](n);
    harness.runToIdle();
    for (const orderKey of ["a", "b"]) resume(orderKey);
    for (const request of harness.lateRequests) request.apply();
    return { harness, log: harness.log, calls: harness.calls, resumeResults: Object.values(resumed).flat() };
  }

  function forAll(weights, check) {
    fc.assert(
      fc.property(scheduleOf(weights), (schedule) => void check(play(schedule))),
      propertyRuns(200),
    );
  }

  it("stores every send once and in order through lost replies, reconnects and passing refusals", () => {
    forAll(RECOVERABLE, ({ log, calls }) => {
      expect(log).to.deep.equal(calls.flatMap(({ messageIds }) => messageIds));
      expect(calls.flatMap(outcomeOf)).to.deep.equal([...log.keys()]);
    });
  });

  it("stores no message twice or out of order, and none behind a missing one of its key until resume", () => {
    forAll({ ...RECOVERABLE, ...FATAL }, ({ log, calls }) => {
      const stored = calls.filter(({ messageIds }) => log.includes(messageIds[0]));
      expect(log).to.deep.equal(stored.flatMap(({ messageIds }) => messageIds));
      const withGap = new Set();
      for (const call of calls.filter(({ orderKey }) => orderKey !== undefined)) {
        const period = `key ${call.orderKey} after ${call.resumes} resumes`;
        if (stored.includes(call)) expect([...withGap]).not.to.include(period);
        else withGap.add(period);
      }
    });
  });

  it("settles each send once, with an outcome that the log bears out, and frees its memory", () => {
    forAll({ ...RECOVERABLE, ...FATAL }, ({ harness, log, calls, resumeResults }) => {
      const accountedFor = resumeResults.flatMap(({ stored, notStored, unknown }) => {
        for (const { messageId, offset } of stored) expect(log[offset]).to.equal(messageId);
        for (const messageId of notStored) expect(log).not.to.include(messageId);
        return [...stored.map(({ messageId }) => messageId), ...notStored, ...unknown];
      });
      for (const { messageIds, orderKey, results } of calls) {
        expect(results).to.have.length(1);
        const [result] = results;
        if (!(result instanceof Error)) expect(result.map(({ offset }) => log[offset])).to.deep.equal(messageIds);
        else if (result.outcome === "refused") expect(log).not.to.include(messageIds[0]);
        else if (orderKey !== undefined) expect(accountedFor).to.include.members(messageIds);
      }
      expect([harness.pendingSends.bytes, harness.sender.idle, harness.keys.empty]).to.deep.equal([0, true, true]);
    });
  });
});
