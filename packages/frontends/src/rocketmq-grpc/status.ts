/** Translates OrdoMQ's errors into the status codes of RocketMQ's protocol. */
import { type ErrorCode, messageOf, OrdoError } from "@ordomq/protocol";
import { Code, type Status } from "./schema.js";

export const OK: Status = { code: Code.OK, message: "OK" };

/** A failure for which RocketMQ's protocol has a more exact status than any OrdoMQ error code would give. */
export class StatusError extends Error {
  readonly code: Code;

  constructor(code: Code, message: string) {
    super(message);
    this.code = code;
  }
}

/** A SimpleConsumer asks again on the codes from 50000 to 50002, and a producer waits only after TOO_MANY_REQUESTS. */
const CODES: Readonly<Partial<Record<ErrorCode, Code>>> = {
  INVALID_ARGUMENT: Code.BAD_REQUEST,
  ALREADY_DECIDED: Code.BAD_REQUEST,
  PARTLY_DUPLICATE: Code.BAD_REQUEST,
  GROUP_CONFLICT: Code.BAD_REQUEST,
  INVALID_FILTER: Code.ILLEGAL_FILTER_EXPRESSION,
  MESSAGE_TOO_LARGE: Code.MESSAGE_BODY_TOO_LARGE,
  TOPIC_NOT_FOUND: Code.TOPIC_NOT_FOUND,
  GROUP_NOT_FOUND: Code.CONSUMER_GROUP_NOT_FOUND,
  MESSAGE_NOT_FOUND: Code.NOT_FOUND,
  UNAUTHENTICATED: Code.UNAUTHORIZED,
  PERMISSION_DENIED: Code.FORBIDDEN,
  NOT_WRITABLE: Code.FORBIDDEN,
  DISK_FULL: Code.FORBIDDEN,
  BUFFER_FULL: Code.TOO_MANY_REQUESTS,
  LIMIT_EXCEEDED: Code.TOO_MANY_REQUESTS,
  UNSUPPORTED_VERSION: Code.VERSION_UNSUPPORTED,
  DEADLINE_EXCEEDED: Code.HA_NOT_AVAILABLE,
  NOT_LEADER: Code.HA_NOT_AVAILABLE,
  UNAVAILABLE: Code.HA_NOT_AVAILABLE,
  CLOSED: Code.HA_NOT_AVAILABLE,
};

export function statusOf(error: unknown): Status {
  const code = error instanceof StatusError ? error.code : error instanceof OrdoError ? CODES[error.code] : undefined;
  return { code: code ?? Code.INTERNAL_SERVER_ERROR, message: messageOf(error) };
}

export function isExpected(error: unknown): boolean {
  return error instanceof StatusError || error instanceof OrdoError;
}

/** Runs `action`, and rethrows any error with this status code. */
export function withStatusCode<T>(code: Code, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw new StatusError(code, messageOf(error));
  }
}

/** The status of a call with several entries. */
export function overallStatus(entries: readonly { readonly status: Status | undefined }[]): Status {
  const first = entries[0]?.status ?? OK;
  if (entries.every(({ status }) => status?.code === first.code)) return first;
  return { code: Code.MULTIPLE_RESULTS, message: "the entries have different results" };
}
