/** Tests how the console derives rates from samples of a counter. */
import { expect } from "chai";
import { ratesOf } from "../src/time-series.js";

describe("a rate in the console", () => {
  it("is unknown where a sample is missing, or the topic was made anew", () => {
    const samples = [0, 10, null, 30, 5, 5].map((count, i) => [i * 2000, count]);
    expect(ratesOf(samples).map(([, rate]) => rate)).to.deep.equal([5, null, null, null, 0]);
  });
});
