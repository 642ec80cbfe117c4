import { OrdoError, type Outcome, toOrdoError } from "@ordomq/protocol";

export type Reporter = (error: OrdoError) => void;

/** For trouble that the SDK works through by itself. Without `onError`, each new kind becomes a process warning. */
export function reporter(onError: Reporter | undefined): Reporter {
  let lastWarning = "";
  return (error): void => {
    // Called apart from the SDK's own work, so that a callback that throws cannot derail it.
    if (onError !== undefined) return queueMicrotask(() => onError(error));
    if (error.message !== lastWarning) process.emitWarning(error.message, { type: "OrdoWarning", code: error.code });
    lastWarning = error.message;
  };
}

/** Gives a failed write its outcome. One that a leader answered was refused, unless `outcome` says otherwise. */
export function writeError(cause: unknown, outcome?: Outcome): OrdoError {
  const error = toOrdoError(cause);
  const { code, message, messageId } = error;
  return new OrdoError(code, message, {
    outcome: outcome ?? error.outcome ?? (code === "CLOSED" ? "unknown" : "refused"),
    messageId,
  });
}

export async function asWrite<T>(write: () => Promise<T>): Promise<T> {
  try {
    return await write();
  } catch (cause) {
    throw writeError(cause);
  }
}
