/** One of the parties that share a `FairQueue`. Whoever serves it subtracts the cost of that from `credit`. */
export interface Flow {
  credit: number;
}

/**
 * Decides which flow is served next, by deficit round robin. A flow is served until its credit is used up, and gains one
 * quantum in each round. So a flow whose work costs more than a quantum sits out some rounds, and all get equal shares.
 */
export class FairQueue<T extends Flow> {
  readonly #quantum: number;
  readonly #flows: T[] = [];

  constructor(quantum: number) {
    this.#quantum = quantum;
  }

  get empty(): boolean {
    return this.#flows.length === 0;
  }

  add(flow: T): void {
    flow.credit = this.#quantum;
    this.#flows.push(flow);
  }

  /** The flow to serve. It stays in the queue until `removeCurrent` is called. */
  current(): T | undefined {
    let flow = this.#flows[0];
    for (; flow !== undefined && flow.credit <= 0; flow = this.#flows[0]) {
      flow.credit += this.#quantum;
      this.#flows.shift();
      this.#flows.push(flow);
    }
    return flow;
  }

  /** Removes the flow that `current` last returned. */
  removeCurrent(): void {
    this.#flows.shift();
  }
}
