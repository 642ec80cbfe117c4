/** Runs a push consumer's handler calls, and acknowledges or fails each message by the result. */
import { messageOf, OrdoError } from "@ordomq/protocol";
import type { Clock, Timer } from "@ordomq/runtime";
import type { ErrorReporter } from "../error-reporter.js";
import { describeQueue, type Message } from "../message.js";
import type { LinkedList } from "../linked-list.js";
import type { TimeSlicer } from "../time-slicer.js";
import type { DispatchQueue } from "./dispatch-queue.js";
import type { EmitEncoder, Emitted, EmittedMessage } from "./emitted-messages.js";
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
  /**
   * Adds a message to this call's ack, and returns at once. The message is stored if and only if the ack is, once, and in
   * order. It throws if the message is invalid, or if the call has ended.
   */
  readonly emit: (message: EmittedMessage) => void;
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
  readonly emitEncoder: EmitEncoder;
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
  /** Set if the call succeeded and emitted something. */
  readonly emitted: Emitted | null;
}

const SUCCEEDED: CallResult = { outcome: "succeeded", running: null, emitted: null };

/** Creates the abort signal and `emit` on first use, since most handlers use neither, and creating a signal is slow. */
class HandlerCall implements HandlerContext {
  #controller: AbortController | null = null;
  /** Null once the call has ended. */
  #encoder: EmitEncoder | null;
  #emitted: Emitted | null = null;

  constructor(encoder: EmitEncoder) {
    this.#encoder = encoder;
  }

  get emit(): HandlerContext["emit"] {
    return (message): void => {
      if (this.#encoder === null)
        throw new OrdoError("ALREADY_DECIDED", "emit was called after its handler call had ended or was aborted");
      this.#encoder.add((this.#emitted ??= { messages: [], bytes: 0 }), message);
    };
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** Ends the call, and returns what it emitted. */
  static end(call: HandlerCall): Emitted | null {
    const emitted = call.#emitted;
    call.#encoder = null;
    if (emitted === null) return null;
    call.#emitted = null;
    return emitted.messages.length === 0 ? null : emitted;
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
      let result = called instanceof Promise ? await called : called;
      if (
        result.emitted !== null &&
        batch[0]?.orderingGroup.ackTarget.emitChecker.isKnownToPass(result.emitted) !== true
      )
        result = await checkEmits(batch, result.emitted);
      this.#busy--;
      this.#finish(batch, result);
      const { running } = result;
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
    const call = new HandlerCall(this.#options.emitEncoder);
    let result: unknown;
    try {
      result = this.#options.handle(
        batch.map(({ message }) => message),
        call,
      );
    } catch (cause) {
      HandlerCall.end(call);
      return { outcome: { cause }, running: null, emitted: null };
    }
    if (result !== null && (typeof result === "object" || typeof result === "function"))
      return this.#awaitResult(batch, call, result, timeoutMs);
    const emitted = HandlerCall.end(call);
    return emitted === null ? SUCCEEDED : { outcome: "succeeded", running: null, emitted };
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
        const emitted = HandlerCall.end(call);
        resolve({ outcome, running, emitted: outcome === "succeeded" ? emitted : null });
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

  #finish(batch: readonly InFlightMessage[], { outcome, emitted }: CallResult): void {
    const { retryDelayMs } = this.#options;
    if (emitted !== null) {
      const call = { messages: batch, emitted, retryDelayMs, onRefused: this.#reportFailure };
      return batch[0]?.orderingGroup.ackTarget.acknowledgeEmitting(call);
    }
    if (outcome === "succeeded")
      return batch.forEach((inFlight) => inFlight.orderingGroup.ackTarget.acknowledge(inFlight));
    // If one message of a batch was invalidated, the others have not failed.
    if (outcome === "invalidated")
      return batch.toReversed().forEach((inFlight) => inFlight.orderingGroup.ackTarget.requeue(inFlight));
    const reason = messageOf(outcome.cause);
    const valid = batch.filter(({ invalidated }) => invalidated === null);
    for (const inFlight of batch) inFlight.orderingGroup.ackTarget.fail(inFlight, reason, retryDelayMs);
    this.#reportFailure(valid, outcome.cause);
  }

  readonly #reportFailure = ([first]: readonly InFlightMessage[], cause: unknown): void => {
    if (first === undefined) return;
    const { message } = first;
    const problem = `the handler failed on offset ${message.offset} of ${describeQueue(message)}, at attempt ${message.attempt}`;
    this.#options.report(new OrdoError("HANDLER_FAILED", `${problem}: ${messageOf(cause)}`, { cause }));
  };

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

/** A call whose emitted messages cannot be stored fails, before the next message of its queue or key starts. */
async function checkEmits([first]: readonly InFlightMessage[], emitted: Emitted): Promise<CallResult> {
  const cause = await first?.orderingGroup.ackTarget.emitChecker.check(emitted);
  return cause ? { outcome: { cause }, running: null, emitted: null } : { ...SUCCEEDED, emitted };
}
