import { type ConsumerConnection, OrdoError, type QueueOffset } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import { checkCapacity } from "../../leader/capacity.js";
import type { Leadership, LeadershipListener } from "../../leader/leadership.js";
import type { NodeContext } from "../../node-context.js";
import type { QueueId } from "../../state/observer.js";
import { isAbandoned, keyOf, type SubscriptionName } from "../../state/subscriptions.js";
import { conflictOf, groupConflict } from "./conflicts.js";
import { ConsumerRegistry, type MemberConnection } from "./consumer-registry.js";
import { GroupLoad } from "./group-load.js";
import { type MemberSpec, subscriptionOf } from "./group-member.js";
import { Rebalancer } from "./rebalancer.js";

const TICK_MS = 250;
/** A member that has been silent for this long has missed a few heartbeats, and may be dead. */
export const RECENTLY_HEARD_MS = 1500;
const MAX_EXPIRY_INTERVAL_MS = 60_000;
/** A consumer counts once for each topic that it reads. */
const MAX_GROUP_MEMBERS = 10_000;

/**
 * Manages the membership of all consumer groups on the leader. It decides who may join, keeps a rebalancer for each
 * subscription that has members, and routes the events of a queue to the members that own it.
 */
export class GroupCoordinator implements LeadershipListener {
  readonly registry = new ConsumerRegistry();
  readonly #context: NodeContext;
  readonly #leadership: Leadership;
  readonly #byTopic = new Map<string, Map<string, Rebalancer>>();
  readonly #loadByGroup = new Map<string, GroupLoad>();
  readonly #timers: Timer[];

  constructor(context: NodeContext, leadership: Leadership) {
    this.#context = context;
    this.#leadership = leadership;
    for (const subscription of leadership.state.subscriptions.all()) this.rebalancerOf(subscription);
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

  find(name: SubscriptionName): Rebalancer | undefined {
    return this.#byTopic.get(name.topic)?.get(keyOf(name));
  }

  /** Finds the subscription's rebalancer, or creates it. */
  rebalancerOf(name: SubscriptionName): Rebalancer {
    const rebalancer =
      this.find(name) ?? new Rebalancer(this.#leadership, name, this.#context.config, this.#loadOf(name));
    const ofTopic = this.#byTopic.get(name.topic) ?? new Map<string, Rebalancer>();
    this.#byTopic.set(name.topic, ofTopic.set(keyOf(name), rebalancer));
    return rebalancer;
  }

  /** Call this after applying an entry that changes which queues may be read, or from which offset. */
  refresh(topic?: string): void {
    for (const rebalancers of topic === undefined ? this.#byTopic.values() : [this.#byTopic.get(topic)]) {
      for (const rebalancer of rebalancers?.values() ?? []) rebalancer.refresh();
    }
  }

  onStored({ topic, queueId }: QueueId): void {
    for (const rebalancer of this.#byTopic.get(topic)?.values() ?? []) rebalancer.ownerOf(queueId)?.onStored(queueId);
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

  /** An instance of a broadcasting consumer group shares its queues with nobody. */
  #loadOf({ group, instance }: SubscriptionName): GroupLoad {
    if (instance !== "") return new GroupLoad();
    const load = this.#loadByGroup.get(group) ?? new GroupLoad();
    this.#loadByGroup.set(group, load);
    return load;
  }

  #tick(): void {
    for (const [topic, rebalancers] of this.#byTopic) {
      for (const [key, rebalancer] of rebalancers) {
        for (const consumer of rebalancer.expireMembers(TICK_MS)) {
          const { group } = rebalancer.name;
          this.#context.log.warn({ group, topic, consumer }, "a consumer went silent and loses its queues");
        }
        if (!rebalancer.idle) continue;
        rebalancers.delete(key);
        this.#loadOf(rebalancer.name).forget(topic);
      }
      if (rebalancers.size === 0) this.#byTopic.delete(topic);
    }
    for (const [group, { empty }] of this.#loadByGroup) if (empty) this.#loadByGroup.delete(group);
  }

  /** Deletes the subscriptions of broadcasting instances that have been away for `instanceExpiryMs`. */
  #expireInstances(): void {
    const { config, log } = this.#context;
    const { subscriptions } = this.#leadership.state;
    const idleSinceMs = Math.max(0, this.#leadership.wallMs - config.instanceExpiryMs);
    for (const subscription of subscriptions.all()) {
      if (this.#leadership.busy) return;
      if (!isAbandoned(subscription, idleSinceMs) || this.find(subscription) !== undefined) continue;
      const { group, topic, instance } = subscription;
      this.#leadership.propose({ $case: "expireInstance", value: { group, topic, instance, idleSinceMs } }, () => {
        if (subscriptions.get(subscription) !== undefined) return;
        log.info({ group, topic, instance }, "an idle broadcasting instance has expired, and its offsets are deleted");
      });
    }
  }
}
