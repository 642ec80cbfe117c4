import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { BatchPacker, checkRequestItems, decode, encode, LIMITS, PackedBatches, unpackBatches } from "../src/index.js";

const plainBatches = fc.array(
  fc.record({
    requestId: fc.maxSafeNat(),
    queue: fc.record(
      { topic: fc.constantFrom("a", "b"), queueMapId: fc.constantFrom("x", "y"), queueId: fc.nat(4095) },
      { noNullPrototype: true },
    ),
    firstSequence: fc.maxSafeNat(),
    count: fc.nat(1024),
    resolvedBelow: fc.maxSafeNat(),
    parts: fc.array(fc.uint8Array({ maxLength: 300, size: "max" }), { maxLength: 3 }),
  }),
  { minLength: 1 },
);

function pack(batches) {
  const packer = new BatchPacker();
  for (const batch of batches) packer.add(batch.requestId ?? 1, batch);
  return decode(PackedBatches, encode(PackedBatches, packer.finish()));
}

describe("packed batches", () => {
  it("are unpacked as the batches that were packed, in their order", () => {
    const check = (batches) => {
      const plain = { delays: [], half: false, allOrNone: undefined };
      const expected = batches.map(({ parts, ...rest }) => ({ ...rest, ...plain, records: Buffer.concat(parts) }));
      expect(unpackBatches(pack(batches))).to.deep.equal(expected);
    };
    fc.assert(fc.property(plainBatches, check), propertyRuns(50));
  });

  it("name a queue map once for all its queues", () => {
    const batchOf = (topic, queueId) => ({
      queue: { topic, queueMapId: "x", queueId },
      parts: [],
      firstSequence: 0,
      count: 1,
      resolvedBelow: 0,
    });
    const { queueMaps } = pack([0, 1, 2].flatMap((queueId) => [batchOf("a", queueId), batchOf("b", queueId)]));
    expect(queueMaps.map(({ topic }) => topic)).to.deep.equal(["a", "b"]);
  });

  const COLUMNS = ["requestIds", "queueMapIndexes", "queueIds", "firstSequences", "counts", "resolvedBelow", "sizes"];
  for (const [what, problem, damage] of [
    ["a column is short", /there are \d+ requestIds, but/, (packed, n) => packed[COLUMNS[n % 7]].pop()],
    ["a column is long", /there are \d+ requestIds, but/, (packed, n) => packed[COLUMNS[n % 7]].push(0)],
    ["a queue map is missing", /names queue map/, (packed) => packed.queueMaps.pop()],
    ["a size is too great", /sizes add up/, ({ sizes }, n) => (sizes[n % sizes.length] += 1 + n)],
    ["bytes are left over", /sizes add up/, (packed) => (packed.records = Buffer.alloc(packed.records.length + 1))],
  ]) {
    it(`are refused if ${what}`, () => {
      const check = (batches, n) => {
        const packed = pack(batches);
        damage(packed, n);
        expect(() => unpackBatches(packed))
          .to.throw(problem)
          .with.property("code", "INVALID_ARGUMENT");
      };
      fc.assert(fc.property(plainBatches, fc.nat(), check), propertyRuns(30));
    });
  }

  it("count toward the limit of a request, and so do their queue maps", () => {
    const many = Array.from({ length: LIMITS.requestItems });
    for (const packed of [
      { requestIds: many, queueMaps: [{}] },
      { requestIds: [], queueMaps: many },
    ]) {
      checkRequestItems({ batches: [], fences: [], packed });
      expect(() => checkRequestItems({ batches: [], fences: [{}], packed })).to.throw("at most 2048");
    }
  });
});
