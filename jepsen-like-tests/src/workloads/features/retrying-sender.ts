import type { Clock } from "@ordomq/runtime";
import { sleep } from "../../util/waiting.js";

/** Sends a value. "blocked" means that it was refused because of an earlier send, and "failed" is any other error. */
export type Attempt = (value: number) => Promise<"stored" | "blocked" | "failed">;

/** The unit of a retry: a whole handler that sends two messages, or each send alone. */
export const STYLES = ["handler that awaits each", "handler that awaits both", "each send alone"] as const;
type Style = (typeof STYLES)[number];

const MAX_PENDING = 4;
const MAX_PENDING_AROUND_RETRY = 8;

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
    await this.#sendNew(attempt, clock);
  }

  /** Sends the pending values again. Call it after the producer has restarted. */
  async restart(attempt: Attempt, clock: Clock): Promise<void> {
    this.#failed = new Set();
    await this.#store([...this.#pending], attempt, clock);
  }

  #sendNew(attempt: Attempt, clock: Clock): Promise<void> {
    const values = Array.from({ length: this.#inPairs ? 2 : 1 }, () => (this.#next += this.#stride));
    this.#pending.push(...values);
    return this.#store(values, attempt, clock);
  }

  async #store(values: readonly number[], attempt: Attempt, clock: Clock): Promise<void> {
    if (this.#inPairs) await this.#retryWhole(values, attempt, clock);
    else await Promise.all(values.map((value) => this.#retryAlone(value, attempt, clock)));
  }

  #onStored(...values: number[]): void {
    this.#pending = this.#pending.filter((value) => !values.includes(value));
  }

  async #retryWhole([first, second]: readonly number[], attempt: Attempt, clock: Clock): Promise<void> {
    if (first === undefined || second === undefined) return;
    for (; ; await sleep(clock, 10)) {
      const one = attempt(first);
      if (!this.#awaitsEach) await sleep(clock, this.#random() * 600);
      else if ((await one) !== "stored") continue;
      const other = attempt(second);
      if ((await one) === "stored" && (await other) === "stored") return this.#onStored(first, second);
    }
  }

  /**
   * New values also go out in the same turn as a retry, just behind it and just ahead of it. One that is ahead relies on
   * the SDK to refuse it, which the SDK owes only after the failure that blocked the key.
   */
  async #retryAlone(value: number, attempt: Attempt, clock: Clock): Promise<void> {
    const failed = this.#failed;
    const newSends: Promise<void>[] = [];
    const maybeSendNew = (): void => {
      if (failed.size === 0 && this.#pending.length < MAX_PENDING_AROUND_RETRY && this.#random() < 0.7)
        newSends.push(this.#sendNew(attempt, clock));
    };
    for (let outcome = await attempt(value); outcome !== "stored";) {
      failed.add(value);
      do await sleep(clock, this.#random() * 50);
      while (Math.min(...failed) < value);
      failed.delete(value);
      if (outcome === "failed") maybeSendNew();
      const retry = attempt(value);
      maybeSendNew();
      outcome = await retry;
    }
    this.#onStored(value);
    await Promise.all(newSends);
  }
}
