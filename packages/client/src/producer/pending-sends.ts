import { OrdoError, type Outcome } from "@ordomq/protocol";
import { type Clock, Condition, type Timer } from "@ordomq/runtime";
import type { Receipt } from "../receipt.js";
import { LinkedList } from "../linked-list.js";
import type { Send, SendOutcomes } from "./send.js";

/**
 * Each send counts this much extra for its bookkeeping, so that a limit in bytes also bounds the number of tiny
 * messages.
 */
const SEND_OVERHEAD_BYTES = 512;

export function bufferedBytesOf(records: Buffer): number {
  return records.length + SEND_OVERHEAD_BYTES;
}

export function sendError(
  { code, message, cause }: OrdoError,
  outcome: Outcome,
  messageId: string | undefined,
): OrdoError {
  return new OrdoError(code, message, { outcome, messageId, cause });
}

/**
 * Tracks each send of one producer, with its deadline and its memory, until it is known whether the send is stored. The
 * promises of accepted sends settle here, so this is where a failure blocks its order key and where each error gets its
 * outcome.
 */
export class PendingSends implements SendOutcomes {
  /** Notified when sends are reported or decided. `Send` defines both words. */
  readonly changed: Condition;
  readonly #clock: Clock;
  readonly #deadlineMs: number;
  /** In call order, which is also the order of their deadlines. */
  readonly #unreported = new LinkedList<Send>();
  #bytes = 0;
  #timer: Timer | null = null;

  constructor(clock: Clock, deadlineMs: number) {
    this.changed = new Condition(clock);
    this.#clock = clock;
    this.#deadlineMs = deadlineMs;
  }

  /** The memory that undecided sends take. */
  get bytes(): number {
    return this.#bytes;
  }

  /** The serial of the oldest send whose promise has not settled, or Infinity if there is none. */
  get firstUnreported(): number {
    return this.#unreported.first?.serial ?? Infinity;
  }

  isReported(send: Send): boolean {
    return !this.#unreported.has(send.unreportedLink);
  }

  add(send: Send): void {
    send.unreportedLink = this.#unreported.add(send);
    send.undecidedLink = send.key?.undecided.add(send) ?? null;
    this.#bytes += bufferedBytesOf(send.records);
    this.#timer ??= this.#clock.after(this.#deadlineMs, () => this.#expire());
  }

  onStored(send: Send, receipts: Receipt[]): void {
    const { key } = send;
    const acknowledged = this.#unreported.delete(send.unreportedLink);
    if (acknowledged) send.resolve(receipts);
    else key?.resumeResult?.stored.push(...underOwnIds(send, receipts));
    if (key?.resumeResult) key.table.onStored(key, send, acknowledged);
    this.#release(send);
  }

  onNotStored(send: Send, refusal: OrdoError | null): boolean {
    const error = send.key?.table.refusalOf(send.key, send) ?? refusal;
    if (this.isReported(send)) send.key?.resumeResult?.notStored.push(...send.messageIds);
    else if (error === null) return true;
    else this.#fail(send, error, "refused");
    this.#release(send);
    return false;
  }

  onOutcomeLost(send: Send, cause: OrdoError): void {
    if (!this.isReported(send)) this.#fail(send, cause, "unknown");
    send.key?.resumeResult?.unknown.push(...send.messageIds);
    this.#release(send);
  }

  close(): void {
    this.#timer?.cancel();
  }

  #expire(): void {
    this.#timer = null;
    const nowMs = this.#clock.now();
    for (let send = this.#unreported.first; send !== undefined; send = this.#unreported.first) {
      if (send.deadlineAtMs > nowMs) {
        this.#timer = this.#clock.after(send.deadlineAtMs - nowMs, () => this.#expire());
        break;
      }
      const error = new OrdoError(
        "DEADLINE_EXCEEDED",
        `not acknowledged within ${this.#deadlineMs} ms: ${send.holder.problem}`,
      );
      if (send.holder.withdraw(send)) {
        this.onNotStored(send, error);
      } else {
        this.#fail(send, error, "unknown");
        send.holder.requestFence();
      }
    }
    this.changed.notifyAll();
  }

  #fail(send: Send, error: OrdoError, outcome: Outcome): void {
    const { key, serial } = send;
    this.#unreported.delete(send.unreportedLink);
    send.reject(sendError(error, outcome, send.messageIds[0]));
    if (key === null || key.table.isSuperseded(send)) return;
    if (error.code === "POSITION_CONFLICT") key.table.supersedeBehind(key, send, error);
    else if (!key.table.block(key, send, error)) return;
    // Later sends that have gone out can be stored only if this one is. The reply to the queue's fence gives their
    // outcome.
    for (const later of key.undecided.toArray()) {
      if (later.serial > serial && later.holder.withdraw(later)) this.onNotStored(later, null);
    }
  }

  #release(send: Send): void {
    this.#bytes -= bufferedBytesOf(send.records);
    send.key?.undecided.delete(send.undecidedLink);
    send.key?.table.deleteIfIdle(send.key);
  }
}

/** The application knows a failed send by the ids that it was given, even if it turns out to be a duplicate. */
function underOwnIds({ messageIds }: Send, receipts: readonly Receipt[]): Receipt[] {
  return receipts.map((receipt, i) => ({ ...receipt, messageId: messageIds[i] ?? "" }));
}
