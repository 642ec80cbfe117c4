/** This module rate-limits warnings about callers, since a rejected caller may retry forever. */

const WINDOW_MS = 60_000;
const MAX_MESSAGES_PER_WINDOW = 100;

export interface ServerLog {
  warn(details: object, message: string): void;
  error(details: object, message: string): void;
}

/** Logs each distinct warning at most once a minute, and only a bounded number of distinct warnings in that minute. */
export class ThrottledLogger {
  readonly #log: ServerLog;
  readonly #logged = new Set<string>();
  #windowStartMs = -Infinity;

  constructor(log: ServerLog) {
    this.#log = log;
  }

  warn(details: object, message: string): void {
    if (performance.now() >= this.#windowStartMs + WINDOW_MS) {
      this.#windowStartMs = performance.now();
      this.#logged.clear();
    }
    if (this.#logged.has(message) || this.#logged.size >= MAX_MESSAGES_PER_WINDOW) return;
    this.#logged.add(message);
    this.#log.warn(details, message);
  }
}
