import { type ConsumerHello, describeFilter, OrdoError } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { Leadership } from "../../leader/leadership.js";
import { isInvisible } from "../../state/queue-consume-state.js";
import { clipped } from "../../state/result.js";
import { keyOf, type Subscription } from "../../state/subscriptions.js";
import { subscriptionOf } from "../membership/subscribe.js";

/** A borrower has no session, and may pause for this long between receives. */
const IN_USE_MS = 60_000;

/**
 * Keeps a group's filter while its borrowers may be live. What a filter rejects is acknowledged for the whole group, so
 * two that took turns would each lose the other's messages.
 */
export class FilterGuard {
  readonly #leadership: Leadership;
  readonly #clock: Clock;
  readonly #beganAtMs: number;
  /** When each subscription was last borrowed from, the oldest first. */
  readonly #usedAtMs = new Map<string, number>();

  constructor(leadership: Leadership, clock: Clock) {
    this.#leadership = leadership;
    this.#clock = clock;
    this.#beganAtMs = clock.now();
  }

  onReceive(hello: ConsumerHello): void {
    const [key, nowMs] = [keyOf(subscriptionOf(hello)), this.#clock.now()];
    this.#usedAtMs.delete(key);
    this.#usedAtMs.set(key, nowMs);
    for (const [oldKey, atMs] of this.#usedAtMs) {
      if (nowMs - atMs < IN_USE_MS) break;
      this.#usedAtMs.delete(oldKey);
    }
  }

  /** Throws if the newcomer has another filter than one in use. A new leader assumes that a borrower has fellows. */
  check(hello: ConsumerHello, newcomer: "borrower" | "consumer"): void {
    const name = subscriptionOf(hello);
    const subscription = this.#leadership.state.subscriptions.get(name);
    const [ours, theirs] = [describeFilter(hello.options?.filter), describeFilter(subscription?.options?.filter)];
    if (subscription?.options === undefined || ours === theirs) return;
    const usedAtMs = this.#usedAtMs.get(keyOf(name)) ?? (newcomer === "borrower" ? this.#beganAtMs : -Infinity);
    if (this.#clock.now() - usedAtMs >= IN_USE_MS && !this.#hasInFlightMessages(subscription)) return;
    const problem = `its members read ${hello.topic} with ${clipped(theirs)}, and this consumer has ${clipped(ours)}`;
    const remedy = `the filter can change once the old one has had no receive for ${IN_USE_MS / 1000} s, and no message out`;
    throw new OrdoError("GROUP_CONFLICT", `group ${hello.group} refuses this consumer: ${problem}; ${remedy}`);
  }

  #hasInFlightMessages({ queues }: Subscription): boolean {
    const { wallMs } = this.#leadership;
    return queues.some(({ pending }) => [...pending.values()].some((retry) => isInvisible(retry, wallMs)));
  }
}
