import { crc32 } from "node:zlib";
import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { decodeEntry, encodeShared, recordsAt } from "../src/state/entry-data.js";

const sequence = fc.maxSafeNat();
const batch = fc.record({
  sessionId: fc.constantFrom("s", "t"),
  topic: fc.constantFrom("orders", "ledger"),
  queueMapId: fc.constantFrom("a", "b"),
  queueId: fc.nat(),
  firstSequence: sequence,
  count: fc.nat(1024),
  resolvedBelow: sequence,
  dueAtMs: fc.constant([]),
  transactionGroup: fc.constant(""),
  duplicates: fc.constantFrom(
    [],
    [],
    [{ position: 1, messageId: "m", queueId: 2, offset: 3, generation: 4, brokerName: "b" }],
  ),
  conflict: fc.constantFrom(undefined, undefined, "it is elsewhere"),
});
const operation = fc.oneof(
  {
    weight: 5,
    arbitrary: fc.record({
      change: batch.map((value) => ({ $case: "storeBatch", value: { ...value } })),
      records: fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes)),
    }),
  },
  {
    weight: 1,
    arbitrary: fc.constant({ change: { $case: "openProducer", value: { sessionId: "s" } }, records: Buffer.alloc(0) }),
  },
);
const ms = fc.integer({ min: 0, max: 2 ** 47 });
const stamp = fc.record({ timeMs: ms, clockUncertaintyMs: ms, behindMs: ms, leapMs: ms });

describe("an entry that holds many operations", () => {
  it("gives them back in order, each with the range and checksum of its records", () => {
    const property = (given, operations) => {
      const data = encodeShared(given, operations);
      const { operations: decoded, ...decodedStamp } = decodeEntry(data);
      expect(decodedStamp).to.deep.equal({ ...given });
      expect(decoded.map(({ change }) => change)).to.deep.equal(operations.map(({ change }) => change));
      decoded.forEach((range, i) => {
        const { records } = operations[i];
        expect(range.records).to.deep.equal(records);
        expect(range.checksum).to.equal(crc32(records));
        expect(recordsAt(data, range, records.length)).to.deep.equal(records);
        expect(recordsAt(data, range, records.length + 1)).to.equal(null);
        expect(recordsAt(data, { ...range, checksum: range.checksum + 1 }, records.length)).to.equal(null);
      });
    };
    fc.assert(fc.property(stamp, fc.array(operation, { minLength: 1, maxLength: 30 }), property), propertyRuns(200));
  });
});
