import { type ConsumerConnection, type ConsumerHello, OrdoError, type QueueOffset } from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import { checkCapacity } from "../../leader/checks.js";
import type { Leadership, LeadershipListener } from "../../leader/leadership.js";
import type { NodeContext } from "../../node-context.js";
import type { QueueId } from "../../state/observer.js";
import { isAbandoned, keyOf, type SubscriptionName } from "../../state/subscriptions.js";
import { conflictOf, ConsumerRegistry, type MemberConnection } from "./consumer-registry.js";
import { GroupLoad } from "./group-load.js";
import { Rebalancer } from "./rebalancer.js";
import { subscriptionOf } from "./subscribe.js";

const TICK_MS = 250;
/** A member that has missed a few pings may be dead. */
export const RECENTLY_HEARD_MS = 1500;
const LONGEST_SWEEP_MS = 60_000;
/** A consumer counts once for each topic that it reads. */
const MAX_GROUP_MEMBERS = 10_000;

/** The leader's consumers: who may join a group, and a coordinator for each subscription that has members. */
export class GroupCoordinator implements LeadershipListener {
  readonly registry = new ConsumerRegistry();
  readonly #context: NodeContext;
  readonly #leadership: Leadership;
  readonly #byTopic = new Map<string, Map<string, Rebalancer>>();
  /** By consumer group. */
  readonly #loads = new Map<string, GroupLoad>();
  readonly #timers: Timer[];

  constructor(context: NodeContext, leadership: Leadership) {
    this.#context = context;
    this.#leadership = leadership;
    for (const subscription of leadership.state.subscriptions.all()) this.rebalancerOf(subscription);
    this.#timers = [
      every(context.clock, TICK_MS, () => this.#tick()),
      every(context.clock, Math.min(LONGEST_SWEEP_MS, context.config.instanceExpiryMs / 2), () =>
        this.#expireInstances(),
      ),
    ];
    leadership.addListener(this);
  }

  /** Throws if the consumer does not fit its group. While those that it conflicts with may be dead, it is to try again. */
  connection(hello: ConsumerHello): MemberConnection {
    const { group, consumerId } = hello;
    const nowMs = this.#context.clock.now();
    const members = this.registry.of(group).filter((connection) => connection.hello.consumerId !== consumerId);
    checkCapacity("consumers of one group", members.length, MAX_GROUP_MEMBERS);
    let possibleConflict: string | null = null;
    for (const member of members) {
      const conflict = conflictOf(hello, member.hello);
      if (conflict !== null && nowMs - member.lastHeardAtMs < RECENTLY_HEARD_MS) {
        throw new OrdoError("GROUP_CONFLICT", `group ${group} refuses this consumer: ${conflict}`);
      }
      possibleConflict ??= conflict;
    }
    for (const subscription of this.#leadership.state.subscriptions.ofGroup(group)) {
      const absent = this.find(subscription)?.disconnectedMembers.some((id) => id !== consumerId) === true;
      if (absent) possibleConflict ??= conflictOf(hello, { ...subscription, queueIds: [] });
    }
    if (possibleConflict !== null)
      throw new OrdoError("UNAVAILABLE", `group ${group} has members that may still be live: ${possibleConflict}`);
    const connection = { hello, lastHeardAtMs: nowMs };
    this.registry.add(connection);
    return connection;
  }

  connections(group: string): ConsumerConnection[] {
    return this.registry.of(group).map(({ hello }) => {
      const queues = this.#leadership.state.subscriptions.queues(subscriptionOf(hello));
      return {
        ...hello,
        queueIds: queues.flatMap(({ owner }, queueId) => (owner === hello.consumerId ? queueId : [])),
      };
    });
  }

  find(name: SubscriptionName): Rebalancer | undefined {
    return this.#byTopic.get(name.topic)?.get(keyOf(name));
  }

  rebalancerOf(name: SubscriptionName): Rebalancer {
    const rebalancer =
      this.find(name) ?? new Rebalancer(this.#leadership, name, this.#context.config, this.#loadOf(name));
    const ofTopic = this.#byTopic.get(name.topic) ?? new Map<string, Rebalancer>();
    this.#byTopic.set(name.topic, ofTopic.set(keyOf(name), rebalancer));
    return rebalancer;
  }

  /** Call once an entry is applied that changes which queues may be read, or from where. */
  refresh(topic?: string): void {
    for (const rebalancers of topic === undefined ? this.#byTopic.values() : [this.#byTopic.get(topic)]) {
      for (const rebalancer of rebalancers?.values() ?? []) rebalancer.refresh();
    }
  }

  onStored({ topic, queueId }: QueueId): void {
    for (const rebalancer of this.#byTopic.get(topic)?.values() ?? []) rebalancer.ownerOf(queueId)?.onStored(queueId);
  }

  onInFlightChanged(name: SubscriptionName, { queueId, offset }: QueueOffset): void {
    const owner = this.find(name)?.ownerOf(queueId);
    if (this.#leadership.state.subscriptions.queues(name)[queueId]?.needsDelivery(offset))
      owner?.onRescheduled(queueId, offset);
    else owner?.onWithdrawn(queueId, offset);
  }

  onLeadershipEnd(): void {
    for (const timer of this.#timers) timer.cancel();
  }

  /** An instance of a broadcasting group shares its queues with nobody. */
  #loadOf({ group, instance }: SubscriptionName): GroupLoad {
    if (instance !== "") return new GroupLoad();
    const load = this.#loads.get(group) ?? new GroupLoad();
    this.#loads.set(group, load);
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
    for (const [group, { empty }] of this.#loads) if (empty) this.#loads.delete(group);
  }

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
        log.info({ group, topic, instance }, "an abandoned instance has expired, and its progress is forgotten");
      });
    }
  }
}
