import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { balance } from "../src/consume/membership/balance.js";
import { GroupLoad } from "../src/consume/membership/group-load.js";

const IDS = ["a", "b", "c", "d", "e"];

describe("balancing queues", () => {
  it("is even, is stable at once, and takes a queue only from a consumer that has too many", () => {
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

  it("converges to even totals over all of a consumer group's topics and broker groups, and within each topic", () => {
    const owners = fc.array(fc.constantFrom("", ...IDS), { minLength: 1, maxLength: 7 });
    const layouts = (brokers) =>
      fc.array(fc.array(owners, { minLength: brokers, maxLength: brokers }), { maxLength: 12 });
    const spreadOf = (list, consumers) => {
      const counts = consumers.map((id) => list.filter((owner) => owner === id).length);
      return Math.max(...counts) - Math.min(...counts);
    };
    fc.assert(
      fc.property(
        fc.integer({ min: 1, max: 3 }).chain(layouts),
        fc.subarray(IDS, { minLength: 1 }),
        (start, consumers) => {
          const topics = structuredClone(start);
          for (const broker of topics[0]?.keys() ?? []) {
            const load = new GroupLoad();
            for (let revision = -1, rounds = 0; revision !== load.revision; rounds++) {
              expect(rounds).to.be.below(20);
              revision = load.revision;
              topics.forEach((shards, topic) => {
                const before = shards.length > 1 ? shards.slice(0, broker).flat().length : null;
                const target = balance(
                  new Map(shards[broker].entries()),
                  consumers,
                  load.excluding(`${topic}`, before),
                );
                shards[broker] = shards[broker].map((_, queueId) => target.get(queueId));
                load.plan(`${topic}`, shards[broker], before);
              });
            }
          }
          expect(spreadOf(topics.flat(2), consumers)).to.be.at.most(1);
          for (const shard of topics.flat()) expect(spreadOf(shard, consumers)).to.be.at.most(1);
        },
      ),
      propertyRuns(300),
    );
  });
});
