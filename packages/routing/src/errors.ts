/** Builds the errors of failed writes. Each has an `outcome` that says whether the write may have been stored. */
import { OrdoError, type Outcome, toOrdoError } from "@ordomq/protocol";

/**
 * Gives a failed write its outcome. It uses `outcome` if given, or else the error's own. With neither, the write counts
 * as refused, or as unknown if the client closed.
 */
export function toWriteError(cause: unknown, outcome?: Outcome): OrdoError {
  const error = toOrdoError(cause);
  const { code, message, messageId } = error;
  return new OrdoError(code, message, {
    outcome: outcome ?? error.outcome ?? (code === "CLOSED" ? "unknown" : "refused"),
    messageId,
  });
}

/**
 * The error for a change that writes to several broker groups and has failed on some. A conflict with a concurrent
 * change keeps the code `TOPIC_CONFLICT`.
 */
export function partlyDoneError(
  what: string,
  reached: readonly string[],
  failed: readonly string[],
  cause: unknown,
): OrdoError {
  const { code, message } = toOrdoError(cause);
  if (reached.length === 0) return toWriteError(cause);
  const problem = `${what} reached ${reached.join(", ")}, and failed on ${failed.join(", ")}: ${message}`;
  return new OrdoError(code === "TOPIC_CONFLICT" ? code : "PARTLY_DONE", `${problem}. Run it again to complete it`, {
    outcome: "unknown",
    cause,
  });
}

/** Runs a write, and makes sure that its error has an outcome. */
export async function withWriteOutcome<T>(write: () => Promise<T>): Promise<T> {
  try {
    return await write();
  } catch (cause) {
    throw toWriteError(cause);
  }
}
