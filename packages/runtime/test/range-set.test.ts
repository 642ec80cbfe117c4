import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { RangeSet } from "../src/range-set.js";

const NUMBERS = Array.from({ length: 41 }, (_, i) => i);

describe("RangeSet", () => {
  it("agrees with a plain set after any random edits", () => {
    const edit = fc.tuple(fc.constantFrom("add", "delete", "take"), fc.nat(30), fc.nat(10));
    const agrees = (edits) => {
      const set = new RangeSet();
      const model = new Set();
      const sorted = () => NUMBERS.filter((number) => model.has(number));
      for (const [kind, from, length] of edits) {
        if (kind === "take") {
          const taken = new RangeSet(set.take(length));
          expect(NUMBERS.filter((number) => taken.has(number))).to.deep.equal(sorted().slice(0, length));
          for (const number of sorted().slice(0, length)) model.delete(number);
        } else {
          set[kind](from, from + length);
          for (const number of NUMBERS.slice(from, from + length)) model[kind](number);
        }
        expect(set.bounds).to.deep.equal(NUMBERS.filter((number) => model.has(number) !== model.has(number - 1)));
        expect([set.count, set.first, set.end]).to.deep.equal([
          model.size,
          sorted()[0] ?? Infinity,
          (sorted().at(-1) ?? -1) + 1,
        ]);
        expect(set.nextMissing(from)).to.equal(NUMBERS.find((number) => number >= from && !model.has(number)));
      }
    };
    fc.assert(fc.property(fc.array(edit, { maxLength: 20, size: "max" }), agrees), propertyRuns(300));
  });
});
