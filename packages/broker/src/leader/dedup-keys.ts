/** Says which dedup keys are in force. Sends and retention must agree on that, and on the locks of the keys. */
import { FIELD, fieldOf, type HostedTopic, type QueueMapVersion } from "@ordomq/protocol";
import CRC32 from "crc-32";
import type { DedupKey, Original } from "../storage/indexes/dedup-index.js";
import type { LockName } from "./keyed-mutex.js";
import type { LeaderContext } from "./leader-context.js";

/** The dedup key of a RocketMQ client's message only covers that client's own retries, which end long before this. */
const CLIENT_RETRIES_MS = 300_000;
/** A topic with at least this many keys in the index is taken to have one in force. */
const MAX_SURVEYED_KEYS = 4096;

/** A key is locked by its hash, which costs far less than a string. Keys with the same hash only wait for each other. */
export function dedupLocksOf(topic: string): (key: Buffer) => LockName {
  const topicHash = CRC32.bstr(topic);
  return (key) => CRC32.buf(key, topicHash);
}

/** Whether the record at `at` is a RocketMQ client's message, whose dedup key the gateway has made. */
export function hasAutomaticKey(records: Buffer, at: number): boolean {
  return fieldOf(records, at, FIELD.extensions) !== null;
}

/** How long a key must last. */
export function dedupWindowOf({ context: { config } }: LeaderContext, automatic: boolean): number {
  return automatic ? Math.min(CLIENT_RETRIES_MS, config.dedupWindowMs) : config.dedupWindowMs;
}

/** When the window of a key began, allowing for clocks that were set back by mistake. */
export function windowStartOf(
  { leadership }: LeaderContext,
  { entryIndex, timeMs }: Pick<Original, "entryIndex" | "timeMs">,
): number {
  return Math.max(timeMs, leadership.state.time.searchTimeOf(entryIndex, timeMs));
}

export function isWithinWindow(
  leader: LeaderContext,
  stored: Pick<Original, "entryIndex" | "timeMs">,
  windowMs: number,
): boolean {
  const { state, wallMs } = leader.leadership;
  // Clocks that were set back may jump forward again at any moment. Until the log records that jump, messages stored
  // since the step back look old by the wall clock, so the window is measured from the last timestamp in the log.
  const nowMs = state.time.openStep === undefined ? wallMs : state.time.clockMs;
  return windowStartOf(leader, stored) >= nowMs - windowMs;
}

/** Pairs each key that is stored within the dedup window with its original. */
export async function findKeysInForce<Key extends DedupKey>(
  leader: LeaderContext,
  keys: readonly Key[],
): Promise<[Key, Original][]> {
  const { context, leadership, reader } = leader;
  const originals = await reader.withIndex(async ({ dedup, scheduled }) => {
    const { logStart } = leadership.state;
    // A cancelled message must not make its replacement a duplicate.
    const counts = async ([{ topicId }, { entryIndex, offset, messageId }]: [Key, Original]): Promise<boolean> =>
      entryIndex > logStart &&
      (offset !== undefined || (await scheduled.find(topicId, messageId))?.outcome !== "discarded");
    const stored = await dedup.find(keys);
    const counted = await Promise.all(stored.map(counts));
    return stored.filter((_, i) => counted[i]);
  });
  return originals.filter(([, original]) => isWithinWindow(leader, original, context.config.dedupWindowMs));
}

/** Whether a dedup key of the topic may be in force here, although its message may have expired. */
export async function mayHaveKeysInForce(leader: LeaderContext, topicId: number): Promise<boolean> {
  const originals = await leader.reader.withFlushedIndex(({ dedup }) => dedup.someOf(topicId, MAX_SURVEYED_KEYS));
  return (
    originals.length === MAX_SURVEYED_KEYS ||
    originals.some((original) => isWithinWindow(leader, original, leader.context.config.dedupWindowMs))
  );
}

/** The versions of the topic's queue map under which a key that is still in force can have been stored, oldest first. */
export function versionsWithinWindow(
  { leadership }: LeaderContext,
  { versions, confirmedAtMs }: HostedTopic,
  windowMs: number,
): QueueMapVersion[] {
  // A generation's number is about the time at which it began. The last one's earlier hosts may have confirmed it late.
  const endedAtMs = (i: number): number =>
    Math.max(versions[i + 1]?.generation ?? Infinity, i === versions.length - 2 ? confirmedAtMs : 0);
  return versions.filter((_, i) => endedAtMs(i) + windowMs > leadership.wallMs);
}
