/** Reads the batches that the queue index points at, out of their log entries, and checks them against the index. */
import { deadLetterTopic, type Delivery, type Origin, OrdoError } from "@ordomq/protocol";
import type { Entry, LogIndex } from "@ordomq/raft";
import type { Change } from "../state/command.js";
import { decodeEntry, recordsAt } from "../state/entry-data.js";
import type { BatchLocation, QueueId } from "../state/observer.js";
import { type CommittedLog, EntryCache } from "./entry-cache.js";
import { IndexCorrupted } from "./indexes/index-store.js";

/** One call reads the disk for at most this many batches that have an entry each. */
const MAX_SINGLE_READS = 128;
/**
 * Of shared entries, one call reads a few batches, and any others within this many entries. So the readers of many queues
 * stay together in a stretch of the log. The cache must hold three such stretches of full entries, or a reader that is one
 * stretch behind finds its entries gone, loads them again, and never catches up.
 */
const SHARED_READS = { batches: 3, entries: 8 } as const;
/**
 * Batches are dense if this many in a row lie near the start of their entries and within this many entries, or else
 * seem to lie within this much of the log.
 */
const DENSE = { batches: 4, entries: 128, entryBytes: 16 * 1024, logBytes: 128 * 1024 } as const;

/** Consecutive messages of a queue, as the producer encoded them. */
export interface MessageSlice extends Delivery {
  readonly records: Buffer;
}

export class BatchReader {
  readonly #cache: EntryCache;

  constructor(log: CommittedLog) {
    this.#cache = new EntryCache(log);
  }

  isCached({ entryIndex }: BatchLocation): boolean {
    return this.#cache.peek(entryIndex) !== null;
  }

  /** The leading batches that are in memory. */
  readCached(queue: QueueId, batches: readonly BatchLocation[]): MessageSlice[] {
    const slices: MessageSlice[] = [];
    for (const batch of batches) {
      const entry = this.#cache.use(batch.entryIndex);
      const slice = entry === null ? null : sliceIn(entry, queue, batch);
      if (slice === null) break;
      slices.push(slice);
    }
    return slices;
  }

  /** Reads the first of the batches, and those after it that are cheap to read with it. */
  async read(queue: QueueId, batches: readonly BatchLocation[]): Promise<MessageSlice[]> {
    let slices = this.readCached(queue, batches);
    const [first, last] = [batches[0], batches.at(-1)];
    if (slices.length === 0 && first !== undefined && last !== undefined && areDense(batches)) {
      await this.#cache.loadFrom(first.entryIndex, last.entryIndex);
      slices = this.readCached(queue, batches);
    }
    if (slices.length > 0) return slices;
    const endIndex = (first?.entryIndex ?? 0) + SHARED_READS.entries;
    const end = batches.findIndex(
      ({ entryIndex, position }, i) =>
        i >= MAX_SINGLE_READS || (position > 0 && i >= SHARED_READS.batches && entryIndex >= endIndex),
    );
    return Promise.all(batches.slice(0, end < 0 ? Infinity : end).map((batch) => this.#readBatch(queue, batch)));
  }

  /** The records and the time of an entry that holds a single operation. */
  async readSingle(index: LogIndex): Promise<{ records: Buffer; timeMs: number }> {
    const { operations, timeMs } = decodeEntry(commandAt(index, await this.#cache.read(index)).data);
    return { records: operations[0]?.records ?? Buffer.alloc(0), timeMs };
  }

  async #readBatch(queue: QueueId, batch: BatchLocation): Promise<MessageSlice> {
    const { entryIndex: index, position } = batch;
    const cached = this.isCached(batch);
    const loads = !cached && this.#cache.countRead(index);
    const records = cached || loads || position === 0 ? null : await this.#cache.readRecords(batch);
    if (records !== null) return sliceOf(batch, records);
    // If the records failed their checksum, the entry's own checksum shows whether the log or the index is corrupt.
    const entry = commandAt(index, await (loads ? this.#cache.load(index) : this.#cache.read(index)));
    const slice = sliceIn(entry, queue, batch);
    if (slice === null) throw new IndexCorrupted(`entry ${index} is not what the index of ${queue.topic} says`);
    return slice;
  }
}

export function beingRepaired(): OrdoError {
  return new OrdoError("UNAVAILABLE", "this node is repairing its store");
}

/** Whether the batches seem to lie in small entries close together, so that one read of the log gets many of them. */
function areDense(batches: readonly BatchLocation[]): boolean {
  const span = (batches[DENSE.batches - 1]?.entryIndex ?? Infinity) - (batches[0]?.entryIndex ?? 0);
  const entryBytes = Math.max(...batches.slice(0, DENSE.batches).map(({ position, bytes }) => position + bytes));
  return span <= DENSE.entries && (entryBytes < DENSE.entryBytes || (span + 1) * entryBytes <= DENSE.logBytes);
}

function commandAt(index: LogIndex, entries: readonly Entry[] | null): Entry {
  if (entries === null) throw beingRepaired();
  const [entry] = entries;
  if (entry?.kind !== "command") throw new IndexCorrupted(`the index points at entry ${index}, which holds no message`);
  return entry;
}

/** Returns null if the entry does not hold that batch. */
function sliceIn({ kind, data }: Entry, queue: QueueId, batch: BatchLocation): MessageSlice | null {
  if (kind !== "command") return null;
  if (batch.position > 0) {
    const records = recordsAt(data, batch, batch.bytes);
    return records && sliceOf(batch, records);
  }
  const [operation] = decodeEntry(data).operations;
  if (operation?.records.length !== batch.bytes) return null;
  const { change, records } = operation;
  if (contentOf(change) !== `${queue.topic}/${queue.queueId}/${batch.count}`) return null;
  return sliceOf(batch, records, change.$case === "deadLetter" ? change.value.origin : undefined);
}

/** Only the state knows the generation, so `MessageReader` sets it. */
export function sliceOf({ offset, count, timeMs }: BatchLocation, records: Buffer, origin?: Origin): MessageSlice {
  return {
    firstOffset: offset,
    count,
    storedAtMs: timeMs,
    records,
    attempt: 0,
    origin,
    generation: 0,
    redriven: false,
  };
}

/** The topic and queue that a command adds to, and how many messages. */
function contentOf(change: Change): string | null {
  if (change.$case === "deadLetter") return `${deadLetterTopic(change.value.group)}/0/1`;
  if (change.$case === "releaseScheduled")
    return `${change.value.topic}/${change.value.queueId}/${change.value.scheduled.length}`;
  if (change.$case !== "storeBatch" || change.value.dueAtMs.length > 0) return null;
  const { topic, queueId, count, duplicates } = change.value;
  return `${topic}/${queueId}/${count - duplicates.length}`;
}
