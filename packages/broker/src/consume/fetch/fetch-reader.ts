/** Gathers the messages of one fetch from many queues, within the limits of a reply and in the scheduler's turns. */
import {
  compileFilter,
  decodeRecord,
  type FetchedQueue,
  type Filter,
  type HostedTopic,
  type Matcher,
  recordEnd,
  withOwnMemory,
} from "@ordomq/protocol";
import type { BackgroundReads } from "../../leader/background-reads.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { ClientId } from "../../leader/work-scheduler.js";
import type { QueueId } from "../../state/observer.js";
import type { MessageSlice } from "../../storage/batch-reader.js";
import { nullIfDeleted, type ReadLimit, takeFirst } from "../../storage/message-reader.js";
import { positionAt, type QueueRange } from "./queue-range.js";

const KIB = 1024;
/** A reply ends with the batch that takes it past this size. While the leader's memory budget is used up, it is smaller. */
const REPLY_BYTES = { normal: 1024 * KIB, tight: 64 * KIB } as const;
/** The queues share a reply equally, but a read is not worth its cost for less than this. */
const LEAST_READ_BYTES = 16 * KIB;
/** The work of each part of reading, in the scheduler's units. */
const WORK = { read: 50, batch: 2, message: 0.1, byte: 0.0005, filter: 1, filterCharacter: 0.02 } as const;
/** One turn does about this much work, and a reply ends after that much, even if the filter has let nothing through. */
const MAX_WORK = { turn: 1000, reply: 20_000 } as const;

/** A reply ends once it has this much. It can have more, since a batch is read whole. */
export interface PullLimit {
  readonly messages: number;
  readonly bytes: number;
}

export function replyBytes({ memoryIsTight }: LeaderContext["scheduler"], limit: PullLimit): number {
  return Math.min(limit.bytes, memoryIsTight ? REPLY_BYTES.tight : REPLY_BYTES.normal);
}

const NO_LIMIT: PullLimit = { messages: Infinity, bytes: Infinity };

export class FetchReader {
  /** Whether the last `read` has left out a queue that waits for an archive, and why, if that cannot be read. */
  awaited: { readonly problem: string | undefined } | null = null;
  readonly #archives: BackgroundReads;
  readonly #leader: LeaderContext;
  readonly #client: ClientId;
  readonly #matches: Matcher | null;
  readonly #workPerMessage: number;
  readonly #limit: PullLimit;
  #bytes = 0;
  #scanned = 0;
  #matched = 0;
  #work = 0;

  /** Throws if the filter is invalid. */
  constructor(
    leader: LeaderContext,
    client: ClientId,
    archives: BackgroundReads,
    filter: Filter | undefined,
    limit: PullLimit = NO_LIMIT,
  ) {
    const characters = (filter?.tags.length ?? 0) + (filter?.sql.length ?? 0);
    this.#leader = leader;
    this.#client = client;
    this.#archives = archives;
    this.#limit = limit;
    this.#matches = compileFilter(filter);
    this.#workPerMessage = this.#matches === null ? WORK.message : WORK.filter + WORK.filterCharacter * characters;
  }

  /** Reads the ranges in rounds, so that they move through the log together and share the entries that are loaded. */
  async read(topic: string, hosted: HostedTopic, ranges: readonly QueueRange[]): Promise<FetchedQueue[]> {
    const { scheduler } = this.#leader;
    const maxBytes = replyBytes(scheduler, this.#limit);
    const open = new Set(ranges.filter(({ from, to }) => from < to));
    const fetched = new Set(ranges.filter((range) => !open.has(range)).map(({ unread }) => unread));
    const share = Math.max(LEAST_READ_BYTES, maxBytes / open.size);
    this.awaited = null;
    scheduler.hold(this.#client, maxBytes);
    try {
      for (const range of open) {
        if (this.#bytes >= maxBytes || this.#work >= MAX_WORK.reply || this.#matched >= this.#limit.messages) break;
        const { unread: result, from, to } = range;
        const queue = { topic, topicId: hosted.id, queueId: result.queueId };
        const reached = await this.#readOnce(queue, range, Math.min(share, maxBytes - this.#bytes));
        open.delete(range);
        if (reached === null) continue;
        fetched.add(Object.assign(result, positionAt(hosted, queue.queueId, reached)));
        if (from < reached && reached < to) open.add({ unread: result, from: reached, to });
      }
    } finally {
      scheduler.hold(this.#client, -maxBytes);
    }
    return [...fetched];
  }

  /**
   * Returns the offset that it has reached, or null if the queue waits for an archive. If the messages have just expired,
   * the next fetch reports that.
   */
  async #readOnce(queue: QueueId, { unread, from, to }: QueueRange, bytes: number): Promise<number | null> {
    const { scheduler } = this.#leader;
    // While a filter lets too little through, each read is as long as all those before it.
    const wanted = Math.max(this.#limit.messages - this.#matched, this.#scanned);
    const messages = Math.min(to - from, wanted, Math.ceil(MAX_WORK.turn / this.#workPerMessage));
    const slices = await this.#slicesFrom(queue, from, { bytes, messages });
    if (slices === null) return null;
    const taken = slices
      .filter(({ firstOffset }) => firstOffset < from + messages)
      .map((slice) => takeFirst(slice, from + messages - slice.firstOffset));
    const count = taken.reduce((sum, slice) => sum + slice.count, 0);
    const readBytes = taken.reduce((sum, { records }) => sum + records.length, 0);
    const work = WORK.read + WORK.batch * taken.length + this.#workPerMessage * count + WORK.byte * readBytes;
    await scheduler.turn("consume", this.#client, work);
    this.#work += work;
    this.#scanned += count;
    for (const slice of taken.flatMap((each) => this.#matchingRuns(each))) {
      unread.deliveries.push({ ...slice, records: withOwnMemory(slice.records) });
      this.#matched += slice.count;
      this.#bytes += slice.records.length;
    }
    return from + count;
  }

  /** A reply never waits for an archive, which would hold up its other queues, and the other readers too. */
  async #slicesFrom(queue: QueueId, from: number, limit: ReadLimit): Promise<MessageSlice[] | null> {
    const { reader } = this.#leader;
    const read = (): Promise<MessageSlice[]> => reader.read(queue, from, limit);
    if (from >= reader.logStartOf(queue)) return (await read().catch(nullIfDeleted)) ?? [];
    const name = `${queue.topicId}/${queue.queueId}/${from}`;
    const { slices, problem } = this.#archives.poll(name, read);
    if (slices === undefined) this.awaited = { problem: problem ?? this.awaited?.problem };
    else this.#archives.release(name);
    return slices ?? null;
  }

  #matchingRuns(slice: MessageSlice): MessageSlice[] {
    if (this.#matches === null) return [slice];
    const { records, firstOffset } = slice;
    const runs: { readonly first: number; readonly at: number; count: number; endAt: number }[] = [];
    for (let i = 0, at = 0; i < slice.count; i++, at = recordEnd(records, at)) {
      if (!this.#matches(decodeRecord(records, at))) continue;
      const [last, endAt] = [runs.at(-1), recordEnd(records, at)];
      if (last?.endAt === at) Object.assign(last, { count: last.count + 1, endAt });
      else runs.push({ first: i, at, count: 1, endAt });
    }
    return runs.map(({ first, at, count, endAt }) => ({
      ...slice,
      firstOffset: firstOffset + first,
      count,
      records: records.subarray(at, endAt),
    }));
  }
}
