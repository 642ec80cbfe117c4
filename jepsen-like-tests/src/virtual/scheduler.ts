import type { Timer } from "@ordomq/runtime";
import { type Random, seededRandom } from "../util/random.js";

/** Node runs promise callbacks between any two immediates, and a batch of them shares one turn of the event loop. */
const STEPS_PER_TURN = 64;

interface Task {
  readonly atMs: number;
  readonly serial: number;
  action: (() => void) | null;
}

/**
 * Runs tasks in virtual time, and is the simulation's only source of randomness. Time moves only inside `run`, `until`
 * and `pass`.
 */
export class Scheduler {
  readonly random: Random;
  #nowMs = 0;
  /** A binary heap, soonest first. */
  readonly #tasks: Task[] = [];
  #serial = 0;
  #failure: { readonly cause: unknown } | null = null;

  constructor(seed: number = 1) {
    this.random = seededRandom(seed);
  }

  get nowMs(): number {
    return this.#nowMs;
  }

  schedule(delayMs: number, action: () => void): Timer {
    const task: Task = { atMs: this.#nowMs + delayMs, serial: this.#serial++, action };
    let at = this.#tasks.length;
    for (let parent = this.#tasks[(at - 1) >> 1]; parent && sooner(task, parent);) {
      this.#tasks[at] = parent;
      at = (at - 1) >> 1;
      parent = at > 0 ? this.#tasks[(at - 1) >> 1] : undefined;
    }
    this.#tasks[at] = task;
    return { cancel: (): void => void (task.action = null) };
  }

  /** Makes the current `run`, `until` or `pass` throw. */
  fail(cause: unknown): void {
    this.#failure ??= { cause };
  }

  /** Resolves with the first truthy result of `condition`, which is evaluated after every step. */
  until<T>(what: string, condition: () => T, limitMs: number = 120_000): Promise<T> {
    return new Promise((resolve, reject) => {
      let state: "running" | "expired" | "over" = "running";
      let queued = 0;
      const limit = this.schedule(limitMs, () => (state = "expired"));
      const step = (): void => {
        if (state === "over") return;
        try {
          if (this.#failure !== null) throw this.#failure.cause;
          const answer = condition();
          if (answer) {
            state = "over";
            limit.cancel();
            return resolve(answer);
          }
          if (state === "expired") throw new Error(`gave up waiting until ${what}`);
          this.#advance();
          if (--queued === 0) queueSteps();
        } catch (error) {
          state = "over";
          reject(error);
        }
      };
      const queueSteps = (): void => {
        for (; queued < STEPS_PER_TURN; queued++) setImmediate(step);
      };
      queueSteps();
    });
  }

  async run<T>(promise: Promise<T>, limitMs?: number): Promise<T> {
    let settled = false;
    const done = (): void => void (settled = true);
    promise.then(done, done);
    await this.until("a promise settles", () => settled, limitMs);
    return promise;
  }

  pass(ms: number): Promise<void> {
    return this.run(new Promise((resolve) => this.schedule(ms, resolve)), ms + 1);
  }

  #advance(): void {
    const tasks = this.#tasks;
    const [next] = tasks;
    const last = tasks.pop();
    if (next === undefined || last === undefined) return;
    let at = 0;
    for (;;) {
      const left = tasks[2 * at + 1];
      const right = tasks[2 * at + 2];
      const child = left && right && sooner(right, left) ? right : left;
      if (child === undefined || sooner(last, child)) break;
      tasks[at] = child;
      at = 2 * at + (child === left ? 1 : 2);
    }
    if (last !== next) tasks[at] = last;
    this.#nowMs = next.atMs;
    next.action?.();
  }
}

function sooner(a: Task, b: Task): boolean {
  return a.atMs < b.atMs || (a.atMs === b.atMs && a.serial < b.serial);
}
