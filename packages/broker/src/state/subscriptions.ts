/** The part of the replicated state that records each consumer group's progress in each topic. */
import {
  type Acknowledge,
  type AssignQueues,
  type ClearPredecessors,
  type ConfirmReset,
  type ExpireInstance,
  type HostedTopic,
  type ResetProgress,
  shardOf,
  type SharedReset,
  type Subscribe,
  type Subscription as SavedSubscription,
  type SubscriptionOptions,
  type TopicSubscribers,
} from "@ordomq/protocol";
import { ClientQueue } from "./client-queue.js";
import { QueueConsumeState } from "./queue-consume-state.js";
import { RecentChanges } from "./recent-changes.js";
import { DONE, type Refused, refused, type Result } from "./result.js";

const REMEMBERED_REQUESTS = 16;
/** In a checkpoint, this many characters of a filter take about as much space as one queue. */
const FILTER_CHARACTERS_PER_QUEUE = 32;

export type SubscriptionName = Pick<SavedSubscription, "group" | "topic" | "instance">;

export interface Subscription extends Omit<SavedSubscription, "queues"> {
  /** Empty until the topic exists. */
  readonly queues: readonly QueueConsumeState[];
}

export function keyOf({ group, topic, instance }: SubscriptionName): string {
  return `${group}/${topic}/${instance}`;
}

export function notSubscribed({ group, topic, instance }: SubscriptionName): Refused {
  const who = instance === "" ? `group ${group}` : `instance ${instance} of group ${group}`;
  return refused("GROUP_NOT_FOUND", `${who} has not consumed topic ${topic}`);
}

/** How much a subscription counts toward the broker group's limit on subscribed queues. */
export function weightOf(queues: number, options: SubscriptionOptions | undefined): number {
  const { tags = "", sql = "" } = options?.filter ?? {};
  return 1 + queues + Math.floor((tags.length + sql.length) / FILTER_CHARACTERS_PER_QUEUE);
}

/** Makes a request idempotent, because the SDK repeats a call whose answer it did not get. */
export function rememberRequest({ requestIds }: Subscription, requestId: string): void {
  if (requestIds.push(requestId) > REMEMBERED_REQUESTS) requestIds.shift();
}

/**
 * Holds the replicated subscriptions, each with the consume state of every queue of its topic. There is one
 * subscription for each consumer group and topic, and in a broadcasting consumer group one for each instance.
 */
export class Subscriptions {
  /** The subscriptions that were added or deleted. */
  readonly changes = new RecentChanges<SubscriptionName>();
  readonly #byGroup = new Map<string, Map<string, Subscription>>();
  readonly #byTopic = new Map<string, Map<string, Subscription>>();
  #weight = 0;
  #size = 0;
  #lastEpoch: number;

  constructor(subscriptions: readonly SavedSubscription[], lastEpoch: number) {
    this.#lastEpoch = lastEpoch;
    for (const saved of subscriptions)
      this.#put({ ...saved, queues: saved.queues.map((queue) => new QueueConsumeState(queue)) });
  }

  get size(): number {
    return this.#size;
  }

  /** The sum of `weightOf` over all subscriptions. */
  get weight(): number {
    return this.#weight;
  }

  get lastEpoch(): number {
    return this.#lastEpoch;
  }

  all(): Subscription[] {
    return [...this.#byGroup.keys()].flatMap((group) => this.ofGroup(group));
  }

  save(): SavedSubscription[] {
    return this.all().map((each) => ({ ...each, queues: each.queues.map((queue) => queue.save()) }));
  }

  ofGroup(group: string): Subscription[] {
    return [...(this.#byGroup.get(group)?.values() ?? [])];
  }

  ofTopic(topic: string): Subscription[] {
    return [...(this.#byTopic.get(topic)?.values() ?? [])];
  }

  topicSubscribers(): TopicSubscribers[] {
    return [...this.#byTopic.keys()].map((topic) => ({
      topic,
      groups: [...new Set(this.ofTopic(topic).map(({ group }) => group))],
    }));
  }

  /** Whether the consumer group, or any of its broadcasting instances, has a subscription to the topic. */
  consumes({ group, topic }: SubscriptionName): boolean {
    return (
      this.get({ group, topic, instance: "" }) !== undefined || this.ofGroup(group).some((each) => each.topic === topic)
    );
  }

  get(name: SubscriptionName): Subscription | undefined {
    return this.#byGroup.get(name.group)?.get(keyOf(name));
  }

  queues(name: SubscriptionName): readonly QueueConsumeState[] {
    return this.get(name)?.queues ?? [];
  }

  /** The start position applies only the first time. A subscription that is older than its topic starts at offset 0. */
  subscribe(command: Subscribe, hosted: HostedTopic | undefined, timeMs: number): void {
    const { group, topic, instance, start, offsets } = command;
    const earlier = this.get(command);
    const begin = (end: number, queueId: number): QueueConsumeState => {
      const wanted = offsets[queueId] ?? (start === "first" || earlier !== undefined ? 0 : end);
      return new QueueConsumeState({ committedOffset: clampOffset(hosted, queueId, wanted), epoch: this.#lastEpoch });
    };
    const queues =
      earlier !== undefined && earlier.queues.length > 0 ? earlier.queues : (hosted?.queueEnds ?? []).map(begin);
    const options = command.options ?? earlier?.options;
    const { requestIds = [], sharedReset, awaitedHosts = [], resetAtMs = [] } = earlier ?? {};
    const resets = { requestIds, sharedReset, awaitedHosts, resetAtMs };
    const topicDeleted = earlier?.clients?.topicDeleted ?? false;
    const clients = command.clients === undefined ? earlier?.clients : { push: command.clients.push, topicDeleted };
    this.#put({ group, topic, instance, queues, options, activeAtMs: timeMs, clients, ...resets });
  }

  assign(command: AssignQueues, timeMs: number): void {
    const subscription = this.get(command);
    if (subscription === undefined || subscription.clients !== undefined) return;
    subscription.activeAtMs = timeMs;
    for (const { queueId, owner } of command.assignments) {
      const queue = subscription.queues[queueId];
      if (queue === undefined) continue;
      queue.owner = owner;
      queue.epoch++;
    }
  }

  /** Ignores the acks and failures that do not come from a queue's present owner and epoch. */
  acknowledge(command: Acknowledge, queueEnds: readonly number[], timeMs: number): void {
    const queues = this.queues(command);
    const assigned = ({ queueId, epoch }: { queueId: number; epoch: number }): QueueConsumeState | undefined =>
      queues[queueId]?.isOwnedBy(command.consumerId, epoch) ? queues[queueId] : undefined;
    for (const ack of command.acks) assigned(ack)?.acknowledge(ack, queueEnds[ack.queueId] ?? 0);
    for (const failure of command.failures) assigned(failure)?.fail(failure, queueEnds[failure.queueId] ?? 0, timeMs);
  }

  reset(command: ResetProgress, hosted: HostedTopic | undefined, brokerName: string): Result {
    const { topic, offsets, consumerId, requestId, shared, forwarded, atMs } = command;
    const subscription = this.get(command);
    if (subscription === undefined) return notSubscribed(command);
    const last = subscription.sharedReset;
    if (last?.requestId === requestId) {
      // Each host that the caller reached has numbered the reset by its own clock. They settle on the highest.
      last.number = Math.max(last.number, shared?.number ?? 0);
      return DONE;
    }
    // Two callers can reach two hosts in opposite orders, so between hosts only the numbers count.
    const isRepeat =
      forwarded && last !== undefined ? !supersedes(shared, last) : subscription.requestIds.includes(requestId);
    if (isRepeat) return DONE;
    const lost = offsets.find(({ queueId }) => consumerId !== "" && subscription.queues[queueId]?.owner !== consumerId);
    if (lost !== undefined) {
      return refused("QUEUE_LOST", `this consumer does not hold queue ${lost.queueId} of topic ${topic}`);
    }
    rememberRequest(subscription, requestId);
    if (shared !== undefined) {
      subscription.sharedReset = { ...shared, number: Math.max(shared.number, (last?.number ?? 0) + 1) };
      const hosts = hosted?.topic?.shards.map((shard) => shard.brokerName) ?? [];
      subscription.awaitedHosts = hosts.filter((host) => host !== brokerName);
      // A queue that stays where it is may have predecessors that go back.
      for (const queue of subscription.queues) queue.clearedVersion = 0;
    }
    if (atMs !== undefined) {
      const moved = new Set(offsets.map(({ queueId }) => queueId));
      subscription.resetAtMs = subscription.queues.map((_, id) =>
        moved.has(id) ? atMs : (subscription.resetAtMs[id] ?? 0),
      );
    }
    for (const { queueId, offset } of offsets)
      subscription.queues[queueId]?.reset(clampOffset(hosted, queueId, offset));
    return DONE;
  }

  confirmReset(command: ConfirmReset): void {
    const subscription = this.get(command);
    if (subscription?.sharedReset?.requestId !== command.requestId) return;
    subscription.awaitedHosts = subscription.awaitedHosts.filter((host) => host !== command.brokerName);
  }

  clearPredecessors(command: ClearPredecessors): void {
    const { queues = [], sharedReset } = this.get(command) ?? {};
    const queue = queues[command.queueId];
    if (queue?.epoch !== command.epoch || (sharedReset?.requestId ?? "") !== command.resetId) return;
    queue.clearedVersion = Math.max(queue.clearedVersion, command.version);
  }

  expire(command: ExpireInstance): void {
    const subscription = this.get(command);
    if (subscription !== undefined && isAbandoned(subscription, command.idleSinceMs)) this.delete(subscription);
  }

  /**
   * Adds the topic's new queues to each of its subscriptions, starting at their first message. That includes all queues
   * of a new topic that a subscription was waiting for. A broker group that has left the topic needs no reset any more.
   */
  grow({ topic, queueStarts }: HostedTopic): void {
    for (const subscription of this.ofTopic(topic?.name ?? "")) {
      const { queues } = subscription;
      const added = queueStarts
        .slice(queues.length)
        .map((committedOffset) => new QueueConsumeState({ committedOffset, epoch: this.#lastEpoch }));
      const awaitedHosts = subscription.awaitedHosts.filter((host) => shardOf(topic, host) !== undefined);
      this.#put({ ...subscription, queues: [...queues, ...added], awaitedHosts });
    }
  }

  /**
   * Deletes the subscriptions of a deleted topic. One that still has a queue owner or clients is kept without queues,
   * and waits for a new topic of that name.
   */
  forgetTopic(topic: string, hasClients: (group: string) => boolean): void {
    for (const subscription of this.ofTopic(topic)) {
      this.delete(subscription);
      const clients = subscription.clients && { ...subscription.clients, topicDeleted: true };
      if (
        clients === undefined ? subscription.queues.some(({ owner }) => owner !== "") : hasClients(subscription.group)
      )
        this.#put({ ...subscription, queues: [], awaitedHosts: [], clients });
    }
  }

  /** Ends every assignment. */
  raiseEpochs(least: number): void {
    this.#lastEpoch = Math.max(this.#lastEpoch, least);
    for (const queue of this.all().flatMap(({ queues }) => queues)) {
      queue.epoch = Math.max(queue.epoch + 1, least);
      queue.owner = "";
    }
  }

  delete(subscription: Subscription): void {
    const { group, topic, instance, queues, options } = subscription;
    this.changes.record({ group, topic, instance });
    for (const { epoch } of queues) this.#lastEpoch = Math.max(this.#lastEpoch, epoch);
    this.#weight -= weightOf(queues.length, options);
    this.#size--;
    for (const [table, name] of [
      [this.#byGroup, group],
      [this.#byTopic, topic],
    ] as const) {
      table.get(name)?.delete(keyOf(subscription));
      if (table.get(name)?.size === 0) table.delete(name);
    }
  }

  #put(subscription: Subscription): void {
    const { group, topic, instance, queues, options } = subscription;
    const earlier = this.get(subscription);
    matchClientQueues(subscription);
    if (earlier === undefined) this.changes.record({ group, topic, instance });
    this.#weight += weightOf(queues.length, options);
    if (earlier === undefined) this.#size++;
    else this.#weight -= weightOf(earlier.queues.length, earlier.options);
    for (const [table, name] of [
      [this.#byGroup, group],
      [this.#byTopic, topic],
    ] as const) {
      table.set(name, (table.get(name) ?? new Map<string, Subscription>()).set(keyOf(subscription), subscription));
    }
  }
}

/** Gives each queue of a client-assigned subscription its part for clients, and takes that from the others. */
function matchClientQueues({ queues, clients }: Subscription): void {
  for (const queue of queues) {
    queue.client = clients && (queue.client ?? new ClientQueue());
    if (clients?.topicDeleted === true) queue.fenceClients();
  }
  if (clients !== undefined && queues.length > 0) clients.topicDeleted = false;
}

export function supersedes(reset: SharedReset | undefined, last: SharedReset | undefined): boolean {
  const [{ number = 0, requestId = "" }, earlier] = [reset ?? {}, last ?? { number: 0, requestId: "" }];
  return number === earlier.number ? requestId > earlier.requestId : number > earlier.number;
}

/** The nearest offset that the queue has, or its end. */
function clampOffset(hosted: HostedTopic | undefined, queueId: number, offset: number): number {
  return Math.max(hosted?.queueStarts[queueId] ?? 0, Math.min(offset, hosted?.queueEnds[queueId] ?? 0));
}

/** Only the subscription of a broadcasting instance ever expires. */
export function isAbandoned({ instance, activeAtMs, queues }: Subscription, idleSinceMs: number): boolean {
  return instance !== "" && activeAtMs < idleSinceMs && queues.every(({ owner }) => owner === "");
}
