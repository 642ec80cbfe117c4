import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { byteEdit } from "../../../test/support/mutate.js";
import {
  checkBatch,
  decodeRecord,
  encodeRecord,
  OrdoError,
  recordEnd,
  splitRecords,
  visitFields,
} from "../src/index.js";

const text = fc.string({ unit: "grapheme" });
const record = fc.record(
  {
    messageId: fc.string({ maxLength: 64 }),
    dedupKey: fc.option(text, { nil: undefined }),
    orderKey: fc.option(text, { nil: undefined }),
    tag: fc.option(text, { nil: undefined }),
    keys: fc.array(text, { maxLength: 3 }),
    properties: fc.dictionary(fc.oneof(text, fc.constant("__proto__")), text, { maxKeys: 3, noNullPrototype: true }),
    bornAtMs: fc.maxSafeNat().map((n) => n % 2 ** 48),
    body: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  },
  { noNullPrototype: true },
);
const batch = fc.array(record, { minLength: 1, maxLength: 5 });
const encodeAll = (records) => Buffer.concat(records.map((each) => encodeRecord(each, each.body)));

function decodeAll(bytes) {
  const records = [];
  for (let at = 0; at < bytes.length; at = recordEnd(bytes, at)) records.push(decodeRecord(bytes, at));
  return records;
}

describe("the record format", () => {
  it("is these bytes", () => {
    const header = { messageId: "id", orderKey: "k", tag: "t", keys: ["a"], properties: { n: "v" }, bornAtMs: 258 };
    const expected = "0100 1900 02000000 020100000000 0102006964 0201006b 03010074 04010061 0501006e 06010076 6869";
    expect(encodeRecord(header, "hi").toString("hex")).to.equal(expected.replaceAll(" ", ""));
  });

  it("gives back what was put in", () => {
    fc.assert(
      fc.property(batch, (records) => {
        const bytes = encodeAll(records);
        checkBatch(bytes, records.length, 1000);
        expect(decodeAll(bytes)).to.deep.equal(records);
      }),
      propertyRuns(300),
    );
  });

  it("a mangled batch is either refused or can be decoded whole", () => {
    const verdicts = new Set();
    fc.assert(
      fc.property(batch, fc.nat(), fc.nat(255), fc.nat(3), (records, at, byte, cut) => {
        const whole = encodeAll(records);
        whole[at % whole.length] = byte;
        const bytes = whole.subarray(0, cut === 1 ? -1 : undefined);
        try {
          checkBatch(bytes, records.length, 1000);
        } catch (error) {
          verdicts.add("refused");
          return void expect(error).to.be.instanceOf(OrdoError);
        }
        verdicts.add("accepted");
        return void expect(decodeAll(bytes)).to.have.length(records.length);
      }),
      propertyRuns(2000),
    );
    expect(verdicts.size).to.equal(2);
  });

  it("random bytes and longer edits are refused, or are records of which no byte goes unread", () => {
    const verdicts = new Set();
    const property = (records, edit, miscount) => {
      const bytes = edit(encodeAll(records));
      const count = miscount ?? records.length;
      try {
        checkBatch(bytes, count, 1000);
      } catch (error) {
        verdicts.add("refused");
        return void expect(error.code, error.stack).to.be.oneOf(["INVALID_ARGUMENT", "MESSAGE_TOO_LARGE"]);
      }
      verdicts.add("accepted");
      const parts = splitRecords(bytes);
      expect(parts).to.have.length(count);
      for (const part of parts) {
        let read = 14 + decodeRecord(part, 0).body.length;
        visitFields(part, 0, (_, from, to) => (read += 3 + to - from));
        expect(read).to.equal(part.length);
      }
    };
    fc.assert(fc.property(batch, byteEdit, fc.oneof(fc.constant(null), fc.nat(1100)), property), propertyRuns(1000));
    expect(verdicts.size).to.equal(2);
  });
});
