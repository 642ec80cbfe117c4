/** Runs a push consumer's handler calls, and acknowledges or fails each message by the result. */
import { messageOf, OrdoError } from "@ordomq/protocol";
import type { Clock, Timer } from "@ordomq/runtime";
import type { ErrorReporter } from "../error-reporter.js";
import { describeQueue, type Message } from "../message.js";
import type { LinkedList } from "../linked-list.js";
import type { TimeSlicer } from "../time-slicer.js";
import type { DispatchQueue } from "./dispatch-queue.js";
import type { InFlightMessage, InvalidationReason } from "./in-flight-message.js";

/** The pool's concurrency is the backlog, counted in waiting and running handler calls, divided by this number. */
const BACKLOG_PER_HANDLER = 4;
/**
 * A call is abandoned when the pool stops waiting for it, after a timeout or an invalidation. Up to this many abandoned
 * calls may keep running without a pool slot. Any further one keeps its slot until it ends.
 */
const MAX_ABANDONED = 256;

/** How long a call whose message is invalidated may delay the next message of its queue or key. */
const INVALIDATION_GRACE_MS = 10_000;

const INVALIDATION_TEXTS: Readonly<Record<InvalidationReason, string>> = {
  lost: "its queue has moved",
  reset: "its queue was reset",
  withdrawn: "a message was moved to the dead letters",
  overtaken: "an earlier message failed",
  closed: "its consumer has closed",
};

/** The second argument of a handler. */
export interface HandlerContext {
  /**
   * Aborts once the handler's result will be ignored: it timed out, its queue moved or was reset, its message was moved
   * to the dead letters, or `close()` stopped waiting for it.
   */
  readonly signal: AbortSignal;
}

export interface PoolLimits {
  readonly minConcurrency: number;
  readonly timeoutMs: number | undefined;
}

export interface PoolOptions {
  readonly clock: Clock;
  readonly timeSlicer: TimeSlicer;
  readonly dispatchQueue: DispatchQueue;
  readonly report: ErrorReporter;
  readonly handle: (messages: Message[], context: HandlerContext) => unknown;
  readonly maxConcurrency: number;
  readonly batchSize: number;
  /** The limits for unordered messages, and for those of an ordered queue or key. */
  readonly limits: Readonly<Record<"unordered" | "ordered", PoolLimits>>;
  readonly retryDelayMs: number | undefined;
}

interface CallResult {
  readonly outcome: "succeeded" | "invalidated" | { readonly cause: unknown };
  /** The handler's promise, if the pool abandoned the call before it ended. */
  readonly running: Promise<unknown> | null;
}

const SUCCEEDED: CallResult = { outcome: "succeeded", running: null };

/** Creates the abort signal on first use, since most handlers never read it and creating one is slow. */
class HandlerCall implements HandlerContext {
  #controller: AbortController | null = null;

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  static abort(call: HandlerCall, reason: OrdoError): void {
    (call.#controller ??= new AbortController()).abort(reason);
  }
}

/**
 * Calls a push consumer's handler on the messages in its dispatch queue, and acknowledges or fails each by the result.
 * Concurrency grows with the backlog.
 */
export class HandlerPool {
  readonly #options: PoolOptions;
  #workers = 0;
  #busy = 0;
  #abandoned = 0;
  #minConcurrency: number;

  constructor(options: PoolOptions) {
    this.#options = options;
    this.#minConcurrency = options.limits.unordered.minConcurrency;
  }

  get #limit(): number {
    const { dispatchQueue, batchSize, maxConcurrency } = this.#options;
    const wanted = Math.ceil((dispatchQueue.waiting / batchSize + this.#busy) / BACKLOG_PER_HANDLER);
    return Math.min(maxConcurrency, Math.max(this.#minConcurrency, wanted));
  }

  /** Call when the dispatch queue may have more messages to start. */
  startWorkers(): void {
    while (this.#workers < this.#limit && this.#workers - this.#busy < this.#options.dispatchQueue.available)
      void this.#work();
  }

  async #work(): Promise<void> {
    const { timeSlicer, dispatchQueue, limits } = this.#options;
    const batchLength = (waiting: LinkedList<InFlightMessage>): number => this.#batchLength(waiting);
    this.#workers++;
    // A handler never starts synchronously inside the call that delivered its message.
    await timeSlicer.nextSlice(this);
    for (;;) {
      while (timeSlicer.exhausted) await timeSlicer.nextSlice(this);
      const batch = this.#workers > this.#limit ? [] : dispatchQueue.take(batchLength);
      if (batch.length === 0) break;
      const { minConcurrency, timeoutMs } = batch[0]?.orderingGroup.id === 0 ? limits.unordered : limits.ordered;
      this.#minConcurrency = Math.max(this.#minConcurrency, minConcurrency);
      this.#busy++;
      this.startWorkers();
      const called = this.#call(batch, timeoutMs);
      const { outcome, running } = called instanceof Promise ? await called : called;
      this.#busy--;
      this.#finish(batch, outcome);
      if (running === null) continue;
      this.#busy++;
      await this.#abandon(running);
      this.#busy--;
    }
    this.#workers--;
  }

  /**
   * A message that has failed before is handled alone, so that its failures do not send other messages to the dead
   * letters too.
   */
  #batchLength(waiting: LinkedList<InFlightMessage>): number {
    const { batchSize } = this.#options;
    const { first } = waiting;
    if (batchSize === 1 || first?.message.attempt !== 1) return 1;
    const byKey = first.orderingGroup.ackTarget.ordering === "by_key";
    const candidates = waiting.toArray(batchSize);
    // Different keys with the same hash share an ordering group, but not a batch.
    const end = candidates.findIndex(
      ({ message }) => message.attempt !== 1 || (byKey && message.orderKey !== first.message.orderKey),
    );
    return end < 0 ? candidates.length : end;
  }

  /** A handler that returns no promise costs no promise, closure or `await`. */
  #call(batch: readonly InFlightMessage[], timeoutMs: number | undefined): CallResult | Promise<CallResult> {
    const call = new HandlerCall();
    let result: unknown;
    try {
      result = this.#options.handle(
        batch.map(({ message }) => message),
        call,
      );
    } catch (cause) {
      return { outcome: { cause }, running: null };
    }
    if (result === null || (typeof result !== "object" && typeof result !== "function")) return SUCCEEDED;
    return this.#awaitResult(batch, call, result, timeoutMs);
  }

  #awaitResult(
    batch: readonly InFlightMessage[],
    call: HandlerCall,
    result: unknown,
    timeoutMs: number | undefined,
  ): Promise<CallResult> {
    const { clock } = this.#options;
    return new Promise((resolve) => {
      const timers: Timer[] = [];
      const end = (outcome: CallResult["outcome"], running: CallResult["running"] = null): void => {
        for (const timer of timers) timer.cancel();
        for (const inFlight of batch) inFlight.onInvalidated = null;
        resolve({ outcome, running });
      };
      const running = Promise.resolve(result).then(
        () => end("succeeded"),
        (cause: unknown) => end({ cause }),
      );
      const onInvalidated = (reason: InvalidationReason): void => {
        if (reason === "withdrawn" || reason === "closed") end("invalidated", running);
        else timers.push(clock.after(INVALIDATION_GRACE_MS, () => end("invalidated", running)));
        const code = reason === "closed" ? "CLOSED" : "QUEUE_LOST";
        HandlerCall.abort(call, new OrdoError(code, `the handler was aborted, because ${INVALIDATION_TEXTS[reason]}`));
      };
      for (const inFlight of batch) inFlight.onInvalidated = onInvalidated;
      if (timeoutMs === undefined) return;
      const timeOut = (): void => {
        const cause = new OrdoError("DEADLINE_EXCEEDED", `the handler took over ${timeoutMs} ms (handlerTimeoutMs)`);
        end({ cause }, running);
        HandlerCall.abort(call, cause);
      };
      timers.push(clock.after(timeoutMs, timeOut));
    });
  }

  #finish(batch: readonly InFlightMessage[], outcome: CallResult["outcome"]): void {
    if (outcome === "succeeded")
      return batch.forEach((inFlight) => inFlight.orderingGroup.ackTarget.acknowledge(inFlight));
    // If one message of a batch was invalidated, the others have not failed.
    if (outcome === "invalidated")
      return batch.toReversed().forEach((inFlight) => inFlight.orderingGroup.ackTarget.requeue(inFlight));
    const reason = messageOf(outcome.cause);
    const failed = batch.find(({ invalidated }) => invalidated === null)?.message;
    for (const inFlight of batch) inFlight.orderingGroup.ackTarget.fail(inFlight, reason, this.#options.retryDelayMs);
    if (failed === undefined) return;
    const problem = `the handler failed on offset ${failed.offset} of ${describeQueue(failed)}, at attempt ${failed.attempt}`;
    this.#options.report(new OrdoError("HANDLER_FAILED", `${problem}: ${reason}`, outcome));
  }

  async #abandon(running: Promise<unknown>): Promise<void> {
    if (this.#abandoned < MAX_ABANDONED) {
      this.#abandoned++;
      return void running.then(() => this.#abandoned--);
    }
    const problem = `over ${MAX_ABANDONED} aborted handler calls are still running, so each further one takes up a slot of maxConcurrency`;
    this.#options.report(new OrdoError("LIMIT_EXCEEDED", problem));
    await running;
  }
}
