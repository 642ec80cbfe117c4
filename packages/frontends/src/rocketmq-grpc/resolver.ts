import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { type Clock, withTimeout } from "@ordomq/runtime";

const CACHE_MS = 10_000;
const LOOK_UP_TIMEOUT_MS = 1000;

interface Entry {
  ip: string | null;
  /** Infinite while a look-up is under way. */
  staleAtMs: number;
  lookingUp: Promise<void>;
}

/**
 * Resolves the brokers' host names, since RocketMQ's clients take a list of addresses only as IP literals. The cache
 * needs no limit, because only the brokers' hosts enter it.
 */
export class Resolver {
  readonly #entries = new Map<string, Entry>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Keeps returning the last address while a name fails to resolve. Returns null if the name has never resolved. */
  async ipOf(host: string): Promise<string | null> {
    if (isIP(host) !== 0) return host;
    const entry = this.#entries.get(host) ?? { ip: null, staleAtMs: 0, lookingUp: Promise.resolve() };
    this.#entries.set(host, entry);
    if (this.#clock.now() >= entry.staleAtMs) entry.lookingUp = refresh(this.#clock, host, entry);
    await withTimeout(this.#clock, LOOK_UP_TIMEOUT_MS, entry.lookingUp);
    return entry.ip;
  }
}

async function refresh(clock: Clock, host: string, entry: Entry): Promise<void> {
  entry.staleAtMs = Infinity;
  const found = await lookup(host, { all: true }).catch(() => []);
  entry.ip = (found.find(({ family }) => family === 4) ?? found[0])?.address ?? entry.ip;
  entry.staleAtMs = clock.now() + CACHE_MS;
}
