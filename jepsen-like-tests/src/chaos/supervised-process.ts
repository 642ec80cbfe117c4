import type { ServerProcess } from "@ordomq/local-cluster";
import { messageOf } from "@ordomq/protocol";
import type { Recorder } from "../history/events.js";

export type Undo = () => void | Promise<void>;

/** A process that takes longer to start or to stop is killed. */
const STEP_LIMIT_MS = 120_000;

/** Keeps a process running unless a fault has taken it down, and records any other exit as a crash. */
export class SupervisedProcess {
  readonly name: string;
  readonly #process: ServerProcess;
  readonly #record: Recorder;
  #downCount = 0;
  #stopping: Promise<number | null> | null = null;
  #starting: Promise<void> | null = null;

  constructor(name: string, process: ServerProcess, record: Recorder) {
    this.name = name;
    this.#process = process;
    this.#record = record;
  }

  get running(): boolean {
    return this.#process.pid !== undefined;
  }

  async start(): Promise<void> {
    if (this.#downCount > 0 || this.running) return;
    this.#starting = this.#withTimeout(this.#process.start());
    await this.#starting;
    void this.#process.exit.then(
      (code) => this.#downCount === 0 && this.#recordCrash(`exited unexpectedly, with ${code ?? "a signal"}`),
    );
  }

  /** Resolves once the process has ended. */
  async takeDown(signal: "SIGTERM" | "SIGKILL"): Promise<Undo> {
    const wasRunning = this.running && this.#downCount === 0;
    this.#downCount++;
    this.#stopping = this.#withTimeout(this.#process.stop(signal));
    const code = await this.#stopping;
    if (signal === "SIGTERM" && wasRunning && code !== 0)
      this.#recordCrash(`did not stop cleanly: it ended with ${code ?? "a signal"}`);
    return async (): Promise<void> => {
      this.#downCount--;
      await this.start().catch((error: unknown) => this.#recordCrash(messageOf(error)));
    };
  }

  /** Kills the process permanently, whichever faults are active on it. */
  async retire(): Promise<void> {
    this.#downCount++;
    await Promise.allSettled([this.#starting, this.#stopping]);
    await this.#process.stop("SIGKILL");
  }

  freeze(): Undo {
    this.#process.signal("SIGSTOP");
    return (): void => this.#process.signal("SIGCONT");
  }

  /**
   * Kills the process without waiting. The runner calls this as it exits, since a paused process would otherwise
   * outlive it.
   */
  killNow(): void {
    this.#process.signal("SIGKILL");
  }

  #withTimeout<T>(step: Promise<T>): Promise<T> {
    const timer = setTimeout(() => this.killNow(), STEP_LIMIT_MS);
    return step.finally(() => clearTimeout(timer));
  }

  #recordCrash(how: string): void {
    this.#record({ type: "trouble", kind: "crash", detail: `${this.name} ${how}; see ${this.#process.logPath}` });
  }
}
