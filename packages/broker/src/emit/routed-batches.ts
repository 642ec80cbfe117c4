/**
 * Routes emitted messages to their queues, and cuts them into batches. A leader repeats the round of its predecessor by
 * this code, so what it makes of given messages is part of the log format.
 */
import {
  FIELD,
  fieldOf,
  LIMITS,
  type Placement,
  type QueueAddress,
  queuesOf,
  slotOfKey,
  type Topic,
} from "@ordomq/protocol";

export interface PlacedRecord {
  readonly record: Buffer;
  readonly placement: Omit<Placement, "position"> | undefined;
}

export interface RoutedBatch extends QueueAddress {
  /** The positions of its messages among all that were routed. */
  readonly positions: number[];
  readonly records: Buffer[];
  /** Either empty, or one time for each record. */
  readonly dueAtMs: number[];
  bytes: number;
  dedupKeys: Set<string> | null;
}

/** A queue's batches are in the order of the messages. `rotation` decides where messages that may go anywhere begin. */
export function routeBatches(topic: Topic, messages: readonly PlacedRecord[], rotation: number): RoutedBatch[] {
  const queues = queuesOf(topic);
  const batches: RoutedBatch[] = [];
  const lastOfSlot = new Map<number, RoutedBatch>();
  let turn = rotation;
  messages.forEach(({ record, placement }, position) => {
    const orderKey = fieldOf(record, 0, FIELD.orderKey)?.toString();
    const dedupKey = fieldOf(record, 0, FIELD.dedupKey)?.toString();
    const key = orderKey ?? dedupKey;
    // The topic may have become strict, or have lost the chosen queue, since the message was accepted.
    let slot = orderKey !== undefined && topic.order === "strict" ? -1 : chosenSlot(queues, placement);
    if (slot < 0) slot = key === undefined ? turn++ % queues.length : slotOfKey(key, queues.length);
    let batch = lastOfSlot.get(slot);
    if (batch === undefined || !mayJoin(batch, placement?.dueAtMs !== undefined, dedupKey)) {
      const { brokerName = "", queueId = 0 } = queues[slot] ?? {};
      batch = { brokerName, queueId, positions: [], records: [], dueAtMs: [], bytes: 0, dedupKeys: null };
      batches.push(batch);
      lastOfSlot.set(slot, batch);
    }
    batch.positions.push(position);
    batch.records.push(record);
    batch.bytes += record.length;
    if (placement?.dueAtMs !== undefined) batch.dueAtMs.push(placement.dueAtMs);
    if (dedupKey !== undefined) (batch.dedupKeys ??= new Set()).add(dedupKey);
  });
  return batches;
}

/** Concatenates records. It copies nothing if they lie one after the other in memory, as those of one frame may. */
export function joinRecords(records: readonly Buffer[]): Buffer {
  const [first] = records;
  if (first === undefined) return Buffer.alloc(0);
  let end = first.byteOffset;
  for (const { buffer, byteOffset, length } of records) {
    if (byteOffset !== end || buffer !== first.buffer) return Buffer.concat(records);
    end += length;
  }
  return Buffer.from(first.buffer, first.byteOffset, end - first.byteOffset);
}

function chosenSlot(queues: readonly QueueAddress[], placement: PlacedRecord["placement"]): number {
  if (placement?.queueId === undefined) return -1;
  return queues.findIndex(
    ({ brokerName, queueId }) => queueId === placement.queueId && brokerName === placement.brokerName,
  );
}

function mayJoin({ records, bytes, dueAtMs, dedupKeys }: RoutedBatch, delayed: boolean, dedupKey?: string): boolean {
  if (records.length >= LIMITS.batchMessages || bytes >= LIMITS.batchBytes) return false;
  return delayed === dueAtMs.length > 0 && (dedupKey === undefined || dedupKeys?.has(dedupKey) !== true);
}
