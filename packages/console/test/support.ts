import { mock } from "node:test";

/** Replaces the clocks and timers for each test. The returned function advances them, a step at a time. */
export function fakeTime() {
  let now;
  beforeEach(() => {
    mock.timers.enable({ apis: ["Date", "setInterval", "setTimeout"], now: Date.UTC(2030, 0, 1) });
    now = mock.method(performance, "now", () => Date.now());
  });
  afterEach(() => {
    now.mock.restore();
    mock.timers.reset();
  });
  return async (ms, stepMs = ms) => {
    for (let left = ms; left > 0; left -= stepMs) {
      mock.timers.tick(Math.min(left, stepMs));
      await new Promise(setImmediate);
    }
  };
}

export const rejectionOf = (promise) =>
  promise.then(
    () => null,
    (error) => error,
  );
