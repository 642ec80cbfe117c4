/**
 * Finds the newest stored message with each dedup key.
 *
 * Key: "d", topic id, the dedup key.
 * Value: clock time, queue id, offset + 1 (0 if the message was delayed), entry index, message id.
 */
import { type Duplicate, FIELD, fieldOf } from "@ordomq/protocol";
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
  add(
    topicId: number,
    records: Buffer,
    at: number,
    { timeMs, queueId, offset = -1, entryIndex }: Omit<Original, "messageId">,
  ): void {
    const key = fieldOf(records, at, FIELD.dedupKey);
    if (key === null) return;
    const messageId = fieldOf(records, at, FIELD.messageId) ?? Buffer.alloc(0);
    this.#table.put(pack("d", topicId, key), pack(timeMs, queueId, offset + 1, entryIndex, messageId));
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
