/** A clock whose time and deferred actions advance only when a test says so. */
export function manualClock() {
  let nowMs = 0;
  const timers = new Set<{ atMs: number; action: () => void }>();
  const deferred = [];
  return {
    timers,
    now: () => nowMs,
    wallNow: () => nowMs,
    after(ms, action) {
      const timer = { atMs: nowMs + ms, action };
      timers.add(timer);
      return { cancel: () => void timers.delete(timer) };
    },
    defer: (action) => void deferred.push(action),
    /** Jumps ahead, as a paused process does, and then fires the timers that are due. */
    advance(ms) {
      nowMs += ms;
      for (const timer of timers) if (timer.atMs <= nowMs && timers.delete(timer)) timer.action();
    },
    runDeferred: () => deferred.splice(0).forEach((action) => action()),
  };
}
