import { Semaphore } from "async-mutex";

interface SharedPermit {
  readonly acquired: Promise<unknown>;
  granted: boolean;
  tasks: number;
}

/** Limits how many different keys have tasks running at once. The tasks of one key share a permit. */
export class KeyedSemaphore<Key> {
  readonly #semaphore: Semaphore;
  /** The newest permit of each key, granted or still waiting. */
  readonly #permits = new Map<Key, SharedPermit>();

  constructor(permits: number) {
    this.#semaphore = new Semaphore(permits);
  }

  async run<T>(key: Key, task: () => Promise<T>): Promise<T> {
    const permit = this.#permitFor(key);
    permit.tasks++;
    try {
      await permit.acquired;
      return await task();
    } finally {
      if (--permit.tasks === 0) {
        if (this.#permits.get(key) === permit) this.#permits.delete(key);
        this.#semaphore.release();
      }
    }
  }

  #permitFor(key: Key): SharedPermit {
    const current = this.#permits.get(key);
    // A key whose tasks always overlap would keep its permit for ever. So while no permit is free, a new task of that
    // key queues for a new permit.
    if (current !== undefined && !(current.granted && this.#semaphore.isLocked())) return current;
    const acquired = this.#semaphore.acquire().then(() => (permit.granted = true));
    const permit: SharedPermit = { acquired, granted: false, tasks: 0 };
    this.#permits.set(key, permit);
    return permit;
  }
}
