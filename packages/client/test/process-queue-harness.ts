/** Drives one `ProcessQueue`, with the real `DispatchQueue` and `HandlerPool`, against a model of a leader. */
import { keyHashOf, orderingGroupOf } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import { DispatchQueue } from "../src/consumer/dispatch-queue.js";
import { HandlerPool } from "../src/consumer/handler-pool.js";
import { ProcessQueue } from "../src/consumer/process-queue.js";
import { encodeMessage } from "../src/producer/outgoing-message.js";
import { TimeSlicer } from "../src/time-slicer.js";
import { ManualClock } from "./support.js";

export const offsetsOf = (ranges) =>
  [...RangeSet.pairs(ranges)].flatMap(([from, to]) => Array.from({ length: to - from }, (_, i) => from + i));

/** The leader's side of one queue. A failed message is due again at once. */
class ModelLeader {
  epoch = 1;
  acked = new RangeSet();
  /** The events that are on their way to the consumer. */
  events = [];
  #failures = new Map();
  #sent = new Set();
  #revoked = false;

  constructor(orderKeys, ordering) {
    this.records = orderKeys.map((orderKey, i) => encodeMessage({ topic: "orders", body: "", orderKey }, `m${i}`, 0));
    this.orderingGroups = this.records.map((record) => orderingGroupOf(ordering, keyHashOf(record, 0)));
  }

  get unacked() {
    return [...this.records.keys()].filter((offset) => !this.acked.has(offset));
  }

  /** Whether the message at offset `a` must be handled before the one at `b`. */
  precedes(a, b) {
    return a < b && this.orderingGroups[a] !== 0 && this.orderingGroups[a] === this.orderingGroups[b];
  }

  emit($case, value, epoch = this.epoch) {
    this.events.push({ queueId: 0, epoch, what: { $case, value } });
  }

  assign(fields = {}) {
    this.#sent.clear();
    this.#revoked = false;
    const progress = { acked: [...this.acked.bounds], committedOffset: this.acked.nextMissing(0), redriven: [] };
    this.emit("assigned", { ...progress, reset: false, missed: 0, missedTotal: 0, ...fields });
  }

  revoke() {
    if (!this.#revoked) this.emit("revoked", true);
    this.#revoked = true;
  }

  deliver(max = Infinity) {
    const { unacked } = this;
    const isBlocked = (offset) => unacked.some((other) => this.#failures.has(other) && this.precedes(other, offset));
    const due = this.#revoked ? [] : unacked.filter((offset) => !this.#sent.has(offset) && !isBlocked(offset));
    for (const offset of due.slice(0, max)) {
      const attempt = 1 + (this.#failures.get(offset) ?? 0);
      this.#sent.add(offset);
      this.emit("delivered", { firstOffset: offset, count: 1, records: this.records[offset], storedAtMs: 0, attempt });
    }
  }

  /** An administrator moves the message to the dead letters. */
  withdraw(offset) {
    this.acked.add(offset);
    this.emit("withdrawn", offset);
  }

  receive({ acks, failures, releases }) {
    for (const { epoch, ranges } of acks) {
      const fenced = epoch !== this.epoch;
      if (!fenced) this.acked.addAll(ranges);
      this.emit("acked", { ranges: fenced ? [] : ranges, fenced }, epoch);
    }
    for (const { epoch, offset, attempt } of failures) {
      if (epoch === this.epoch) this.#onFailure(offset, attempt);
      else this.emit("acked", { ranges: [], fenced: true }, epoch);
    }
    if (!releases.some(({ epoch }) => epoch === this.epoch)) return;
    this.epoch++;
    this.assign();
  }

  #onFailure(offset, attempt) {
    this.#failures.set(offset, attempt);
    for (const other of this.#sent) if (other === offset || this.precedes(offset, other)) this.#sent.delete(other);
    this.emit("failed", offset);
  }
}

export class ConsumerHarness {
  clock = new ManualClock();
  dispatchQueue = new DispatchQueue();
  /** Every call of the handler, in the order of their starts. Each runs until the test ends it. */
  calls = [];
  /** The requests that are on their way to the leader. */
  requests = [];
  errors = [];
  onCall = () => {};
  onRequest = () => {};
  /** As in the consumer session, a process queue that has not reported progress is not flushed. */
  #flushDue = false;

  constructor(orderKeys, { ordering = "by_key", batchSize = 1 } = {}) {
    const { clock, dispatchQueue } = this;
    const report = (error) => this.errors.push(error);
    const limits = { minConcurrency: 4, timeoutMs: undefined };
    const pool = new HandlerPool({
      clock,
      dispatchQueue,
      report,
      batchSize,
      timeSlicer: new TimeSlicer(clock),
      handle: (messages, context) => new Promise((resolve, reject) => this.#start(messages, context, resolve, reject)),
      maxConcurrency: 4,
      limits: { ordered: limits, unordered: limits },
    });
    dispatchQueue.onReady = () => pool.startWorkers();
    this.leader = new ModelLeader(orderKeys, ordering);
    this.session = {
      ordering,
      orderly: ordering === "by_queue",
      mayStart: true,
      onProgress: () => (this.#flushDue = true),
    };
    const queue = { topic: "orders", brokerName: "shop", queueId: 0 };
    this.processQueue = new ProcessQueue(queue, { clock, dispatchQueue, report }, this.session);
    this.leader.assign();
  }

  get running() {
    return this.calls.filter(({ state }) => state === "running");
  }

  /** The consumer receives up to `max` of the leader's events. */
  receive(max = Infinity) {
    for (const event of this.leader.events.splice(0, max)) this.processQueue.onEvent(event);
  }

  /** Sends what the process queue has for the leader, and returns it. */
  flush() {
    const request = { acks: [], failures: [], releases: [] };
    if (this.#flushDue) this.processQueue.drainAcks(request);
    this.#flushDue = false;
    this.onRequest(request);
    if (Object.values(request).flat().length > 0) this.requests.push(request);
    return request;
  }

  /** Loses whatever is on its way, and connects again. `whileAway` runs in between. */
  reconnect(whileAway = () => {}, assignment) {
    this.processQueue.suspend();
    whileAway();
    this.requests = [];
    this.leader.events = [];
    this.leader.assign(assignment);
    this.#flushDue = true;
  }

  /** Runs a faultless network until nothing more is sent. Handlers start, but none ends. */
  async exchange() {
    for (let round = 0; round < 1000; round++) {
      await this.clock.runPending();
      this.flush();
      for (const request of this.requests.splice(0)) this.leader.receive(request);
      this.leader.deliver();
      if (this.leader.events.length === 0) return;
      this.receive();
    }
    throw new Error("the consumer and the leader never stop sending");
  }

  #start(messages, { signal }, resolve, reject) {
    const call = {
      offsets: messages.map(({ offset }) => offset),
      epoch: messages[0].epoch,
      attempt: messages[0].attempt,
      signal,
      state: "running",
      succeed: () => {
        Object.assign(call, { state: "succeeded", counts: !signal.aborted });
        resolve();
      },
      fail: () => {
        call.state = "failed";
        reject(new Error("the handler threw"));
      },
    };
    this.onCall(call);
    this.calls.push(call);
  }
}
