/** Waits on a given clock, so that the same workloads run in real and in virtual time. */
import type { Clock } from "@ordomq/runtime";

const POLL_EVERY_MS = 50;

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

/** Polls until `condition` holds. Returns false once the time is up. */
export async function eventually(
  clock: Clock,
  limitMs: number,
  condition: () => boolean | Promise<boolean>,
): Promise<boolean> {
  for (const deadlineAtMs = clock.now() + limitMs; !(await condition()); await sleep(clock, POLL_EVERY_MS)) {
    if (clock.now() >= deadlineAtMs) return false;
  }
  return true;
}
