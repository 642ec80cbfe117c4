/**
 * Defines the replicated state of a pending message: one that is in flight, awaiting a retry or redriven.
 *
 * A message has no state until a consumer reports a failure, a POP receiver gets it, or an administrator redrives it.
 * An ack or a move to the dead letters removes the state. Checkpoints and replies hold every state as a `Retry`.
 */
import type { Retry } from "@ordomq/protocol";

interface Identity {
  readonly offset: number;
  readonly keyHash: number;
}

interface Attempted extends Identity {
  /** The number of deliveries that count toward the retry limit. */
  readonly attempts: number;
  /** When the message is delivered again, by the broker group's wall clock. */
  readonly dueAtMs: number;
  /** The delay from which `dueAtMs` was computed. A new leader waits no longer than this, whatever its clock shows. */
  readonly delayMs: number;
}

/** A POP receiver has the message. The rest of the consumer group cannot see it until it is due. */
export interface InFlight extends Attempted {
  readonly kind: "inFlight";
  readonly receiptId: string;
  /** The front end of a push consumer extends the invisible time for as long as the consumer lives. */
  readonly renewable: boolean;
}

/** The message has failed, or a POP receiver has released it. */
export interface AwaitingRetry extends Attempted {
  readonly kind: "awaitingRetry";
  readonly reason: string;
  /** Set if a POP receiver reported the failure. That receiver may still acknowledge the message. */
  readonly receiptId?: string | undefined;
}

/** The message is back from the dead letters, and is due at once. */
export interface Redriven extends Identity {
  readonly kind: "redriven";
}

export type MessageState = InFlight | AwaitingRetry | Redriven;

export function attemptsOf(state: MessageState | undefined): number {
  return state === undefined || state.kind === "redriven" ? 0 : state.attempts;
}

export function dueAtMsOf(state: MessageState | undefined): number {
  return state === undefined || state.kind === "redriven" ? 0 : state.dueAtMs;
}

export function delayMsOf(state: MessageState): number {
  return state.kind === "redriven" ? 0 : state.delayMs;
}

/** Why the message has failed, or "" if no failure is known. */
export function reasonOf(state: MessageState | undefined): string {
  return state?.kind === "awaitingRetry" ? state.reason : "";
}

/** The receipt that entitles a POP receiver to acknowledge the message, if there is one. */
export function receiptOf(state: MessageState | undefined): string | undefined {
  return state?.kind === "redriven" ? undefined : state?.receiptId;
}

/** Whether the message is in flight and its invisible time has not run out. */
export function isInvisible(state: MessageState, wallMs: number): boolean {
  return state.kind === "inFlight" && state.dueAtMs > wallMs;
}

export function toRetry(state: MessageState): Retry {
  const { offset, keyHash } = state;
  if (state.kind === "redriven") return { offset, keyHash, failures: 0, dueAtMs: 0, delayMs: 0, reason: "" };
  const { attempts: failures, dueAtMs, delayMs, receiptId } = state;
  const retry = { offset, keyHash, failures, dueAtMs, delayMs, reason: reasonOf(state) };
  if (receiptId === undefined) return retry;
  return { ...retry, receiptId, renewable: state.kind === "inFlight" && state.renewable };
}

export function fromRetry(retry: Retry): MessageState {
  const { offset, keyHash, failures: attempts, dueAtMs, delayMs, reason, receiptId, renewable = false } = retry;
  const attempted = { offset, keyHash, attempts, dueAtMs, delayMs };
  if (reason === "" && receiptId !== undefined) return { kind: "inFlight", ...attempted, receiptId, renewable };
  if (reason === "" && attempts === 0 && dueAtMs === 0) return { kind: "redriven", offset, keyHash };
  return { kind: "awaitingRetry", ...attempted, reason, receiptId };
}

/** The state as an administrator sees it. The receipt is left out, because whoever knows it can acknowledge. */
export function toReportedRetry(state: MessageState): Retry {
  return { ...toRetry(state), receiptId: undefined };
}
