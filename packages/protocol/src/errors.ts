/** This module defines `OrdoError` and its codes, which the SDK, the servers and the wire protocol share. */
import { inspect } from "node:util";

const ERROR_CODES = [
  "INVALID_ARGUMENT",
  "MESSAGE_TOO_LARGE",
  "TOPIC_NOT_FOUND",
  "TOPIC_CONFLICT",
  "TOPIC_NOT_STRICT",
  "LAYOUT_CHANGED",
  "TOPIC_PAUSED",
  "KEY_UNAVAILABLE",
  "NOT_WRITABLE",
  "DISK_FULL",
  "NOT_DRAINED",
  "PARTLY_DONE",
  "KEY_BLOCKED",
  "PARTLY_DUPLICATE",
  "POSITION_CONFLICT",
  "BUFFER_FULL",
  "DEADLINE_EXCEEDED",
  "SESSION_EXPIRED",
  "OUT_OF_SEQUENCE",
  "QUEUE_LOST",
  "LEASE_EXPIRED",
  "HANDLER_FAILED",
  "INVALID_FILTER",
  "GROUP_CONFLICT",
  "GROUP_NOT_FOUND",
  "MESSAGE_NOT_FOUND",
  "MESSAGES_EXPIRED",
  "ALREADY_DECIDED",
  "FOLLOWER_READS_OFF",
  "UNSAFE_CHANGE",
  "LIMIT_EXCEEDED",
  "UNAUTHENTICATED",
  "PERMISSION_DENIED",
  "NOT_LEADER",
  "UNAVAILABLE",
  "NAME_SERVER_UNREACHABLE",
  "UNSUPPORTED_VERSION",
  "CLOSED",
  "INTERNAL",
] as const;

export type ErrorCode = (typeof ERROR_CODES)[number];

/** `"refused"` means that no attempt was or will be stored. `"unknown"` means that one may have been, or may yet be. */
export type Outcome = "refused" | "unknown";

export interface ErrorDetails {
  readonly outcome?: Outcome | undefined;
  readonly messageId?: string | undefined;
  readonly position?: number | undefined;
  readonly missed?: number | undefined;
  readonly cause?: unknown;
}

export class OrdoError extends Error {
  override readonly name = "OrdoError";
  /** The code is stable across releases, unlike the message. */
  readonly code: ErrorCode;
  /** Whether the write may have been stored. Every failed write has it. */
  readonly outcome: Outcome | undefined;
  /** The message id of a failed send. Use it to find the send in the result of `resume`. */
  readonly messageId: string | undefined;
  /** For an invalid filter, the position of the offending character in the expression, counted from 1. */
  readonly position: number | undefined;
  /** For a consumer's `MESSAGES_EXPIRED`, how many messages of a queue its consumer group will never receive. */
  readonly missed: number | undefined;

  constructor(code: ErrorCode, message: string, { outcome, messageId, position, missed, cause }: ErrorDetails = {}) {
    super(message, cause === undefined ? {} : { cause });
    this.code = code;
    this.outcome = outcome;
    this.messageId = messageId;
    this.position = position;
    this.missed = missed;
  }
}

export function invalid(problem: string): OrdoError {
  return new OrdoError("INVALID_ARGUMENT", problem);
}

/** Validates a code from the wire. A code that only a newer release knows becomes `INTERNAL`. */
export function toErrorCode(code: string): ErrorCode {
  return ERROR_CODES.find((known) => known === code) ?? "INTERNAL";
}

export function messageOf(error: unknown): string {
  if (error instanceof Error && typeof error.message === "string") return error.message;
  // Handlers can throw anything, and `String` itself throws on some objects.
  return typeof error === "string" ? error : inspect(error, { breakLength: Infinity, customInspect: false });
}

export function toOrdoError(error: unknown): OrdoError {
  return error instanceof OrdoError ? error : new OrdoError("INTERNAL", messageOf(error), { cause: error });
}

/** Whether a retry, perhaps on another node, can succeed. */
export function isTransient({ code }: OrdoError): boolean {
  return code === "NOT_LEADER" || code === "UNAVAILABLE";
}

/** Whether the caller's credentials or permissions caused the error. */
export function isAuthError({ code }: OrdoError): boolean {
  return code === "UNAUTHENTICATED" || code === "PERMISSION_DENIED";
}

/** Formats a user's value so that it fits on one line of an error message. */
export function quoted(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 80 ? `${value.slice(0, 77)}...` : value);
  if (typeof value === "object" && value !== null) return Array.isArray(value) ? "an array" : "an object";
  return typeof value === "function" ? "a function" : String(value);
}
