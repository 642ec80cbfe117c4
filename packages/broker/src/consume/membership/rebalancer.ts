import { type OwnerChange, PERM } from "@ordomq/protocol";
import type { BrokerConfig } from "../../config.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { Leadership } from "../../leader/leadership.js";
import type { WorkScheduler } from "../../leader/work-scheduler.js";
import type { SubscriptionName } from "../../state/subscriptions.js";
import { balance } from "./balance.js";
import type { GroupLoad } from "./group-load.js";
import type { GroupMember } from "./group-member.js";

interface Membership {
  /**
   * Null while the consumer is disconnected. It keeps its queues until `remainingMs` runs out, and gets no new ones.
   */
  member: GroupMember | null;
  remainingMs: number;
}

/**
 * How long a disconnected consumer keeps its queues. The consumer may not have noticed the disconnection, so this is
 * also how long it may go on starting handlers without hearing from the leader.
 */
export const LEASE_MS = 2000;
/** The work of making a plan and of acting on it, in the scheduler's units. */
const WORK = { plan: 40, queue: 3, member: 2 } as const;

/**
 * Assigns each queue of one topic to a member of one consumer group.
 *
 * A queue is taken from a live consumer only after that consumer has released it, so two handlers overlap only when one
 * outlasts its consumer's session. Every change of owner goes through the log and raises the queue's epoch, which
 * fences the acks of the previous owner.
 */
export class Rebalancer {
  readonly #leadership: Leadership;
  readonly #scheduler: WorkScheduler;
  readonly #name: SubscriptionName;
  readonly #config: BrokerConfig;
  readonly #load: GroupLoad;
  readonly #members = new Map<string, Membership>();
  readonly #leaving = new Set<GroupMember>();
  #assigning = false;
  #scheduled = false;
  /** The revision of the consumer group's load that the last plan was made for. */
  #plannedFor: number;

  /** Consumers that an earlier leader assigned queues to get a full session timeout to find this leader. */
  constructor(
    { context: { config }, leadership, scheduler }: LeaderContext,
    { group, topic, instance }: SubscriptionName,
    load: GroupLoad,
  ) {
    this.#leadership = leadership;
    this.#scheduler = scheduler;
    this.#name = { group, topic, instance };
    this.#config = config;
    this.#load = load;
    const owners = leadership.state.subscriptions.queues(this.#name).map(({ owner }) => owner);
    for (const owner of owners) {
      if (owner !== "") this.#members.set(owner, { member: null, remainingMs: config.consumerTimeoutMs });
    }
    load.plan(topic, owners.slice(0, this.#writeQueues), this.#queuesBefore);
    this.#plannedFor = load.revision;
  }

  get idle(): boolean {
    return this.#members.size === 0 && !this.#assigning && !this.#scheduled;
  }

  get size(): number {
    return this.#members.size;
  }

  get name(): SubscriptionName {
    return this.#name;
  }

  /** The ids of the members that have lost their connection and may come back. */
  get disconnectedMembers(): string[] {
    return [...this.#members].flatMap(([id, { member }]) => (member === null ? id : []));
  }

  join(consumerId: string, member: GroupMember): void {
    const replaced = this.#members.get(consumerId)?.member;
    this.#members.set(consumerId, { member, remainingMs: this.#config.consumerTimeoutMs });
    replaced?.evict(false);
    this.rebalance();
  }

  heartbeat(consumerId: string): void {
    const membership = this.#members.get(consumerId);
    if (membership !== undefined) membership.remainingMs = this.#config.consumerTimeoutMs;
  }

  /** The member is evicted cleanly once the reassignment of its queues is committed. */
  leave(consumerId: string, member: GroupMember): void {
    this.#members.delete(consumerId);
    this.#leaving.add(member);
    this.rebalance();
  }

  disconnect(consumerId: string, member: GroupMember): void {
    const membership = this.#members.get(consumerId);
    if (membership?.member !== member) return;
    membership.member = null;
    membership.remainingMs = Math.min(membership.remainingMs, LEASE_MS);
  }

  ownerOf(queueId: number): GroupMember | null {
    const owner = this.#leadership.state.subscriptions.queues(this.#name)[queueId]?.owner ?? "";
    return this.#members.get(owner)?.member ?? null;
  }

  /** Tells the owners of these queues that they have new messages. */
  onStored(queueIds: readonly number[]): void {
    const queues = this.#leadership.state.subscriptions.queues(this.#name);
    for (const queueId of queueIds) this.#members.get(queues[queueId]?.owner ?? "")?.member?.onStored(queueId);
  }

  /** Counts down the session timeouts, evicts the members whose time has run out, and returns their ids. */
  expireMembers(elapsedMs: number): string[] {
    const expired: string[] = [];
    for (const [consumerId, membership] of this.#members) {
      if ((membership.remainingMs -= elapsedMs) >= 0) continue;
      expired.push(consumerId);
      this.#members.delete(consumerId);
      membership.member?.evict(false);
    }
    if (expired.length > 0 || this.#plannedFor !== this.#load.revision) this.rebalance();
    return expired;
  }

  /** Call this after an administrator has changed the topic, or the consumer group's settings or offsets. */
  refresh(): void {
    const { topic } = this.#leadership.state.topics.get(this.#name.topic) ?? {};
    for (const { member } of this.#members.values()) member?.onTopic(topic);
    this.rebalance();
  }

  /** Schedules a new plan. All changes until then, such as many members that join together, share that plan. */
  rebalance(): void {
    if (this.#assigning || this.#scheduled) return;
    this.#scheduled = true;
    this.#scheduler.enqueue("rebalance", this, () => {
      this.#scheduled = false;
      this.#reassign();
      const queues = this.#leadership.state.subscriptions.queues(this.#name).length;
      return WORK.plan + WORK.queue * queues + WORK.member * this.#members.size;
    });
  }

  #reassign(): void {
    if (this.#assigning) return;
    if (this.#leadership.state.subscriptions.get(this.#name)?.clients !== undefined) this.#evictAll();
    const assignments = this.#plan();
    if (assignments.length === 0) {
      for (const member of this.#leaving) member.evict(true);
      return this.#leaving.clear();
    }
    this.#assigning = true;
    this.#leadership.propose({ $case: "assignQueues", value: { ...this.#name, assignments } }, () => {
      this.#assigning = false;
      this.rebalance();
    });
  }

  /**
   * Clients that divide the queues themselves have taken the subscription between a member's subscribing and its first
   * assignment. The member subscribes again, and is then told why it is refused.
   */
  #evictAll(): void {
    const memberships = [...this.#members.values()];
    this.#members.clear();
    for (const { member } of memberships) member?.evict(false);
  }

  /** Tells members of assigned and revoked queues, and returns the changes of owner that can be proposed at once. */
  #plan(): OwnerChange[] {
    const queues = this.#leadership.state.subscriptions.queues(this.#name);
    const movable = new Map<number, string>();
    queues.forEach(({ owner }, queueId) => {
      if (this.#members.get(owner)?.member !== null) movable.set(queueId, owner);
    });
    const readable = this.#readableQueues;
    const writable = Math.min(readable, this.#writeQueues);
    // Retired queues are shared out by themselves, or one consumer could get all the queues that still take sends.
    const targetsWithin = (from: number, to: number): Map<number, string> =>
      this.#targets(new Map([...movable].filter(([queueId]) => queueId >= from && queueId < to)));
    const targets = new Map([
      ...targetsWithin(0, writable),
      ...(writable < readable ? targetsWithin(writable, readable) : []),
    ]);
    const planned = queues.map(({ owner }, queueId) => (movable.has(queueId) ? (targets.get(queueId) ?? "") : owner));
    this.#load.plan(this.#name.topic, planned.slice(0, writable), this.#queuesBefore);
    this.#plannedFor = this.#load.revision;
    return queues.flatMap((queue, queueId) => {
      const { owner, epoch } = queue;
      const target = planned[queueId] ?? "";
      if (!movable.has(queueId) || (owner === "" && target === "")) return [];
      const current = this.#members.get(owner)?.member;
      if (!current || current.hasReleased({ queueId, epoch })) return { queueId, owner: target };
      current.assign(queueId, queue);
      if (target !== owner) current.revoke(queueId);
      return [];
    });
  }

  get #readableQueues(): number {
    const { topics, groups } = this.#leadership.state;
    const { group, topic } = this.#name;
    const perm = (topics.get(topic)?.topic?.perm ?? 0) & this.#config.permission;
    const allowed = (perm & PERM.read) !== 0 && groups.get(group)?.settings.enabled !== false;
    return allowed ? (topics.shardOf(topic)?.readQueues ?? 0) : 0;
  }

  get #writeQueues(): number {
    return this.#leadership.state.topics.shardOf(this.#name.topic)?.queues ?? 0;
  }

  /** The number of the topic's write queues on broker groups that sort before this one, or null if it has one host. */
  get #queuesBefore(): number | null {
    const { topics } = this.#leadership.state;
    const shards = topics.get(this.#name.topic)?.topic?.shards ?? [];
    const preceding = shards.filter(({ brokerName }) => brokerName < topics.brokerName);
    return shards.length > 1 ? preceding.reduce((sum, { queues }) => sum + queues, 0) : null;
  }

  /** Returns the consumer that should own each of these queues. */
  #targets(owners: ReadonlyMap<number, string>): Map<number, string> {
    const connected = [...this.#members].flatMap(([id, { member }]) => (member === null ? [] : { id, member }));
    if (this.#leadership.state.subscriptions.get(this.#name)?.options?.sharing !== "assigned") {
      const ids = connected.map(({ id }) => id);
      return balance(owners, ids, this.#load.excluding(this.#name.topic, this.#queuesBefore));
    }
    const requesters = new Map(connected.flatMap(({ id, member }) => member.queueIds.map((queueId) => [queueId, id])));
    return new Map([...owners.keys()].map((queueId) => [queueId, requesters.get(queueId) ?? ""]));
  }
}
