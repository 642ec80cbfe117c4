/** Records a consumer group's subscription to a topic in the log, within the limits of the broker group. */
import {
  type AwaitTopicReply,
  type AwaitTopicRequest,
  checkInstance,
  checkName,
  deadLetterTopic,
  isDeadLetterTopic,
  OrdoError,
  type Position,
  type Subscribe,
} from "@ordomq/protocol";
import { checkCapacity, checkSubscribedQueues, MAX_SUBSCRIPTIONS, withCapacityLock } from "../../leader/capacity.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { Leadership } from "../../leader/leadership.js";
import { errorOf } from "../../state/result.js";
import type { StateMachine } from "../../state/state-machine.js";
import { keyOf, weightOf } from "../../state/subscriptions.js";
import { type MemberSpec, subscriptionOf } from "./group-member.js";

const MAX_TOPICS_WITH_DEAD_LETTERS = 110_000;
/** A batch of new subscriptions ends at this number, or once they have this many queues. */
const MAX_BATCH = 64;
const MAX_BATCH_WEIGHT = 2048;

/** A subscription that adds to the state, and so must pass the checks of capacity. */
interface Waiting {
  readonly command: Subscribe;
  readonly resolve: (committed: Promise<void>) => void;
  readonly reject: (error: unknown) => void;
}

/** What the subscriptions of one batch add to the state, which shows them only once they are applied. */
interface Added {
  subscriptions: number;
  weight: number;
}

/**
 * Commits subscriptions. New ones take the capacity lock in batches, so that many consumer groups that start together
 * neither wait for a commit each nor all compete for the lock.
 */
export class Subscriber {
  readonly #leader: LeaderContext;
  /** Each has come with a call or a session, and leaves with the next few commits. */
  readonly #waiting: Waiting[] = [];
  #running = false;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
  }

  /**
   * `start` applies only if the consumer group has never consumed the topic. Even an existing subscription goes through
   * the log, so that a deposed leader cannot accept a member.
   */
  async subscribe(spec: MemberSpec, start: Position | undefined): Promise<void> {
    const { leadership, reader } = this.#leader;
    const { topic, options, queueIds } = spec;
    const name = subscriptionOf(spec);
    const offsets: number[] = [];
    if (start?.at?.$case === "timeMs" && leadership.state.subscriptions.queues(name).length === 0) {
      for (const queueId of leadership.state.topics.endsOf(topic).keys()) {
        offsets.push(await reader.offsetOf(reader.queue(topic, queueId), start));
      }
    }
    await requireTopic(leadership, topic);
    await this.commit({ ...name, start: start?.at?.value === "first" ? "first" : "last", offsets, options });
    // This throws if the member asks for a queue that does not exist.
    for (const queueId of queueIds) reader.queue(topic, queueId);
  }

  /** Subscribes to a topic that may not exist yet, from its first message. */
  async awaitTopic({ group, topic, instance }: Omit<AwaitTopicRequest, "header">): Promise<AwaitTopicReply> {
    if (instance !== "") checkInstance(instance);
    await this.commit({ group, topic, instance, start: "first", offsets: [], options: undefined });
    return {};
  }

  /** Rejects if the consumer group may not be created, or the broker group has no room. */
  async commit(command: Subscribe): Promise<void> {
    checkName("topic", command.topic);
    await requireGroup(this.#leader, command.group);
    if (addedWeight(this.#leader.leadership.state, command) <= 0) return this.#propose(command);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ command, resolve, reject });
      if (!this.#running) void this.#commitWaiting();
    });
  }

  #propose(command: Subscribe): Promise<void> {
    return this.#leader.leadership.commit({ $case: "subscribe", value: command });
  }

  async #commitWaiting(): Promise<void> {
    this.#running = true;
    try {
      while (this.#waiting.length > 0) await withCapacityLock(this.#leader, () => this.#commitBatch());
    } catch (error) {
      for (const { reject } of this.#waiting.splice(0)) reject(error);
    }
    this.#running = false;
  }

  /** A subscription that is in the batch twice adds to the state only once, so its repeat waits for the next batch. */
  async #commitBatch(): Promise<void> {
    const added = { subscriptions: 0, weight: 0 };
    const commits = new Map<string, Promise<void>>();
    for (let taken = 0; taken < MAX_BATCH && added.weight < MAX_BATCH_WEIGHT; taken++) {
      const [next] = this.#waiting;
      if (next === undefined || commits.has(keyOf(next.command))) break;
      this.#waiting.shift();
      try {
        reserveCapacity(this.#leader.leadership.state, next.command, added);
        const committed = this.#propose(next.command);
        commits.set(keyOf(next.command), committed);
        next.resolve(committed);
      } catch (error) {
        next.reject(error);
      }
    }
    await Promise.allSettled(commits.values());
  }
}

/** Throws unless the topic exists. A dead-letter topic is created by its first subscription. */
export async function requireTopic(leadership: Leadership, topic: string): Promise<void> {
  if (isDeadLetterTopic(topic) || leadership.state.topics.get(topic) !== undefined) return;
  await leadership.readBarrier();
  if (leadership.state.topics.get(topic) === undefined) throw errorOf(leadership.state.topics.notFound(topic));
}

/** Throws unless the consumer group exists, or may be created on demand. */
export async function requireGroup({ leadership, context }: LeaderContext, group: string): Promise<void> {
  checkName("group", group);
  const { subscriptions, groups } = leadership.state;
  const known = (): boolean => groups.get(group) !== undefined || subscriptions.ofGroup(group).length > 0;
  if (!context.config.autoCreateGroups && !known()) {
    await leadership.readBarrier();
    const remedy = "autoCreateSubscriptionGroup is off; create it with admin.updateGroup";
    if (!known()) throw new OrdoError("GROUP_NOT_FOUND", `group ${group} does not exist, and ${remedy}`);
  }
}

function addedWeight({ subscriptions, topics }: StateMachine, command: Subscribe): number {
  const earlier = subscriptions.get(command);
  const weight = weightOf(topics.endsOf(command.topic).length, command.options ?? earlier?.options);
  return earlier === undefined ? weight : weight - weightOf(earlier.queues.length, earlier.options);
}

/**
 * Throws unless the subscription fits beside the state and `added`, and then counts it in `added`.
 *
 * It also checks the limit on dead-letter topics. Those outlive their consumer groups, so they need a limit, and it
 * cannot be checked later because a dead letter must never be refused.
 */
function reserveCapacity(state: StateMachine, command: Subscribe, added: Added): void {
  const { subscriptions, topics } = state;
  const { group, topic } = command;
  const isNew = subscriptions.get(command) === undefined;
  const weight = addedWeight(state, command);
  if (isNew) checkCapacity("subscriptions", subscriptions.size + added.subscriptions, MAX_SUBSCRIPTIONS);
  if (isNew && topics.get(isDeadLetterTopic(topic) ? topic : deadLetterTopic(group)) === undefined) {
    checkCapacity(
      "topics, with those of dead letters",
      topics.size + added.subscriptions,
      MAX_TOPICS_WITH_DEAD_LETTERS,
    );
  }
  checkSubscribedQueues(subscriptions.weight + added.weight, weight);
  added.subscriptions += Number(isNew);
  added.weight += weight;
}
