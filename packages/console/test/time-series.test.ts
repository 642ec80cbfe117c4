import { expect } from "chai";
import { ratesOf, TimeSeriesCache } from "../src/time-series.js";
import { fakeTime } from "./support.js";

const WINDOW_MS = 15 * 60_000;

describe("the console's time series", () => {
  const advance = fakeTime();
  let cache;
  beforeEach(() => (cache = new TimeSeriesCache()));
  afterEach(() => cache.close());
  const read = (name, measure = async () => 1) => cache.of(name, 0, measure).map(([, value]) => value);

  it("start with the given value, and gain a sample every two seconds, which is null after a failure", async () => {
    const answers = [async () => 7, () => Promise.reject(new Error("no leader")), async () => 9];
    expect(read("lag", () => answers.shift()())).to.deep.equal([0]);
    await advance(6000, 2000);
    expect(read("lag")).to.deep.equal([0, 7, null, 9]);
  });

  it("skip a sample that would come right after the first", async () => {
    await advance(1500);
    read("lag");
    await advance(500);
    expect(read("lag")).to.deep.equal([0]);
    await advance(2000);
    expect(read("lag")).to.deep.equal([0, 1]);
  });

  it("have one measurement in flight, however slow the cluster is", async () => {
    let calls = 0;
    read("lag", () => new Promise(() => calls++));
    await advance(20_000, 2000);
    expect(calls).to.equal(1);
  });

  it("keep the last 15 minutes for as long as they are read", async () => {
    for (let i = 0; i < 3; i++) {
      read("lag");
      await advance(WINDOW_MS / 2, 2000);
    }
    expect(read("lag")).to.deep.equal(Array(WINDOW_MS / 2000).fill(1));
  });

  it("stop being sampled 15 minutes after the last read", async () => {
    let calls = 0;
    read("lag", async () => ++calls);
    await advance(WINDOW_MS + 60_000, 2000);
    expect(calls).to.equal(WINDOW_MS / 2000);
    expect(read("lag")).to.deep.equal([0]);
  });

  it("are limited to the 100 that were read most recently", async () => {
    for (let i = 0; i < 100; i++) read(`series ${i}`);
    await advance(2000);
    read("series 0");
    read("one more");
    expect([read("series 0"), read("series 2"), read("series 1")]).to.deep.equal([[0, 1], [0, 1], [0]]);
  });

  it("stop being sampled once the cache is closed", async () => {
    read("lag");
    cache.close();
    await advance(4000, 2000);
    expect(read("lag")).to.deep.equal([0]);
  });
});

describe("a rate in the console", () => {
  it("is unknown where a sample is missing, or the topic was recreated", () => {
    const samples = [0, 10, null, 30, 5, 5].map((count, i) => [i * 2000, count]);
    expect(ratesOf(samples).map(([, rate]) => rate)).to.deep.equal([5, null, null, null, 0]);
  });
});
