/** Batches a producer's sends to one queue, gives them sequence numbers, and fences the queue after a failure. */
import {
  type BatchReceipt,
  type ErrorCode,
  type Fence,
  LIMITS,
  OrdoError,
  type ProduceResult,
  type TargetQueue,
  toErrorCode,
} from "@ordomq/protocol";
import { Batch, type OutgoingBatch, sizeError } from "./batch.js";
import { type Link, LinkedList } from "../linked-list.js";
import type { Send, SendHolder, SendOutcomes } from "./send.js";

/** Adds requests to the session's next frame. Each `onResult` is called once, unless the connection is lost first. */
export interface FrameWriter {
  readonly maxBodyBytes: number;
  /** False while the session waits for its in-flight batches, after which a new session replaces it. */
  readonly takesNewBatches: boolean;
  /** False if the leader's release would ignore an expected position. */
  readonly takesConditions: boolean;
  sendBatch(batch: OutgoingBatch, onResult: (result: ProduceResult) => void): void;
  sendFence(fence: Omit<Fence, "requestId">, onResult: (result: ProduceResult) => void): void;
}

/** What a `QueueSender` needs of its producer session. */
export interface SenderSession {
  readonly brokerName: string;
  readonly problem: string;
  /** True when the broker group has had no reachable leader for longer than a failover takes. */
  readonly down: boolean;
  /** Schedules a call of the sender's `transmit`. */
  markReady(sender: QueueSender): void;
  /** Calls `resume` after the pause that a conditional send makes when the leader could not check it. */
  pause(resume: () => void): void;
  /** Reports that a sender has used its first sequence numbers in the current session. */
  onQueueUsed(): void;
  /** Hands back, in order, sends that the queue does not accept at present. No attempt of theirs can be stored. */
  readonly onReroute: (sender: QueueSender, sends: readonly Send[], refusal: OrdoError) => void;
  /** Reports that the topic has a new queue map, although this queue still accepts sends. */
  readonly onStaleQueueMap: (sender: QueueSender) => void;
}

/** After a refusal with one of these codes, the sends may still be stored in another queue, or later. */
const REROUTE_CODES: readonly ErrorCode[] = [
  "TOPIC_NOT_FOUND",
  "LAYOUT_CHANGED",
  "TOPIC_PAUSED",
  "NOT_WRITABLE",
  "DISK_FULL",
];

/**
 * Sends one producer's messages to one queue, so that each is stored at most once and in order.
 *
 * A send gets its sequence numbers when it first goes out in a batch. From then on it may be stored, so the batch is
 * resent unchanged on each new connection. The broker stores a batch once, and only after all earlier ones.
 *
 * When a batch is refused or a send in it times out, the sender fences the queue. The reply lists the batches that are
 * stored, and guarantees that no other ever will be. The sends of the other batches can then safely fail as refused, or
 * go out again under new sequence numbers.
 */
export class QueueSender implements SendHolder {
  /** The sender's place among its session's `ReadySenders`. */
  readyLink: Link<QueueSender> | null = null;
  readonly #queue: TargetQueue;
  readonly #session: SenderSession;
  readonly #outcomes: SendOutcomes;
  /** Sends that may get their batch refused. Each is resent alone, so that the refusal hits no other. */
  #sendAlone: WeakSet<Send> | null = null;
  readonly #waiting = new LinkedList<Send>();
  #batches: Batch[] = [];
  /** How many of the in-flight batches have gone out on the current connection. */
  #transmitted = 0;
  #nextSequence = 0;
  #fence: "due" | "sent" | null = null;
  #rerouteCause: OrdoError | null = null;
  /** The keys whose sends the leader could not check since the last fence, and why it last could not. */
  #unavailableKeys: Set<Send["key"]> | null = null;
  #unavailableCause: string | null = null;
  /** Those of conditional sends go out again only after a pause, since the leader may refuse them without any wait. */
  #pausedKeys: Set<Send["key"]> | null = null;

  constructor(queue: TargetQueue, session: SenderSession, outcomes: SendOutcomes) {
    this.#queue = queue;
    this.#session = session;
    this.#outcomes = outcomes;
  }

  get queue(): TargetQueue {
    return this.#queue;
  }

  get brokerName(): string {
    return this.#session.brokerName;
  }

  get problem(): string {
    return this.#unavailableCause ?? this.#session.problem;
  }

  get down(): boolean {
    return this.#session.down;
  }

  /** The sends that are in no batch. No attempt of theirs can be stored. */
  get waiting(): readonly Send[] {
    return this.#waiting.toArray();
  }

  /** The size of the batch that `transmit` would resend, or else of the first send of a new batch. */
  get nextBytes(): number {
    if (this.#fence !== null) return 0;
    return this.#batches[this.#transmitted]?.bytes ?? this.#waiting.first?.records.length ?? 0;
  }

  get idle(): boolean {
    return this.#waiting.size === 0 && this.drained;
  }

  /** True when no batch or fence is in flight. */
  get drained(): boolean {
    return this.#batches.length === 0 && this.#fence === null;
  }

  /** True once the sender has used sequence numbers in the current session. */
  get hasUsedSequences(): boolean {
    return this.#nextSequence > 0;
  }

  enqueue(send: Send): void {
    send.holder = this;
    send.waitingLink = this.#waiting.add(send);
    this.#session.markReady(this);
  }

  withdraw(send: Send): boolean {
    return this.#waiting.delete(send.waitingLink);
  }

  /**
   * Removes and returns the waiting sends. Returns none while a batch is in flight, since they could then overtake it.
   */
  takeWaiting(): Send[] {
    return this.#batches.length > 0 ? [] : this.#waiting.takeAll();
  }

  requestFence(): void {
    this.#fence ??= "due";
    this.#session.markReady(this);
  }

  /** Writes one batch or fence, if one is due. Returns true when there may be more. */
  transmit(writer: FrameWriter): boolean {
    if (this.#fence === "due") {
      this.#fence = "sent";
      writer.sendFence({ queue: this.#queue, nextSequence: this.#nextSequence }, ({ stored }) =>
        this.#onFenced(stored),
      );
    }
    const batch = this.#fence === null ? (this.#batches[this.#transmitted] ?? this.#formBatch(writer)) : null;
    if (batch === null) return false;
    if (batch.expectedPosition !== undefined && !writer.takesConditions) {
      batch.refusal = new OrdoError(
        "UNSUPPORTED_VERSION",
        `expectedPosition needs a newer release on ${this.brokerName}`,
      );
      this.requestFence();
      return true;
    }
    this.#transmitted++;
    const resolvedBelow = (this.#batches[0] ?? batch).firstSequence;
    writer.sendBatch(batch.toOutgoing(this.#queue, resolvedBelow), (result) => this.#onResult(batch, result));
    return this.#transmitted < this.#batches.length || this.#waiting.size > 0;
  }

  onDisconnected(): void {
    this.#transmitted = 0;
    if (this.#fence !== null) this.#fence = "due";
  }

  /** The broker has forgotten the session, and with it which batches it stored. Their outcome cannot be learnt. */
  onSessionExpired(error: OrdoError): void {
    for (const { sends } of this.#batches.splice(0))
      for (const send of sends) this.#outcomes.onOutcomeLost(send, error);
    this.onNewSession();
  }

  /** Starts the sequence numbers again from 0. No batch may be in flight. */
  onNewSession(): void {
    this.#transmitted = this.#nextSequence = 0;
    this.#fence = this.#rerouteCause = null;
  }

  refuseWaiting(error: OrdoError): void {
    for (const send of this.waiting) if (this.withdraw(send)) this.#outcomes.onNotStored(send, error);
  }

  #formBatch({ maxBodyBytes, takesNewBatches }: FrameWriter): Batch | null {
    if (!takesNewBatches || this.#batches.length >= LIMITS.unresolvedBatches) return null;
    const batch = new Batch(this.#nextSequence);
    const paused = this.#pausedKeys;
    const unpaused = paused && this.waiting.filter(({ key }) => !paused.has(key)).toReversed();
    for (;;) {
      const send = unpaused === null ? this.#waiting.first : unpaused.pop();
      if (send === undefined || !this.#mayJoin(batch, send)) break;
      if (!this.withdraw(send)) continue;
      const tooLarge = sizeError(send, maxBodyBytes);
      if (tooLarge === null) batch.add(send);
      else this.#outcomes.onNotStored(send, tooLarge);
    }
    if (batch.count === 0) return null;
    if (!this.hasUsedSequences) this.#session.onQueueUsed();
    this.#nextSequence += batch.count;
    this.#batches.push(batch);
    return batch;
  }

  #pause(key: Send["key"]): void {
    if (this.#pausedKeys === null) {
      this.#session.pause(() => {
        this.#pausedKeys = null;
        if (this.#waiting.size > 0) this.#session.markReady(this);
      });
    }
    (this.#pausedKeys ??= new Set()).add(key);
  }

  #mayJoin(batch: Batch, send: Send): boolean {
    const first = batch.sends[0];
    if (first !== undefined && (this.#sendAlone?.has(first) === true || this.#sendAlone?.has(send) === true))
      return false;
    return batch.accepts(send);
  }

  #onResult(batch: Batch, { stored, refusal, staleQueueMap }: ProduceResult): void {
    const receipt = stored[0];
    const position = this.#batches.indexOf(batch);
    if (position < 0) return;
    if (receipt !== undefined) {
      if (position === 0) this.#batches.shift();
      else this.#batches.splice(position, 1);
      this.#transmitted--;
      this.#reportStored(batch, receipt);
      if (this.#batches.length === 0 && this.#pausedKeys === null) this.#unavailableCause = null;
      if (this.#waiting.size > 0) this.#session.markReady(this);
      if (staleQueueMap) this.#session.onStaleQueueMap(this);
      return;
    }
    // This attempt was refused, but an earlier one may be stored or still in flight. Only a fence can tell.
    const code = toErrorCode(refusal?.code ?? "");
    const error = new OrdoError(code, refusal?.message ?? "");
    if (REROUTE_CODES.includes(code)) this.#rerouteCause = error;
    else if (code === "KEY_UNAVAILABLE") this.#onKeysUnavailable(batch, error);
    else if (code === "INVALID_ARGUMENT" && batch.sends.length > 1)
      for (const send of batch.sends) (this.#sendAlone ??= new WeakSet()).add(send);
    // These two codes do not fail the batch. `OUT_OF_SEQUENCE` means that an earlier batch is missing, and after
    // `MESSAGE_TOO_LARGE`, `#formBatch` refuses only the send that is too large.
    else if (code !== "OUT_OF_SEQUENCE" && code !== "MESSAGE_TOO_LARGE") batch.refusal = error;
    this.requestFence();
  }

  #onKeysUnavailable({ sends }: Batch, { message }: OrdoError): void {
    this.#unavailableCause = message;
    for (const { key, dedupKeys, expectedPosition } of sends) {
      if (dedupKeys.length > 0 || expectedPosition !== undefined) (this.#unavailableKeys ??= new Set()).add(key);
      if (expectedPosition !== undefined) this.#pause(key);
    }
  }

  #onFenced(stored: readonly BatchReceipt[]): void {
    const receipts = new Map(stored.map((receipt) => [receipt.firstSequence, receipt]));
    const toResend: Send[] = [];
    for (const batch of this.#batches.splice(0)) {
      const receipt = receipts.get(batch.firstSequence);
      if (receipt !== undefined) this.#reportStored(batch, receipt);
      else for (const send of batch.sends) if (this.#outcomes.onNotStored(send, batch.refusal)) toResend.push(send);
    }
    const sends = [...toResend, ...this.#waiting.takeAll()];
    const unavailable = this.#unavailableKeys;
    // Those keys go last, in batches of their own, or every other key of the queue would wait with them.
    if (unavailable !== null) {
      sends.sort((a, b) => Number(unavailable.has(a.key)) - Number(unavailable.has(b.key)));
      const first = sends.find(({ key }) => unavailable.has(key));
      if (first !== undefined) (this.#sendAlone ??= new WeakSet()).add(first);
    }
    this.#unavailableKeys = null;
    for (const send of sends) send.waitingLink = this.#waiting.add(send);
    const rerouteCause = this.#rerouteCause;
    this.#transmitted = 0;
    this.#fence = this.#rerouteCause = null;
    if (rerouteCause === null) this.#session.markReady(this);
    else this.#session.onReroute(this, this.takeWaiting(), rerouteCause);
  }

  #reportStored(batch: Batch, receipt: BatchReceipt): void {
    const queue = { brokerName: this.brokerName, queueId: this.#queue.queueId };
    batch.forEachStored(queue, receipt, (send, receipts) => this.#outcomes.onStored(send, receipts));
  }
}
