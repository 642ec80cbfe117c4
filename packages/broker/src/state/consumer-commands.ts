import {
  type Acknowledge,
  type DeadLetter,
  deadLetterTopic,
  type DeleteGroup,
  type Origin,
  type PopDeliver,
  type Redrive,
  type RedrivenLetter,
  type UpdateInFlight,
} from "@ordomq/protocol";
import type { ApplyContext } from "./apply-context.js";
import { type ClientState, currentView, isNewFailure, QUEUE_CHANGED } from "./client-view.js";
import type { ConsumerGroups } from "./consumer-groups.js";
import { hasReceipt, InFlightMessages } from "./in-flight-messages.js";
import { enqueue } from "./message-commands.js";
import { DONE, refused, type Result } from "./result.js";
import type { SettledLetters } from "./settled-letters.js";
import { notSubscribed, rememberRequest, type Subscriptions } from "./subscriptions.js";
import type { Topics } from "./topics.js";

/** Redriving some dead letters and not others leaves gaps, and each gap takes space in the state. */
const MAX_REDRIVEN_RANGES = 100_000;

/**
 * Applies the commands that change what a consumer group has yet to handle: acks and failures, POP deliveries, dead
 * letters, redrives, and the deletion of its offsets.
 */
export class ConsumerCommands {
  readonly #topics: Topics;
  readonly #subscriptions: Subscriptions;
  readonly #groups: ConsumerGroups;
  readonly #settledLetters: SettledLetters;
  readonly #clientState: ClientState;

  constructor(clientState: ClientState, groups: ConsumerGroups, settledLetters: SettledLetters) {
    const { topics, subscriptions } = clientState;
    this.#clientState = clientState;
    this.#topics = topics;
    this.#subscriptions = subscriptions;
    this.#groups = groups;
    this.#settledLetters = settledLetters;
  }

  /**
   * Applies acks and failures. If a failed message had timed out at a POP receiver, the later messages of its ordering
   * group are removed from that receiver's receipt.
   */
  acknowledge(command: Acknowledge, entry: ApplyContext): Result {
    const queues = this.#subscriptions.queues(command);
    for (const failure of command.instance === "" ? command.failures : []) {
      if (queues[failure.queueId]?.isOwnedBy(command.consumerId, failure.epoch))
        this.#inFlightOf(command, entry)?.releaseSuccessors(failure);
    }
    this.#subscriptions.acknowledge(command, this.#topics.endsOf(command.topic), entry.timeMs);
    return DONE;
  }

  popDeliver(command: PopDeliver, entry: ApplyContext): Result {
    this.#inFlightOf(command, entry)?.deliver(command);
    return DONE;
  }

  updateInFlight(command: UpdateInFlight, entry: ApplyContext): Result {
    const inFlight = this.#inFlightOf(command, entry);
    return { kind: "updated", messages: command.updates.map((update) => inFlight?.update(update) ?? []) };
  }

  /**
   * Acknowledges a message and appends it to the consumer group's dead-letter topic. The command has no effect if it is
   * stale or a repeat. A POP command is checked by its receipt, a consumer's by its epoch and attempt, a
   * send-back by its number of failures, and an administrator's by its request id.
   */
  deadLetter(command: DeadLetter, entry: ApplyContext): Result {
    const { group, origin, consumerId, epoch, requestId, receiptId, dueAtMs, clientQueue } = command;
    if (origin === undefined) return DONE;
    const { topic, instance, queueId, offset, attempts } = origin;
    const subscription = this.#subscriptions.get({ group, topic, instance });
    const queue = subscription?.queues[queueId];
    if (subscription === undefined || queue === undefined) return notSubscribed({ group, topic, instance });
    if (clientQueue !== undefined) {
      const view = currentView(this.#clientState, clientQueue);
      if (view === undefined) return QUEUE_CHANGED;
      if (!isNewFailure(view, offset, attempts)) return DONE;
    } else if (receiptId !== undefined) {
      const state = queue.pending.get(offset);
      if (!hasReceipt(state, receiptId) || (dueAtMs !== undefined && dueAtMs !== state.dueAtMs)) return DONE;
    } else if (requestId === "") {
      if (!queue.isOwnedBy(consumerId, epoch) || attempts !== queue.attemptOf(offset)) return DONE;
    } else if (subscription.requestIds.includes(requestId)) {
      return DONE;
    }
    if (clientQueue === undefined && !queue.needsDelivery(offset)) {
      return refused("ALREADY_DECIDED", `group ${group} has acknowledged offset ${offset} of queue ${queueId} already`);
    }
    const deadLetters = this.#topics.ensureLocal(deadLetterTopic(group), entry.index);
    if (deadLetters.queueEnds.length === 0) return this.#topics.notFound(deadLetterTopic(group));
    if (requestId !== "") rememberRequest(subscription, requestId);
    const inFlight = receiptId === undefined ? undefined : this.#inFlightOf(subscription, entry);
    if (consumerId !== "") inFlight?.releaseSuccessors(origin);
    // An orderly client retries in its own memory, and would never learn that an administrator has taken the message.
    const blocksClient = requestId !== "" && queue.client !== undefined && offset === queue.clientOffset;
    queue.markDeadLettered(offset);
    if (blocksClient) queue.fenceClients();
    inFlight?.notify(origin);
    enqueue(deadLetters, 0, 1, entry);
    return DONE;
  }

  /** Leaves out a dead letter that was redriven before, or whose queue its consumer group can no longer read. */
  redrive({ group, letters }: Redrive, { observe }: ApplyContext): Result {
    const { redriven } = this.#groups.ensure(group);
    const accepted = letters.filter((letter) => {
      const { offset, origin, keyHash, topicId } = letter;
      if (origin === undefined || redriven.has(offset)) return false;
      if (redriven.ranges >= MAX_REDRIVEN_RANGES && redriven.nextMissing(0) !== offset) return false;
      if (origin.queueId >= (this.#topics.shardOf(origin.topic)?.readQueues ?? 0)) return false;
      if (this.#settledLetters.has(deadLetterTopic(group), offset) && this.#isRetiredAndEmpty(origin)) return false;
      const queue = this.#subscriptions.queues({ group, ...origin })[origin.queueId];
      if (!this.#hasRecordOf(group, letter, origin)) return false;
      if (queue?.redrive(origin.offset, keyHash, topicId === undefined ? undefined : offset) !== true) return false;
      redriven.add(offset);
      return true;
    });
    observe({ kind: "retryScheduled", group, dueAtMs: 0 });
    return { kind: "redriven", letters: accepted };
  }

  deleteGroup({ group, progress, topic }: DeleteGroup): void {
    if (topic === "") this.#groups.forgetSettings(group);
    for (const subscription of progress ? this.#subscriptions.ofGroup(group) : []) {
      if (topic === "" || topic === subscription.topic) this.#subscriptions.delete(subscription);
    }
  }

  /**
   * A resize hides such a queue unless unsettled letters need it. This broker group may have agreed to that already, and
   * a message that is redriven before the change arrives would never be delivered.
   */
  #isRetiredAndEmpty({ topic, queueId }: Origin): boolean {
    const { queueStarts = [], queueEnds = [] } = this.#topics.get(topic) ?? {};
    return queueId >= (this.#topics.shardOf(topic)?.queues ?? 0) && queueStarts[queueId] === queueEnds[queueId];
  }

  /** Whether the message can still be read: from its queue, or from log format 7 on, from its letter. */
  #hasRecordOf(group: string, { offset, topicId, deadLetterTopicId }: RedrivenLetter, origin: Origin): boolean {
    const start = this.#topics.get(origin.topic, topicId)?.queueStarts[origin.queueId];
    if (start === undefined || topicId === undefined) return origin.offset >= (start ?? Infinity);
    return offset >= (this.#topics.get(deadLetterTopic(group), deadLetterTopicId)?.queueStarts[0] ?? Infinity);
  }

  #inFlightOf(
    { group, topic }: { readonly group: string; readonly topic: string },
    { timeMs, observe }: ApplyContext,
  ): InFlightMessages | undefined {
    const subscription = this.#subscriptions.get({ group, topic, instance: "" });
    return subscription && new InFlightMessages(subscription, timeMs, observe);
  }
}
