/** Makes subscriptions client-assigned, and decides where a new one begins. */
import { type ClientStart, compileFilter, type Filter, type HostedTopic, type Subscribe } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { ownedByOthers } from "../../state/client-membership.js";
import { isInvisible } from "../../state/message-state.js";
import { errorOf } from "../../state/result.js";
import { keyOf, type SubscriptionName } from "../../state/subscriptions.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";
import { inheritedOrdering } from "../membership/inherited-ordering.js";

/** A queue of up to this size could be wholly in a RocketMQ broker's memory, however old it is. */
const SMALL_QUEUE_BYTES = 1024 * 1024 * 1024;

export type GroupTopic = Pick<SubscriptionName, "group" | "topic">;

/**
 * Whether a new consumer group begins at offset 0 wherever it asks to. RocketMQ does that while a queue's first message
 * is in memory, and applications rely on it for what was sent just before they first started.
 */
export function beginsAtZero({ queueStarts, queueLogStarts, queueBytes }: HostedTopic, queueId: number): boolean {
  const isRecent = queueLogStarts[queueId] === 0 || (queueBytes[queueId] ?? 0) <= SMALL_QUEUE_BYTES;
  return queueStarts[queueId] === 0 && isRecent;
}

export class Assignments {
  readonly #leader: LeaderContext;
  readonly #coordinator: GroupCoordinator;
  /** The commands that are under way. The pulls of all queues come at once, and share one. */
  readonly #subscribing = new Map<string, Promise<void>>();

  constructor(leader: LeaderContext, coordinator: GroupCoordinator) {
    this.#leader = leader;
    this.#coordinator = coordinator;
  }

  /** Whether consumers of the SDK or POP receivers have the topic, or may still be working on its messages. */
  isOwnedByOthers({ group, topic }: GroupTopic): boolean {
    const { state, wallMs } = this.#leader.leadership;
    const subscription = state.subscriptions.get({ group, topic, instance: "" });
    if (subscription?.clients !== undefined) return false;
    const connections = this.#coordinator.registry.of(group);
    if (connections.some(({ spec }) => spec.topic === topic && spec.options.sharing !== "broadcast")) return true;
    return (subscription?.queues ?? []).some(
      ({ owner, pending }) => owner !== "" || [...pending.values()].some((each) => isInvisible(each, wallMs)),
    );
  }

  checkNotOwned({ group, topic }: GroupTopic): void {
    if (this.isOwnedByOthers({ group, topic })) throw errorOf(ownedByOthers({ group, topic, instance: "" }));
  }

  /** Like `ensure`, for a call that may come from a tool that only looks. It creates no subscription for such a call. */
  async ensureForMembers({ group, topic }: GroupTopic): Promise<void> {
    const { clientGroups, subscriptions } = this.#leader.leadership.state;
    const isWanted =
      subscriptions.get({ group, topic, instance: "" }) !== undefined || clientGroups.get(group)?.filters.has(topic);
    if (isWanted === true && clientGroups.consumes(group, topic)) await this.ensure({ group, topic });
  }

  /**
   * Resolves once the subscription is client-assigned, and agrees with the members. Throws `GROUP_CONFLICT` while other
   * consumers have it. `start` and `push` count if no member says otherwise.
   */
  async ensure(name: GroupTopic, start: ClientStart = "chosen_by_client", push: boolean = false): Promise<void> {
    const key = keyOf({ group: name.group, topic: name.topic, instance: "" });
    const running = this.#subscribing.get(key);
    if (running !== undefined) await running;
    const command = this.#commandFor(name, start, push);
    if (command === null) return;
    this.checkNotOwned(name);
    const committed = this.#subscribing.get(key) ?? this.#coordinator.subscriber.commit(command);
    this.#subscribing.set(key, committed);
    await committed.finally(() => this.#subscribing.delete(key));
  }

  /** Returns null if the subscription needs no change. */
  #commandFor({ group, topic }: GroupTopic, usualStart: ClientStart, usualPush: boolean): Subscribe | null {
    const { state } = this.#leader.leadership;
    const { clientGroups, subscriptions, topics } = state;
    const name = { group, topic, instance: "" };
    const [present, hosted] = [subscriptions.get(name), topics.get(topic)];
    const push = clientGroups.hasClustering(group)
      ? clientGroups.hasClustering(group, (member) => member.push)
      : (present?.clients?.push ?? usualPush);
    const [wanted, stored] = [clientGroups.get(group)?.filters.get(topic)?.filter, present?.options?.filter];
    const isComplete = present?.clients?.push === push && present.queues.length >= (hosted?.queueEnds.length ?? 0);
    if (isComplete && (wanted === undefined || isSame(wanted, stored))) return null;
    const filter = validOrNone(wanted);
    if (isComplete && isSame(filter, stored)) return null;
    const start = clientGroups.membersOf(group).find(({ broadcasting }) => !broadcasting)?.start ?? usualStart;
    const asked = hosted?.queueEnds.map((_, id) => (present || beginsAtZero(hosted, id) ? "from_first" : start)) ?? [];
    return {
      ...name,
      start: "first",
      offsets: asked.map((each, queueId) => (each === "from_last" ? (hosted?.queueEnds[queueId] ?? 0) : 0)),
      options: { ...inheritedOrdering(state, name), sharing: "balanced", filter },
      clients: { push, unplaced: asked.flatMap((each, queueId) => (each === "chosen_by_client" ? queueId : [])) },
    };
  }
}

function isSame(a: Filter | undefined, b: Filter | undefined): boolean {
  return (a?.tags ?? "") === (b?.tags ?? "") && (a?.sql ?? "") === (b?.sql ?? "");
}

/** An invalid filter fails the pulls that use it. The subscription still holds the messages, and reports their lag. */
function validOrNone(filter: Filter | undefined): Filter | undefined {
  try {
    compileFilter(filter);
    return filter;
  } catch {
    return undefined;
  }
}
