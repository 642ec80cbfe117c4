import { setImmediate as nextTurn } from "node:timers/promises";
import { expect } from "chai";
import { Condition } from "../src/index.js";
import { manualClock } from "./manual-clock.js";

const stateOf = (promise) => Promise.race([promise, nextTurn("waiting")]);

describe("Condition", () => {
  it("resolves at once if the predicate already holds, even with no time to wait", async () => {
    const clock = manualClock();
    expect(await stateOf(new Condition(clock).until(() => true, 0))).to.equal(true);
    expect(clock.timers.size).to.equal(0);
  });

  it("wakes only the waiters whose predicate holds, and only when it is notified", async () => {
    const condition = new Condition(manualClock());
    let value = 0;
    const waiters = [1, 1, 2].map((wanted) => condition.until(() => value >= wanted));
    const states = () => Promise.all(waiters.map(stateOf));
    value = 1;
    expect(await states()).to.deep.equal(["waiting", "waiting", "waiting"]);
    condition.notifyAll();
    expect(await states()).to.deep.equal([true, true, "waiting"]);
    value = 2;
    condition.notifyAll();
    expect(await states()).to.deep.equal([true, true, true]);
  });

  it("resolves with false when the timeout passes, which notifications do not extend", async () => {
    const clock = manualClock();
    const condition = new Condition(clock);
    const waiter = condition.until(() => false, 100);
    clock.advance(99);
    condition.notifyAll();
    expect(await stateOf(waiter)).to.equal("waiting");
    clock.advance(1);
    expect(await stateOf(waiter)).to.equal(false);
  });

  it("keeps no timer and no predicate of a waiter that has finished", async () => {
    const clock = manualClock();
    const condition = new Condition(clock);
    let [ready, checks] = [false, 0];
    const predicate = () => (checks++, ready);
    const waiters = [condition.until(predicate, 10), condition.until(predicate, 1000), condition.until(predicate)];
    clock.advance(10);
    ready = true;
    condition.notifyAll();
    expect(await Promise.all(waiters)).to.deep.equal([false, true, true]);
    checks = 0;
    condition.notifyAll();
    expect([checks, clock.timers.size]).to.deep.equal([0, 0]);
  });
});
