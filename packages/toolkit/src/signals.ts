/** Set for the servers that `ordo dev` and `ordo demo` start, so that none outlives them, however they end. */
export const CHILD_FLAG = "ORDO_EXIT_WITH_PARENT";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

/** Resolves on the first request to stop. A second signal ends the process the usual way. */
export function stopRequested(): Promise<string> {
  return new Promise((resolve) => {
    const stop = (reason: string): void => {
      for (const signal of SIGNALS) process.off(signal, stop);
      resolve(reason);
    };
    for (const signal of SIGNALS) process.on(signal, stop);
    if (process.env[CHILD_FLAG] === undefined || process.send === undefined) return;
    if (!process.connected) return stop("the parent has gone");
    process.once("disconnect", () => stop("the parent has gone"));
    process.channel?.unref();
  });
}

/** Tells a parent that started this process with a channel that its ports are open. */
export function announceReady(): void {
  if (process.connected) process.send?.("ready", () => {});
}
