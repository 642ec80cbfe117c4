import {
  type ChangeLock,
  type CommitClientOffset,
  LIMITS,
  type ListRetries,
  type PassFence,
  type RecordSendBack,
  type SetProgress,
} from "@ordomq/protocol";
import type { ApplyContext } from "./apply-context.js";
import {
  type ClientState,
  currentView,
  isNewFailure,
  QUEUE_CHANGED,
  retryAt,
  tooManyRetries,
  viewOf,
} from "./client-view.js";
import { attemptsOf, dueAtMsOf } from "./message-state.js";
import { MAX_WAITING } from "./queue-consume-state.js";
import { DONE, refused, type Result } from "./result.js";
import type { SubscriptionName } from "./subscriptions.js";

/** Further due retries wait in their own queues until the client has committed some of these. */
export const MAX_RETRY_ENTRIES = 4096;
export const SENT_BACK = "sent back";

/** Runs `apply`, and counts the dead letters that it finishes as consumed. */
type Consume = (name: SubscriptionName, apply: () => Result) => Result;

/** Applies the commands by which the clients of a client-assigned consumer group commit, lock and retry. */
export class ClientCommands {
  readonly #state: ClientState;
  readonly #consume: Consume;

  constructor(state: ClientState, consume: Consume) {
    this.#state = state;
    this.#consume = consume;
  }

  commit({ queue: ref, offset, mayLower }: CommitClientOffset, entry: ApplyContext): Result {
    const view = currentView(this.#state, ref);
    if (view === undefined || offset > view.end) return QUEUE_CHANGED;
    const { queue, client, start } = view;
    const name = { ...view.ref, instance: "" };
    if (queue === undefined) return this.#finishRetries(name.group, offset, entry);
    const move = (): Result => {
      if (offset >= view.offset) queue.raiseClientOffset(offset);
      else if (mayLower) queue.lowerClientOffset(Math.max(start, offset));
      return DONE;
    };
    // Nobody has seen the messages before the client's first place, or those that its filter has rejected.
    const { tags = "", sql = "" } = this.#state.subscriptions.get(name)?.options?.filter ?? {};
    const consumes = !client.unplaced && sql === "" && ["", "*"].includes(tags.trim());
    client.unplaced = false;
    return consumes ? this.#consume(name, move) : move();
  }

  passFence({ queue, connectionId }: PassFence, { timeMs }: ApplyContext): Result {
    currentView(this.#state, queue)?.client.passFence(connectionId, timeMs);
    return DONE;
  }

  /** Only an orderly client takes locks, so the consumer group stays orderly when it moves to other clients. */
  changeLock({ queue: ref, holder, connectionId }: ChangeLock, { observe }: ApplyContext): Result {
    const view = ref && viewOf(this.#state, ref);
    if (view === undefined || view.ref.topicId !== ref?.topicId) return DONE;
    view.client.lockHolder = holder;
    view.client.lockConnection = connectionId;
    const subscription = this.#state.subscriptions.get({ ...ref, instance: "" });
    if (holder !== "" && subscription?.options !== undefined)
      subscription.options = { ...subscription.options, ordering: "by_queue", defaultOrdering: false };
    observe({ kind: "clientGroupChanged", group: ref.group, part: "locks" });
    return DONE;
  }

  sendBack({ queue: ref, offset, failures, delayMs, keyHash }: RecordSendBack, entry: ApplyContext): Result {
    const view = currentView(this.#state, ref);
    if (view?.queue === undefined) return QUEUE_CHANGED;
    if (!isNewFailure(view, offset, failures)) return DONE;
    if (view.queue.pending.size >= MAX_WAITING && !view.queue.pending.has(offset)) return tooManyRetries(view.ref);
    const dueAtMs = entry.timeMs + delayMs;
    view.queue.put({ kind: "awaitingRetry", offset, keyHash, attempts: failures, dueAtMs, delayMs, reason: SENT_BACK });
    entry.observe({ kind: "retryScheduled", group: view.ref.group, dueAtMs });
    return DONE;
  }

  listRetries({ group, retries: due }: ListRetries, { observe }: ApplyContext): Result {
    const retries = this.#state.clientGroups.get(group)?.retries;
    for (const { message, dueAtMs } of due) {
      if (retries === undefined || message === undefined || retries.entries.length >= MAX_RETRY_ENTRIES) break;
      const { queue, client } = viewOf(this.#state, { group, ...message }) ?? {};
      const state = queue?.pending.get(message.offset);
      if (state === undefined || dueAtMsOf(state) !== dueAtMs || client?.retryOffsets.has(message.offset) !== false)
        continue;
      client.retryOffsets.set(message.offset, retries.start + retries.entries.length);
      retries.entries.push(message);
    }
    observe({ kind: "clientGroupChanged", group, part: "retries" });
    return DONE;
  }

  /** It takes effect whole or not at all. */
  setProgress(command: SetProgress, { timeMs, observe }: ApplyContext): Result {
    const { group, topic, offsets, retries, replacesRetries } = command;
    const refusal = this.#refusalOf(command);
    if (refusal !== null) return refusal;
    const queues = this.#state.subscriptions.queues({ group, topic, instance: "" });
    const starts = this.#state.topics.get(topic)?.queueStarts ?? [];
    for (const { queueId, offset } of offsets) {
      if (replacesRetries) queues[queueId]?.forgetFailures();
      queues[queueId]?.lowerClientOffset(Math.max(offset, starts[queueId] ?? 0));
      queues[queueId]?.raiseClientOffset(offset);
    }
    for (const { queueId, offset, failures: attempts, dueAtMs } of retries) {
      const queue = queues[queueId];
      if (queue === undefined || attemptsOf(queue.pending.get(offset)) >= attempts) continue;
      const delayMs = Math.min(LIMITS.delayMs, Math.max(0, dueAtMs - timeMs));
      if (!queue.isRedriven(offset)) queue.acked.delete(offset);
      queue.put({ kind: "awaitingRetry", offset, keyHash: 0, attempts, dueAtMs, delayMs, reason: SENT_BACK });
    }
    // Clients that are moved over while they run bring the offsets of the other cluster.
    for (const { queueId } of offsets) queues[queueId]?.fenceClients();
    observe({ kind: "retryScheduled", group, dueAtMs: 0 });
    return DONE;
  }

  #refusalOf({ group, topic, offsets, retries, replacesRetries }: SetProgress): Result | null {
    if (this.#state.clientGroups.consumes(group, topic))
      return refused("GROUP_CONFLICT", `consumer group ${group} has live consumers of topic ${topic}`);
    const added = new Map<number, Set<number>>();
    for (const { queueId, offset } of retries)
      added.set(queueId, (added.get(queueId) ?? new Set<number>()).add(offset));
    const moved = new Map(offsets.map(({ queueId, offset }) => [queueId, offset]));
    for (const queueId of new Set([...moved.keys(), ...added.keys()])) {
      const { queue, start = 0, end = 0 } = viewOf(this.#state, { group, topic, queueId }) ?? {};
      if (queue === undefined) return this.#state.topics.noQueue(topic, queueId);
      const pending = added.get(queueId) ?? new Set<number>();
      if ((moved.get(queueId) ?? 0) > end || [...pending].some((offset) => offset < start || offset >= end)) {
        const range = `queue ${queueId} of topic ${topic} has the offsets from ${start} to before ${end}`;
        return refused("INVALID_ARGUMENT", `${range}, and the progress of consumer group ${group} names another`);
      }
      for (const offset of queue.pending.keys())
        if (!(replacesRetries && moved.has(queueId)) || queue.isRedriven(offset)) pending.add(offset);
      if (added.has(queueId) && pending.size > MAX_WAITING) return tooManyRetries({ group, topic, queueId });
    }
    return null;
  }

  #finishRetries(group: string, end: number, { observe }: ApplyContext): Result {
    const { retries } = this.#state.clientGroups.ensure(group);
    if (end <= retries.start) return DONE;
    for (let retryOffset = retries.start; retryOffset < end; retryOffset++) {
      const retry = retryAt(this.#state, group, retryOffset);
      if (retry === undefined) continue;
      this.#consume({ group, topic: retry.topic, instance: "" }, () => {
        retry.queue.markAcked(retry.offset, retry.offset + 1);
        retry.queue.client?.rememberFinishedRetry(retry.offset);
        return DONE;
      });
    }
    retries.entries.splice(0, end - retries.start);
    retries.start = end;
    observe({ kind: "clientGroupChanged", group, part: "retries" });
    return DONE;
  }
}
