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
    await Promise.all([cache.load(7, 9), cache.load(7, 9)]);
    expect(reads).to.equal(1);
    expect(cache.peek(7).data).to.deep.equal(span.subarray(0, 5000));
    expect(cache.peek(7).data.buffer.byteLength).to.equal(5000);
  });
});
