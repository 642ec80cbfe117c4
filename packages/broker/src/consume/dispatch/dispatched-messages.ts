/** The number of classes that keys are hashed into, to bound a key's load without a record for each key. */
const BUCKETS = 64;

/** The limits of one queue's window. */
export interface QueueWindow {
  readonly queueMessages: number;
  readonly queueBytes: number;
}

/**
 * The messages of one queue that its owner has, and has not acknowledged. A leader may track millions of these, so they
 * are numbers in parallel arrays, sorted by offset, and there is no object for a message or a key.
 */
export class DispatchedMessages {
  readonly #offsets: number[] = [];
  readonly #sizes: number[] = [];
  /** Null unless the queue is ordered by key. */
  readonly #keyHashes: number[] | null;
  /** The totals of the keys in each bucket. They exist from when `shareOf` first needs them until no message is left. */
  #buckets: { readonly messages: number[]; readonly bytes: number[] } | null = null;
  #bytes = 0;
  #cap = Infinity;
  #cappedBytes = 0;

  constructor(byKey: boolean) {
    this.#keyHashes = byKey ? [] : null;
  }

  get count(): number {
    return this.#offsets.length;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** The total size, if no message counts for more than `cap`. It takes constant time while `cap` stays the same. */
  bytesCappedAt(cap: number): number {
    if (cap !== this.#cap) this.#cappedBytes = this.#sizes.reduce((sum, bytes) => sum + Math.min(cap, bytes), 0);
    this.#cap = cap;
    return this.#cappedBytes;
  }

  has(offset: number): boolean {
    const index = this.#indexOf(offset);
    return index < this.count && this.#offsets[index] === offset;
  }

  /** The offset must not be present. */
  add(offset: number, bytes: number, keyHash: number): void {
    const index = this.#indexOf(offset);
    insert(this.#offsets, index, offset);
    insert(this.#sizes, index, bytes);
    if (this.#keyHashes !== null) insert(this.#keyHashes, index, keyHash);
    this.#tally(index, 1);
  }

  /** Removes the messages with `from <= offset < to`, and calls `onRemoved` for each. */
  remove(from: number, to: number, onRemoved?: (keyHash: number, bytes: number) => void): void {
    const first = this.#indexOf(from);
    const end = this.#indexOf(to);
    if (first >= end) return;
    for (let index = first; index < end; index++) {
      this.#tally(index, -1);
      onRemoved?.(this.#keyHashes?.[index] ?? 0, this.#sizes[index] ?? 0);
    }
    this.#offsets.splice(first, end - first);
    this.#sizes.splice(first, end - first);
    this.#keyHashes?.splice(first, end - first);
    if (this.count === 0) this.#buckets = null;
  }

  /** The offsets from `from` on, highest first. In a queue that is ordered by key, these are only the key's. */
  offsetsFrom(from: number, keyHash: number): number[] {
    const offsets: number[] = [];
    for (let index = this.count - 1, first = this.#indexOf(from); index >= first; index--) {
      if (this.#keyHashes === null || this.#keyHashes[index] === keyHash) offsets.push(this.#offsets[index] ?? 0);
    }
    return offsets;
  }

  /**
   * The fraction of the window that a key's messages take, by count or by size, whichever is more. A fraction below
   * `threshold` may be reported as 0, which usually saves counting the key's messages.
   */
  shareOf(keyHash: number, window: QueueWindow, threshold: number): number {
    const keyHashes = this.#keyHashes;
    if (keyHashes === null || fractionOf(window, this.count, this.#bytes) < threshold) return 0;
    const buckets = (this.#buckets ??= this.#countBuckets(keyHashes));
    const bucket = keyHash % BUCKETS;
    if (fractionOf(window, buckets.messages[bucket] ?? 0, buckets.bytes[bucket] ?? 0) < threshold) return 0;
    let messages = 0;
    let bytes = 0;
    for (let index = 0; index < keyHashes.length; index++) {
      if (keyHashes[index] !== keyHash) continue;
      messages++;
      bytes += this.#sizes[index] ?? 0;
    }
    return fractionOf(window, messages, bytes);
  }

  #countBuckets(keyHashes: readonly number[]): { messages: number[]; bytes: number[] } {
    const buckets = { messages: Array<number>(BUCKETS).fill(0), bytes: Array<number>(BUCKETS).fill(0) };
    keyHashes.forEach((keyHash, index) => {
      addAt(buckets.messages, keyHash % BUCKETS, 1);
      addAt(buckets.bytes, keyHash % BUCKETS, this.#sizes[index] ?? 0);
    });
    return buckets;
  }

  /** Adds the message at this index to the totals, or subtracts it. */
  #tally(index: number, sign: 1 | -1): void {
    const bytes = this.#sizes[index] ?? 0;
    this.#bytes += sign * bytes;
    this.#cappedBytes += sign * Math.min(this.#cap, bytes);
    if (this.#buckets === null) return;
    const bucket = (this.#keyHashes?.[index] ?? 0) % BUCKETS;
    addAt(this.#buckets.messages, bucket, sign);
    addAt(this.#buckets.bytes, bucket, sign * bytes);
  }

  /** The index of the first message at or after the offset. */
  #indexOf(offset: number): number {
    const offsets = this.#offsets;
    let high = offsets.length;
    if (high === 0 || (offsets[high - 1] ?? 0) < offset) return high;
    let low = 0;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((offsets[middle] ?? 0) < offset) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

function fractionOf({ queueMessages, queueBytes }: QueueWindow, messages: number, bytes: number): number {
  return Math.max(messages / queueMessages, bytes / queueBytes);
}

/** Nearly every message goes to the end, where `push` is several times as fast as `splice`. */
function insert(numbers: number[], index: number, value: number): void {
  if (index === numbers.length) numbers.push(value);
  else numbers.splice(index, 0, value);
}

function addAt(numbers: number[], index: number, value: number): void {
  numbers[index] = (numbers[index] ?? 0) + value;
}
