/** This module rate-limits warnings about callers, since a rejected caller may retry forever. */

const EVERY_MS = 60_000;
const MAX_KINDS = 100;

export interface ServerLog {
  warn(details: object, message: string): void;
  error(details: object, message: string): void;
}

/** Logs each distinct warning at most once a minute, and only a bounded number of distinct warnings in that minute. */
export class Complaints {
  readonly #log: ServerLog;
  readonly #made = new Set<string>();
  #sinceMs = -Infinity;

  constructor(log: ServerLog) {
    this.#log = log;
  }

  make(details: object, message: string): void {
    if (performance.now() >= this.#sinceMs + EVERY_MS) {
      this.#sinceMs = performance.now();
      this.#made.clear();
    }
    if (this.#made.has(message) || this.#made.size >= MAX_KINDS) return;
    this.#made.add(message);
    this.#log.warn(details, message);
  }
}
