import { LIMITS } from "@ordomq/protocol";
import { expect } from "chai";
import { beginGeneration, generationAt } from "../src/state/generations.js";

describe("a generation", () => {
  /** Each generation gets ten messages. Returns the generation of the first message at the end. */
  function firstGenerationAfter(numbers, queueStart) {
    const hosted = { generations: [], queueStarts: [0], queueEnds: [0] };
    for (const number of numbers) {
      beginGeneration(hosted, number, number);
      hosted.queueEnds[0] += 10;
      hosted.queueStarts[0] = Math.min(queueStart, hosted.queueEnds[0]);
    }
    return generationAt(hosted, 0, 0).number;
  }

  it("is forgotten only once its messages have expired, and the longest dedup window has passed since its end", () => {
    const over = 2000 + LIMITS.dedupWindowMs;
    expect(firstGenerationAfter([1000, 2000, over], 9)).to.equal(1000);
    expect(firstGenerationAfter([1000, 2000, over - 1], 10)).to.equal(1000);
    expect(firstGenerationAfter([1000, 2000, over], 10)).to.equal(0);
  });
});
