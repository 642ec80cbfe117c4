/** Reads and extends the generations of a topic's queues in this broker group, and its queue map's versions. */
import { type Generation, type HostedTopic, LIMITS, type QueueMapVersion, unrecordedVersionOf } from "@ordomq/protocol";

/** From this log format on, topics have generations. */
export const GENERATIONS_FORMAT = 6;

/** The generation of the messages that were stored before any other began. */
const FIRST: Generation = { number: 0, version: 0, offsets: [] };

/** The generation of the message at this offset. */
export function generationAt(hosted: HostedTopic | undefined, queueId: number, offset: number): Generation {
  const generations = hosted?.generations ?? [];
  for (let i = generations.length - 1; i >= 0; i--) {
    const generation = generations[i] ?? FIRST;
    if ((generation.offsets[queueId] ?? 0) <= offset) return generation;
  }
  return FIRST;
}

export function currentGeneration({ generations }: HostedTopic): Generation {
  return generations.at(-1) ?? FIRST;
}

/** The offset after the queue's messages of this version and earlier ones. Infinity while it can get more of them. */
export function endOfVersion({ generations }: HostedTopic, queueId: number, version: number): number {
  const next = generations.find((generation) => generation.version > version);
  return next === undefined ? Infinity : (next.offsets[queueId] ?? 0);
}

/** Oldest first. The last is the topic's present queue map. */
export function versionsOf({ topic, versions }: HostedTopic): QueueMapVersion[] {
  return versions.length > 0 || topic === undefined ? versions : [unrecordedVersionOf(topic)];
}

/** The oldest version of which this broker group still has a message, or Infinity if it has no message. */
export function oldestVersionOf(hosted: HostedTopic): number {
  const { queueStarts, queueEnds } = hosted;
  const versions = queueStarts.map((start, queueId) =>
    start === queueEnds[queueId] ? Infinity : generationAt(hosted, queueId, start).version,
  );
  return Math.min(Infinity, ...versions);
}

/**
 * Begins a generation at the end of each queue. It forgets the leading ones whose messages have all expired, unless a
 * dedup key of theirs can still be in force, since the receipt of a duplicate has the first message's position.
 */
export function beginGeneration(hosted: HostedTopic, leastNumber: number, version: number): void {
  const { queueStarts, queueEnds } = hosted;
  const number = Math.max(leastNumber, currentGeneration(hosted).number + 1);
  const generations = [...hosted.generations, { number, version, offsets: [...queueEnds] }];
  const oldest = generations.findLastIndex(
    (each) =>
      each.number <= number - LIMITS.dedupWindowMs && each.offsets.every((at, id) => at <= (queueStarts[id] ?? 0)),
  );
  hosted.generations = generations.slice(Math.max(0, oldest));
}
