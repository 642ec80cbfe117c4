import { OrdoError, type Outcome, toOrdoError } from "@ordomq/protocol";

export type ErrorReporter = (error: OrdoError) => void;

/** For trouble that the SDK works through by itself. Without `onError`, each new kind becomes a process warning. */
export function createErrorReporter(onError: ErrorReporter | undefined): ErrorReporter {
  let lastWarning = "";
  return (error): void => {
    // Called apart from the SDK's own work, so that a callback that throws cannot derail it.
    if (onError !== undefined) return queueMicrotask(() => onError(error));
    if (error.message !== lastWarning) process.emitWarning(error.message, { type: "OrdoWarning", code: error.code });
    lastWarning = error.message;
  };
}

export function invalidArgument(problem: string): OrdoError {
  return new OrdoError("INVALID_ARGUMENT", problem);
}

/** Gives a failed write its outcome. One that a leader answered was refused, unless `outcome` says otherwise. */
export function toWriteError(cause: unknown, outcome?: Outcome): OrdoError {
  const error = toOrdoError(cause);
  const { code, message, messageId } = error;
  return new OrdoError(code, message, {
    outcome: outcome ?? error.outcome ?? (code === "CLOSED" ? "unknown" : "refused"),
    messageId,
  });
}

/** The error for a change that takes a write on several broker groups. A rival's change keeps its own code. */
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

export async function withWriteOutcome<T>(write: () => Promise<T>): Promise<T> {
  try {
    return await write();
  } catch (cause) {
    throw toWriteError(cause);
  }
}
