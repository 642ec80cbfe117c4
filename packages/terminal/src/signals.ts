/** This module tells a process when to stop, and lets a child process tell its parent that it is ready. */

/**
 * A local cluster sets this variable for its servers, so that they stop when their parent ends, even if it is killed.
 */
export const EXIT_WITH_PARENT_VARIABLE = "ORDO_EXIT_WITH_PARENT";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/**
 * Resolves with the reason on the first SIGINT or SIGTERM, or when the parent ends. A second signal kills the process
 * as usual, and so does the first once `until` has aborted.
 */
export function stopRequested(until?: AbortSignal): Promise<string> {
  return new Promise((resolve) => {
    const stopListening = (): void => {
      for (const signal of SIGNALS) process.off(signal, stop);
    };
    const stop = (reason: string): void => {
      stopListening();
      resolve(reason);
    };
    until?.addEventListener("abort", stopListening);
    for (const signal of SIGNALS) process.on(signal, stop);
    if (process.env[EXIT_WITH_PARENT_VARIABLE] === undefined || process.send === undefined) return;
    if (!process.connected) return stop("the parent process ended");
    process.once("disconnect", () => stop("the parent process ended"));
    process.channel?.unref();
  });
}

/** Tells the parent that this process's ports are open, if the parent started it with an IPC channel. */
export function notifyParentReady(): void {
  if (process.connected) process.send?.("ready", () => {});
}
