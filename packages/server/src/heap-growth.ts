/** This module decides how much garbage a broker's process may hold before V8 runs a full collection. */
import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

const HEADROOM_BYTES = 32 * 1024 * 1024;
/** A full collection takes time in proportion to the heap, so the headroom of a large heap must grow with it. */
const MIN_PERCENT = 50;
const MAX_PERCENT = 300;

/** Returns the percentage by which an old generation of this size may grow. */
function growingPercent(oldBytes: number): number {
  return Math.round(Math.min(MAX_PERCENT, Math.max(MIN_PERCENT, (100 * HEADROOM_BYTES) / oldBytes)));
}

/**
 * Keeps the headroom above the live heap at about the same number of bytes, for all but the smallest and largest heaps.
 *
 * V8 sets the headroom as a percentage, and counts message buffers against it. A leader under load has a small heap,
 * and runs several full collections a second with a small percentage. A leader with a thousand consumer groups has a
 * large one, and holds hundreds of megabytes of garbage with a large percentage.
 */
export function limitHeapGrowth(): void {
  let current = 0;
  const adjust = (): void => {
    const old = getHeapSpaceStatistics().filter(({ space_name }) => !space_name.startsWith("new_"));
    const percent = growingPercent(old.reduce((sum, { space_used_size }) => sum + space_used_size, 0));
    if (percent !== current) setFlagsFromString(`--heap-growing-percent=${(current = percent)}`);
  };
  adjust();
  // The old generation grows through collections of the young one, and an idle process has none.
  new PerformanceObserver(adjust).observe({ entryTypes: ["gc"] });
}
