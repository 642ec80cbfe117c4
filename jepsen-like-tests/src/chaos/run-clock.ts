/** Milliseconds since 1970 that do not jump, and on which the processes of a run agree closely. */
export function preciseNowMs(): number {
  return performance.timeOrigin + performance.now();
}
