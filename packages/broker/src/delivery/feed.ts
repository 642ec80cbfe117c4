import type { Slice } from "./queue-reader.js";

/** One lease on one stream: how far the queue has been sent, and how much of that is still unacknowledged. */
export class Feed {
  readonly epoch: number;
  phase: "delivering" | "revoked" | "released" = "delivering";
  #nextOffset: number;
  #ackedOffset: number;
  #unackedBytes = 0;
  readonly #unacked: { readonly endOffset: number; readonly bytes: number }[] = [];

  constructor(epoch: number, offset: number) {
    this.epoch = epoch;
    this.#nextOffset = this.#ackedOffset = offset;
  }

  get nextOffset(): number {
    return this.#nextOffset;
  }

  get unackedBytes(): number {
    return this.#unackedBytes;
  }

  get unackedMessages(): number {
    return this.#nextOffset - this.#ackedOffset;
  }

  sent({ firstOffset, count, records }: Slice): void {
    this.#nextOffset = firstOffset + count;
    this.#unacked.push({ endOffset: this.#nextOffset, bytes: records.length });
    this.#unackedBytes += records.length;
  }

  /** A consumer that comes back from an earlier leader can be ahead of what this one has sent. */
  acked(offset: number): void {
    this.#ackedOffset = Math.max(this.#ackedOffset, offset);
    this.#nextOffset = Math.max(this.#nextOffset, offset);
    while (this.#unacked[0] !== undefined && this.#unacked[0].endOffset <= offset) {
      this.#unackedBytes -= this.#unacked[0].bytes;
      this.#unacked.shift();
    }
  }
}
