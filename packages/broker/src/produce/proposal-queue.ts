import type { Leadership } from "../leader/leadership.js";

/** A step proposes one entry. It returns a promise if it must first look something up. */
type Step = () => Promise<void> | void;

export interface ProposalQueueListener {
  /** A look-up has ended, so the queue has become shorter. */
  onProgress(): void;
  /** A look-up has failed. No later step runs. */
  onError(error: unknown): void;
}

/**
 * Keeps one producer's proposals in call order. While the leader looks up a batch's dedup keys, everything behind that
 * batch waits here, and its bytes count toward the leader's backpressure.
 */
export class ProposalQueue {
  readonly #leadership: Leadership;
  readonly #listener: ProposalQueueListener;
  readonly #steps: { readonly bytes: number; readonly run: Step }[] = [];

  constructor(leadership: Leadership, listener: ProposalQueueListener) {
    this.#leadership = leadership;
    this.#listener = listener;
  }

  get length(): number {
    return this.#steps.length;
  }

  /** Runs the step at once if no other is waiting. */
  add(run: Step, bytes: number = 0): void {
    this.#leadership.addPendingBytes(bytes);
    if (this.#steps.push({ bytes, run }) === 1) this.#runSteps();
  }

  clear(): void {
    for (const { bytes } of this.#steps.splice(0)) this.#leadership.addPendingBytes(-bytes);
  }

  #runSteps(): void {
    for (let step = this.#steps[0]; step !== undefined; step = this.#steps[0]) {
      const pending = step.run();
      if (pending instanceof Promise) {
        const resume = (): void => {
          this.#finishStep();
          this.#runSteps();
          this.#listener.onProgress();
        };
        return void pending.then(resume, (error: unknown) => this.#listener.onError(error));
      }
      this.#finishStep();
    }
  }

  #finishStep(): void {
    this.#leadership.addPendingBytes(-(this.#steps.shift()?.bytes ?? 0));
  }
}
