import { type Clock, Condition } from "@ordomq/runtime";
import type { Leadership, LeadershipListener } from "./leadership.js";

/**
 * Makes the leader's decisions about one name take turns. Whoever looks a name up in the index and then proposes holds
 * it until that entry is applied, so the next look-up misses nothing that is in flight.
 */
export class KeyedMutex implements LeadershipListener {
  readonly #leadership: Leadership;
  readonly #changes: Condition;
  readonly #locked = new Set<string>();

  constructor(leadership: Leadership, clock: Clock) {
    this.#leadership = leadership;
    this.#changes = new Condition(clock);
    leadership.addListener(this);
  }

  /** Takes all the names at once, so that two callers cannot wait for each other. Resolves with their release. */
  async acquire(names: readonly string[]): Promise<() => void> {
    const free = (): boolean => this.#leadership.ended || !names.some((name) => this.#locked.has(name));
    while (!free()) await this.#changes.until(free);
    this.#leadership.assertActive();
    for (const name of names) this.#locked.add(name);
    return (): void => {
      for (const name of names) this.#locked.delete(name);
      this.#changes.notifyAll();
    };
  }

  async runExclusive<T>(names: readonly string[], work: () => Promise<T>): Promise<T> {
    const release = await this.acquire(names);
    return work().finally(release);
  }

  onLeadershipEnd(): void {
    this.#changes.notifyAll();
  }
}
