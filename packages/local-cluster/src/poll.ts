import { setTimeout as sleep } from "node:timers/promises";

const POLL_EVERY_MS = 20;

/**
 * Calls `check` until its result is neither false nor undefined, and returns that result. Returns undefined on a
 * timeout.
 */
export async function poll<T>(timeoutMs: number, check: () => T | Promise<T>): Promise<T | undefined> {
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline; await sleep(POLL_EVERY_MS)) {
    const answer = await check();
    if (answer !== false && answer !== undefined) return answer;
  }
  return undefined;
}
