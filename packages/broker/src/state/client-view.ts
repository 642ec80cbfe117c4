/** Shows a topic's queue and the retry queue of a client-assigned consumer group in one form. */
import type { ClientQueueRef, RetryQueueEntry } from "@ordomq/protocol";
import type { ClientGroups } from "./client-groups.js";
import type { ClientQueue } from "./client-queue.js";
import { attemptsOf } from "./message-state.js";
import { MAX_WAITING, type QueueConsumeState } from "./queue-consume-state.js";
import { type Refused, refused } from "./result.js";
import type { Subscriptions } from "./subscriptions.js";
import type { Topics } from "./topics.js";

/** From this log format on, consumer groups can be client-assigned. */
export const CLIENTS_FORMAT = 8;
/** Stands for the retry queue where a topic is expected. */
export const RETRY_QUEUE = "";

export interface ClientState {
  readonly topics: Topics;
  readonly subscriptions: Subscriptions;
  readonly clientGroups: ClientGroups;
}

export type QueueName = Pick<ClientQueueRef, "group" | "topic" | "queueId">;

/** Its numbers are those of the moment at which it was made. */
export interface ClientView {
  readonly ref: ClientQueueRef;
  readonly client: ClientQueue;
  /** The retry queue has none. */
  readonly queue: QueueConsumeState | undefined;
  /** Where the consumer group goes on. */
  readonly offset: number;
  readonly start: number;
  readonly end: number;
}

/** Returns undefined unless the queue exists, and is client-assigned in this consumer group. */
export function viewOf(state: ClientState, { group, topic, queueId }: QueueName): ClientView | undefined {
  if (topic === RETRY_QUEUE) {
    const retries = state.clientGroups.get(group)?.retries;
    if (retries === undefined || queueId !== 0) return undefined;
    const { client, start, entries } = retries;
    const ref = { group, topic, queueId, topicId: 0, epoch: 0 };
    return { ref, client, queue: undefined, offset: start, start, end: start + entries.length };
  }
  const hosted = state.topics.get(topic);
  const queue = state.subscriptions.queues({ group, topic, instance: "" })[queueId];
  if (hosted === undefined || queue?.client === undefined) return undefined;
  const ref = { group, topic, queueId, topicId: hosted.id, epoch: queue.epoch };
  const [start, end] = [hosted.queueStarts[queueId] ?? 0, hosted.queueEnds[queueId] ?? 0];
  return { ref, client: queue.client, queue, offset: queue.clientOffset, start, end };
}

/** Like `viewOf`, but it also returns undefined if the queue has been reset or replaced since `ref` was made. */
export function currentView(state: ClientState, ref: ClientQueueRef | undefined): ClientView | undefined {
  const view = ref && viewOf(state, ref);
  return view?.ref.topicId === ref?.topicId && view?.ref.epoch === ref?.epoch ? view : undefined;
}

/** The message at an offset of the retry queue, unless it has been finished or sent back again. */
export function retryAt(
  { clientGroups, subscriptions }: ClientState,
  group: string,
  retryOffset: number,
): (RetryQueueEntry & { readonly queue: QueueConsumeState }) | undefined {
  const retries = clientGroups.get(group)?.retries;
  const entry = retries?.entries[retryOffset - retries.start];
  if (entry === undefined) return undefined;
  const queue = subscriptions.queues({ group, topic: entry.topic, instance: "" })[entry.queueId];
  return queue?.client?.retryOffsets.get(entry.offset) === retryOffset ? { ...entry, queue } : undefined;
}

/**
 * Whether a message's failure of this number has yet to be recorded. A message that a commit has passed can fail too,
 * since another client may have committed, or its own before it sent the message back.
 */
export function isNewFailure({ queue, client, start }: ClientView, offset: number, failures: number): boolean {
  const state = queue?.pending.get(offset);
  if (state !== undefined) return failures > attemptsOf(state);
  return offset >= start && (queue?.needsDelivery(offset) === true || !client.hasFinishedRetry(offset));
}

export function tooManyRetries({ group, topic, queueId }: QueueName): Refused {
  const problem = `consumer group ${group} can have at most ${MAX_WAITING} pending retries`;
  return refused("LIMIT_EXCEEDED", `${problem} in queue ${queueId} of topic ${topic}`);
}

/** The caller is to look at the queue again, so the error is a transient one. */
export const QUEUE_CHANGED = refused("UNAVAILABLE", "the consumer group's queue was reset during the call");
