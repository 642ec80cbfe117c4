import type { Assignment, Lease, Subscription } from "@ordomq/protocol";
import type { Tenure } from "../leader/tenure.js";
import { balance } from "./balance.js";

/** A consumer's live stream, as its coordinator sees it. */
export interface Attendee {
  /** Starts delivering the queue from `offset`, unless this lease is known already. */
  grant(lease: Lease, offset: number): void;
  /** Stops delivering the queue and asks the consumer to release it. */
  revoke(queueId: number): void;
  hasReleased(lease: Lease): boolean;
  onStored(queueId: number): void;
  /** The consumer is no longer a member, or another stream has taken over. */
  dismiss(cleanly: boolean): void;
}

interface Member {
  /** Null while the consumer is away. It keeps its queues until its time is up, and gets no new ones. */
  attendee: Attendee | null;
  remainingMs: number;
}

/**
 * How long a consumer whose stream broke keeps its queues. It may not have seen the break, so this is also how long it
 * may go on starting handlers without word from the leader.
 */
export const LEASE_MS = 2000;

/**
 * Decides which consumer of one group holds which queue of one topic.
 *
 * A queue leaves a live consumer only after that consumer has released it, so two handlers overlap only when one
 * outlasts its consumer's session. Every change of owner goes through the log and fences the last one's acks.
 */
export class Coordinator {
  readonly #tenure: Tenure;
  readonly #name: Pick<Subscription, "group" | "topic">;
  readonly #timeoutMs: number;
  readonly #members = new Map<string, Member>();
  readonly #leaving = new Set<Attendee>();
  #assigning = false;

  /** Those who own queues from an earlier leader's time get a whole timeout to find this one. */
  constructor(tenure: Tenure, { group, topic }: Pick<Subscription, "group" | "topic">, timeoutMs: number) {
    this.#tenure = tenure;
    this.#name = { group, topic };
    this.#timeoutMs = timeoutMs;
    for (const { owner } of tenure.state.subscriptions.queues(this.#name)) {
      if (owner !== "") this.#members.set(owner, { attendee: null, remainingMs: timeoutMs });
    }
  }

  get idle(): boolean {
    return this.#members.size === 0 && !this.#assigning;
  }

  join(consumerId: string, attendee: Attendee): void {
    const replaced = this.#members.get(consumerId)?.attendee;
    this.#members.set(consumerId, { attendee, remainingMs: this.#timeoutMs });
    replaced?.dismiss(false);
    this.rebalance();
  }

  heard(consumerId: string): void {
    const member = this.#members.get(consumerId);
    if (member !== undefined) member.remainingMs = this.#timeoutMs;
  }

  /** Dismisses the attendee once its queues are out of its hands. */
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

  onStored(queueId: number): void {
    const owner = this.#tenure.state.subscriptions.queues(this.#name)[queueId]?.owner ?? "";
    this.#members.get(owner)?.attendee?.onStored(queueId);
  }

  /** Returns the consumers whose time ran out. */
  passTime(elapsedMs: number): string[] {
    const expired = [...this.#members].filter(([, member]) => (member.remainingMs -= elapsedMs) < 0);
    for (const [consumerId, { attendee }] of expired) {
      this.#members.delete(consumerId);
      attendee?.dismiss(false);
    }
    if (expired.length > 0) this.rebalance();
    return expired.map(([consumerId]) => consumerId);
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

  /** Grants and revokes as the even spread needs, and returns the changes of owner that can be made now. */
  #plan(): Assignment[] {
    const queues = this.#tenure.state.subscriptions.queues(this.#name);
    const present = [...this.#members].flatMap(([id, { attendee }]) => (attendee === null ? [] : id));
    const movable = new Map<number, string>();
    queues.forEach(({ owner }, queueId) => {
      if (this.#members.get(owner)?.attendee !== null) movable.set(queueId, owner);
    });
    const targets = balance(movable, present);
    return queues.flatMap(({ owner, epoch, floor }, queueId) => {
      const target = targets.get(queueId);
      if (target === undefined || (owner === "" && target === "")) return [];
      const holder = this.#members.get(owner)?.attendee;
      if (!holder || holder.hasReleased({ queueId, epoch })) return { queueId, owner: target };
      holder.grant({ queueId, epoch }, floor);
      if (target !== owner) holder.revoke(queueId);
      return [];
    });
  }
}
