import { orderingGroupOf } from "@ordomq/protocol";
import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { DeliveryCursor } from "../src/consume/dispatch/delivery-cursor.js";
import { MAX_WAITING, QueueConsumeState } from "../src/state/queue-consume-state.js";

const [A, B] = [7, 8];

/** One queue, its replicated state and its cursor. The test plays the log, the clock and the queue's owner. */
class Queue {
  messages = [];
  state = new QueueConsumeState({ committedOffset: 0, epoch: 1 });
  /** The offsets that the owner has been dispatched and has not finished with. */
  held = new Set();
  nowMs = 1000;

  constructor(ordering, keys = [], { queueMessages = 16, queueBytes = 1_000_000 } = {}) {
    this.ordering = ordering;
    this.window = { queueMessages, queueBytes, usedBytes: 0 };
    this.cursor = new DeliveryCursor(this.state, ordering, this.window, this.nowMs, this.nowMs);
    for (const keyHash of keys) this.store({ keyHash });
  }

  store({ keyHash, bytes = 10, matches = true }) {
    this.messages.push({ keyHash, bytes, matches });
  }

  groupOf(offset) {
    return orderingGroupOf(this.ordering, this.messages[offset].keyHash);
  }

  /** Does what the dispatcher does, for at most `visits` messages, and returns the offsets sent. */
  dispatch(visits = 100_000, beforeSend = () => {}) {
    const sent = [];
    this.cursor.releaseDueRetries(this.nowMs);
    for (let i = 0; i < visits && this.cursor.freeSlots > 0; i++) {
      const offset = this.cursor.next(this.messages.length);
      if (offset === null) break;
      const { bytes, keyHash, matches } = this.messages[offset];
      const verdict = this.cursor.visit(offset, bytes, keyHash, matches);
      if (verdict === "acknowledge") this.ack(offset);
      if (verdict !== "send") continue;
      beforeSend(offset);
      this.held.add(offset);
      sent.push(offset);
    }
    return sent;
  }

  ack(...offsets) {
    for (const offset of offsets) {
      this.state.markAcked(offset, offset + 1);
      this.cursor.onAcked(offset, offset + 1);
      this.held.delete(offset);
    }
  }

  fail(offset, delayMs) {
    const failure = { offset, attempt: this.state.attemptOf(offset), keyHash: this.messages[offset].keyHash, delayMs };
    this.state.fail({ ...failure, reason: "boom" }, this.messages.length, this.nowMs);
    this.takeBack(offset);
  }

  /** Hands the message to a POP receiver. */
  pop(offset, delayMs) {
    const delivery = { offset, keyHash: this.messages[offset].keyHash, attempts: this.state.attemptOf(offset) };
    const timeout = { delayMs, dueAtMs: this.nowMs + delayMs };
    this.state.put({ kind: "inFlight", ...delivery, ...timeout, receiptId: "receipt", renewable: false });
    this.takeBack(offset);
  }

  changeInvisibleTime(offset, delayMs) {
    this.state.put({ ...this.state.pending.get(offset), delayMs, dueAtMs: this.nowMs + delayMs });
    this.cursor.onRescheduled(offset, this.nowMs);
  }

  deadLetter(offset) {
    this.state.markAcked(offset, offset + 1);
    this.takeBack(offset);
  }

  redrive(offset) {
    this.state.redrive(offset, this.messages[offset].keyHash);
    this.cursor.onRedriven(offset, this.nowMs);
  }

  /** A new owner starts from a checkpoint of the state, as it would under a new leader. */
  reassign(wallMs = this.nowMs) {
    this.cursor.clear();
    this.held.clear();
    this.state = new QueueConsumeState({ ...this.state.save(), epoch: this.state.epoch + 1 });
    this.cursor = new DeliveryCursor(this.state, this.ordering, this.window, this.nowMs, wallMs);
  }

  takeBack(offset) {
    this.cursor.takeBack({ offset, keyHash: this.messages[offset].keyHash }, this.nowMs);
    const group = this.groupOf(offset);
    for (const other of this.held) {
      if (other === offset || (other > offset && group !== 0 && this.groupOf(other) === group)) this.held.delete(other);
    }
  }
}

describe("the delivery cursor", () => {
  it("fills the window, and sends one more message for each ack", () => {
    const queue = new Queue("concurrent", Array(6).fill(0), { queueMessages: 3 });
    expect(queue.dispatch()).to.deep.equal([0, 1, 2]);
    queue.ack(1);
    expect(queue.dispatch()).to.deep.equal([3]);
  });

  it("sends a message that is larger than the window, and nothing behind it", () => {
    const queue = new Queue("by_queue", [], { queueBytes: 100 });
    for (const bytes of [500, 10]) queue.store({ keyHash: 0, bytes });
    expect(queue.dispatch()).to.deep.equal([0]);
    queue.ack(0);
    expect(queue.dispatch()).to.deep.equal([1]);
  });

  it("gives a slow key a quarter of the window, and sends other keys past it", () => {
    const queue = new Queue("by_key", [A, A, A, A, B], { queueMessages: 8 });
    expect(queue.dispatch()).to.deep.equal([0, 1, 4]);
    queue.ack(0, 1);
    expect(queue.dispatch()).to.deep.equal([2, 3]);
  });

  it("retries a failed message when it is due, and blocks only its key until the ack", () => {
    const queue = new Queue("by_key", [A, A]);
    queue.dispatch();
    queue.fail(0, 500);
    for (const keyHash of [A, B]) queue.store({ keyHash });
    expect(queue.dispatch()).to.deep.equal([3]);
    queue.nowMs += 499;
    expect(queue.dispatch()).to.deep.equal([]);
    queue.nowMs += 1;
    expect(queue.dispatch()).to.deep.equal([0]);
    queue.ack(0);
    expect(queue.dispatch()).to.deep.equal([1, 2]);
  });

  it("reads nothing behind a failure in an orderly queue", () => {
    const queue = new Queue("by_queue", [A]);
    queue.dispatch();
    queue.fail(0, 500);
    queue.store({ keyHash: B });
    expect(queue.cursor.next(2)).to.equal(null);
  });

  it("follows a message from in flight, through a retry and the dead letters, to its ack", () => {
    const queue = new Queue("concurrent", [0]);
    const states = [
      () => queue.dispatch(),
      () => queue.pop(0, 0),
      () => queue.dispatch(),
      () => queue.fail(0, 0),
      () => queue.deadLetter(0),
      () => queue.redrive(0),
      () => queue.reassign(),
      () => queue.dispatch(),
      () => queue.ack(0),
    ].map((step) => {
      step();
      return queue.cursor.stateOf(0) ?? "none";
    });
    expect(states.join(" ")).to.equal(
      "dispatched inFlight dispatched awaitingRetry none redriven redriven dispatched none",
    );
  });

  it("hides an in-flight message for the invisible time that was set last", () => {
    const queue = new Queue("concurrent", [0, 0]);
    for (const offset of queue.dispatch()) queue.pop(offset, 1000);
    queue.changeInvisibleTime(0, 5000);
    queue.changeInvisibleTime(1, 10);
    queue.nowMs += 10;
    expect(queue.dispatch()).to.deep.equal([1]);
    expect(queue.cursor.nextRetryAtMs).to.equal(queue.nowMs + 4990);
  });

  it("waits no longer than the retry's delay under a leader whose wall clock is behind", () => {
    const queue = new Queue("concurrent", [0]);
    queue.dispatch();
    queue.fail(0, 500);
    queue.reassign(0);
    expect(queue.cursor.nextRetryAtMs).to.equal(queue.nowMs + 500);
  });

  it("acknowledges what the filter rejects, unless it has failed before", () => {
    const queue = new Queue("concurrent", [0]);
    queue.dispatch();
    queue.fail(0, 0);
    queue.messages[0].matches = false;
    queue.store({ keyHash: 0, matches: false });
    expect(queue.dispatch()).to.deep.equal([0]);
    expect(queue.state.acked.bounds).to.deep.equal([1, 2]);
  });

  it("sends nothing new while 10,000 messages are pending, but a new owner reaches all of those", () => {
    const queue = new Queue("concurrent", Array(MAX_WAITING + 1).fill(0), { queueMessages: 1 });
    for (let sent = queue.dispatch(); sent.length > 0; sent = queue.dispatch()) queue.fail(sent[0], 500);
    expect(queue.state.pending.size).to.equal(MAX_WAITING);
    queue.window.queueMessages = Infinity;
    queue.reassign();
    queue.nowMs += 500;
    expect(queue.dispatch()).to.have.lengthOf(MAX_WAITING);
    queue.ack(0);
    expect(queue.dispatch()).to.deep.equal([MAX_WAITING]);
  });

  it("stops delivering when the queue's epoch rises", () => {
    const { cursor, state } = new Queue("concurrent");
    expect(cursor.delivering).to.equal(true);
    state.reset(0);
    expect(cursor.delivering).to.equal(false);
  });
});

describe("the delivery cursor, under random histories", () => {
  const WEIGHTS = {
    store: 5,
    dispatch: 5,
    ack: 3,
    fail: 2,
    pop: 2,
    receiverAck: 1,
    changeInvisibleTime: 1,
    deadLetter: 1,
    redrive: 1,
    wait: 2,
    reassign: 1,
  };
  const action = fc.oneof(
    ...Object.entries(WEIGHTS).map(([name, weight]) => ({ arbitrary: fc.constant(name), weight })),
  );
  const histories = fc.record({
    ordering: fc.constantFrom("concurrent", "by_queue", "by_key"),
    queueMessages: fc.constantFrom(1, 4, 8, 32),
    queueBytes: fc.constantFrom(150, 100_000),
    steps: fc.array(fc.tuple(action, fc.nat(999)), { maxLength: 150, size: "max" }),
  });

  /** Plays a history, and then lets the owner acknowledge all that it gets. */
  function play({ ordering, steps, ...window }, { beforeSend = () => {}, afterStep = () => {} }) {
    const queue = new Queue(ordering, [], window);
    const deadLetters = [];
    const dispatch = (visits) => queue.dispatch(visits, (offset) => beforeSend(queue, offset));
    // An owner handles each ordering group in the order in which it got the messages.
    const handled = () =>
      [...queue.held].filter(
        (offset, i, held) => !held.slice(0, i).some((other) => sameOrderingGroup(queue, other, offset)),
      );
    const inFlight = () =>
      [...queue.state.pending.values()].flatMap(({ kind, offset }) =>
        kind === "inFlight" && !queue.held.has(offset) ? offset : [],
      );
    for (const [name, n] of steps) {
      const withOneOf = (offsets, act) => offsets.length > 0 && act(offsets[n % offsets.length]);
      const actions = {
        store: () => queue.store({ keyHash: n % 3, bytes: 1 + (n % 100), matches: n % 7 !== 6 }),
        dispatch: () => dispatch(1 + (n % 10)),
        ack: () => withOneOf(handled(), (offset) => queue.ack(offset)),
        fail: () => withOneOf(handled(), (offset) => queue.fail(offset, n)),
        pop: () => withOneOf(handled(), (offset) => queue.pop(offset, n)),
        receiverAck: () => withOneOf(inFlight(), (offset) => queue.ack(offset)),
        changeInvisibleTime: () => withOneOf(inFlight(), (offset) => queue.changeInvisibleTime(offset, n)),
        deadLetter: () =>
          withOneOf(handled(), (offset) => {
            queue.deadLetter(offset);
            deadLetters.push(offset);
          }),
        redrive: () => withOneOf(deadLetters.splice(-1), (offset) => queue.redrive(offset)),
        wait: () => (queue.nowMs += n),
        reassign: () => queue.reassign(),
      };
      actions[name]();
      afterStep(queue);
    }
    queue.nowMs += 1000;
    for (dispatch(); queue.held.size > 0; dispatch()) queue.ack(...queue.held);
    return queue;
  }

  function sameOrderingGroup(queue, a, b) {
    return queue.groupOf(a) !== 0 && queue.groupOf(a) === queue.groupOf(b);
  }

  const holds = (check) => fc.assert(fc.property(histories, check), propertyRuns(200));

  it("sends a message only behind the earlier ones of its queue or key, and never past a pending one", () => {
    const beforeSend = (queue, offset) => {
      const overtaken = [...queue.messages.keys()].filter(
        (earlier) =>
          earlier < offset &&
          sameOrderingGroup(queue, earlier, offset) &&
          queue.state.needsDelivery(earlier) &&
          (queue.state.pending.has(earlier) || !queue.held.has(earlier)),
      );
      expect(overtaken, `overtaken by ${offset}`).to.deep.equal([]);
    };
    holds((history) => void play(history, { beforeSend }));
  });

  it("sends no message that the owner has, that is acknowledged, or that is not due", () => {
    const beforeSend = ({ held, state, nowMs }, offset) => {
      expect(held.has(offset), "the owner has it").to.equal(false);
      expect(state.needsDelivery(offset), "it needs delivery").to.equal(true);
      expect(state.pending.get(offset)?.dueAtMs ?? 0).to.be.at.most(nowMs);
    };
    holds((history) => void play(history, { beforeSend }));
  });

  it("sends every message that matches the filter, and ends with all acknowledged", () => {
    holds((history) => {
      const sent = new Set();
      const { messages, state, window, cursor } = play(history, { beforeSend: (_, offset) => sent.add(offset) });
      expect(messages.map((_, offset) => sent.has(offset))).to.deep.equal(messages.map(({ matches }) => matches));
      expect([state.committedOffset, state.pending.size]).to.deep.equal([messages.length, 0]);
      expect([window.usedBytes, cursor.nextRetryAtMs]).to.deep.equal([0, Infinity]);
    });
  });

  it("keeps the owner within its window, and each key within a quarter of it", () => {
    const bytesOf = ({ messages }, offsets) => [...offsets].reduce((sum, offset) => sum + messages[offset].bytes, 0);
    const beforeSend = (queue, offset) => {
      const { ordering, held, window } = queue;
      expect(held.size).to.be.below(window.queueMessages);
      if (ordering === "by_queue") expect(bytesOf(queue, held)).to.be.below(window.queueBytes);
      if (ordering !== "by_key") return;
      const ofKey = [...held].filter((other) => sameOrderingGroup(queue, other, offset));
      expect(ofKey.length).to.be.below(window.queueMessages / 4);
      expect(bytesOf(queue, ofKey)).to.be.below(window.queueBytes / 4);
    };
    const afterStep = (queue) => {
      const { cursor, window, held } = queue;
      expect([cursor.dispatchedCount, window.usedBytes]).to.deep.equal([held.size, bytesOf(queue, held)]);
    };
    holds((history) => void play(history, { beforeSend, afterStep }));
  });
});
