import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, closeSync, openSync } from "node:fs";
import { isConfVariable } from "../conf/conf-file.js";
import { CHILD_FLAG } from "../signals.js";
import { CliError } from "../terminal.js";

const MAX_ERROR_CHARS = 4000;

/** A child process that says when it is ready, and never outlives this one. */
export class ServerProcess {
  readonly name: string;
  readonly confPath: string;
  readonly logPath: string;
  readonly #args: readonly string[];
  #running: { readonly child: ChildProcess; readonly exit: Promise<number | null> } | null = null;

  /** Its files are `stem` with ".conf" and ".log". `args` are Node's. */
  constructor(name: string, stem: string, args: readonly string[]) {
    this.name = name;
    this.confPath = `${stem}.conf`;
    this.logPath = `${stem}.log`;
    this.#args = args;
  }

  get pid(): number | undefined {
    return this.#running?.child.pid;
  }

  /** Resolves with the exit code once the process has ended; null if a signal ended it, or it is not running. */
  get exit(): Promise<number | null> {
    return this.#running?.exit ?? Promise.resolve(null);
  }

  /** Resolves once its ports are open. */
  async start(): Promise<void> {
    const log = openSync(this.logPath, "a");
    // Detached, it does not get the terminal's Ctrl-C, and this process can stop the servers in good order.
    const child = spawn(process.execPath, this.#args, {
      stdio: ["ignore", log, "pipe", "ipc"],
      detached: true,
      // Its conf file alone says where its store and ports are.
      env: {
        ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !isConfVariable(name))),
        [CHILD_FLAG]: "1",
      },
    });
    closeSync(log);
    let complaint = "";
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      complaint = (complaint + text).slice(-MAX_ERROR_CHARS);
      appendFileSync(this.logPath, text);
    });
    const exit = new Promise<number | null>((resolve) => {
      child.on("error", (error) => (complaint = error.message));
      child.once("close", (code) => {
        this.#running = null;
        resolve(code);
      });
    });
    this.#running = { child, exit };
    if (!Array.isArray(await Promise.race([once(child, "message"), exit]))) {
      throw new CliError(`${this.name} did not start: ${complaint.replace(/^ordo: /, "").trim()}`);
    }
  }

  signal(signal: NodeJS.Signals): void {
    this.#running?.child.kill(signal);
  }

  /** Resolves once the process has ended. */
  stop(signal: "SIGTERM" | "SIGKILL"): Promise<number | null> {
    this.signal(signal);
    this.signal("SIGCONT");
    return this.exit;
  }
}
