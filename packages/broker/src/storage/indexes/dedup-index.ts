/**
 * Finds the newest stored message with each dedup key.
 *
 * Key: "d", topic id, the dedup key.
 * Value: clock time, queue id, offset + 1 (0 if the message was delayed), index of the last entry that has the key,
 * message id.
 */
import { asBuffer, type Duplicate, FIELD, fieldOf, type KeptDedupKey } from "@ordomq/protocol";
import { type IndexTable, numberAt, pack } from "./index-table.js";

export interface DedupKey {
  readonly topicId: number;
  readonly key: Buffer;
}

export interface Original extends Omit<Duplicate, "position"> {
  readonly timeMs: number;
  readonly entryIndex: number;
}

export class DedupIndex {
  readonly #table: IndexTable;

  constructor(table: IndexTable) {
    this.#table = table;
  }

  /** Indexes the record that starts at `at`, if it has a dedup key. */
  add(topicId: number, records: Buffer, at: number, place: Omit<Original, "messageId">): void {
    const key = fieldOf(records, at, FIELD.dedupKey);
    if (key !== null) this.#put({ topicId, key }, place, fieldOf(records, at, FIELD.messageId) ?? Buffer.alloc(0));
  }

  /** Points a key at the entry that retention has copied it to. */
  move({ topicId, key, messageId, ...place }: KeptDedupKey, entryIndex: number): void {
    this.#put({ topicId, key: asBuffer(key) }, { ...place, entryIndex }, Buffer.from(messageId));
  }

  /** Pairs each key that is stored with its newest message. */
  async find<Key extends DedupKey>(keys: readonly Key[]): Promise<[Key, Original][]> {
    const values = await this.#table.get(keys.map(({ topicId, key }) => pack("d", topicId, key)));
    const found: [Key, Original][] = [];
    keys.forEach((key, i) => {
      const value = values[i];
      if (value) found.push([key, originalOf(value)]);
    });
    return found;
  }

  /** The originals of up to `limit` of the topic's keys. It sees only what has been flushed. */
  async someOf(topicId: number, limit: number): Promise<Original[]> {
    const pairs = await this.#table.scan(pack("d", topicId), pack("d", topicId + 1), limit);
    return pairs.map(([, value]) => originalOf(value));
  }

  #put({ topicId, key }: DedupKey, place: Omit<Original, "messageId">, messageId: Buffer): void {
    const { timeMs, queueId, offset = -1, entryIndex } = place;
    this.#table.put(pack("d", topicId, key), pack(timeMs, queueId, offset + 1, entryIndex, messageId));
  }
}

function originalOf(value: Buffer): Original {
  return {
    timeMs: numberAt(value, 0),
    queueId: numberAt(value, 1),
    offset: numberAt(value, 2) === 0 ? undefined : numberAt(value, 2) - 1,
    entryIndex: numberAt(value, 3),
    messageId: value.toString("utf8", 24),
  };
}
