/**
 * Renews the invisible time of a push consumer's in-flight messages. RocketMQ's push consumers leave that to the
 * server.
 */
import { LIMITS, type QueueOffset, systemClock } from "@ordomq/protocol";
import { type Account, settle } from "./account.js";
import type { Backend } from "./backend.js";

/** How long a push consumer's messages stay invisible once nobody renews them, as when the renewing node has died. */
export const LEASE_MS = 30_000;
const RENEW_EVERY_MS = LEASE_MS / 3;
/** The limit is RocketMQ's. A listener that hangs must not keep its message for ever. */
const LONGEST_HOLD_MS = 3 * 3_600_000;
const CALL_MS = 5000;
/** Ten times the messages that a client caches. Receipts beyond this number are not renewed. */
const MAX_LOANS = 10_000;

/** The messages of one receive, which share a receipt id. */
interface Loan {
  readonly account: Account;
  readonly sinceMs: number;
  readonly size: number;
  readonly settled: Set<string>;
  renewAtMs: number;
}

/** Keeps invisible the messages that one push consumer has received and has not yet acknowledged or failed. */
export class Renewals {
  readonly #backend: Backend;
  readonly #loans = new Map<string, Loan>();
  /** By subscription: the last receipt, until the client polls again, and the connection that it went out on. */
  readonly #unconfirmed = new Map<string, { readonly loanId: string; readonly peer: string }>();

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  onLent(account: Account, loanId: string, size: number, peer: string): void {
    this.#add(account, loanId, size, RENEW_EVERY_MS);
    if (this.#unconfirmed.size < MAX_LOANS) this.#unconfirmed.set(keyOf(account), { loanId, peer });
  }

  /**
   * A client polls again as soon as it has an answer. If it does so on another connection, the answer may have been
   * lost with the first connection, and the Go client never asks for it again. Renewing that receipt would block its
   * order keys for hours.
   */
  onPoll(account: Account, peer: string): void {
    const last = this.#unconfirmed.get(keyOf(account));
    this.#unconfirmed.delete(keyOf(account));
    if (last !== undefined && last.peer !== peer && this.#loans.get(last.loanId)?.settled.size === 0)
      this.#loans.delete(last.loanId);
  }

  /** A receipt that is new to this node came through another. The client has its messages, so this node renews them. */
  onSettled(account: Account, loanId: string, { queueId, offset }: QueueOffset): void {
    const loan = this.#loans.get(loanId);
    if (loan === undefined) this.#add(account, loanId, LIMITS.loanMessages, 0);
    else if (loan.settled.add(`${queueId}/${offset}`).size >= loan.size) this.#loans.delete(loanId);
  }

  renewDue(): void {
    const nowMs = systemClock.now();
    for (const [loanId, { sinceMs }] of this.#loans) if (nowMs - sinceMs > LONGEST_HOLD_MS) this.#loans.delete(loanId);
    const due = [...this.#loans].filter(([, { renewAtMs }]) => renewAtMs <= nowMs);
    this.#renew(due, LEASE_MS, RENEW_EVERY_MS);
  }

  /**
   * Shortens the invisible time of a client that seems to have gone. The next `renewDue` undoes this, if it is in time.
   */
  shorten(termMs: number): void {
    this.#renew([...this.#loans], termMs, 0);
  }

  forget(): void {
    this.#loans.clear();
    this.#unconfirmed.clear();
  }

  #add(account: Account, loanId: string, size: number, renewInMs: number): void {
    const sinceMs = systemClock.now();
    if (this.#loans.size >= MAX_LOANS) return;
    this.#loans.set(loanId, { account, sinceMs, size, settled: new Set(), renewAtMs: sinceMs + renewInMs });
  }

  #renew(loans: readonly (readonly [string, Loan])[], termMs: number, againInMs: number): void {
    const calls = new Map<string, { readonly account: Account; readonly loanIds: string[] }>();
    for (const [loanId, loan] of loans) {
      const { account } = loan;
      const key = keyOf(account);
      const call = calls.get(key) ?? { account, loanIds: [] };
      calls.set(key, call);
      call.loanIds.push(loanId);
      loan.renewAtMs = systemClock.now() + againInMs;
    }
    for (const { account, loanIds } of calls.values()) {
      while (loanIds.length > 0) void this.#call(account, loanIds.splice(0, LIMITS.loanMessages), termMs);
    }
  }

  /** A failure is ignored, since the next renewal is still in time. */
  async #call(account: Account, loanIds: readonly string[], termMs: number): Promise<void> {
    const settlements = loanIds.map((loanId) => ({ loanId, how: { $case: "renewMs", value: termMs } as const }));
    const honoured = await settle(this.#backend, account, settlements, systemClock.now() + CALL_MS).catch(() => []);
    for (const [i, loanId] of loanIds.entries()) if (honoured[i] === false) this.#loans.delete(loanId);
  }
}

function keyOf({ brokerName, group, topic }: Account): string {
  return JSON.stringify([brokerName, group, topic]);
}
