import { expect } from "chai";
import * as fc from "fast-check";
import { MemoryIndexStore } from "../../../jepsen-like-tests/src/virtual/memory-index.js";
import { propertyRuns } from "../../../test/support/basics.js";
import { IndexTable, pack } from "../src/storage/indexes/index-table.js";
import { QueueIndex } from "../src/storage/indexes/queue-index.js";

const queueOf = (queueId) => ({ topic: "orders", topicId: 7, queueId });

function setUp() {
  const store = new MemoryIndexStore();
  const table = new IndexTable(store, "store");
  const index = new QueueIndex(table);
  const batches = [[], []];
  let entryIndex = 0;
  const add = (queueId, count) => {
    const last = batches[queueId].at(-1);
    const offset = last === undefined ? 0 : last.offset + last.count;
    const place = { entryIndex: ++entryIndex, position: 33, checksum: 2 ** 32 - 1 };
    const batch = { offset, count, bytes: 9, bytesBefore: 9 * offset, timeMs: 5, latestMs: 6, ...place };
    batches[queueId].push(batch);
    index.add(queueOf(queueId), batch);
  };
  const flush = () => index.flushWith(() => table.flush({ index: entryIndex, term: 1 }, false));
  return { store, index, batches, add, flush };
}

describe("the queue index", () => {
  it("finds the batches from any offset, wherever the flushes fell", async () => {
    const step = fc.record({
      queueId: fc.nat(1),
      counts: fc.array(fc.integer({ min: 1, max: 3 }), { maxLength: 150, size: "max" }),
      flushes: fc.boolean(),
      probe: fc.nat(),
      limit: fc.constantFrom(1, 5, 512),
    });
    const property = async (steps) => {
      const { index, batches, add, flush } = setUp();
      for (const { queueId, counts, flushes, probe, limit } of steps) {
        for (const count of [1, ...counts]) add(queueId, count);
        if (flushes) await flush();
        const first = probe % batches[queueId].length;
        const { offset, count } = batches[queueId][first];
        const found = await index.batchesFrom(queueOf(queueId), offset + (probe % count), limit);
        expect(found.length).to.be.within(1, limit);
        expect(found).to.deep.equal(batches[queueId].slice(first, first + found.length));
      }
    };
    await fc.assert(fc.asyncProperty(fc.array(step, { maxLength: 8 }), property), propertyRuns(60));
  });

  it("writes one record for 64 batches, and notices a record that has vanished", async () => {
    const { store, index, add, flush } = setUp();
    for (let i = 0; i < 192; i++) add(0, 1);
    await flush();
    const keys = [...store.pairs.keys()].filter((key) => key.startsWith(pack("q").toString("hex")));
    expect(keys).to.have.length(3);
    store.pairs.delete(keys[1]);
    for (const offset of [0, 70]) {
      const error = await index.batchesFrom(queueOf(0), offset, 512).catch((it) => it);
      expect(error.name).to.equal("IndexCorrupted");
    }
  });
});
