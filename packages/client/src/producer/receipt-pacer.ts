import type { PackedReceipts } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { UnansweredRequests } from "./unanswered-requests.js";

/** A slice ends with the batch that reaches this many messages. */
export const SLICE_MESSAGES = 512;
/** A slice with fewer messages is over so soon that the next need not wait. */
const PAUSE_AFTER_MESSAGES = SLICE_MESSAGES / 4;

/**
 * Hands a session's packed receipts to their batches in order, a slice at a time.
 *
 * An application often makes a new send for each one that resolves, and those sends go out only once the event loop
 * turns. If a thousand resolved at once, the brokers would be idle while the application ran, and the application would
 * then be idle while they stored its sends. With slices, the brokers store one slice's sends while the next are made.
 */
export class ReceiptPacer {
  readonly #clock: Clock;
  readonly #unanswered: UnansweredRequests;
  readonly #onSlice: () => void;
  /** The batches of these receipts still count as unanswered, so the session's window bounds them. */
  readonly #waiting: PackedReceipts[] = [];
  /** The position of the next receipt in the first of `#waiting`. */
  #next = 0;
  #paused = false;

  constructor(clock: Clock, unanswered: UnansweredRequests, onSlice: () => void) {
    this.#clock = clock;
    this.#unanswered = unanswered;
    this.#onSlice = onSlice;
  }

  add(receipts: PackedReceipts): void {
    this.#waiting.push(receipts);
    if (!this.#paused) this.#deliverSlice();
  }

  /** Call it before handling anything that came after the receipts, such as a refusal or the end of the connection. */
  deliverAll(): void {
    this.#deliver(Infinity);
  }

  #deliverSlice(): void {
    const messages = this.#deliver(SLICE_MESSAGES);
    this.#paused = messages >= PAUSE_AFTER_MESSAGES;
    if (messages > 0) this.#onSlice();
    // The new sends are put into a frame in one turn, and Node writes that frame to the socket in the next.
    if (this.#paused) this.#clock.defer(() => this.#clock.defer(() => this.#deliverSlice()));
  }

  /** Returns the number of messages that got their receipts. */
  #deliver(maxMessages: number): number {
    let messages = 0;
    for (let first = this.#waiting[0]; first !== undefined && messages < maxMessages; first = this.#waiting[0]) {
      const position = this.#next++;
      if (this.#next >= first.offsets.length) {
        this.#waiting.shift();
        this.#next = 0;
      }
      const offset = first.offsets[position];
      if (offset !== undefined) messages += this.#answer(first.requestIds[position] ?? 0, offset);
    }
    return messages;
  }

  #answer(requestId: number, offset: number): number {
    const request = this.#unanswered.take(requestId);
    if (request === null) return 0;
    const receipt = { firstSequence: request.firstSequence, count: request.count, offset, duplicates: [] };
    request.onResult({ requestId, stored: [receipt], refusal: undefined, staleQueueMap: false });
    return request.count;
  }
}
