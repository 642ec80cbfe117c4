import { expect } from "chai";
import { LatencyHistogram, LoadGenerator } from "../src/bench/load.js";

describe("a benchmark's load", () => {
  it("at a fixed rate, has each send due on its own schedule, however late the earlier ones are", async () => {
    const due = [];
    const answers = [];
    const send = (_n, dueAtMs) =>
      new Promise((resolve) => {
        due.push(dueAtMs);
        if (answers.push(resolve) === 20) for (const answer of answers) answer();
      });
    const load = new LoadGenerator(send, { rate: 1000 }, 20);
    await load.done;
    expect(due.map((ms) => Math.round(ms - due[0]))).to.deep.equal([...due.keys()]);
    expect(load.latencies.percentiles.max).to.be.at.least(19);
  });

  it("keeps a fixed number in flight, and stops at the first failure", async () => {
    let [open, most] = [0, 0];
    const send = async (n) => {
      most = Math.max(most, ++open);
      await Promise.resolve();
      open--;
      if (n === 50) throw new Error("refused");
    };
    const load = new LoadGenerator(send, { inFlight: 7 });
    await load.done;
    expect([most, load.failed, load.firstFailure]).to.deep.equal([7, 1, "refused"]);
  });

  it("reports percentiles in milliseconds", () => {
    const histogram = new LatencyHistogram();
    for (let ms = 1; ms <= 1000; ms++) histogram.record(ms);
    for (const [name, ms] of Object.entries({ p50: 500, p99: 990, max: 1000 }))
      expect(histogram.percentiles[name]).to.be.closeTo(ms, 1);
  });
});
