import { expect } from "chai";
import { EntryCache } from "../src/storage/entry-cache.js";

describe("the entry cache", () => {
  it("reads an entry once for all who load it, and keeps none of the larger read that it came in", async () => {
    const span = Buffer.alloc(256 * 1024, "x");
    let reads = 0;
    const cache = new EntryCache({
      recentEntry: () => null,
      read: async (index) => ++reads && [{ index, term: 1, kind: "command", data: span.subarray(0, 5000) }],
    });
    await Promise.all([cache.load(7), cache.loadFrom(7, 9)]);
    expect(reads).to.equal(1);
    expect(cache.peek(7).data).to.deep.equal(span.subarray(0, 5000));
    expect(cache.peek(7).data.buffer.byteLength).to.equal(5000);
  });

  it("reads a stretch of the log once for readers that miss at different entries of it, and copies none of it", async () => {
    const span = Buffer.alloc(10_000, "x");
    const reads = [];
    const cache = new EntryCache({
      recentEntry: () => null,
      read: async (first) =>
        reads.push(first) &&
        Array.from({ length: 10 }, (_, i) => ({
          index: first + i,
          term: 1,
          kind: "command",
          data: span.subarray(1000 * i, 1000 * (i + 1)),
        })),
    });
    await Promise.all([7, 8, 16, 17].map((index) => cache.loadFrom(index, 100)));
    expect(reads).to.deep.equal([7, 17]);
    expect(cache.peek(26).data.buffer).to.equal(span.buffer);
  });
});
