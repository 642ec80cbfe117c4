import { expect } from "chai";
import * as fc from "fast-check";
import {
  formatPosition,
  parsePosition,
  planTopic,
  predecessorsOf,
  queueOfKey,
  queuesOf,
  slotOfKey,
  versionOf,
} from "../src/index.js";

const topics = fc
  .array(fc.integer({ min: 0, max: 40 }), { minLength: 1, maxLength: 3 })
  .filter((counts) => counts.some((queues) => queues > 0))
  .map((counts) =>
    planTopic(
      "t",
      "strict",
      counts.map((queues, i) => ({ brokerName: `b${i}`, queues })),
    ),
  );
const covers =
  ({ brokerName, queueId }, version) =>
  (range) =>
    range.brokerName === brokerName &&
    range.version === version &&
    queueId >= range.firstQueueId &&
    queueId < range.firstQueueId + range.count;

describe("the versions of a queue map", () => {
  it("make every earlier queue of a key a predecessor of its latest one", () => {
    const property = fc.property(fc.array(topics, { minLength: 2, maxLength: 5 }), fc.string(), (history, key) => {
      const versions = history.map((topic, i) => versionOf(topic, i));
      const places = versions.map((version) => queueOfKey(version, key));
      const latest = queuesOf(history.at(-1));
      expect(places.at(-1)).to.deep.equal(latest[slotOfKey(key, latest.length)]);
      const predecessors = predecessorsOf(versions, places.at(-1));
      for (const [i, place] of places.slice(0, -1).entries())
        expect(predecessors.some(covers(place, i))).to.equal(true);
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  it("give a queue only the predecessors whose hashes it shares, or all if keys could be anywhere", () => {
    const [four, eight] = [4, 8].map((queues) => planTopic("t", "strict", [{ brokerName: "a", queues }]));
    const queue = { brokerName: "a", queueId: 5 };
    const from = (keyed) => predecessorsOf([versionOf(four, 0, keyed), versionOf(eight, 1)], queue);
    expect(from(true)).to.deep.equal([{ brokerName: "a", firstQueueId: 2, count: 1, version: 0 }]);
    expect(from(false)).to.deep.equal([{ brokerName: "a", firstQueueId: 0, count: 4, version: 0 }]);
    expect(predecessorsOf([versionOf(eight, 0), versionOf(four, 1)], queue)).to.deep.equal([]);
  });
});

describe("a position", () => {
  it("never changes its form", () => {
    expect(formatPosition(1_798_700_000_000, 42)).to.equal("001798700000000-000000000000042");
  });

  it("compares as its generation and then its offset do", () => {
    const pairs = fc.tuple(fc.integer({ min: 0, max: 2 ** 47 }), fc.integer({ min: 0, max: 10 ** 15 - 1 }));
    const property = fc.property(pairs, pairs, fc.boolean(), ([generation, offset], [other, later], same) => {
      const [a, b] = [formatPosition(generation, offset), formatPosition(same ? generation : other, later)];
      expect(a < b).to.equal(((same ? 0 : generation - other) || offset - later) < 0);
      expect(parsePosition("after", a)).to.deep.equal({ generation, offset });
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });
});
