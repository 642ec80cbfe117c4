import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { distribute } from "../src/consume/pop/distribute.js";

const MIB = 1024 * 1024;
const itemsOf = (specs) =>
  specs.map(([orderingGroup, length], offset) => ({ offset, orderingGroup, slice: { records: { length } } }));
const bytesOf = (share) => share.reduce((sum, { slice }) => sum + slice.records.length, 0);

describe("distributing messages over POP receives", () => {
  it("gives the start of an ordering group to one receive, keeps to each one's limits, and always serves the first", () => {
    const size = fc.oneof(fc.integer({ min: 1, max: 1000 }), fc.constantFrom(MIB / 2, MIB, 2 * MIB, 3 * MIB));
    fc.assert(
      fc.property(
        fc.array(fc.tuple(fc.constantFrom(null, "a", "b", "c"), size), { maxLength: 40, size: "max" }),
        fc.array(fc.record({ maxMessages: fc.integer({ min: 1, max: 8 }), onePerOrderingGroup: fc.boolean() }), {
          maxLength: 5,
        }),
        (specs, wanted) => {
          const items = itemsOf(specs);
          const shares = distribute(items, wanted);
          expect(shares).to.have.length(wanted.length);
          expect(new Set(shares.flat()).size).to.equal(shares.flat().length);
          for (const [i, share] of shares.entries()) {
            expect(share.length).to.be.at.most(wanted[i].maxMessages);
            const orderingGroups = share.flatMap(({ orderingGroup }) => orderingGroup ?? []);
            if (wanted[i].onePerOrderingGroup) expect(orderingGroups).to.deep.equal([...new Set(orderingGroups)]);
            if (share.length > 1) expect(bytesOf(share)).to.be.at.most(2 * MIB);
          }
          for (const orderingGroup of ["a", "b", "c"]) {
            const inOrderingGroup = (some) => some.filter((item) => item.orderingGroup === orderingGroup);
            const [part = [], ...others] = shares.map(inOrderingGroup).filter(({ length }) => length > 0);
            expect(others).to.deep.equal([]);
            expect(part).to.deep.equal(inOrderingGroup(items).slice(0, part.length));
          }
          if (wanted.length > 0) expect(shares[0][0]).to.equal(items[0]);
        },
      ),
      propertyRuns(500),
    );
  });

  it("fills one receive before the next, up to what one entry takes", () => {
    const items = itemsOf(Array.from({ length: 6000 }, () => [null, 10]));
    const shares = distribute(
      items,
      Array.from({ length: 6 }, () => ({ maxMessages: 1000, onePerOrderingGroup: true })),
    );
    expect(shares.map(({ length }) => length)).to.deep.equal([1000, 1000, 1000, 1000, 96, 0]);
  });
});
