/** Tests when a name server that has just started reports that it is ready. */
import { expect } from "chai";
import { Monitor } from "../src/monitor.js";

describe("a name server's readiness", () => {
  /** Whether a name server that has just started is ready after each of these times, with those leaders registered. */
  const readinessAt = (...moments) => {
    let [nowMs, leaders] = [0, []];
    const monitor = new Monitor({ groups: () => leaders.map((leaderId) => ({ leaderId })) }, { now: () => nowMs });
    monitor.onListening();
    return moments.map((moment) => (([nowMs, leaders] = moment), monitor.notReadyReason() === null));
  };

  it("gives brokers time to come back, and then stays", () => {
    expect(readinessAt([1000, ["n0"]], [3000, ["n0", ""]], [3100, ["n0", "n1"]], [4000, []])).to.deep.equal([
      false,
      false,
      true,
      true,
    ]);
  });

  it("waits out a whole round of registrations when none comes", () => {
    expect(readinessAt([35_000, []], [40_000, []])).to.deep.equal([false, true]);
  });
});
