import { type ConsumerConnection, OrdoError, type QueueOffset } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import { checkCapacity } from "../../leader/capacity.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { Leadership, LeadershipListener } from "../../leader/leadership.js";
import type { WorkScheduler } from "../../leader/work-scheduler.js";
import type { NodeContext } from "../../node-context.js";
import type { QueueId } from "../../state/observer.js";
import { isAbandoned, keyOf, type Subscription, type SubscriptionName } from "../../state/subscriptions.js";
import { conflictOf, groupConflict } from "./conflicts.js";
import { ConsumerRegistry, type MemberConnection } from "./consumer-registry.js";
import { GroupLoad } from "./group-load.js";
import { type MemberSpec, subscriptionOf } from "./group-member.js";
import { Rebalancer } from "./rebalancer.js";
import { Subscriber } from "./subscribe.js";

const TICK_MS = 250;
/** A member that has been silent for this long has missed a few heartbeats, and may be dead. */
export const RECENTLY_HEARD_MS = 1500;
const MAX_EXPIRY_INTERVAL_MS = 60_000;
/** A consumer counts once for each topic that it reads. */
const MAX_GROUP_MEMBERS = 10_000;
/** The work of visiting one subscription for each purpose, in the scheduler's units. */
const WORK = { wake: 1, tick: 1, member: 0.1, refresh: 5, restore: 20, queue: 0.1, expire: 30 } as const;

/**
 * Manages the membership of all consumer groups on the leader. It decides who may join, keeps a rebalancer for each
 * subscription that has members, and routes the events of a queue to the members that own it.
 * Whatever it does for every subscription runs in the scheduler's slices.
 */
export class GroupCoordinator implements LeadershipListener {
  readonly registry = new ConsumerRegistry();
  readonly subscriber: Subscriber;
  readonly #leader: LeaderContext;
  readonly #scheduler: WorkScheduler;
  readonly #context: NodeContext;
  readonly #leadership: Leadership;
  readonly #byTopic = new Map<string, Map<string, Rebalancer>>();
  readonly #loadByGroup = new Map<string, GroupLoad>();
  /** The queues with new messages whose owners have yet to be woken. A topic is here while a task for it exists. */
  readonly #storedByTopic = new Map<string, Set<number>>();
  readonly #timers: Timer[];
  #ticking = false;
  #expiring = false;

  constructor(leader: LeaderContext) {
    const { context, leadership, scheduler } = leader;
    this.subscriber = new Subscriber(leader);
    this.#leader = leader;
    this.#scheduler = scheduler;
    this.#context = context;
    this.#leadership = leadership;
    scheduler.forEach("background", this, leadership.state.subscriptions.all().values(), (subscription) => {
      this.find(subscription);
      return WORK.restore + WORK.queue * subscription.queues.length;
    });
    const expiryIntervalMs = Math.min(MAX_EXPIRY_INTERVAL_MS, context.config.instanceExpiryMs / 2);
    this.#timers = [
      every(context.clock, TICK_MS, () => this.#tick()),
      every(context.clock, expiryIntervalMs, () => this.#expireInstances()),
    ];
    leadership.addListener(this);
  }

  /**
   * Adds a member to the registry. Throws `GROUP_CONFLICT` if it conflicts with a live member. If all members that it
   * conflicts with may be dead, the error is `UNAVAILABLE`, so that the newcomer tries again.
   */
  register(spec: MemberSpec): MemberConnection {
    const { group, consumerId } = spec;
    const nowMs = this.#context.clock.now();
    const members = this.registry.of(group).filter((member) => member.spec.consumerId !== consumerId);
    checkCapacity("consumers of one group", members.length, MAX_GROUP_MEMBERS);
    let possibleConflict: string | null = null;
    for (const member of members) {
      const conflict = conflictOf(spec, member.spec);
      if (conflict !== null && nowMs - member.lastHeardAtMs < RECENTLY_HEARD_MS) throw groupConflict(group, conflict);
      possibleConflict ??= conflict;
    }
    for (const subscription of this.#leadership.state.subscriptions.ofGroup(group)) {
      const hasDisconnected = this.find(subscription)?.disconnectedMembers.some((id) => id !== consumerId) === true;
      if (hasDisconnected) possibleConflict ??= conflictOf(spec, { ...subscription, queueIds: [] });
    }
    if (possibleConflict !== null)
      throw new OrdoError("UNAVAILABLE", `group ${group} has members that may still be live: ${possibleConflict}`);
    const connection = { spec, lastHeardAtMs: nowMs };
    this.registry.add(connection);
    return connection;
  }

  /** The connected members of a consumer group, each with the queues that it owns. */
  connections(group: string): ConsumerConnection[] {
    return this.registry.of(group).map(({ spec }) => {
      const { consumerId, instance, topic, options } = spec;
      const queues = this.#leadership.state.subscriptions.queues(subscriptionOf(spec));
      const queueIds = queues.flatMap(({ owner }, queueId) => (owner === consumerId ? queueId : []));
      return { consumerId, instance, topic, options, queueIds };
    });
  }

  /**
   * A subscription has a rebalancer while it has members or owners. A new leader creates those of the earlier owners in
   * the background, or here if one is needed sooner.
   */
  find(name: SubscriptionName): Rebalancer | undefined {
    const present = this.#byTopic.get(name.topic)?.get(keyOf(name));
    if (present !== undefined) return present;
    const hasOwner = this.#leadership.state.subscriptions.queues(name).some(({ owner }) => owner !== "");
    return hasOwner ? this.#create(name) : undefined;
  }

  /** Finds the subscription's rebalancer, or creates it. */
  rebalancerOf(name: SubscriptionName): Rebalancer {
    return this.find(name) ?? this.#create(name);
  }

  /** Call this as a change or the deletion of the topic is applied. Its members learn of it before any later entry. */
  refreshTopic(topic: string): void {
    for (const rebalancer of this.#byTopic.get(topic)?.values() ?? []) rebalancer.refresh();
  }

  /** Call this as a change of the consumer group's settings is applied. */
  refreshGroup(group: string): void {
    for (const subscription of this.#leadership.state.subscriptions.ofGroup(group)) this.find(subscription)?.refresh();
  }

  /** Call this after applying an entry that may have begun a new epoch in any queue. */
  rebalanceAll(): void {
    this.#scheduler.forEach("background", this, this.#rebalancers(), (rebalancer) => {
      rebalancer.rebalance();
      return WORK.refresh;
    });
  }

  /** Batches that are stored before the topic's subscriptions have their turn share one pass over them. */
  onStored({ topic, queueId }: QueueId): void {
    const stored = this.#storedByTopic.get(topic);
    if (stored !== undefined) return void stored.add(queueId);
    if (!this.#byTopic.has(topic)) return;
    this.#storedByTopic.set(topic, new Set([queueId]));
    this.#wakeOwners(topic);
  }

  /** The queue may have passed to a consumer's session since the POP receiver got the message. */
  onInFlightChanged(name: SubscriptionName, { queueId, offset }: QueueOffset): void {
    const owner = this.find(name)?.ownerOf(queueId);
    const queue = this.#leadership.state.subscriptions.queues(name)[queueId];
    if (queue?.needsDelivery(offset)) owner?.onRescheduled(queueId, offset);
    else owner?.onWithdrawn(queueId, offset);
  }

  onLeadershipEnd(): void {
    for (const timer of this.#timers) timer.cancel();
  }

  #create(name: SubscriptionName): Rebalancer {
    const rebalancer = new Rebalancer(this.#leader, name, this.#loadOf(name));
    const ofTopic = this.#byTopic.get(name.topic) ?? new Map<string, Rebalancer>();
    this.#byTopic.set(name.topic, ofTopic.set(keyOf(name), rebalancer));
    return rebalancer;
  }

  *#rebalancers(): Generator<Rebalancer> {
    for (const rebalancers of this.#byTopic.values()) yield* rebalancers.values();
  }

  /** Each topic is a client of the scheduler, so that one with many subscriptions does not delay the others. */
  #wakeOwners(topic: string): void {
    const stored = this.#storedByTopic.get(topic) ?? new Set<number>();
    let queueIds: number[] | null = null;
    const wake = (rebalancer: Rebalancer): number => {
      // A queue that is added from here on needs another pass, because this one may have passed its owner.
      queueIds ??= takeAll(stored);
      rebalancer.onStored(queueIds);
      return WORK.wake + WORK.queue * queueIds.length;
    };
    const done = (): void => {
      if (queueIds !== null && stored.size > 0) this.#wakeOwners(topic);
      else this.#storedByTopic.delete(topic);
    };
    this.#scheduler.forEach(
      "consume",
      stored,
      (this.#byTopic.get(topic) ?? new Map<string, Rebalancer>()).values(),
      wake,
      done,
    );
  }

  /** An instance of a broadcasting consumer group shares its queues with nobody. */
  #loadOf({ group, instance }: SubscriptionName): GroupLoad {
    if (instance !== "") return new GroupLoad();
    const load = this.#loadByGroup.get(group) ?? new GroupLoad();
    this.#loadByGroup.set(group, load);
    return load;
  }

  /** A tick is skipped while the last one is under way, so an overloaded leader gives its members longer. */
  #tick(): void {
    if (this.#ticking || this.#byTopic.size === 0) return;
    this.#ticking = true;
    const visit = (rebalancer: Rebalancer): number => {
      const { group, topic } = rebalancer.name;
      for (const consumer of rebalancer.expireMembers(TICK_MS))
        this.#context.log.warn({ group, topic, consumer }, "a consumer went silent and loses its queues");
      if (rebalancer.idle) this.#forget(rebalancer);
      return WORK.tick + WORK.member * rebalancer.size;
    };
    this.#scheduler.forEach("background", this, this.#rebalancers(), visit, () => (this.#ticking = false));
  }

  #forget({ name }: Rebalancer): void {
    const ofTopic = this.#byTopic.get(name.topic);
    ofTopic?.delete(keyOf(name));
    if (ofTopic?.size === 0) this.#byTopic.delete(name.topic);
    const load = name.instance === "" ? this.#loadByGroup.get(name.group) : undefined;
    load?.forget(name.topic);
    if (load?.empty === true) this.#loadByGroup.delete(name.group);
  }

  /** Deletes the subscriptions of broadcasting instances that have been away for `instanceExpiryMs`. */
  #expireInstances(): void {
    if (this.#expiring) return;
    this.#expiring = true;
    const { config, log } = this.#context;
    const { subscriptions } = this.#leadership.state;
    const idleSinceMs = Math.max(0, this.#leadership.wallMs - config.instanceExpiryMs);
    const visit = (subscription: Subscription): number => {
      const expires = isAbandoned(subscription, idleSinceMs) && this.find(subscription) === undefined;
      if (!expires || this.#leadership.busy) return WORK.tick;
      const { group, topic, instance } = subscription;
      this.#leadership.propose({ $case: "expireInstance", value: { group, topic, instance, idleSinceMs } }, () => {
        if (subscriptions.get(subscription) !== undefined) return;
        log.info({ group, topic, instance }, "an idle broadcasting instance has expired, and its offsets are deleted");
      });
      return WORK.expire;
    };
    this.#scheduler.forEach("background", this, subscriptions.all().values(), visit, () => (this.#expiring = false));
  }
}

function takeAll<T>(set: Set<T>): T[] {
  const items = [...set];
  set.clear();
  return items;
}
