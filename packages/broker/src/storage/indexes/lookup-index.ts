/**
 * Finds the batches that may hold a message id or a look-up key. The caller checks their records.
 *
 * Key: "i" or "k", topic id, the search term's length, the search term, clock time, entry index.
 * Value: queue id, the batch's first offset.
 *
 * The search term of an id leaves out its last two characters. Clients generate consecutive ids, so a batch needs only
 * a few index records rather than one for each message.
 */
import { FIELD, recordEnd, visitFields } from "@ordomq/protocol";
import type { BatchLocation, QueueId } from "../../state/observer.js";
import { type IndexTable, MAX_U48, numberAt, pack } from "./index-table.js";

const ID_TAIL_BYTES = 2;
const MAX_TERM_BYTES = 128;
const BATCHES_PER_SCAN = 256;

export interface Candidate {
  readonly queueId: number;
  readonly offset: number;
}

export class LookupIndex {
  readonly #table: IndexTable;

  constructor(table: IndexTable) {
    this.#table = table;
  }

  /** Indexes a batch. Returns whether any record has a dedup key, which saves the caller a pass over them. */
  add({ topicId, queueId }: QueueId, { offset, entryIndex, timeMs }: BatchLocation, records: Buffer): boolean {
    const value = pack(queueId, offset);
    const put = (letter: string, from: number, to: number): void =>
      this.#table.put(pack(prefixOf(letter, topicId, records.subarray(from, to)), timeMs, entryIndex), value);
    const last = { from: 0, length: -1 };
    let dedupKeys = false;
    const visit = (type: number, from: number, to: number): void => {
      if (type === FIELD.key) put("k", from, to);
      else if (type === FIELD.dedupKey) dedupKeys = true;
      else if (type === FIELD.messageId) {
        const length = Math.max(0, to - from - ID_TAIL_BYTES);
        if (length !== last.length || !repeats(records, last.from, from, length)) put("i", from, from + length);
        last.from = from;
        last.length = length;
      }
    };
    for (let at = 0; at < records.length; at = recordEnd(records, at)) visitFields(records, at, visit);
    return dedupKeys;
  }

  withId(topicId: number, messageId: string): AsyncIterable<Candidate> {
    return this.#candidates(prefixOf("i", topicId, Buffer.from(messageId).subarray(0, -ID_TAIL_BYTES)), 0, MAX_U48);
  }

  /** The candidates that were stored from `fromMs` through `toMs`, oldest first. */
  withKey(topicId: number, key: string, fromMs: number, toMs: number): AsyncIterable<Candidate> {
    return this.#candidates(
      prefixOf("k", topicId, Buffer.from(key)),
      Math.min(fromMs, MAX_U48),
      Math.min(toMs, MAX_U48),
    );
  }

  async *#candidates(prefix: Buffer, fromMs: number, toMs: number): AsyncIterable<Candidate> {
    const end = pack(prefix, toMs, MAX_U48);
    for (let from: Buffer | null = pack(prefix, fromMs); from !== null;) {
      const pairs = await this.#table.scan(from, end, BATCHES_PER_SCAN);
      for (const [, value] of pairs) yield { queueId: numberAt(value, 0), offset: numberAt(value, 1) };
      const [lastKey] = pairs[BATCHES_PER_SCAN - 1] ?? [];
      from = lastKey === undefined ? null : pack(lastKey, 0);
    }
  }
}

function prefixOf(letter: string, topicId: number, term: Buffer): Buffer {
  return pack(letter, topicId, term.length, term.subarray(0, MAX_TERM_BYTES));
}

/** For a few bytes, this is quicker than a call into Buffer's native code. */
function repeats(bytes: Buffer, earlier: number, at: number, length: number): boolean {
  for (let i = length - 1; i >= 0; i--) if (bytes[earlier + i] !== bytes[at + i]) return false;
  return true;
}
