/** Delivers the errors that the SDK recovers from by itself, and that therefore reject no promise. */
import type { OrdoError } from "@ordomq/protocol";

export type ErrorReporter = (error: OrdoError) => void;

/** Passes errors to `onError`. Without it, each error that differs from the last becomes a process warning. */
export function createErrorReporter(onError: ErrorReporter | undefined): ErrorReporter {
  let lastWarning = "";
  return (error): void => {
    // The callback runs outside the SDK's own call stack, so that it cannot interrupt the SDK by throwing.
    if (onError !== undefined) return queueMicrotask(() => onError(error));
    if (error.message !== lastWarning) process.emitWarning(error.message, { type: "OrdoWarning", code: error.code });
    lastWarning = error.message;
  };
}
