/**
 * Drives one `QueueSender`, with the real `PendingSends` and `KeyTable`, against a model of a broker and its network.
 */
import { decodeRecord, OrdoError, splitRecords } from "@ordomq/protocol";
import { KeyTable } from "../src/producer/key-table.js";
import { encodeMessage } from "../src/producer/outgoing-message.js";
import { PendingSends } from "../src/producer/pending-sends.js";
import { QueueSender } from "../src/producer/queue-sender.js";
import { Send } from "../src/producer/send.js";
import { ManualClock } from "./support.js";

export const DEADLINE_MS = 100;
export const MAX_BODY_BYTES = 500;

const refusalOf = (code) => ({ stored: [], refusal: { code, message: `refused with ${code}` } });

/** The broker's sequence check, for one producer session and one queue. */
class SequenceCheck {
  #nextSequence = 0;
  #receipts = [];

  constructor(log) {
    this.log = log;
  }

  store({ firstSequence, count, resolvedBelow, parts }) {
    const earlier = this.#receipts.find((receipt) => receipt.firstSequence === firstSequence);
    if (earlier?.count === count) return { stored: [earlier] };
    if (firstSequence !== this.#nextSequence) return refusalOf("OUT_OF_SEQUENCE");
    const decoded = splitRecords(Buffer.concat(parts)).map((record) => decodeRecord(record, 0));
    if (decoded.some(({ tag }) => tag === "invalid")) return refusalOf("INVALID_ARGUMENT");
    const receipt = { firstSequence, count, offset: this.log.length, duplicates: [] };
    this.#receipts = [...this.#receipts.filter((each) => each.firstSequence + each.count > resolvedBelow), receipt];
    this.#nextSequence += count;
    this.log.push(...decoded.map(({ messageId }) => messageId));
    return { stored: [receipt] };
  }

  fence({ nextSequence }) {
    this.#nextSequence = Math.max(this.#nextSequence, nextSequence);
    return { stored: [...this.#receipts] };
  }
}

export class SenderHarness {
  clock = new ManualClock();
  pendingSends = new PendingSends(this.clock, DEADLINE_MS);
  keys = new KeyTable("orders");
  /** The ids of the stored messages, by offset. */
  log = [];
  /** Every call of `send`, each with the `results` that its promise would have settled with. */
  calls = [];
  /** The requests that the broker has yet to receive on the current connection. */
  requests = [];
  /** The requests of lost connections. They may still reach the broker, but no reply comes back. */
  lateRequests = [];
  replies = [];
  reroutes = [];
  #broker = new SequenceCheck(this.log);
  /** As in the producer session, a sender that has not asked for a turn gets none. */
  #ready = false;
  #messageCount = 0;

  sender = new QueueSender(
    { topic: "orders", queueMapId: "map", queueId: 0 },
    {
      brokerName: "shop",
      problem: "no reply",
      down: false,
      markReady: () => (this.#ready = true),
      onQueueUsed: () => {},
      onStaleQueueMap: () => {},
      onReroute: (sender, sends, { code }) => {
        this.reroutes.push([code, sends.flatMap(({ messageIds }) => messageIds)]);
        for (const send of sends) sender.enqueue(send);
      },
    },
    this.pendingSends,
  );

  /** One call of `send`, or with `count` of `sendBatch`. The messages are named m0, m1 and so on. */
  send({ orderKey, count = 1, body = "", tag, dedupKey, lookupKeys = 0, schedule = null, expectedPosition } = {}) {
    const messageIds = Array.from({ length: count }, () => `m${this.#messageCount++}`);
    const call = { messageIds, orderKey, results: [] };
    const settle = (result) => call.results.push(result);
    this.calls.push(call);
    if (this.keys.find(orderKey)?.block) {
      settle(new OrdoError("KEY_BLOCKED", "the key is blocked", { outcome: "refused" }));
      return call;
    }
    const key = orderKey === undefined ? null : this.keys.admit(orderKey);
    const request = {
      messageIds,
      records: Buffer.concat(messageIds.map((id) => encodeMessage({ topic: "orders", body, orderKey, tag }, id, 0))),
      dedupKeys: dedupKey === undefined ? [] : messageIds.map((_, i) => `${dedupKey}-${i}`),
      lookupKeys,
      queue: null,
      schedule,
      expectedPosition,
      resolve: settle,
      reject: settle,
    };
    const send = new Send(request, this.calls.length, key, this.clock.now() + DEADLINE_MS, this.sender);
    this.pendingSends.add(send);
    this.sender.enqueue(send);
    return call;
  }

  /** Lets the sender write up to `max` requests, and returns them. */
  transmit(max = Infinity) {
    const from = this.requests.length;
    const broker = this.#broker;
    const writer = {
      maxBodyBytes: MAX_BODY_BYTES,
      takesNewBatches: true,
      sendBatch: (batch, onResult) => this.requests.push({ batch, onResult, apply: () => broker.store(batch) }),
      sendFence: (fence, onResult) => this.requests.push({ fence, onResult, apply: () => broker.fence(fence) }),
    };
    for (let i = 0; i < max; i++) {
      if (!this.#ready) break;
      this.#ready = false;
      if (this.sender.transmit(writer)) this.#ready = true;
    }
    return this.requests.slice(from);
  }

  /** The broker receives the next request. With `refuseWith`, the leader refuses a batch before the sequence check. */
  receive(refuseWith) {
    const request = this.requests.shift();
    if (request === undefined) return;
    const result = refuseWith !== undefined && request.batch ? refusalOf(refuseWith) : request.apply();
    this.replies.push(() => request.onResult(result));
  }

  reply() {
    this.replies.shift()?.();
  }

  disconnect() {
    this.lateRequests.push(...this.requests.splice(0));
    this.replies = [];
    this.sender.onDisconnected();
    this.#ready ||= !this.sender.idle;
  }

  /** The broker forgets the session, and so refuses whatever still arrives for it. */
  expireSession() {
    this.disconnect();
    this.lateRequests = [];
    this.#broker = new SequenceCheck(this.log);
    this.sender.onSessionExpired(new OrdoError("SESSION_EXPIRED", "the session has expired"));
  }

  /** Unblocks a key whose sends are all decided, as `producer.resume` does. Returns null for any other key. */
  resume(orderKey) {
    const key = this.keys.find(orderKey);
    if (!key?.block || key.undecided.size > 0) return null;
    const { resumeResult } = key;
    this.keys.unblock(key);
    return resumeResult;
  }

  /** Runs a faultless network until nothing more is sent. */
  runToIdle() {
    for (let round = 0; round < 1000; round++) {
      this.transmit();
      if (this.requests.length + this.replies.length === 0) return;
      while (this.requests.length > 0) this.receive();
      while (this.replies.length > 0) this.reply();
    }
    throw new Error("the sender never stops sending");
  }
}
