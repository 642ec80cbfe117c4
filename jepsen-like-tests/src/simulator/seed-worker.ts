import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { CliError } from "@ordomq/terminal";
import type { Chosen } from "./schedule.js";
import { type Outcome, outcomeSchema } from "./sweep.js";

/**
 * Runs seeds one at a time in a worker process. A loop in which no virtual time passes never reaches a limit inside the
 * simulation, so each seed also has a limit of real time, after which it fails and the process is replaced.
 */
export class SeedWorker {
  readonly #limitSeconds: number;
  #process: ChildProcess | null = null;

  constructor(limitSeconds: number) {
    this.#limitSeconds = limitSeconds;
  }

  async run(seed: number, chosen: Chosen = {}): Promise<Outcome> {
    const worker = (this.#process ??= fork(new URL("worker.js", import.meta.url), {
      execArgv: ["--min-semi-space-size=64", "--max-semi-space-size=64"],
    }));
    const exited = new AbortController();
    const onExit = (): void => exited.abort();
    worker.once("exit", onExit).send({ seed, ...chosen });
    const timer = setTimeout(() => worker.kill("SIGKILL"), 1000 * this.#limitSeconds);
    try {
      const answer: unknown[] = await once(worker, "message", { signal: exited.signal });
      return outcomeSchema.parse(answer[0]);
    } catch (error) {
      if (!exited.signal.aborted) throw error;
      if (!worker.killed) throw new CliError(`seed ${seed} crashed its worker process`);
      return { verdict: "fail", reasons: [`timeout (it ran for ${this.#limitSeconds} s of real time)`], totals: {} };
    } finally {
      clearTimeout(timer);
      worker.off("exit", onExit);
      if (worker.killed || exited.signal.aborted) this.#process = null;
    }
  }

  close(): void {
    this.#process?.disconnect();
  }
}
