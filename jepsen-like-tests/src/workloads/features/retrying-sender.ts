import type { Clock } from "@ordomq/runtime";
import { sleep } from "../../util/waiting.js";

/** Sends a value, and resolves with whether it was acknowledged. */
export type Attempt = (value: number) => Promise<boolean>;

/** The unit of a retry: a whole handler that sends two messages, or each send alone. */
export const STYLES = ["handler that awaits each", "handler that awaits both", "each send alone"] as const;
type Style = (typeof STYLES)[number];

const MAX_PENDING = 4;

/**
 * Sends the values of one key in order, each with a dedup key, and retries those that fail. It never calls `resume`.
 * Its list of pending values survives a crash of the producer.
 */
export class RetryingSender {
  readonly #random: () => number;
  readonly #stride: number;
  readonly #inPairs: boolean;
  readonly #awaitsEach: boolean;
  #pending: number[] = [];
  #failed = new Set<number>();
  #next: number;

  constructor(first: number, stride: number, style: Style, random: () => number) {
    this.#next = first;
    this.#stride = stride;
    this.#inPairs = style !== "each send alone";
    this.#awaitsEach = style === "handler that awaits each";
    this.#random = random;
  }

  /** Sends more values, unless a failed one is still waiting for its retry. Resolves once they are stored. */
  async sendMore(attempt: Attempt, clock: Clock): Promise<void> {
    if (this.#failed.size > 0 || this.#pending.length >= (this.#inPairs ? 1 : MAX_PENDING)) return;
    const values = Array.from({ length: this.#inPairs ? 2 : 1 }, () => (this.#next += this.#stride));
    this.#pending.push(...values);
    await this.#store(values, attempt, clock);
  }

  /** Sends the pending values again. Call it after the producer has restarted. */
  async restart(attempt: Attempt, clock: Clock): Promise<void> {
    this.#failed = new Set();
    await this.#store([...this.#pending], attempt, clock);
  }

  async #store(values: readonly number[], attempt: Attempt, clock: Clock): Promise<void> {
    if (this.#inPairs) await this.#retryWhole(values, attempt, clock);
    else await Promise.all(values.map((value) => this.#retryAlone(value, attempt, clock)));
    this.#pending = this.#pending.filter((value) => !values.includes(value));
  }

  async #retryWhole([first, second]: readonly number[], attempt: Attempt, clock: Clock): Promise<void> {
    if (first === undefined || second === undefined) return;
    for (; ; await sleep(clock, 10)) {
      const one = attempt(first);
      if (!this.#awaitsEach) await sleep(clock, this.#random() * 600);
      else if (!(await one)) continue;
      const other = attempt(second);
      if ((await one) && (await other)) return;
    }
  }

  async #retryAlone(value: number, attempt: Attempt, clock: Clock): Promise<void> {
    const failed = this.#failed;
    while (!(await attempt(value))) {
      failed.add(value);
      do await sleep(clock, this.#random() * 50);
      while (Math.min(...failed) < value);
      failed.delete(value);
    }
  }
}
