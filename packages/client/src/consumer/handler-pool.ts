import { type Clock, messageOf, OrdoError, type Timer } from "@ordomq/protocol";
import { describeQueue, type Message } from "../message.js";
import type { Reporter } from "../trouble.js";
import type { Inbox } from "./inbox.js";
import type { Ticket, VoidReason } from "./ticket.js";
import type { Turns } from "./turns.js";

/** One more handler runs for each this many calls that wait or run. */
const BACKLOG_PER_HANDLER = 4;
/** Handlers that were given up and have not ended. Beyond this many, each keeps its place in the pool. */
const MAX_ABANDONED = 256;

const VOID_REASONS: Readonly<Record<VoidReason, string>> = {
  lost: "its queue has moved",
  reset: "its queue was reset",
  withdrawn: "a message was moved to the dead letters",
  overtaken: "an earlier message failed",
};

export interface HandlerContext {
  /** Aborts once the handler's outcome no longer counts: it timed out, its queue moved, or its message was withdrawn. */
  readonly signal: AbortSignal;
}

export interface PoolOptions {
  readonly clock: Clock;
  readonly turns: Turns;
  readonly inbox: Inbox;
  readonly report: Reporter;
  readonly handle: (messages: Message[], context: HandlerContext) => unknown;
  readonly minConcurrency: number;
  readonly maxConcurrency: number;
  readonly batchSize: number;
  readonly timeoutMs: number | undefined;
  readonly retryDelayMs: number | undefined;
}

/** Most handlers never look at their signal, and making one is not cheap. */
class Call implements HandlerContext {
  #controller: AbortController | null = null;

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  static abort(call: Call, reason: OrdoError): void {
    (call.#controller ??= new AbortController()).abort(reason);
  }
}

/** Runs a push consumer's handler on what is in its inbox, with as many calls at once as the backlog warrants. */
export class HandlerPool {
  readonly #options: PoolOptions;
  #workers = 0;
  #busy = 0;
  #abandoned = 0;

  constructor(options: PoolOptions) {
    this.#options = options;
  }

  get #limit(): number {
    const { inbox, batchSize, minConcurrency, maxConcurrency } = this.#options;
    const wanted = Math.ceil((inbox.waiting / batchSize + this.#busy) / BACKLOG_PER_HANDLER);
    return Math.min(maxConcurrency, Math.max(minConcurrency, wanted));
  }

  /** Call when the inbox may have more to start. */
  hire(): void {
    while (this.#workers < this.#limit && this.#workers - this.#busy < this.#options.inbox.available) void this.#work();
  }

  async #work(): Promise<void> {
    const { turns, inbox } = this.#options;
    this.#workers++;
    // No handler starts inside the call that delivered its message.
    await turns.next();
    for (;;) {
      while (turns.spent) await turns.next();
      const tickets = this.#workers > this.#limit ? [] : inbox.take((waiting) => this.#batchLength(waiting));
      if (tickets.length === 0) break;
      this.#busy++;
      this.hire();
      const outcome = await this.#call(tickets);
      this.#busy--;
      this.#finish(tickets, outcome.error);
      if (outcome.running === null) continue;
      this.#busy++;
      await this.#abandon(outcome.running);
      this.#busy--;
    }
    this.#workers--;
  }

  /** A message that has failed comes alone, so that it takes no other along to the dead letters. */
  #batchLength(waiting: readonly Ticket[]): number {
    const most = Math.min(this.#options.batchSize, waiting.length);
    for (let i = 0; i < most; i++) if (waiting[i]?.message.attempt !== 1) return Math.max(1, i);
    return most;
  }

  /** `running` is the handler, if it was given up before it ended. */
  #call(tickets: readonly Ticket[]): Promise<{ error: { cause: unknown } | null; running: Promise<unknown> | null }> {
    const { clock, handle, timeoutMs } = this.#options;
    const call = new Call();
    return new Promise((resolve) => {
      let timer: Timer | null = null;
      const end = (error: { cause: unknown } | null, running: Promise<unknown> | null = null): void => {
        timer?.cancel();
        resolve({ error, running });
      };
      let result: unknown;
      try {
        result = handle(
          tickets.map(({ message }) => message),
          call,
        );
      } catch (cause) {
        return end({ cause });
      }
      if (result === null || (typeof result !== "object" && typeof result !== "function")) return end(null);
      const running = Promise.resolve(result).then(
        () => end(null),
        (cause: unknown) => end({ cause }),
      );
      const giveUp = (cause: OrdoError): void => {
        end({ cause }, running);
        Call.abort(call, cause);
      };
      // After any other loss the handler is waited for, so that the next in its lane does not run beside it.
      const onVoid = (reason: VoidReason): void => {
        const cause = new OrdoError("QUEUE_LOST", `the handler was given up, since ${VOID_REASONS[reason]}`);
        if (reason === "withdrawn") giveUp(cause);
        else Call.abort(call, cause);
      };
      for (const ticket of tickets) ticket.onVoid = onVoid;
      if (timeoutMs === undefined) return;
      timer = clock.after(timeoutMs, () =>
        giveUp(new OrdoError("DEADLINE_EXCEEDED", `it took over ${timeoutMs} ms (handlerTimeoutMs)`)),
      );
    });
  }

  #finish(tickets: readonly Ticket[], error: { cause: unknown } | null): void {
    for (const ticket of tickets) ticket.onVoid = null;
    if (error === null) {
      for (const ticket of tickets) ticket.lane.issuer.acknowledge(ticket);
      return;
    }
    const reason = messageOf(error.cause);
    const failed = tickets.find(({ voided }) => voided === null)?.message;
    for (const ticket of tickets) ticket.lane.issuer.fail(ticket, reason, this.#options.retryDelayMs);
    if (failed === undefined) return;
    const problem = `the handler failed on offset ${failed.offset} of ${describeQueue(failed)}, at attempt ${failed.attempt}`;
    this.#options.report(new OrdoError("HANDLER_FAILED", `${problem}: ${reason}`, error));
  }

  async #abandon(running: Promise<unknown>): Promise<void> {
    if (this.#abandoned < MAX_ABANDONED) {
      this.#abandoned++;
      return void running.then(() => this.#abandoned--);
    }
    const problem = `over ${MAX_ABANDONED} handlers that were given up have not ended, and each further one blocks its place`;
    this.#options.report(new OrdoError("LIMIT_EXCEEDED", problem));
    await running;
  }
}
