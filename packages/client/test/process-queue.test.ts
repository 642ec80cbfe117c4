import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { ConsumerHarness, offsetsOf } from "./process-queue-harness.js";

async function started(orderKeys, options) {
  const harness = new ConsumerHarness(orderKeys, options);
  await harness.exchange();
  return harness;
}

const startsOf = ({ calls }) => calls.flatMap(({ offsets }) => offsets);
const codesOf = ({ errors }) => errors.map(({ code }) => code);

describe("ProcessQueue", () => {
  it("runs different keys at once, and starts a key's next message before the last ack is committed", async () => {
    const harness = await started(["a", "a", "b", undefined, undefined]);
    expect(startsOf(harness)).to.have.members([0, 2, 3, 4]);
    harness.calls[0].succeed();
    await harness.clock.runPending();
    expect(startsOf(harness).at(-1)).to.equal(1);
    expect(harness.flush().acks).to.deep.equal([{ queueId: 0, epoch: 1, nextOffset: 0, ranges: [0, 1] }]);
  });

  it("retries a failed message before the later ones of its key", async () => {
    const harness = await started(["a", "a"]);
    harness.calls[0].fail();
    await harness.exchange();
    harness.calls[1].succeed();
    await harness.exchange();
    expect(harness.calls.map(({ offsets, attempt }) => `${offsets} attempt ${attempt}`)).to.deep.equal([
      "0 attempt 1",
      "0 attempt 2",
      "1 attempt 1",
    ]);
  });

  it("sends a lost ack again after a reconnect, and handles nothing twice", async () => {
    const harness = await started(["a", "b"]);
    harness.calls[0].succeed();
    await harness.clock.runPending();
    harness.flush();
    harness.reconnect();
    harness.leader.deliver();
    harness.receive();
    await harness.exchange();
    expect(startsOf(harness)).to.deep.equal([0, 1]);
    expect(harness.leader.unacked).to.deep.equal([1]);
  });

  it("aborts a handler of an earlier epoch, waits for it, and does not send its ack", async () => {
    const harness = await started(["a"]);
    harness.reconnect(() => harness.leader.epoch++);
    await harness.exchange();
    expect(harness.calls.map(({ signal }) => signal.reason.code)).to.deep.equal(["QUEUE_LOST"]);
    harness.calls[0].succeed();
    await harness.exchange();
    expect(harness.running.map(({ epoch }) => epoch)).to.deep.equal([2]);
    expect(harness.leader.unacked).to.deep.equal([0]);
    expect(codesOf(harness)).to.deep.equal(["QUEUE_LOST"]);
  });

  it("releases a revoked queue only once its ordered handlers have ended and their acks are committed", async () => {
    const harness = await started(["a", "a"]);
    harness.leader.revoke();
    harness.receive();
    harness.clock.advance(60_000);
    expect(harness.flush().releases).to.deep.equal([]);
    harness.calls[0].succeed();
    await harness.clock.runPending();
    expect(harness.flush().releases).to.deep.equal([]);
    harness.leader.receive(harness.requests.shift());
    harness.receive();
    expect(harness.flush().releases).to.deep.equal([{ queueId: 0, epoch: 1 }]);
    expect(startsOf(harness)).to.deep.equal([0]);
  });

  it("releases a revoked queue after 700 ms without waiting for a handler of an unordered message", async () => {
    const harness = await started([undefined]);
    harness.leader.revoke();
    harness.receive();
    harness.clock.advance(699);
    expect(harness.flush().releases).to.have.length(0);
    harness.clock.advance(1);
    expect(harness.flush().releases).to.have.length(1);
    expect(harness.calls[0].signal.aborted).to.equal(true);
  });

  it("hands out the rest of a batch again when one of its messages is moved to the dead letters", async () => {
    const harness = await started(["a", "a", "a"], { batchSize: 3 });
    harness.reconnect(() => harness.leader.withdraw(1));
    await harness.exchange();
    expect(harness.calls.map(({ offsets }) => offsets)).to.deep.equal([
      [0, 1, 2],
      [0, 2],
    ]);
  });

  it("reports each expired message once, however often it reconnects", async () => {
    const harness = await started([]);
    for (const missed of [3, 3, 5]) {
      harness.reconnect(undefined, { missed, missedTotal: missed });
      harness.receive();
    }
    expect(harness.errors.map(({ code, missed }) => `${code} ${missed}`)).to.deep.equal([
      "MESSAGES_EXPIRED 3",
      "MESSAGES_EXPIRED 2",
    ]);
  });
});

describe("ProcessQueue, under random faults", () => {
  const WEIGHTS = {
    deliver: 8,
    receive: 10,
    succeed: 6,
    fail: 2,
    flush: 6,
    commit: 5,
    reconnect: 2,
    loseQueue: 1,
    revoke: 1,
    withdraw: 1,
    toggleLease: 1,
    wait: 1,
  };
  const steps = Object.keys(WEIGHTS).map((kind) => ({
    weight: WEIGHTS[kind],
    arbitrary: fc.record({ kind: fc.constant(kind), n: fc.nat(23) }),
  }));
  const scenario = fc.record({
    orderKeys: fc.array(fc.constantFrom("a", "a", "b", undefined), { minLength: 4, maxLength: 12 }),
    ordering: fc.constantFrom("by_key", "by_queue", "concurrent"),
    batchSize: fc.constantFrom(1, 3),
    schedule: fc.array(fc.oneof(...steps), { maxLength: 100, size: "max" }),
  });

  /** Plays the schedule, and then lets every handler succeed on a faultless network. */
  async function play(harness, schedule) {
    const { leader, session, clock } = harness;
    const runningCall = (n) => harness.running[n % harness.running.length];
    const setLease = (valid) => {
      session.mayStart = valid;
      harness.dispatchQueue.resume();
    };
    const actions = {
      deliver: (n) => leader.deliver(1 + (n % 4)),
      receive: (n) => harness.receive(1 + (n % 4)),
      succeed: (n) => runningCall(n)?.succeed(),
      fail: (n) => runningCall(n)?.fail(),
      flush: () => harness.flush(),
      commit: () => harness.requests.splice(0, 1).forEach((request) => leader.receive(request)),
      reconnect: () => harness.reconnect(),
      // Another consumer owns the queue for one epoch, and acknowledges its first few messages.
      loseQueue: (n) =>
        harness.reconnect(() => {
          leader.epoch += 2;
          for (const offset of leader.unacked.slice(0, n % 3)) leader.acked.add(offset);
        }),
      revoke: () => leader.revoke(),
      withdraw: (n) => leader.unacked.slice(n % 3, (n % 3) + 1).forEach((offset) => leader.withdraw(offset)),
      toggleLease: (n) => setLease(n % 3 !== 0),
      // The clock stays short of the 10 s after which the pool stops waiting for an aborted handler.
      wait: () => clock.advance(clock.now() < 8000 ? 700 : 0),
    };
    for (const { kind, n } of schedule) {
      actions[kind](n);
      await clock.runPending();
    }
    setLease(true);
    for (await harness.exchange(); harness.running.length > 0; await harness.exchange()) {
      expect(harness.calls.length, "calls of the handler").to.be.below(500);
      for (const call of harness.running) call.succeed();
    }
  }

  /** `watch` returns the violations of the property that it has seen, once the schedule has been played. */
  function forAll(watch) {
    const check = async ({ orderKeys, schedule, ...options }) => {
      const harness = new ConsumerHarness(orderKeys, options);
      const violations = [];
      const atEnd = watch(harness, (violation) => violations.push(violation));
      await play(harness, schedule);
      atEnd?.();
      expect(violations).to.deep.equal([]);
    };
    return fc.assert(fc.asyncProperty(scenario, check), propertyRuns(150));
  }

  const successesOf = ({ calls }, epoch, offset) =>
    calls.filter((call) => call.state === "succeeded" && call.epoch === epoch && call.offsets.includes(offset));

  it("acknowledges a message only after its handler has succeeded in that epoch, and releases no busy queue", () =>
    forAll((harness, violate) => {
      harness.onRequest = ({ acks, releases }) => {
        for (const { epoch, ranges } of acks)
          for (const offset of offsetsOf(ranges))
            if (successesOf(harness, epoch, offset).length === 0) violate(`${offset} was acknowledged unhandled`);
        if (releases.length > 0 && harness.running.some(({ signal }) => !signal.aborted))
          violate("the queue was released under a running handler");
      };
    }));

  it("handles each ordering group one call at a time and in order, and starts nothing without a lease", () =>
    forAll((harness, violate) => {
      const { leader, session } = harness;
      // The pool does not wait for a call that it aborted because one of its messages is acknowledged already.
      const isAbandoned = ({ signal, offsets }) => signal.aborted && offsets.some((offset) => leader.acked.has(offset));
      harness.onCall = ({ epoch, offsets }) => {
        const [first] = offsets;
        const isDone = (offset) => offsets.includes(offset) || successesOf(harness, epoch, offset).length > 0;
        const skipped = leader.unacked.filter((offset) => leader.precedes(offset, offsets.at(-1)) && !isDone(offset));
        const overlaps = ({ offsets: [other] }) =>
          leader.orderingGroups[first] !== 0 && leader.orderingGroups[first] === leader.orderingGroups[other];
        if (skipped.length > 0) violate(`${offsets} started before ${skipped}`);
        if (harness.running.some((call) => overlaps(call) && !isAbandoned(call))) violate(`${offsets} overlapped`);
        if (!session.mayStart) violate(`${offsets} started without a lease`);
      };
    }));

  it("loses no message across epochs, and repeats no success within one", () =>
    forAll((harness, violate) => {
      harness.onCall = ({ epoch, offsets }) => {
        for (const offset of offsets)
          if (successesOf(harness, epoch, offset).some(({ counts }) => counts)) violate(`${offset} was handled again`);
      };
      return () => {
        const { leader, processQueue, dispatchQueue } = harness;
        expect([leader.unacked, processQueue.drained, dispatchQueue.waiting]).to.deep.equal([[], true, 0]);
      };
    }));
});
