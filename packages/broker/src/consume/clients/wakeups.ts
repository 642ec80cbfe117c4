import type { LeaderContext } from "../../leader/leader-context.js";
import type { LeadershipListener } from "../../leader/leadership.js";

/** It also notices a wake that comes before `wait`, so a caller can read in between and miss nothing. */
export interface Waiter {
  /** Resolves when one of the keys has been woken since the last wait, when the time is up, or when leadership ends. */
  wait(ms: number): Promise<void>;
  close(): void;
}

/** Holds long polls until something happens to one of their keys. */
export class Wakeups implements LeadershipListener {
  readonly #leader: LeaderContext;
  readonly #byKey = new Map<string, Set<() => void>>();

  constructor(leader: LeaderContext) {
    this.#leader = leader;
    leader.leadership.addListener(this);
  }

  open(keys: readonly string[]): Waiter {
    let woken = false;
    let resume: (() => void) | null = null;
    const wake = (): void => {
      woken = true;
      resume?.();
    };
    for (const key of keys) this.#byKey.set(key, (this.#byKey.get(key) ?? new Set()).add(wake));
    return {
      wait: async (ms): Promise<void> => {
        const { context, leadership } = this.#leader;
        if (!woken && !leadership.ended) {
          const timer = context.clock.after(Math.max(1, ms), wake);
          await new Promise<void>((resolve) => (resume = resolve));
          timer.cancel();
        }
        woken = false;
        leadership.assertActive();
      },
      close: (): void => {
        for (const key of keys)
          if (this.#byKey.get(key)?.delete(wake) === true && this.#byKey.get(key)?.size === 0) this.#byKey.delete(key);
      },
    };
  }

  wake(key: string): void {
    const waiters = this.#byKey.get(key);
    if (waiters !== undefined) for (const wake of waiters) wake();
  }

  onLeadershipEnd(): void {
    for (const key of this.#byKey.keys()) this.wake(key);
  }
}
