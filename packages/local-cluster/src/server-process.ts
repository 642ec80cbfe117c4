import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, closeSync, openSync } from "node:fs";
import { isConfVariable } from "@ordomq/conf";
import { CliError, EXIT_WITH_PARENT_VARIABLE } from "@ordomq/terminal";

const MAX_ERROR_CHARS = 4000;

/**
 * A name server or broker that runs as a child process. The child reports when it is ready, and never outlives this
 * process.
 */
export class ServerProcess {
  readonly name: string;
  readonly confPath: string;
  readonly logPath: string;
  readonly #args: readonly string[];
  #running: { readonly child: ChildProcess; readonly exit: Promise<number | null> } | null = null;

  /** The conf file and the log are `basePath` plus ".conf" and ".log". `args` are the arguments for Node. */
  constructor(name: string, basePath: string, args: readonly string[]) {
    this.name = name;
    this.confPath = `${basePath}.conf`;
    this.logPath = `${basePath}.log`;
    this.#args = args;
  }

  get pid(): number | undefined {
    return this.#running?.child.pid;
  }

  /** Resolves with the exit code once the process has ended, or with null if a signal ended it or it is not running. */
  get exit(): Promise<number | null> {
    return this.#running?.exit ?? Promise.resolve(null);
  }

  /** Resolves once the server's ports are open. */
  async start(): Promise<void> {
    const log = openSync(this.logPath, "a");
    // A detached child does not get the terminal's Ctrl-C, so this process can stop the servers in the right order.
    const child = spawn(process.execPath, this.#args, {
      stdio: ["ignore", log, "pipe", "ipc"],
      detached: true,
      // ORDO_ variables are removed, so that only the conf file decides the server's store and ports.
      env: {
        ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !isConfVariable(name))),
        [EXIT_WITH_PARENT_VARIABLE]: "1",
      },
    });
    closeSync(log);
    let stderrTail = "";
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      stderrTail = (stderrTail + text).slice(-MAX_ERROR_CHARS);
      appendFileSync(this.logPath, text);
    });
    const exit = new Promise<number | null>((resolve) => {
      child.on("error", (error) => (stderrTail = error.message));
      child.once("close", (code) => {
        this.#running = null;
        resolve(code);
      });
    });
    this.#running = { child, exit };
    if (!Array.isArray(await Promise.race([once(child, "message"), exit]))) {
      throw new CliError(`${this.name} did not start: ${stderrTail.replace(/^ordo: /, "").trim()}`);
    }
  }

  signal(signal: NodeJS.Signals): void {
    this.#running?.child.kill(signal);
  }

  /** Resolves once the process has ended. */
  stop(signal: "SIGTERM" | "SIGKILL"): Promise<number | null> {
    this.signal(signal);
    // A process that SIGSTOP has paused cannot handle SIGTERM until it is resumed.
    this.signal("SIGCONT");
    return this.exit;
  }
}
