/** Returns monotonic milliseconds since 1970. The processes of a run agree closely on this time. */
export function preciseNowMs(): number {
  return performance.timeOrigin + performance.now();
}
