/**
 * Finds the newest stored message with each dedup key.
 *
 * Key: "d", topic id, the dedup key.
 * Value: clock time, queue id, offset + 1 (0 if the message was delayed), entry index, message id.
 */
import { type Duplicate, FIELD, fieldOf } from "@ordomq/protocol";
import { type IndexTable, numberAt, pack } from "./index-table.js";

export interface Original extends Omit<Duplicate, "position"> {
  readonly timeMs: number;
  readonly entryIndex: number;
}

export class DedupIndex {
  readonly #table: IndexTable;

  constructor(table: IndexTable) {
    this.#table = table;
  }

  /** Does nothing for a record without a dedup key. */
  add(
    topicId: number,
    record: Buffer,
    { timeMs, queueId, offset = -1, entryIndex }: Omit<Original, "messageId">,
  ): void {
    const key = fieldOf(record, 0, FIELD.dedupKey);
    if (key === null) return;
    const messageId = fieldOf(record, 0, FIELD.messageId) ?? "";
    this.#table.put(pack("d", topicId, key), pack(timeMs, queueId, offset + 1, entryIndex, messageId));
  }

  async find(topicId: number, keys: readonly Buffer[]): Promise<(Original | null)[]> {
    const values = await this.#table.get(keys.map((key) => pack("d", topicId, key)));
    return values.map((value) => {
      if (value === null) return null;
      const offset = numberAt(value, 2) === 0 ? undefined : numberAt(value, 2) - 1;
      return {
        timeMs: numberAt(value, 0),
        queueId: numberAt(value, 1),
        offset,
        entryIndex: numberAt(value, 3),
        messageId: value.toString("utf8", 24),
      };
    });
  }
}
