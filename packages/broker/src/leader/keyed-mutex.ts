import { type Clock, Condition } from "@ordomq/runtime";
import type { Leadership, LeadershipListener } from "./leadership.js";

export type LockName = string | number;

/**
 * A mutex for each name, such as a dedup key. Code that looks a name up in the index and then proposes an entry holds
 * the lock until that entry is applied, so that the next look-up of the name misses nothing that is in flight.
 */
export class KeyedMutex implements LeadershipListener {
  readonly #leadership: Leadership;
  readonly #unlocked: Condition;
  readonly #locked = new Set<LockName>();

  constructor(leadership: Leadership, clock: Clock) {
    this.#leadership = leadership;
    this.#unlocked = new Condition(clock);
    leadership.addListener(this);
  }

  /** Locks all the names at once, so that two callers cannot deadlock. Resolves with the function that unlocks them. */
  async acquire(names: readonly LockName[]): Promise<() => void> {
    const free = (): boolean => this.#leadership.ended || !names.some((name) => this.#locked.has(name));
    while (!free()) await this.#unlocked.until(free);
    this.#leadership.assertActive();
    for (const name of names) this.#locked.add(name);
    return (): void => {
      for (const name of names) this.#locked.delete(name);
      this.#unlocked.notifyAll();
    };
  }

  async runExclusive<T>(names: readonly string[], work: () => Promise<T>): Promise<T> {
    const release = await this.acquire(names);
    return work().finally(release);
  }

  onLeadershipEnd(): void {
    this.#unlocked.notifyAll();
  }
}
