import { OrderedMap } from "@js-sdsl/ordered-map";
import type { HostedTopic } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { BatchLocation, QueueId } from "../state/observer.js";
import { type Candidate, compareInLog } from "../storage/indexes/lookup-index.js";

/** Finds the oldest messages of a topic, over all its queues, that take it past its limit in bytes. */
export class SizeLimits {
  readonly #leader: LeaderContext;
  /** The last answer for each topic. Held messages stay past it, and must not be walked over again and again. */
  readonly #last = new WeakMap<HostedTopic, { readonly limitBytes: number; readonly starts: number[] }>();

  constructor(leader: LeaderContext) {
    this.#leader = leader;
  }

  /** The offset of each queue from which the topic would be within the limit. */
  async startsWithin(hosted: HostedTopic, limitBytes: number): Promise<readonly number[]> {
    const { reader, scheduler } = this.#leader;
    const last = this.#last.get(hosted);
    const earlier = last?.limitBytes === limitBytes ? last.starts : [];
    const starts = hosted.queueStarts.map((start, queueId) => Math.max(start, earlier[queueId] ?? 0));
    const queueOf = (queueId: number): QueueId => ({ topic: hosted.topic?.name ?? "", topicId: hosted.id, queueId });
    let excess = -limitBytes;
    for (const [queueId, start] of starts.entries()) excess += await reader.bytesFrom(queueOf(queueId), start);
    /** The next batches of each queue, last first, by the place of the oldest. */
    const upcoming = new OrderedMap<Candidate, BatchLocation[]>([], compareInLog);
    const refill = async (queueId: number, rest: BatchLocation[]): Promise<void> => {
      const [queue, offset] = [queueOf(queueId), starts[queueId] ?? 0];
      if (rest.length === 0 && offset < reader.endOf(queue)) {
        const limit = { bytes: Math.max(1, excess / starts.length), messages: Infinity };
        rest.push(...(await reader.batches(queue, offset, limit)).toReversed());
        await scheduler.turn("background", this, rest.length);
      }
      const next = rest.at(-1);
      if (next !== undefined) upcoming.setElement({ entryIndex: next.entryIndex, queueId, offset }, rest);
    };
    for (const queueId of excess > 0 ? starts.keys() : []) await refill(queueId, []);
    for (let oldest = upcoming.front(); oldest !== undefined && excess > 0; oldest = upcoming.front()) {
      const [place, batches] = oldest;
      const { count = 0, bytes = 0 } = batches.pop() ?? {};
      upcoming.eraseElementByKey(place);
      starts[place.queueId] = place.offset + count;
      excess -= bytes;
      await refill(place.queueId, batches);
    }
    this.#last.set(hosted, { limitBytes, starts });
    return starts;
  }
}
