import { type ClassicProducers, classicProducerGroup, type TransactionCheck } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { CheckKey, TransactionCheckTarget, TransactionCheckTargets } from "../scheduled/check-targets.js";
import type { ProducerListener } from "./producer-session.js";

/** How many checks one producer may leave unanswered. */
const MAX_OPEN_CHECKS = { count: 1000, bytes: 16 * 1024 * 1024 } as const;
/**
 * A producer that answers checks sends a heartbeat every second. A frozen one must not use up a transaction's checks.
 */
const SILENT_AFTER_MS = 2500;

/** Sends transaction checks to one producer, for as long as that producer is responsive. */
export class CheckChannel implements TransactionCheckTarget {
  readonly #targets: TransactionCheckTargets;
  readonly #clock: Clock;
  readonly #listener: ProducerListener;
  /** The size of each unanswered check, by its id. */
  readonly #open = new Map<number, number>();
  #groups: readonly string[] = [];
  /** By the name under which they own their transactions. */
  #classic = new Map<string, ClassicProducers>();
  #openBytes = 0;
  #nextId = 1;
  #heartbeatAtMs = -Infinity;

  constructor(targets: TransactionCheckTargets, clock: Clock, listener: ProducerListener) {
    this.#targets = targets;
    this.#clock = clock;
    this.#listener = listener;
  }

  canTakeCheck({ transactionGroup, topic }: CheckKey): boolean {
    const hasCapacity = this.#open.size < MAX_OPEN_CHECKS.count && this.#openBytes < MAX_OPEN_CHECKS.bytes;
    const responsive = this.#clock.now() - this.#heartbeatAtMs < SILENT_AFTER_MS && !this.#listener.congested;
    // A check that the producer has no right to answer would still count against the transaction.
    const classic = this.#classic.get(transactionGroup);
    if (classic?.anyTopic === false && !classic.topics.includes(topic)) return false;
    return hasCapacity && responsive && this.#listener.mayPublish(topic);
  }

  sendCheck({ transactionGroup }: CheckKey, check: Omit<TransactionCheck, "id">): void {
    // The session may have closed while the leader read the message.
    if (this.#groups.length === 0) return;
    const id = this.#nextId++;
    this.#open.set(id, check.record.length);
    this.#openBytes += check.record.length;
    this.#listener.onCheck({ ...check, id, classicGroup: this.#classic.get(transactionGroup)?.group });
  }

  heartbeat(): void {
    this.#heartbeatAtMs = this.#clock.now();
  }

  finish(id: number): void {
    this.#openBytes -= this.#open.get(id) ?? 0;
    this.#open.delete(id);
  }

  /** Replaces the producer groups whose transactions this producer can be asked about. */
  answerFor(groups: readonly string[], classic: readonly ClassicProducers[] = []): void {
    for (const group of this.#groups) this.#targets.remove(group, this);
    this.#classic = new Map(classic.map((producers) => [classicProducerGroup(producers.group), producers]));
    this.#groups = [...groups, ...this.#classic.keys()];
    for (const group of this.#groups) this.#targets.add(group, this);
  }
}
