/**
 * Finds the log entries that hold a queue's offsets, like RocketMQ's ConsumeQueue but with one record for each batch.
 *
 * Key: "q", topic id, queue id, the batch's last offset, so that a scan from any offset starts at the batch that holds
 * it.
 * Value: count, bytes, entry index, clock time.
 */
import type { QueueId, Run } from "../state/observer.js";
import { IndexDamaged, type Pair } from "./index-store.js";
import { MAX_U48, numberAt, pack, type Table } from "./table.js";

const REMEMBERED_SCANS = 64;

export class QueueIndex {
  readonly #table: Table;
  /** Batches are served from these two maps until the store has them. */
  #unwritten = new Map<string, Run[]>();
  #writing = new Map<string, Run[]>();
  /** The last scan of each of a few queues. A reader takes a few batches at a time, and comes back for the next. */
  #scanned = new Map<string, Run[]>();

  constructor(table: Table) {
    this.#table = table;
  }

  add(queue: QueueId, run: Run): void {
    const { offset, count, bytes, entryIndex, timeMs } = run;
    this.#table.put(keyOf(queue, offset + count - 1), pack(count, bytes, entryIndex, timeMs));
    const recent = this.#unwritten.get(nameOf(queue));
    if (recent === undefined) this.#unwritten.set(nameOf(queue), [run]);
    else recent.push(run);
  }

  /** `flush` must write every batch that has been added. Calls must not overlap. */
  async during(flush: () => Promise<void>): Promise<void> {
    this.#writing = this.#unwritten;
    this.#unwritten = new Map();
    await flush();
    this.#writing = new Map();
  }

  forget(): void {
    this.#unwritten = new Map();
    this.#writing = new Map();
    this.#scanned = new Map();
  }

  /** Consecutive batches, the first of which holds `offset`. The queue must reach that far. */
  async runsFrom(queue: QueueId, offset: number, limit: number): Promise<Run[]> {
    const name = nameOf(queue);
    const scanned = this.#scanned;
    for (const known of [this.#unwritten, this.#writing, scanned]) {
      const runs = known.get(name) ?? [];
      const first = runs.findLastIndex((run) => run.offset <= offset && offset < run.offset + run.count);
      if (first >= 0) return runs.slice(first, first + limit);
    }
    const runs = (await this.#table.scan(keyOf(queue, offset), keyOf(queue, MAX_U48), limit)).map(decodeRun);
    let next = runs[0]?.offset ?? Infinity;
    if (next > offset || !runs.every((run) => (next += run.count) === run.offset + run.count)) {
      throw new IndexDamaged(`the index of ${queue.topic} queue ${queue.queueId} has a gap from offset ${offset} on`);
    }
    scanned.delete(name);
    if (runs.length > 1) scanned.set(name, runs);
    const [oldest = ""] = scanned.keys();
    if (scanned.size > REMEMBERED_SCANS) scanned.delete(oldest);
    return runs;
  }

  /**
   * Searches for the first offset from `start` on whose batch passes the test, or else returns `end`. Every later batch
   * must pass too.
   */
  async firstOffset(queue: QueueId, lateEnough: (run: Run) => boolean, start: number, end: number): Promise<number> {
    let low = start;
    for (let high = end; low < high;) {
      const [run] = await this.runsFrom(queue, Math.floor((low + high) / 2), 1);
      if (run === undefined) break;
      if (lateEnough(run)) high = run.offset;
      else low = run.offset + run.count;
    }
    return low;
  }
}

function nameOf({ topicId, queueId }: QueueId): string {
  return `${topicId}/${queueId}`;
}

function keyOf({ topicId, queueId }: QueueId, offset: number): Buffer {
  return pack("q", topicId, queueId, offset);
}

function decodeRun([key, value]: Pair): Run {
  const count = numberAt(value, 0);
  const offset = numberAt(key.subarray(1), 2) - count + 1;
  return { offset, count, bytes: numberAt(value, 1), entryIndex: numberAt(value, 2), timeMs: numberAt(value, 3) };
}
