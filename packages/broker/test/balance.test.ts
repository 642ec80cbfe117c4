import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { balance } from "../src/delivery/balance.js";

const IDS = ["a", "b", "c", "d", "e"];

describe("balancing queues", () => {
  it("is even, settles at once, and takes a queue only from a consumer that has too many", () => {
    fc.assert(
      fc.property(
        fc.array(fc.constantFrom("", ...IDS), { maxLength: 20 }),
        fc.subarray(IDS, { minLength: 1 }),
        (list, consumers) => {
          const target = balance(new Map(list.entries()), consumers);
          const after = list.map((_, queueId) => target.get(queueId));
          const counts = consumers.map((id) => after.filter((owner) => owner === id).length);
          expect(consumers).to.include.members(after);
          expect(Math.max(...counts) - Math.min(...counts)).to.be.at.most(1);
          expect(balance(target, consumers)).to.deep.equal(target);
          consumers.forEach((id, i) => {
            const kept = list.filter((owner, queueId) => owner === id && after[queueId] === id).length;
            expect(kept).to.equal(Math.min(counts[i], list.filter((owner) => owner === id).length));
          });
        },
      ),
      propertyRuns(500),
    );
  });
});
