import { type Assignment, type Lease, PERM, type Topic } from "@ordomq/protocol";
import type { BrokerConfig } from "../config.js";
import type { Tenure } from "../leader/tenure.js";
import type { Progress } from "../state/progress.js";
import type { SubscriptionName } from "../state/subscriptions.js";
import { balance } from "./balance.js";
import type { GroupLoad } from "./group-load.js";

/** A consumer's live stream, or a lender, as its coordinator sees it. */
export interface Attendee {
  /** The queues that it asks for, in a group whose queues are assigned. */
  readonly queueIds: readonly number[];
  /** Starts delivering the queue, unless its present lease is known already. */
  grant(queueId: number, progress: Progress): void;
  /** Stops delivering the queue and asks the consumer to release it. */
  revoke(queueId: number): void;
  hasReleased(lease: Lease): boolean;
  inFlight(queueId: number): number;
  onStored(queueId: number): void;
  /** An administrator or a borrower has settled the message. */
  onWithdrawn(queueId: number, offset: number): void;
  /** It is back from the dead letters. */
  onRevived(queueId: number, offset: number): void;
  /** Its borrower has changed when it comes again. */
  onPostponed(queueId: number, offset: number): void;
  /** Undefined if the topic has been deleted. */
  onTopic(topic: Topic | undefined): void;
  /** The consumer is no longer a member, or another stream has taken over. */
  dismiss(cleanly: boolean): void;
}

interface Member {
  /** Null while the consumer is disconnected. It keeps its queues until `remainingMs` runs out, and gets no new ones. */
  attendee: Attendee | null;
  remainingMs: number;
}

/**
 * How long a disconnected consumer keeps its queues. The consumer may not have noticed the disconnection, so this is
 * also how long it may go on starting handlers without hearing from the leader.
 */
export const LEASE_MS = 2000;

/**
 * Gives each queue of one topic its owner among the members of one consumer group.
 *
 * A queue leaves a live consumer only after that consumer has released it, so two handlers overlap only when one
 * outlasts its consumer's session. Every change of owner goes through the log and raises the queue's epoch, which
 * fences the acks of the previous owner.
 */
export class Coordinator {
  readonly #tenure: Tenure;
  readonly #name: SubscriptionName;
  readonly #config: BrokerConfig;
  readonly #load: GroupLoad;
  readonly #members = new Map<string, Member>();
  readonly #leaving = new Set<Attendee>();
  #assigning = false;
  /** The revision of the consumer group's load that the last plan was made for. */
  #plannedFor: number;

  /** Consumers that an earlier leader assigned queues to get a full session timeout to find this leader. */
  constructor(tenure: Tenure, { group, topic, instance }: SubscriptionName, config: BrokerConfig, load: GroupLoad) {
    this.#tenure = tenure;
    this.#name = { group, topic, instance };
    this.#config = config;
    this.#load = load;
    const owners = tenure.state.subscriptions.queues(this.#name).map(({ owner }) => owner);
    for (const owner of owners) {
      if (owner !== "") this.#members.set(owner, { attendee: null, remainingMs: config.consumerTimeoutMs });
    }
    load.plan(topic, owners, this.#queuesBefore);
    this.#plannedFor = load.revision;
  }

  get idle(): boolean {
    return this.#members.size === 0 && !this.#assigning;
  }

  get name(): SubscriptionName {
    return this.#name;
  }

  /** The ids of the members that have lost their connection and may come back. */
  get absentees(): string[] {
    return [...this.#members].flatMap(([id, { attendee }]) => (attendee === null ? id : []));
  }

  join(consumerId: string, attendee: Attendee): void {
    const replaced = this.#members.get(consumerId)?.attendee;
    this.#members.set(consumerId, { attendee, remainingMs: this.#config.consumerTimeoutMs });
    replaced?.dismiss(false);
    this.rebalance();
  }

  heard(consumerId: string): void {
    const member = this.#members.get(consumerId);
    if (member !== undefined) member.remainingMs = this.#config.consumerTimeoutMs;
  }

  /** The member is evicted cleanly once the reassignment of its queues is committed. */
  leave(consumerId: string, attendee: Attendee): void {
    this.#members.delete(consumerId);
    this.#leaving.add(attendee);
    this.rebalance();
  }

  lost(consumerId: string, attendee: Attendee): void {
    const member = this.#members.get(consumerId);
    if (member?.attendee !== attendee) return;
    member.attendee = null;
    member.remainingMs = Math.min(member.remainingMs, LEASE_MS);
  }

  holderOf(queueId: number): Attendee | null {
    const owner = this.#tenure.state.subscriptions.queues(this.#name)[queueId]?.owner ?? "";
    return this.#members.get(owner)?.attendee ?? null;
  }

  /** Counts down the session timeouts, evicts the members whose time has run out, and returns their ids. */
  passTime(elapsedMs: number): string[] {
    const expired = [...this.#members].filter(([, member]) => (member.remainingMs -= elapsedMs) < 0);
    for (const [consumerId, { attendee }] of expired) {
      this.#members.delete(consumerId);
      attendee?.dismiss(false);
    }
    if (expired.length > 0 || this.#plannedFor !== this.#load.revision) this.rebalance();
    return expired.map(([consumerId]) => consumerId);
  }

  /** Call this after an administrator or retention has changed the topic, or the consumer group's settings or offsets. */
  reconsider(): void {
    const { topic } = this.#tenure.state.topics.get(this.#name.topic) ?? {};
    for (const { attendee } of this.#members.values()) attendee?.onTopic(topic);
    this.rebalance();
  }

  rebalance(): void {
    if (this.#assigning) return;
    const assignments = this.#plan();
    if (assignments.length === 0) {
      for (const attendee of this.#leaving) attendee.dismiss(true);
      return this.#leaving.clear();
    }
    this.#assigning = true;
    this.#tenure.propose({ $case: "assignQueues", value: { ...this.#name, assignments } }, () => {
      this.#assigning = false;
      this.rebalance();
    });
  }

  /** Tells members of assigned and revoked queues, and returns the changes of owner that can be proposed at once. */
  #plan(): Assignment[] {
    const queues = this.#tenure.state.subscriptions.queues(this.#name);
    const movable = new Map<number, string>();
    queues.forEach(({ owner }, queueId) => {
      if (this.#members.get(owner)?.attendee !== null) movable.set(queueId, owner);
    });
    const readable = this.#readableQueues;
    const targets = this.#targets(new Map([...movable].filter(([queueId]) => queueId < readable)));
    const planned = queues.map(({ owner }, queueId) => (movable.has(queueId) ? (targets.get(queueId) ?? "") : owner));
    this.#load.plan(this.#name.topic, planned, this.#queuesBefore);
    this.#plannedFor = this.#load.revision;
    return queues.flatMap((progress, queueId) => {
      const { owner, epoch } = progress;
      const target = planned[queueId] ?? "";
      if (!movable.has(queueId) || (owner === "" && target === "")) return [];
      const holder = this.#members.get(owner)?.attendee;
      if (!holder || holder.hasReleased({ queueId, epoch })) return { queueId, owner: target };
      holder.grant(queueId, progress);
      if (target !== owner) holder.revoke(queueId);
      return [];
    });
  }

  get #readableQueues(): number {
    const { topics, groups } = this.#tenure.state;
    const { group, topic } = this.#name;
    const perm = (topics.get(topic)?.topic?.perm ?? 0) & this.#config.permission;
    const allowed = (perm & PERM.read) !== 0 && groups.get(group)?.settings.enabled !== false;
    return allowed ? (topics.shardOf(topic)?.readQueues ?? 0) : 0;
  }

  /** The number of the topic's queues on broker groups that sort before this one, or null if only this one hosts it. */
  get #queuesBefore(): number | null {
    const { topics } = this.#tenure.state;
    const shards = topics.get(this.#name.topic)?.topic?.shards ?? [];
    const preceding = shards.filter(({ brokerName }) => brokerName < topics.brokerName);
    return shards.length > 1 ? preceding.reduce((sum, { readQueues }) => sum + readQueues, 0) : null;
  }

  /** Returns the consumer that should own each of these queues. */
  #targets(owners: ReadonlyMap<number, string>): Map<number, string> {
    const present = [...this.#members].flatMap(([id, { attendee }]) => (attendee === null ? [] : { id, attendee }));
    if (this.#tenure.state.subscriptions.get(this.#name)?.terms?.sharing !== "assigned") {
      const ids = present.map(({ id }) => id);
      return balance(owners, ids, this.#load.apartFrom(this.#name.topic, this.#queuesBefore));
    }
    const askers = new Map(present.flatMap(({ id, attendee }) => attendee.queueIds.map((queueId) => [queueId, id])));
    return new Map([...owners.keys()].map((queueId) => [queueId, askers.get(queueId) ?? ""]));
  }
}
