import {
  type Ack,
  type AckResult,
  asBuffer,
  Changes,
  type Clock,
  decodeRecord,
  type Delivery,
  messageOf,
  OrdoError,
  recordEnd,
} from "@ordomq/protocol";
import type { Handler, Message } from "./message.js";
import type { Turns } from "./turns.js";

export interface WorkerOptions {
  readonly clock: Clock;
  readonly turns: Turns;
  readonly topic: string;
  readonly handler: Handler;
  readonly retryDelayMs: number;
  readonly report: (error: OrdoError) => void;
}

export interface WorkerOwner {
  readonly brokerName: string;
  /** False while the consumer is closing, or cannot be sure that it still holds its queues. */
  readonly mayStart: boolean;
  /** A handler has ended, or the worker has gone idle. */
  onProgress(worker: QueueWorker): void;
  /** The worker has messages and may not start them. */
  onStalled(worker: QueueWorker): void;
}

/** Runs the handler on one queue's messages: one at a time, in order, and each until it succeeds. */
export class QueueWorker {
  readonly queueId: number;
  readonly #options: WorkerOptions;
  readonly #owner: WorkerOwner;
  readonly #interruptions: Changes;
  #epoch = 0;
  #phase: "granted" | "revoked" | "ungranted" = "ungranted";
  /** Every message before this offset has been handled. */
  #handled = 0;
  #committed = 0;
  #attempt = 1;
  #retryAtMs = 0;
  #buffer: { readonly records: Buffer; readonly storedAtMs: number; offset: number; at: number }[] = [];
  #running = false;

  constructor(queueId: number, options: WorkerOptions, owner: WorkerOwner) {
    this.queueId = queueId;
    this.#options = options;
    this.#owner = owner;
    this.#interruptions = new Changes(options.clock);
  }

  /** What has been handled and is not known to be committed. */
  get pendingAck(): Ack | null {
    return this.#handled > this.#committed
      ? { queueId: this.queueId, epoch: this.#epoch, nextOffset: this.#handled }
      : null;
  }

  get settled(): boolean {
    return !this.#running && this.pendingAck === null;
  }

  /** A lease that is known already goes on where it was, so a new leader repeats nothing. */
  grant({ epoch, nextOffset }: Ack): void {
    if (epoch !== this.#epoch) {
      this.#dropUncommitted();
      this.#epoch = epoch;
      this.#handled = this.#committed = nextOffset;
      this.#attempt = 1;
      this.#retryAtMs = 0;
    }
    this.#setPhase("granted");
  }

  revoke(epoch: number): void {
    if (epoch === this.#epoch) this.#setPhase("revoked");
  }

  /** The connection is gone, and the queue may be too. */
  suspend(): void {
    this.#setPhase("ungranted");
  }

  /** Returns the epoch to release, once a revoked queue has nothing left in hand. */
  takeRelease(): number | null {
    if (this.#phase !== "revoked" || !this.settled) return null;
    this.#phase = "ungranted";
    return this.#epoch;
  }

  onAckResult({ epoch, nextOffset, fenced }: AckResult): void {
    if (epoch !== this.#epoch) return;
    this.#committed = Math.max(this.#committed, nextOffset);
    if (!fenced) return;
    this.#dropUncommitted();
    this.#setPhase("ungranted");
  }

  deliver({ epoch, firstOffset, storedAtMs, records }: Delivery): void {
    if (epoch !== this.#epoch || this.#phase !== "granted") return;
    this.#buffer.push({ records: asBuffer(records), storedAtMs, offset: firstOffset, at: 0 });
    this.wake();
  }

  /** Call when `mayStart` has changed. */
  wake(): void {
    this.#interruptions.announce();
    if (!this.#running && this.#buffer.length > 0) void this.#run();
  }

  async #run(): Promise<void> {
    const { clock, turns, handler, retryDelayMs } = this.#options;
    this.#running = true;
    // No handler starts inside the call that delivered its message.
    await turns.next();
    for (;;) {
      while (turns.spent) await turns.next();
      const message = this.#next();
      if (message === null) break;
      const { epoch, offset } = message;
      if (clock.now() < this.#retryAtMs) {
        const interrupted = (): boolean => this.#phase !== "granted" || epoch !== this.#epoch || !this.#owner.mayStart;
        await this.#interruptions.until(interrupted, this.#retryAtMs - clock.now());
        continue;
      }
      try {
        await handler(message);
        this.#onHandled(epoch, offset);
      } catch (cause) {
        this.#reportFailure(offset, cause);
        if (epoch !== this.#epoch) continue;
        this.#attempt++;
        this.#retryAtMs = clock.now() + retryDelayMs;
      }
    }
    this.#running = false;
    if (this.#buffer.length > 0) this.#owner.onStalled(this);
    this.#owner.onProgress(this);
  }

  /** The first message that has not been handled, if it may be started now. */
  #next(): Message | null {
    if (!this.#owner.mayStart) return null;
    for (let slice = this.#buffer[0]; slice !== undefined; slice = this.#buffer[0]) {
      if (slice.at >= slice.records.length) {
        this.#buffer.shift();
      } else if (slice.offset < this.#handled) {
        slice.at = recordEnd(slice.records, slice.at);
        slice.offset++;
      } else {
        const { messageId, orderKey, tag, keys, properties, bornAtMs, body } = decodeRecord(slice.records, slice.at);
        return {
          topic: this.#options.topic,
          // A copy, so that keeping one body does not keep its whole frame.
          body: Buffer.from(body),
          orderKey,
          tag,
          keys,
          properties,
          messageId,
          brokerName: this.#owner.brokerName,
          queueId: this.queueId,
          offset: slice.offset,
          epoch: this.#epoch,
          attempt: this.#attempt,
          bornAtMs,
          storedAtMs: slice.storedAtMs,
        };
      }
    }
    return null;
  }

  #onHandled(epoch: number, offset: number): void {
    if (epoch !== this.#epoch) return this.#reportLost(offset);
    this.#handled = offset + 1;
    this.#attempt = 1;
    this.#owner.onProgress(this);
  }

  #setPhase(phase: "granted" | "revoked" | "ungranted"): void {
    this.#phase = phase;
    this.#buffer = [];
    this.#interruptions.announce();
  }

  #dropUncommitted(): void {
    if (this.pendingAck !== null) this.#reportLost(this.#committed);
    this.#committed = Math.max(this.#committed, this.#handled);
  }

  #reportLost(offset: number): void {
    const problem = `${this.#place} moved before its messages from offset ${offset} were acknowledged; they may be delivered again`;
    this.#options.report(new OrdoError("QUEUE_LOST", problem));
  }

  #reportFailure(offset: number, cause: unknown): void {
    const problem = `the handler threw on offset ${offset} of ${this.#place}, which will be retried: ${messageOf(cause)}`;
    this.#options.report(new OrdoError("HANDLER_FAILED", problem, { cause }));
  }

  get #place(): string {
    return `queue ${this.queueId} of ${this.#options.topic} on ${this.#owner.brokerName}`;
  }
}
