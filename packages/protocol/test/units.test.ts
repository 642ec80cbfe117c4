import { expect } from "chai";
import * as fc from "fast-check";
import {
  formatBytes,
  formatDuration,
  LIMITS,
  parseDuration,
  parseRetentionSize,
  parseRetentionTime,
} from "../src/index.js";

describe("durations and sizes", () => {
  it("are read in each of their units", () => {
    const times = { "250ms": 250, "1.5m": 90_000, "1d12h": 129_600_000, forever: "forever", default: null };
    for (const [text, value] of Object.entries(times)) expect(parseRetentionTime(text), text).to.equal(value);
    const sizes = { "4096": 4096, "7B": 7, "500MB": 5e8, "1.5 GiB": 1.5 * 2 ** 30, "2kib": 2048, none: null };
    for (const [text, value] of Object.entries(sizes)) expect(parseRetentionSize(text), text).to.equal(value);
  });

  it("are refused if they are ambiguous, empty or out of range", () => {
    for (const text of ["72", "", "0s", "-1h", "1w", "1M", "1h 30m", "d", `${"9".repeat(20)}d`])
      expect(() => parseRetentionTime(text), text).to.throw("must be like 90m");
    for (const text of ["10G", "", "0", "-1", "1e3", "GiB", "5iB", "forever", "9000PB"])
      expect(() => parseRetentionSize(text), text).to.throw("must be like 500MB");
  });

  it("are written so that a duration reads back exactly", () => {
    const readsBack = fc.property(
      fc.integer({ min: 0, max: LIMITS.timeMs }),
      (ms) => parseDuration(formatDuration(ms)) === ms,
    );
    fc.assert(readsBack, { seed: 1 });
    expect([0, 1023, 1536, 2 ** 30].map(formatBytes)).to.deep.equal(["0 B", "1023 B", "1.5 KiB", "1 GiB"]);
  });
});
