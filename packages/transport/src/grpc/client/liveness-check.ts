import { setImmediate as nextTurn } from "node:timers/promises";
import type { ClientConnection } from "./client-connection.js";

/** The server is probed at most `maxLead` before a call's deadline, and gets at least `minWait` to answer. */
const PROBE_MS = { maxLead: 2000, minWait: 700 } as const;

/**
 * A liveness check distinguishes a slow handler from an unresponsive server within the deadline of one call. When the
 * call nears its deadline, the check probes the connection. If the call then times out and nothing has been received
 * since the probe, the check closes the connection, which fails all its calls.
 */
export class LivenessCheck {
  readonly #connection: ClientConnection;
  readonly #timer: NodeJS.Timeout;
  #probedAtMs: number | null = null;

  constructor(connection: ClientConnection, timeoutMs: number) {
    this.#connection = connection;
    this.#timer = setTimeout(() => this.#probe(), timeoutMs - Math.min(timeoutMs / 2, PROBE_MS.maxLead));
  }

  cancel(): void {
    clearTimeout(this.#timer);
  }

  /** Call this when the call has timed out. After a very short timeout, it resolves before the check has finished. */
  async onDeadline(): Promise<void> {
    const probedAtMs = this.#probedAtMs ?? this.#probe();
    const closeIfSilent = async (): Promise<void> => {
      // If this process was paused, the answer may be waiting unread in the socket.
      await nextTurn();
      await nextTurn();
      if (this.#connection.lastReceivedAtMs < probedAtMs) this.#connection.close();
    };
    const leftMs = probedAtMs + PROBE_MS.minWait - performance.now();
    if (leftMs <= 0) await closeIfSilent();
    else setTimeout(() => void closeIfSilent(), leftMs).unref();
  }

  #probe(): number {
    this.cancel();
    this.#connection.probe();
    return (this.#probedAtMs = performance.now());
  }
}
