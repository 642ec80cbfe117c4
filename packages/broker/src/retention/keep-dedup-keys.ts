/** Copies the dedup keys that are still in force out of entries that are about to be deleted, to the end of the log. */
import { asBuffer, FIELD, fieldOf, type KeptDedupKey, recordEnd } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import {
  dedupLocksOf,
  dedupWindowOf,
  findKeysInForce,
  hasAutomaticKey,
  isWithinWindow,
  windowStartOf,
} from "../leader/dedup-keys.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { QueueId, StateEvent } from "../state/observer.js";
import type { DedupKey } from "../storage/indexes/dedup-index.js";
import { chunksToKeep } from "./chunks-to-keep.js";

/** About what a key takes in an entry besides its topic's name and its own bytes. Most of it is the message id. */
const KEY_OVERHEAD_BYTES = 64;

/** A dedup key as a log entry has it. */
export interface LoggedKey extends DedupKey {
  readonly topic: string;
  readonly entryIndex: LogIndex;
  readonly automatic: boolean;
}

/** The dedup keys that an event of this entry has put into the index, as far as their windows still last. */
export function dedupKeysOf(leader: LeaderContext, entryIndex: LogIndex, event: StateEvent): LoggedKey[] {
  const lasts = (timeMs: number, automatic: boolean): boolean =>
    isWithinWindow(leader, { entryIndex, timeMs }, dedupWindowOf(leader, automatic));
  const keysIn = ({ topic, topicId }: QueueId, records: Buffer, timeMs: number): LoggedKey[] => {
    const keys: LoggedKey[] = [];
    if (!lasts(timeMs, false)) return keys;
    for (let at = 0; at < records.length; at = recordEnd(records, at)) {
      const key = fieldOf(records, at, FIELD.dedupKey);
      if (key === null) continue;
      const automatic = hasAutomaticKey(records, at);
      if (lasts(timeMs, automatic)) keys.push({ topic, topicId, key, entryIndex, automatic });
    }
    return keys;
  };
  if (event.kind === "stored" && event.fresh) return keysIn(event.queue, event.records, event.batch.timeMs);
  if (event.kind === "scheduled" || event.kind === "copied")
    return keysIn(event.scheduled, event.record, event.scheduled.storedAtMs ?? event.timeMs);
  return (event.kind === "dedupKeysKept" ? event.keys : [])
    .filter(({ timeMs, automatic }) => lasts(timeMs, automatic))
    .map(({ topic, topicId, key, automatic }) => ({ topic, topicId, key: asBuffer(key), entryIndex, automatic }));
}

/**
 * Appends a copy of each key that the index still has at its entry, and returns their total size. Pending delayed
 * messages must have been copied first. They take their keys along, and so no key is copied as its message is cancelled.
 */
export async function keepDedupKeys(
  leader: LeaderContext,
  logged: readonly LoggedKey[],
  dryRun: boolean,
): Promise<number> {
  const { leadership, locks } = leader;
  let keptBytes = 0;
  for await (const some of chunksToKeep(leader, logged, sizeOf)) {
    const unlock = await locks.acquire(some.map(({ topic, key }) => dedupLocksOf(topic)(key)));
    try {
      const keys = (await findKeysInForce(leader, some))
        .filter(([{ entryIndex }, original]) => original.entryIndex === entryIndex)
        .map(([{ topic, topicId, key, automatic }, original]): KeptDedupKey => {
          const { messageId, queueId, offset } = original;
          return {
            topic,
            topicId,
            key,
            automatic,
            messageId,
            queueId,
            offset,
            timeMs: windowStartOf(leader, original),
          };
        });
      if (keys.length > 0 && !dryRun) await leadership.commit({ $case: "keepDedupKeys", value: { keys } });
      for (const key of keys) keptBytes += sizeOf(key);
    } finally {
      unlock();
    }
  }
  return keptBytes;
}

function sizeOf({ topic, key }: Pick<KeptDedupKey, "topic" | "key">): number {
  return topic.length + key.length + KEY_OVERHEAD_BYTES;
}
