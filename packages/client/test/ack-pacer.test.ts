import { expect } from "chai";
import { AckPacer } from "../src/consumer/ack-pacer.js";

/** The pacer has just sent acks, at time 0, and has one more. */
function pacerOf(prefetch) {
  const state = { nowMs: 0, timers: new Set<{ ms; action }>(), due: 0 };
  const clock = {
    now: () => state.nowMs,
    after(ms, action) {
      const timer = { ms, action };
      state.timers.add(timer);
      return { cancel: () => void state.timers.delete(timer) };
    },
  };
  const pacer = new AckPacer(clock, prefetch, () => state.due++);
  pacer.reset();
  pacer.onHandled();
  return { pacer, state };
}

describe("the pacing of acks", () => {
  it("holds an ack that closely follows another, until one timer ends the wait", () => {
    const { pacer, state } = pacerOf(1000);
    state.nowMs = 3;
    expect([pacer.mayWait(), pacer.mayWait()]).to.deep.equal([true, true]);
    expect([...state.timers].map(({ ms }) => ms)).to.deep.equal([7]);
    for (const { action } of state.timers) action();
    expect([state.due, pacer.mayWait()]).to.deep.equal([1, false]);
  });

  it("holds many acks while the handlers have a backlog, but for no longer", () => {
    const { pacer, state } = pacerOf(8);
    expect(pacer.mayWait(true)).to.equal(true);
    for (const { action } of state.timers) action();
    expect([state.due, pacer.mayWait(true)]).to.deep.equal([1, false]);
  });

  it("holds no ack after a pause", () => {
    const { pacer, state } = pacerOf(1000);
    state.nowMs = 10;
    expect(pacer.mayWait()).to.equal(false);
  });

  it("holds no ack whose room the window may need", () => {
    expect(pacerOf(8).pacer.mayWait()).to.equal(false);
    const { pacer, state } = pacerOf(1000);
    expect(pacer.mayWait()).to.equal(true);
    pacer.onDelivered(1024 * 1024);
    expect(pacer.mayWait()).to.equal(false);
    pacer.reset();
    expect(state.timers.size).to.equal(0);
  });
});
