/**
 * Finds the batches that may hold a message id or a look-up key. The caller checks their records.
 *
 * Key: "i" or "k", topic id, the search term's length, the search term, clock time, entry index.
 * Value: the queue id and first offset of one or more batches.
 *
 * The search term of an id leaves out its last two characters. Clients generate consecutive ids, so many messages share
 * a search term. All its batches between two flushes go into one record, under the time and entry of the last.
 */
import { FIELD, recordEnd, visitFields } from "@ordomq/protocol";
import type { BatchLocation, QueueId } from "../../state/observer.js";
import { type IndexTable, MAX_U48, numberAt, pack, packNumbers } from "./index-table.js";

const ID_TAIL_BYTES = 2;
const MAX_TERM_BYTES = 128;
const RECORDS_PER_SCAN = 256;

export interface Candidate {
  readonly queueId: number;
  readonly offset: number;
  /** In a search by id, this may be a later entry than the batch's. */
  readonly entryIndex: number;
}

export interface TimedCandidate extends Candidate {
  readonly timeMs: number;
}

/** Orders batches or messages by entry. Within an entry, only those of one queue have an order that matters. */
export function compareInLog(a: Candidate, b: Candidate): number {
  return a.entryIndex - b.entryIndex || a.queueId - b.queueId || a.offset - b.offset;
}

/** Takes the order key at this range of the batch's records. */
type OnOrderKey = (queue: QueueId, batch: BatchLocation, records: Buffer, from: number, to: number) => void;

/** The batches that have had ids with one search term since the last flush. */
interface Postings {
  readonly topicId: number;
  readonly term: Buffer;
  /** The queue id and first offset of each batch. */
  readonly numbers: number[];
  last: BatchLocation;
}

export class LookupIndex {
  readonly #table: IndexTable;
  readonly #onOrderKey: OnOrderKey;
  /** By topic id and search term. */
  readonly #unwrittenIds = new Map<string, Postings>();
  /** The postings of the last id, which the next id most likely shares. */
  #current: Postings | null = null;

  /** `onOrderKey` saves the index of order keys a pass of its own over the records. */
  constructor(table: IndexTable, onOrderKey: OnOrderKey) {
    this.#onOrderKey = onOrderKey;
    this.#table = table;
  }

  get unwrittenIds(): number {
    return this.#unwrittenIds.size;
  }

  /** Indexes a batch. Returns whether any record has a dedup key, which saves the caller a pass over them. */
  add(queue: QueueId, batch: BatchLocation, records: Buffer): boolean {
    let dedupKeys = false;
    let candidate: Buffer | undefined;
    const visit = (type: number, from: number, to: number): void => {
      if (type === FIELD.messageId) {
        this.#addId(queue, batch, records, from, Math.max(from, to - ID_TAIL_BYTES));
      } else if (type === FIELD.orderKey) {
        this.#onOrderKey(queue, batch, records, from, to);
      } else if (type === FIELD.key) {
        const term = records.subarray(from, Math.min(to, from + MAX_TERM_BYTES));
        const key = pack("k", queue.topicId, to - from, term, batch.timeMs, batch.entryIndex);
        // Batches of one entry share a time and an entry index, so they share the record too.
        this.#table.append(key, (candidate ??= pack(queue.queueId, batch.offset)));
      } else if (type === FIELD.dedupKey) {
        dedupKeys = true;
      }
    };
    for (let at = 0; at < records.length; at = recordEnd(records, at)) visitFields(records, at, visit);
    return dedupKeys;
  }

  /** Puts the ids that were added since the last call into the table. Call it just before the table is flushed. */
  putIds(): void {
    for (const { topicId, term, numbers, last } of this.#unwrittenIds.values())
      this.#table.put(pack(prefixOf("i", topicId, term), last.timeMs, last.entryIndex), packNumbers(numbers));
    this.clear();
  }

  clear(): void {
    this.#unwrittenIds.clear();
    this.#current = null;
  }

  withId(topicId: number, messageId: string): AsyncIterable<Candidate> {
    return this.#candidates(prefixOf("i", topicId, Buffer.from(messageId).subarray(0, -ID_TAIL_BYTES)), 0, 0, MAX_U48);
  }

  /** The candidates that were stored from `fromMs` through `toMs`, oldest first. At `fromMs`, they begin at `fromIndex`. */
  withKey(
    topicId: number,
    key: string,
    fromMs: number,
    fromIndex: number,
    toMs: number,
  ): AsyncIterable<TimedCandidate> {
    return this.#candidates(
      prefixOf("k", topicId, Buffer.from(key)),
      Math.min(fromMs, MAX_U48),
      Math.min(fromIndex, MAX_U48),
      Math.min(toMs, MAX_U48),
    );
  }

  #addId({ topicId, queueId }: QueueId, batch: BatchLocation, records: Buffer, from: number, to: number): void {
    let postings = this.#current;
    if (postings?.topicId !== topicId || !equals(postings.term, records, from, to)) {
      const name = `${topicId}/${records.toString("latin1", from, to)}`;
      postings = this.#current = this.#unwrittenIds.get(name) ?? null;
      if (postings === null) {
        const term = Buffer.from(records.subarray(from, to));
        this.#current = { topicId, term, numbers: [queueId, batch.offset], last: batch };
        return void this.#unwrittenIds.set(name, this.#current);
      }
    }
    if (postings.last === batch) return;
    postings.last = batch;
    postings.numbers.push(queueId, batch.offset);
  }

  async *#candidates(prefix: Buffer, fromMs: number, fromIndex: number, toMs: number): AsyncIterable<TimedCandidate> {
    const end = pack(prefix, toMs, MAX_U48);
    for (let from: Buffer | null = pack(prefix, fromMs, fromIndex); from !== null;) {
      const pairs = await this.#table.scan(from, end, RECORDS_PER_SCAN);
      for (const [key, value] of pairs) {
        const [timeMs, entryIndex] = [numberAt(key.subarray(-12), 0), numberAt(key.subarray(-6), 0)];
        const candidates: TimedCandidate[] = [];
        for (let i = 0; 6 * i < value.length; i += 2)
          candidates.push({ queueId: numberAt(value, i), offset: numberAt(value, i + 1), entryIndex, timeMs });
        yield* candidates.toSorted(compareInLog);
      }
      const [lastKey] = pairs[RECORDS_PER_SCAN - 1] ?? [];
      from = lastKey === undefined ? null : pack(lastKey, 0);
    }
  }
}

function prefixOf(letter: "i" | "k", topicId: number, term: Buffer): Buffer {
  return pack(letter, topicId, term.length, term.subarray(0, MAX_TERM_BYTES));
}

/** For a few bytes, this is quicker than a call into Buffer's native code. */
function equals(term: Buffer, bytes: Buffer, from: number, to: number): boolean {
  if (term.length !== to - from) return false;
  for (let i = term.length - 1; i >= 0; i--) if (term[i] !== bytes[from + i]) return false;
  return true;
}
