/**
 * Clients name a message by one number, its physical offset in RocketMQ's commit log. Here each queue has a base, which
 * is a 53-bit hash of the topic and the queue id, and the number is that base plus the message's offset, modulo 2^53.
 * So it takes no look-up to compute, and it is the same on every node. Subtracting a queue's base gives an offset, which
 * lies within the queue only for the queue that was meant.
 */
import { createHash } from "node:crypto";

const MODULUS = 2 ** 53;
/** No queue grows this long. */
const MAX_OFFSET = 2 ** 42;

/** The queue id of delayed and half messages. Their offset is a random number that tells them apart. */
export const SCHEDULED_QUEUE = -1;

export class PhysicalOffsets {
  readonly #high: number;
  readonly #low: number;

  /** The creation id keeps the numbers of a deleted topic from naming messages of its successor. */
  constructor(topic: string, creationId: string = "") {
    const hash = createHash("sha256").update(`${topic}/${creationId}`).digest();
    [this.#high, this.#low] = [hash.readInt32BE(0), hash.readInt32BE(4)];
  }

  of(queueId: number, offset: number): number {
    const room = MODULUS - this.#baseOf(queueId);
    return offset < room ? MODULUS - room + offset : offset - room;
  }

  /** The offset that the number would have in this queue, or null if it cannot be of this queue. */
  offsetIn(queueId: number, physicalOffset: number): number | null {
    if (!Number.isSafeInteger(physicalOffset) || physicalOffset < 0) return null;
    const difference = physicalOffset - this.#baseOf(queueId);
    const offset = difference < 0 ? difference + MODULUS : difference;
    return offset < MAX_OFFSET ? offset : null;
  }

  #baseOf(queueId: number): number {
    return (mix(this.#high + queueId) >>> 11) * 2 ** 32 + (mix(this.#low + queueId) >>> 0);
  }
}

/** The finalizer of MurmurHash3. */
function mix(value: number): number {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return second ^ (second >>> 16);
}
