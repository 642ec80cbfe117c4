import { expect } from "chai";
import { positionFlag } from "../src/command-line/flag-parsers.js";

describe("a time on the command line", () => {
  it("is read in each of its forms, as local time unless it has a zone", () => {
    const local = new Date(2030, 1, 3, 4, 5, 6, 70).getTime();
    expect(["2030-02-03#04:05:06:070", "2030-02-03T04:05:06.070", `${local}`].map(positionFlag)).to.deep.equal([
      local,
      local,
      local,
    ]);
    expect(positionFlag("2030-02-03")).to.equal(new Date(2030, 1, 3).getTime());
    expect(positionFlag("2030-02-03T04:05+01:00")).to.equal(Date.UTC(2030, 1, 3, 3, 5));
  });

  it("is refused when it is in seconds, or names no real day", () => {
    for (const text of ["1900000000", "20300203", "2030-02-30", "2030-13-01", "2030-02-03#25:00", "yesterday", ""]) {
      expect(() => positionFlag(text), text).to.throw("It must be first, last, now");
    }
  });
});
