/** Provides the helpers that most tests use: waiting, clean-up, temporary folders and the seeds of property tests. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export { seededRandom } from "../../jepsen-like-tests/src/util/random.js";

/** `SEED=7 RUNS=5000 npx mocha ...` runs the property tests further than CI does. */
export function propertyRuns(numRuns) {
  return { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? numRuns) };
}

/** The error that a promise rejects with. */
export function failureOf(promise) {
  return promise.then(
    (value) => Promise.reject(new Error(`expected a failure, got ${JSON.stringify(value)}`)),
    (error) => error,
  );
}

/** Polls until `condition` returns something truthy, and returns that. */
export async function until(what, condition) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(10)) {
    const result = await condition();
    if (result) return result;
  }
  throw new Error(`gave up waiting until ${what}`);
}

/**
 * Call inside `describe`. Returns `defer`, whose actions run after the current test, or in another hook, last first.
 */
export function cleanups(hook = afterEach) {
  const actions = [];
  hook(async () => {
    const failures = [];
    for (const action of actions.splice(0).toReversed())
      await Promise.resolve()
        .then(action)
        .catch((error) => failures.push(error));
    if (failures.length > 0) throw failures[0];
  });
  return (action) => void actions.push(action);
}

export function scratchDirectory(defer) {
  const directory = mkdtempSync(join(tmpdir(), "ordomq-test-"));
  defer(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}
