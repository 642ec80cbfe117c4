/**
 * This module defines the interface through which the benchmarks drive any broker, and helpers for its implementations.
 */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export const QUEUES = 8;
export const KEYS = 1000;

const ORDER_KEYS = Array.from({ length: KEYS }, (_, i) => `key-${i}`);

/** Returns the order key of message number `n`. */
export function orderKeyOf(n: number): string {
  return ORDER_KEYS[n % KEYS] ?? "";
}

/** A running cluster of one of the compared brokers, with three replicas on loopback. */
export interface BenchCluster {
  /** The versions of the server and of its client library. */
  readonly versions: string;
  /** Creates an empty topic, stream or queue, and connects to it. */
  open(name: string): Promise<BenchTopic>;
  stop(): Promise<void>;
}

export interface BenchTopic {
  /** Resolves once message number `n` is acknowledged, even across a failover. */
  send(n: number, body: Buffer): Promise<unknown>;
  /** Consumes the first `count` messages in order, and resolves once their acks are confirmed. */
  drain(count: number): Promise<void>;
  /** Passes each message's body to `handle`, in order, and acknowledges it. Resolves with a function that ends this. */
  subscribe(handle: (body: Uint8Array) => void): Promise<() => Promise<unknown>>;
  leader(): Promise<BenchNode>;
  /** Resolves once all three replicas are in sync. */
  waitUntilInSync(): Promise<void>;
  /** Closes the connection, and deletes the messages where the broker allows that. */
  close(): Promise<void>;
}

export interface BenchNode {
  signal(signal: NodeJS.Signals): void;
  /** Kills the node if it still runs, and starts it again. */
  restart(): Promise<void>;
}

/** A server process of another project. It is killed when this process exits. */
export class ExternalServer implements BenchNode {
  readonly #launch: () => ChildProcess;
  #child: ChildProcess;

  constructor(command: string, args: readonly string[], logPath: string, env: NodeJS.ProcessEnv = {}) {
    this.#launch = (): ChildProcess => {
      const log = openSync(logPath, "a");
      // The child gets its own process group, since it may be a script that starts the real server.
      const child = spawn(command, args, {
        stdio: ["ignore", log, log],
        env: { ...process.env, ...env },
        detached: true,
      });
      closeSync(log);
      return child;
    };
    this.#child = this.#launch();
    process.prependOnceListener("exit", () => this.signal("SIGKILL"));
  }

  get #running(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  signal(signal: NodeJS.Signals): void {
    if (this.#running && this.#child.pid !== undefined) process.kill(-this.#child.pid, signal);
  }

  async stop(): Promise<void> {
    this.signal("SIGKILL");
    if (this.#running) await once(this.#child, "exit");
  }

  async restart(): Promise<void> {
    await this.stop();
    this.#child = this.#launch();
  }
}

/** Tries until `attempt` gives a result. */
export async function eventually<T>(
  what: string,
  attempt: () => Promise<T | undefined | false>,
  everyMs: number = 100,
): Promise<T> {
  let cause: unknown;
  for (const untilMs = performance.now() + 120_000; performance.now() < untilMs; await sleep(everyMs)) {
    const result = await attempt().catch((error: unknown) => void (cause = error));
    if (result !== undefined && result !== false) return result;
  }
  throw new Error(`gave up waiting until ${what}`, { cause });
}
