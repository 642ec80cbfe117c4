import { expect } from "chai";
import { failureOf } from "../../../test/support/basics.js";
import { coalesced, every, withTimeout } from "../src/index.js";
import { manualClock } from "./manual-clock.js";

describe("every", () => {
  it("runs once per period, and skips the runs that a pause has missed", () => {
    const clock = manualClock();
    const runs = [];
    every(clock, 10, () => runs.push(clock.now()));
    for (const ms of [9, 1, 10, 55, 9, 1]) clock.advance(ms);
    expect(runs).to.deep.equal([10, 20, 75, 85]);
  });

  it("stops when it is cancelled, also by its own action", () => {
    const clock = manualClock();
    const runs = [];
    const outer = every(clock, 10, () => runs.push("outer"));
    const inner = every(clock, 10, () => (runs.push("inner"), inner.cancel()));
    clock.advance(10);
    outer.cancel();
    clock.advance(10);
    expect([runs, clock.timers.size]).to.deep.equal([["outer", "inner"], 0]);
  });

  it("continues after its action has thrown", () => {
    const clock = manualClock();
    every(clock, 10, () => {
      throw new Error(`at ${clock.now()}`);
    });
    for (const atMs of [10, 20]) expect(() => clock.advance(10)).to.throw(`at ${atMs}`);
  });
});

describe("coalesced", () => {
  it("runs the action later, once for all calls until then", () => {
    const clock = manualClock();
    let runs = 0;
    const schedule = coalesced(clock, () => runs++);
    for (const expected of [1, 2]) {
      for (let i = 0; i < 3; i++) schedule();
      expect(runs).to.equal(expected - 1);
      clock.runDeferred();
      clock.runDeferred();
      expect(runs).to.equal(expected);
    }
  });

  it("runs again if it is called during the action", () => {
    const clock = manualClock();
    let runs = 0;
    const schedule = coalesced(clock, () => ++runs === 1 && schedule());
    schedule();
    const counts = [1, 2, 3].map(() => (clock.runDeferred(), runs));
    expect(counts).to.deep.equal([1, 2, 2]);
  });
});

describe("withTimeout", () => {
  it("passes on the result or the error of the work, and leaves no timer", async () => {
    const clock = manualClock();
    expect(await withTimeout(clock, 10, Promise.resolve(7))).to.equal(7);
    expect(await failureOf(withTimeout(clock, 10, Promise.reject(new Error("no"))))).to.include({ message: "no" });
    expect(clock.timers.size).to.equal(0);
  });

  it("resolves with undefined when the time is up", async () => {
    const clock = manualClock();
    const result = withTimeout(clock, 10, new Promise(() => {}));
    clock.advance(10);
    expect(await result).to.equal(undefined);
  });
});
