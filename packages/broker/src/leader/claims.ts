import { Changes, type Clock } from "@ordomq/protocol";
import type { Tenant, Tenure } from "./tenure.js";

/**
 * Makes the leader's decisions about one name take turns. Whoever looks a name up in the index and then proposes holds
 * it until that entry is applied, so the next look-up misses nothing that is in flight.
 */
export class Claims implements Tenant {
  readonly #tenure: Tenure;
  readonly #changes: Changes;
  readonly #claimed = new Set<string>();

  constructor(tenure: Tenure, clock: Clock) {
    this.#tenure = tenure;
    this.#changes = new Changes(clock);
    tenure.admit(this);
  }

  /** Takes all the names at once, so that two callers cannot wait for each other. Resolves with their release. */
  async take(names: readonly string[]): Promise<() => void> {
    const free = (): boolean => this.#tenure.ended || !names.some((name) => this.#claimed.has(name));
    while (!free()) await this.#changes.until(free);
    this.#tenure.check();
    for (const name of names) this.#claimed.add(name);
    return (): void => {
      for (const name of names) this.#claimed.delete(name);
      this.#changes.announce();
    };
  }

  async holding<T>(names: readonly string[], work: () => Promise<T>): Promise<T> {
    const release = await this.take(names);
    return work().finally(release);
  }

  onTenureEnd(): void {
    this.#changes.announce();
  }
}
