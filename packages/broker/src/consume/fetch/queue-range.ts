/** Works out which offsets of a queue a fetch may read, from the position that its reader has reached. */
import { type FetchedQueue, type FetchPosition, type FetchQueue, type HostedTopic, invalid } from "@ordomq/protocol";
import { currentGeneration, endOfVersion, generationAt } from "../../state/generations.js";

export interface QueueRange {
  /** The queue's part of the reply if nothing is read. */
  readonly unread: FetchedQueue;
  readonly from: number;
  readonly to: number;
}

export function positionAt(
  hosted: HostedTopic,
  queueId: number,
  offset: number,
): Pick<FetchedQueue, "next" | "version"> {
  const { number, version } = generationAt(hosted, queueId, offset);
  return { next: { generation: number, offset }, version };
}

/** Whether the reader has a position from before this broker group last came back to the topic. */
export function predatesRejoin({ rejoinedAfter }: HostedTopic, queues: readonly FetchQueue[]): boolean {
  return queues.some(({ next }) => next !== undefined && next.generation <= (rejoinedAfter?.number ?? -1));
}

/** Returns null if there is nothing to read, and nothing else that the reader must learn about the queue. */
export function rangeOf(
  hosted: HostedTopic,
  queue: FetchQueue,
  readable: boolean,
  predates: boolean,
): QueueRange | null {
  const { queueId, next, version } = queue;
  const [start, queueEnd] = [hosted.queueStarts[queueId] ?? 0, hosted.queueEnds[queueId] ?? 0];
  // A broker group that hosts a topic for the second time goes on from offsets whose messages expired before that.
  // But a reader that was here earlier knew every queue of that time, so one that it lacks has begun since.
  const beginning = predates ? 0 : Math.min(start, hosted.rejoinedAfter?.offsets[queueId] ?? 0);
  const reached = next === undefined ? beginning : offsetOf(hosted, queueId, next);
  if (reached > queueEnd) {
    const problem = `queue ${queueId} of ${hosted.topic?.name} ends at offset ${queueEnd}`;
    throw invalid(`${problem}, before the reader's offset ${reached}; is its cursor from another cluster?`);
  }
  const end = Math.min(queueEnd, queue.end === undefined ? Infinity : offsetOf(hosted, queueId, queue.end));
  const missed = Math.max(0, Math.min(start, end) - reached);
  // A reader that has an end must reach it in a queue that cannot be read too.
  const from = readable || queue.end === undefined ? reached + missed : Math.max(reached, end);
  const to = readable && missed === 0 ? Math.min(end, endOfVersion(hosted, queueId, version)) : from;
  const unread = { queueId, deliveries: [], missed, ...positionAt(hosted, queueId, from), end: undefined };
  // A queue that cannot be read must not hold up the queues that have inherited its keys.
  if (!readable) unread.version = currentGeneration(hosted).version;
  const moved = unread.next?.generation !== next?.generation || from !== next?.offset || unread.version !== version;
  return from < to || moved ? { unread, from, to } : null;
}

/**
 * A later generation begins below the position's offset if a restore has taken messages back, or if the topic was
 * created again. The offsets from there on belong to messages that the reader has not seen.
 */
function offsetOf({ generations }: HostedTopic, queueId: number, { generation, offset }: FetchPosition): number {
  const later = generations.find(({ number }) => number > generation);
  return later === undefined ? offset : Math.min(offset, later.offsets[queueId] ?? 0);
}
