import { asBuffer, type Delivery, type Filter, OrdoError, recordEnd } from "@ordomq/protocol";
import { BackgroundReads } from "../../leader/background-reads.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import { subscriptionKey } from "../../stats.js";
import { FetchReader, type PullLimit } from "../fetch/fetch-reader.js";
import type { Pull } from "./pull-plan.js";

export interface QueueRead {
  readonly deliveries: Delivery[];
  readonly nextOffset: number;
}

/** Reads a topic's queue for a pull, in the way that a fetch does. */
export class QueueReads {
  readonly #leader: LeaderContext;
  readonly #archives: BackgroundReads;

  /** `onArchiveRead` is called when a pull that waits for an archive should look again. */
  constructor(leader: LeaderContext, onArchiveRead: () => void) {
    this.#leader = leader;
    this.#archives = new BackgroundReads(leader.context.clock, onArchiveRead);
  }

  /** Resolves with null while the messages are being read from an archive, and rejects if that has failed. */
  async read(
    { group, topic, queueId }: Pull,
    filter: Filter,
    { from, to }: { readonly from: number; readonly to: number },
    limit: PullLimit,
  ): Promise<QueueRead | null> {
    const { leadership, context } = this.#leader;
    const hosted = leadership.state.topics.get(topic);
    if (hosted === undefined || to > (hosted.queueEnds[queueId] ?? 0)) return { deliveries: [], nextOffset: from };
    const reader = new FetchReader(this.#leader, group, this.#archives, filter, limit);
    const unread = { queueId, deliveries: [], missed: 0, next: undefined, version: 0, end: undefined };
    const [fetched] = await reader.read(topic, hosted, [{ unread, from, to }]);
    if (fetched === undefined && reader.awaited?.problem !== undefined)
      throw new OrdoError("UNAVAILABLE", reader.awaited.problem);
    if (fetched?.next === undefined) return null;
    const read = cutAt(limit, { deliveries: fetched.deliveries, nextOffset: fetched.next.offset });
    const count = read.deliveries.reduce((sum, delivery) => sum + delivery.count, 0);
    if (count > 0) context.stats.delivered.add(subscriptionKey({ group, topic }), count);
    return read;
  }
}

/** A read takes whole batches, so it may have more than the pull has asked for. */
function cutAt(limit: PullLimit, read: QueueRead): QueueRead {
  let [messages, bytes] = [0, 0];
  for (const [i, delivery] of read.deliveries.entries()) {
    const records = asBuffer(delivery.records);
    for (let count = 1, endAt = 0; count <= delivery.count; count++) {
      endAt = recordEnd(records, endAt);
      if (++messages < limit.messages && bytes + endAt < limit.bytes) continue;
      const last = { ...delivery, count, records: records.subarray(0, endAt) };
      return { deliveries: [...read.deliveries.slice(0, i), last], nextOffset: delivery.firstOffset + count };
    }
    bytes += records.length;
  }
  return read;
}
