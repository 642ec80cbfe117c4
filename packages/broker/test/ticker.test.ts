import { expect } from "chai";
import { manualClock } from "../../runtime/test/manual-clock.js";
import { Ticker } from "../src/replication/ticker.js";

function start() {
  const clock = manualClock();
  const counts = [];
  return { clock, counts, ticker: new Ticker(clock, 10, (count) => counts.push(count)) };
}

describe("Ticker", () => {
  it("delivers the ticks of a sleep together, and then one at a time", () => {
    const { clock, counts, ticker } = start();
    ticker.sleep(4);
    for (let i = 0; i < 6; i++) clock.advance(10);
    expect(counts).to.deep.equal([4, 1, 1]);
  });

  it("catches up in the middle of a sleep without losing time, and can end the sleep early", () => {
    const { clock, counts, ticker } = start();
    ticker.sleep(8);
    clock.advance(35);
    ticker.catchUp();
    expect(counts).to.deep.equal([3]);
    ticker.sleep(1);
    clock.advance(4);
    expect(counts).to.deep.equal([3]);
    clock.advance(1);
    expect(counts).to.deep.equal([3, 1]);
  });

  it("counts a pause as one sleep at most, whether the timer or an input comes first after it", () => {
    const timerFirst = start();
    timerFirst.ticker.sleep(8);
    timerFirst.clock.advance(5000);
    expect(timerFirst.counts).to.deep.equal([8]);

    const { clock, counts, ticker } = start();
    ticker.sleep(8);
    clock.now = () => 5000;
    for (let inputs = 0; inputs < 3; inputs++) {
      ticker.catchUp();
      ticker.sleep(8);
    }
    expect(counts).to.deep.equal([7]);
  });

  it("sets no timer once it is stopped", () => {
    const { clock, ticker } = start();
    ticker.stop();
    ticker.sleep(4);
    expect(clock.timers.size).to.equal(0);
  });
});
