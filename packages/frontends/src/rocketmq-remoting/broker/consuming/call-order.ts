/**
 * Keeps calls that concern the same thing in the order of their arrival. Calls that are held through an election reach
 * the new leader in any order, and an unlock that overtook the next lock would leave a queue with two consumers.
 */
export class CallOrder {
  /** The last call of each key, until it has ended. */
  readonly #last = new Map<string, Promise<void>>();

  /** Begins `call` once every earlier call with one of these keys has ended. */
  run<T>(keys: readonly string[], call: () => Promise<T>): Promise<T> {
    const earlier = keys.flatMap((key) => this.#last.get(key) ?? []);
    const result = earlier.length === 0 ? call() : Promise.all(earlier).then(call);
    const forget = (): void => {
      for (const key of keys) if (this.#last.get(key) === ended) this.#last.delete(key);
    };
    const ended: Promise<void> = result.then(forget, forget);
    for (const key of keys) this.#last.set(key, ended);
    return result;
  }
}
