import { spawn } from "node:child_process";
import { constants } from "node:os";

const FORWARDED_SIGNALS = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"] as const;

/**
 * Runs the command in a child process and forwards signals to it, for use when `ordo` is PID 1 of a container. Linux
 * drops every signal for which PID 1 has no handler, even its own SIGKILL. As PID 1, a broker could not kill itself
 * when its disk hangs, and Ctrl-C would stop no command.
 */
export function runAsContainerInit(): void {
  // The child is detached, so a terminal's Ctrl-C reaches it only through this process. Otherwise it would get two
  // SIGINTs, and the second would kill it before it had stopped cleanly.
  const child = spawn(process.execPath, [...process.execArgv, ...process.argv.slice(1)], {
    stdio: "inherit",
    detached: true,
  });
  for (const signal of FORWARDED_SIGNALS) process.on(signal, () => child.kill(signal));
  child.on("exit", (code, signal) => process.exit(signal === null ? code : 128 + constants.signals[signal]));
}
