import { expect } from "chai";
import { atInstance, bytes, count, localTime, NONE, pluralize, time } from "../web/format.js";

describe("the console's formatting", () => {
  it("separates thousands, and shows a decimal only below ten", () => {
    expect([0, 1.26, 12.6, 1_234_567, null].map(count)).to.deep.equal(["0", "1.3", "13", "1,234,567", NONE]);
    expect([0, 1, 1000].map((n) => pluralize(n, "queue"))).to.deep.equal(["0 queues", "1 queue", "1,000 queues"]);
  });

  it("shows sizes in binary units, up to TiB", () => {
    const sizes = [0, 1023, 1024, 1.5 * 2 ** 20, 2 ** 30, 2 ** 50];
    expect(sizes.map(bytes)).to.deep.equal(["0 B", "1,023 B", "1 KiB", "1.5 MiB", "1 GiB", "1,024 TiB"]);
  });

  it("shows times in the local zone, and a dash for a missing or impossible one", () => {
    const ms = new Date(2030, 1, 3, 4, 5, 6, 700).getTime();
    expect([localTime(ms), time(ms)]).to.deep.equal(["2030-02-03T04:05:06", "2030-02-03 04:05:06"]);
    expect([time(null), time(NaN), time(Number.MAX_SAFE_INTEGER)]).to.deep.equal([NONE, NONE, NONE]);
  });

  it("names an instance only in broadcasting mode", () => {
    expect(["", "web-1"].map((instance) => atInstance({ instance }))).to.deep.equal(["", " at instance web-1"]);
  });
});
