import { once } from "node:events";
import { SHARE_ENV, Worker } from "node:worker_threads";
import { messageOf } from "@ordomq/protocol";
import type { Recorder } from "../../history/events.js";
import type { SendOutcome, SendRequest, Setup } from "./producer-messages.js";

const START_LIMIT_MS = 120_000;

/**
 * Runs a RocketMQ producer in a worker thread, so that it can be ended at any time. The client's own shutdown is not
 * safe: if a connection drops just after it, an error that nobody can catch ends the process.
 */
export class ProducerThread {
  readonly name: string;
  readonly #setup: Setup;
  readonly #record: Recorder;
  readonly #waiting = new Map<number, (outcome: SendOutcome) => void>();
  #worker: Worker | null = null;

  constructor(name: string, setup: Setup, record: Recorder) {
    this.name = name;
    this.#setup = setup;
    this.#record = record;
  }

  /** The topic must exist. Call `close` even if this fails. */
  async start(): Promise<void> {
    const worker = new Worker(new URL("producer-main.js", import.meta.url), {
      workerData: this.#setup,
      env: SHARE_ENV,
    });
    this.#worker = worker;
    await once(worker, "message", { signal: AbortSignal.timeout(START_LIMIT_MS) });
    worker.on("message", (outcome: SendOutcome) => this.#answer(outcome));
    worker.on("error", (error) => {
      this.#worker = null;
      this.#record({ type: "trouble", kind: "crash", detail: `${this.name} ended: ${messageOf(error)}` });
      for (const value of this.#waiting.keys()) this.#answer({ value, error: "the producer has ended" });
    });
  }

  send(request: SendRequest): Promise<SendOutcome> {
    return new Promise((resolve) => {
      if (this.#worker === null) return resolve({ value: request.value, error: "the producer is not running" });
      this.#waiting.set(request.value, resolve);
      this.#worker.postMessage(request, []);
    });
  }

  async close(): Promise<void> {
    await this.#worker?.terminate();
  }

  #answer(outcome: SendOutcome): void {
    this.#waiting.get(outcome.value)?.(outcome);
    this.#waiting.delete(outcome.value);
  }
}
