import type { Clock } from "@ordomq/runtime";
import { MAX_SUBSCRIPTIONS } from "../../leader/capacity.js";
import { LRUCache } from "lru-cache";
import type { Leadership } from "../../leader/leadership.js";
import { isInvisible } from "../../state/message-state.js";
import { keyOf, type Subscription } from "../../state/subscriptions.js";
import { filterConflictOf, groupConflict } from "./conflicts.js";
import { type MemberSpec, subscriptionOf } from "./group-member.js";

/** A filter counts as in use for this long after a receive. POP receivers have no session, and may pause this long. */
const IN_USE_MS = 60_000;

/**
 * Keeps a subscription's filter from changing while POP receivers may still be using it. A message that the filter
 * rejects is acknowledged for the whole consumer group, so two filters that took turns would lose each other's
 * messages.
 */
export class FilterGuard {
  readonly #leadership: Leadership;
  readonly #clock: Clock;
  readonly #beganAtMs: number;
  /**
   * The time of each subscription's last receive. With `maxSize`, unlike `max`, the cache allocates nothing up front.
   */
  readonly #receivedAtMs = new LRUCache<string, number>({
    maxSize: MAX_SUBSCRIPTIONS,
    sizeCalculation: (): number => 1,
  });

  constructor(leadership: Leadership, clock: Clock) {
    this.#leadership = leadership;
    this.#clock = clock;
    this.#beganAtMs = clock.now();
  }

  onReceive(spec: MemberSpec): void {
    this.#receivedAtMs.set(keyOf(subscriptionOf(spec)), this.#clock.now());
  }

  /**
   * Throws if the newcomer's filter differs from one that is in use. A new leader knows nothing of earlier receives.
   * When the newcomer is a POP receiver, the leader therefore assumes that others were receiving until it took over.
   */
  check(newcomer: MemberSpec, kind: "pop" | "session"): void {
    const name = subscriptionOf(newcomer);
    const subscription = this.#leadership.state.subscriptions.get(name);
    if (subscription?.options === undefined) return;
    const conflict = filterConflictOf(newcomer, subscription);
    if (conflict === null) return;
    const usedAtMs = this.#receivedAtMs.peek(keyOf(name)) ?? (kind === "pop" ? this.#beganAtMs : -Infinity);
    if (this.#clock.now() - usedAtMs >= IN_USE_MS && !this.#hasInvisibleMessages(subscription)) return;
    const remedy = `the filter can change once the old one has had no receive for ${IN_USE_MS / 1000} s, and no message is in flight`;
    throw groupConflict(newcomer.group, `${conflict}; ${remedy}`);
  }

  #hasInvisibleMessages({ queues }: Subscription): boolean {
    const { wallMs } = this.#leadership;
    return queues.some(({ pending }) => [...pending.values()].some((state) => isInvisible(state, wallMs)));
  }
}
