import { LinkedList } from "../linked-list.js";
import type { FrameWriter, QueueSender } from "./queue-sender.js";
import { LARGE_BYTES, REQUEST_OVERHEAD_BYTES, type UnansweredRequests } from "./unanswered-requests.js";

/** No batch goes out while this many bytes are in flight to one broker group's leader. */
const WINDOW_BYTES = 8 * 1024 * 1024;
/** Batches that are not large may always have this many bytes in flight, even if large ones have filled the window. */
const SMALL_RESERVE_BYTES = 256 * 1024;

/** The senders of one session that may have something to send. They take turns to write within the session's window. */
export class ReadySenders {
  readonly #unanswered: UnansweredRequests;
  readonly #senders = new LinkedList<QueueSender>();
  #lastLargeSender: QueueSender | null = null;
  /** How many large batches have gone out since another sender wrote something that is not large. */
  #largeInARow = Infinity;

  constructor(unanswered: UnansweredRequests) {
    this.#unanswered = unanswered;
  }

  get allIdle(): boolean {
    return this.#senders.toArray().every(({ idle }) => idle);
  }

  add(sender: QueueSender): void {
    if (!this.#senders.has(sender.readyLink)) sender.readyLink = this.#senders.add(sender);
  }

  /** Lets the senders write one batch each in turn, until they have no more or the window is full. */
  transmit(writer: FrameWriter): void {
    const held: QueueSender[] = [];
    while (this.#hasRoomForSmall) {
      const sender = this.#senders.shift();
      if (sender === undefined) break;
      const large = sender.nextBytes + REQUEST_OVERHEAD_BYTES >= LARGE_BYTES;
      if (large && !this.#hasRoomForLarge) {
        held.push(sender);
        continue;
      }
      const bytesBefore = this.#unanswered.bytes;
      if (sender.transmit(writer)) this.add(sender);
      if (large) {
        this.#lastLargeSender = sender;
        this.#largeInARow++;
      } else if (sender !== this.#lastLargeSender && this.#unanswered.bytes > bytesBefore) {
        this.#largeInARow = 0;
      }
    }
    // The senders that were held keep their places at the front, so that small batches cannot starve them.
    if (held.length > 0) for (const sender of [...held, ...this.#senders.takeAll()]) this.add(sender);
  }

  get #hasRoomForSmall(): boolean {
    const { bytes, largeBytes } = this.#unanswered;
    return bytes < WINDOW_BYTES || bytes - largeBytes < SMALL_RESERVE_BYTES;
  }

  /**
   * A batch waits for every large one that has gone out before it. So while other queues have small batches to send,
   * large ones go out one at a time, until one of them has been answered with no small batch in the meantime.
   */
  get #hasRoomForLarge(): boolean {
    const { bytes, largeBytes } = this.#unanswered;
    return bytes < WINDOW_BYTES && (largeBytes === 0 || this.#largeInARow > 1);
  }
}
