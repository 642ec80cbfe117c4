import { LinkedList } from "../linked-list.js";
import type { InFlightMessage } from "./in-flight-message.js";

/**
 * The messages of one queue that the application has and that are still valid. Every message passes through here, and
 * only a repeated delivery looks one up. So they are in a list, and a set of their offsets is built on demand.
 */
export class TakenMessages {
  readonly #messages = new LinkedList<InFlightMessage>();
  /** No message has this offset or a higher one. */
  #endOffset = 0;
  #offsets: Set<number> | null = null;

  get size(): number {
    return this.#messages.size;
  }

  has(offset: number): boolean {
    if (offset >= this.#endOffset) return false;
    this.#offsets ??= new Set(this.toArray().map((inFlight) => inFlight.offset));
    return this.#offsets.has(offset);
  }

  add(inFlight: InFlightMessage): void {
    inFlight.takenLink = this.#messages.add(inFlight);
    this.#endOffset = Math.max(this.#endOffset, inFlight.offset + 1);
    this.#offsets?.add(inFlight.offset);
  }

  delete(inFlight: InFlightMessage): void {
    if (this.#messages.delete(inFlight.takenLink)) this.#offsets?.delete(inFlight.offset);
    if (this.size > 0) return;
    this.#endOffset = 0;
    this.#offsets = null;
  }

  toArray(): InFlightMessage[] {
    return this.#messages.toArray();
  }
}
