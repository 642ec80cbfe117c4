/**
 * Routes emitted messages to their queues, and cuts them into batches. A leader repeats the round of its predecessor by
 * this code, so what it makes of given messages is part of the log format.
 */
import { FIELD, fieldOf, LIMITS, type Placement, type QueueAddress, slotOfKey, type Topic } from "@ordomq/protocol";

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
  const slots = topic.shards.reduce((sum, { queues }) => sum + queues, 0);
  const batches: RoutedBatch[] = [];
  const lastOfSlot = new Map<number, RoutedBatch>();
  let turn = rotation;
  messages.forEach(({ record, placement }, position) => {
    const orderKey = fieldOf(record, 0, FIELD.orderKey)?.toString();
    const dedupKey = fieldOf(record, 0, FIELD.dedupKey)?.toString();
    const key = orderKey ?? dedupKey;
    // The topic may have become strict, or have lost the chosen queue, since the message was accepted.
    let slot = orderKey !== undefined && topic.order === "strict" ? -1 : chosenSlot(topic, placement);
    if (slot < 0) slot = key === undefined ? turn++ % slots : slotOfKey(key, slots);
    let batch = lastOfSlot.get(slot);
    if (batch === undefined || !mayJoin(batch, placement?.dueAtMs !== undefined, dedupKey)) {
      const { brokerName, queueId } = queueOfSlot(topic, slot);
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

function queueOfSlot({ name, shards }: Topic, slot: number): QueueAddress {
  let queueId = slot;
  for (const { brokerName, queues } of shards) {
    if (queueId < queues) return { brokerName, queueId };
    queueId -= queues;
  }
  throw new Error(`topic ${name} has no write queues`);
}

/** Returns -1 if no queue was chosen, or the topic does not write to it. */
function chosenSlot({ shards }: Topic, placement: PlacedRecord["placement"]): number {
  if (placement?.queueId === undefined) return -1;
  let firstSlot = 0;
  for (const { brokerName, queues } of shards) {
    if (brokerName === placement.brokerName) return placement.queueId < queues ? firstSlot + placement.queueId : -1;
    firstSlot += queues;
  }
  return -1;
}

function mayJoin({ records, bytes, dueAtMs, dedupKeys }: RoutedBatch, delayed: boolean, dedupKey?: string): boolean {
  if (records.length >= LIMITS.batchMessages || bytes >= LIMITS.batchBytes) return false;
  return delayed === dueAtMs.length > 0 && (dedupKey === undefined || dedupKeys?.has(dedupKey) !== true);
}
