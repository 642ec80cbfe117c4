import { eventually, sleep } from "../../util/waiting.js";
import type { WorkloadEnv } from "./workload-env.js";

/** Repeats the actions of a feature workload at random intervals, until it is stopped. */
export class Loops {
  readonly #env: WorkloadEnv;
  #running = 0;
  #stopped = false;

  constructor(env: WorkloadEnv) {
    this.#env = env;
  }

  get stopped(): boolean {
    return this.#stopped;
  }

  /** `everyMs` is the mean pause between the end of one action and the start of the next. */
  repeat(everyMs: number, action: () => Promise<unknown> | void): void {
    const loop = async (): Promise<void> => {
      for (;;) {
        await sleep(this.#env.environment.clock, 2 * everyMs * this.#env.random());
        if (this.#stopped) return;
        await action();
      }
    };
    this.track(loop());
  }

  /** Counts `work` among the things that must end before the workload is audited. */
  track(work: Promise<unknown>): void {
    this.#running++;
    void work.catch(this.#env.errorHandler("the feature workload")).finally(() => this.#running--);
  }

  stop(): void {
    this.#stopped = true;
  }

  /** Waits until every action has ended and `idle` holds. If that takes too long, it records an anomaly. */
  async ended(limitMs: number, idle: () => boolean = (): boolean => true): Promise<boolean> {
    const ended = await eventually(this.#env.environment.clock, limitMs, () => this.#running === 0 && idle());
    if (!ended) this.#env.recordNoProgress("calls stayed unanswered");
    return ended;
  }
}
