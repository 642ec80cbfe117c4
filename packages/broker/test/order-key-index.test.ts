import { encodeRecord } from "@ordomq/protocol";
import { expect } from "chai";
import * as fc from "fast-check";
import { MemoryIndexStore } from "../../../jepsen-like-tests/src/virtual/memory-index.js";
import { propertyRuns, seededRandom } from "../../../test/support/basics.js";
import { IndexCleaner } from "../src/storage/indexes/index-cleaner.js";
import { IndexCorrupted } from "../src/storage/indexes/index-store.js";
import { IndexTable } from "../src/storage/indexes/index-table.js";
import { Indexes } from "../src/storage/indexes/indexes.js";
import { compareInLog } from "../src/storage/indexes/lookup-index.js";
import { OrderKeyIndex } from "../src/storage/indexes/order-key-index.js";

const TOPIC_ID = 7;
/** Hashes that part at every depth of the tree. The last two are equal. */
const HASHES = [0, 0xffffffff, 0x12345678, 0x12f00000, 0x123f0000, 0x12345f00, 0x1234567f, 0x12345670, 0x12345670];

const anyKey = fc.nat(HASHES.length - 1).map(String);
const anyBatch = fc.record({ queueId: fc.constantFrom(0, 1, 4095), keys: fc.array(anyKey, { maxLength: 4 }) });
const anyEntries = fc.array(fc.array(anyBatch, { maxLength: 4 }), { maxLength: 12, size: "max" });

/** A node's index, driven as the applier drives it, beside the log that it can be rebuilt from. */
class Node {
  store = new MemoryIndexStore();
  /** Each entry is a list of batches, and each batch has a queue, an offset and some keys. */
  log = [];
  expiredThrough = 0;

  constructor(sizes, hashOf?) {
    Object.assign(this, { sizes, hashOf });
  }

  async open() {
    this.table = new IndexTable(this.store, "store");
    this.index = new OrderKeyIndex(this.table, "store", this.sizes);
    this.cleaner = new IndexCleaner(this.table);
    if (this.hashOf) this.index.hashOf = this.hashOf;
    await this.table.open(() => true);
    await this.index.open();
    for (let i = Math.max(this.table.marks.postings, this.expiredThrough); i < this.log.length; i++) this.#apply(i + 1);
    return this;
  }

  append(batches) {
    const offset = this.log.length * 100;
    this.#apply(this.log.push(batches.map((batch, i) => ({ ...batch, offset: 2 ** 40 + offset + i }))));
  }

  /** `meanwhile` runs between the spill and its flush. */
  async flush(meanwhile = (): unknown => undefined, withRoot = true) {
    if (this.index.isSpillDue) await this.index.spill(this.expiredThrough);
    await this.cleaner.step(this.expiredThrough, 0);
    await meanwhile();
    if (withRoot) this.index.putPostings();
    await this.table.flush({ index: this.log.length, term: 1 }, false);
  }

  /** `between` runs after each candidate. */
  async read(order, key, from, between = (): unknown => undefined) {
    const found = [];
    for await (const candidate of this.index[order](TOPIC_ID, Buffer.from(key), from)) {
      found.push(candidate);
      await between();
    }
    return order === "oldestFirst" ? found : found.toReversed();
  }

  expected(key, from) {
    const hashOf = (each) => this.index.hashOf(TOPIC_ID, Buffer.from(each));
    return this.log
      .flatMap((batches, i) => batches.map((batch) => ({ ...batch, entryIndex: i + 1 })))
      .filter(({ keys, entryIndex }) => entryIndex >= from && keys.some((each) => hashOf(each) === hashOf(key)))
      .map(({ queueId, offset, entryIndex }) => ({ queueId, offset, entryIndex }))
      .toSorted(compareInLog);
  }

  get records() {
    return [...this.store.pairs].filter(([key]) => /^7[56]/.test(key));
  }

  #apply(entryIndex) {
    for (const { queueId, offset, keys } of this.log[entryIndex - 1])
      for (const key of keys)
        this.index.add({ topicId: TOPIC_ID, queueId }, { offset, entryIndex }, Buffer.from(key), 0, key.length);
  }
}

/** Counts the scans that `work` makes, and the bytes that it reads. */
async function costOf({ store }, work) {
  const cost = { scans: 0, bytes: 0 };
  store.scan = async (...args) => {
    const pairs = await MemoryIndexStore.prototype.scan.apply(store, args);
    cost.scans++;
    for (const [, value] of pairs) cost.bytes += value.length;
    return pairs;
  };
  store.get = async (keys) => {
    const values = await MemoryIndexStore.prototype.get.call(store, keys);
    for (const value of values) cost.bytes += value.length;
    return values;
  };
  await work();
  delete store.scan;
  delete store.get;
  return cost;
}

/** Names the kind of a record by its key in hexadecimal. */
function kindOf(name) {
  if (name.startsWith("76")) return "bundle";
  if (name.endsWith("fffffffffffe")) return name.startsWith("750000") ? "root's children" : "children";
  return { "750000": "root", "750007": "leaf" }[name.slice(0, 6)] ?? "inner";
}

function smallNode(nodeWeight) {
  return new Node({ rootPostings: 16, rootRecords: 3, nodeWeight }, (_, bytes) => HASHES[Number(bytes)]);
}

describe("the index of order keys", () => {
  it("gives each key's batches in order, through spills, collisions, retention, power cuts and rebuilds", async () => {
    const step = fc.record({
      entries: anyEntries,
      action: fc.constantFrom("flush", "flush", "flush", "flush", "none", "expire", "powerCut", "rebuild", "race"),
      key: anyKey,
      pick: fc.nat(),
    });
    const reached = { leaves: 0, bundles: 0 };
    const property = async (steps, nodeWeight) => {
      const node = await smallNode(nodeWeight).open();
      for (const { entries, action, key, pick } of steps) {
        for (const batches of entries) node.append(batches);
        const check = async (from, between?) => {
          for (const order of ["oldestFirst", "newestFirst"]) {
            const expected = node.expected(key, from);
            const found = await node.read(order, key, from, between);
            expect(found.slice(0, between ? expected.length : undefined)).to.deep.equal(expected);
          }
        };
        const anyEntry = node.expiredThrough + (pick % (node.log.length - node.expiredThrough + 1));
        if (action === "flush") await node.flush(() => check(node.expiredThrough + 1), pick % 3 > 0);
        if (action === "expire") node.expiredThrough = Math.min(anyEntry, node.expiredThrough + 10);
        if (action === "powerCut") node.store.powerCut(seededRandom(pick));
        if (action === "rebuild") await node.store.wipe();
        if (action === "powerCut" || action === "rebuild") await node.open();
        let races = 3;
        if (action === "race")
          await check(node.expiredThrough + 1, () => {
            if (races-- <= 0) return undefined;
            for (const batches of entries) node.append(batches);
            return node.flush();
          });
        await check(node.expiredThrough + 1);
        await check(Math.max(anyEntry, node.expiredThrough + 1));
      }
      reached.leaves += Number(node.records.some(([name]) => name.startsWith("750007")));
      reached.bundles += Number(node.records.some(([name]) => name.startsWith("76")));
    };
    const steps = fc.array(step, { maxLength: 25, size: "max" });
    await fc.assert(fc.asyncProperty(steps, fc.constantFrom(2, 8, 80), property), propertyRuns(25));
    expect(Math.min(reached.leaves, reached.bundles)).to.be.above(0);
  });

  it("answers rightly or reports corruption when any one record is lost, or goes back to an older value", async () => {
    const noticed = new Set();
    const property = async (rounds, nodeWeight, expiry, later) => {
      const node = await smallNode(nodeWeight).open();
      const firstValues = new Map();
      for (const [i, entries] of rounds.entries()) {
        for (const batches of entries) node.append(batches);
        if (i === rounds.length - 2) node.expiredThrough = Math.min(expiry, node.log.length);
        await node.flush();
        for (const [name, value] of node.records) if (!firstValues.has(name)) firstValues.set(name, value);
      }
      const losses = node.records.map(([name]) => [name, undefined]);
      const setbacks = [...firstValues].filter(([name, value]) => node.store.pairs.get(name) !== value);
      for (const [i, [name, value]] of [...losses, ...setbacks].entries()) {
        const copy = Object.assign(smallNode(nodeWeight), { log: [...node.log], expiredThrough: node.expiredThrough });
        const put = (pairs) => pairs.map(([each, bytes]) => [Buffer.from(each, "hex"), bytes ?? null]);
        await copy.store.write(put([...node.store.pairs]), true);
        await copy.open();
        await copy.store.write(put([[name, value]]), true);
        const notice = (error) => {
          if (!(error instanceof IndexCorrupted)) throw error;
          noticed.add(kindOf(name));
          return "noticed";
        };
        // Neither a restart nor a later spill may hide the loss.
        if ((i % 2 === 1 || name.startsWith("750000")) && (await copy.open().catch(notice)) === "noticed") continue;
        for (const batches of i % 3 === 0 ? later : []) copy.append(batches);
        if ((await copy.flush().catch(notice)) === "noticed") continue;
        for (const key of HASHES.keys()) {
          for (const order of ["oldestFirst", "newestFirst"]) {
            const found = await copy.read(order, `${key}`, copy.expiredThrough + 1).catch(notice);
            if (found !== "noticed") expect(found).to.deep.equal(copy.expected(`${key}`, copy.expiredThrough + 1));
          }
        }
      }
    };
    const rounds = fc.array(anyEntries, { minLength: 4, maxLength: 7 });
    await fc.assert(
      fc.asyncProperty(rounds, fc.constantFrom(2, 8, 80), fc.nat(12), anyEntries, property),
      propertyRuns(6),
    );
    expect([...noticed]).to.have.members(["root", "root's children", "inner", "children", "leaf", "bundle"]);
  });

  it("reports no corruption when records expire during a read, or before a restart that replays their entries", async () => {
    for (const order of ["oldestFirst", "newestFirst"]) {
      const node = await smallNode(8).open();
      for (let i = 1; i <= 200; i++) {
        node.append([{ queueId: 0, keys: ["2", "3"] }]);
        if (i % 8 === 0) await node.flush();
      }
      const unexpired = (found) => found.filter(({ entryIndex }) => entryIndex > 150);
      const found = await node.read(order, "2", 1, async () => {
        node.expiredThrough = 150;
        while (!node.cleaner.isDoneThrough(150)) await node.flush();
      });
      expect(found.length).to.be.below(100);
      expect(unexpired(found)).to.deep.equal(node.expected("2", 151));
      node.expiredThrough = 0;
      await node.open();
      expect(unexpired(await node.read(order, "2", 1))).to.deep.equal(node.expected("2", 151));
    }
  });

  it("keeps every key across restarts, although it writes the newest only for a checkpoint", async () => {
    const queue = { topic: "orders", topicId: TOPIC_ID, queueId: 0 };
    const records = encodeRecord({ messageId: "id", orderKey: "k", keys: [], properties: {}, bornAtMs: 0 }, "");
    const property = async (actions) => {
      const store = new MemoryIndexStore();
      let [index, applied, logEnd, checkpoint] = [undefined, 0, 0, 0];
      const applyNext = () => {
        logEnd = Math.max(logEnd, ++applied);
        const batch = { offset: applied, count: 1, bytes: 1, entryIndex: applied, timeMs: 0, position: 0, checksum: 0 };
        index.onEvent(applied, { kind: "stored", queue, batch, records, fresh: true });
      };
      for (const action of ["restart", ...actions, "restart"]) {
        if (action === "restart") {
          index = new Indexes(store, "store", 0);
          await index.open(() => true);
          applied = checkpoint <= index.point.index ? checkpoint : 0;
        } else if (action === "rebuild") {
          await index.wipe();
          applied = 0;
        } else {
          applyNext();
          if (action === "spill") await index.orderKeys.spill(0);
          await index.flush({ index: applied, term: 1 }, action === "checkpoint");
          if (action === "checkpoint") checkpoint = applied;
        }
      }
      for (let left = logEnd - applied; left > 0; left--) applyNext();
      const found = [];
      for await (const { entryIndex } of index.orderKeys.oldestFirst(TOPIC_ID, Buffer.from("k"), 1))
        found.push(entryIndex);
      expect(found).to.deep.equal(Array.from({ length: logEnd }, (_, i) => i + 1));
    };
    const action = fc.constantFrom("flush", "flush", "flush", "flush", "checkpoint", "spill", "restart", "rebuild");
    await fc.assert(fc.asyncProperty(fc.array(action, { maxLength: 16, size: "max" }), property), propertyRuns(200));
  });

  it("reads a bounded amount for any key, beside a key with most of the messages", async () => {
    const node = await new Node({ rootPostings: 2000, rootRecords: 100, nodeWeight: 128 }).open();
    for (let i = 0; i < 30_000; i++) {
      node.append([{ queueId: 0, keys: ["hot", `key-${i}`] }]);
      if (i % 1000 === 999) await node.flush();
    }
    for (const [key, entryIndex] of [
      ["hot", 30_000],
      ["key-0", 1],
      ["key-20000", 20_001],
      ["absent", undefined],
    ]) {
      const { scans, bytes } = await costOf(node, async () => {
        const { value } = await node.index.newestFirst(TOPIC_ID, Buffer.from(key), 1).next();
        expect(value?.entryIndex).to.equal(entryIndex);
      });
      expect(scans).to.be.at.most(key === "hot" ? 0 : 3);
      expect(bytes).to.be.below(3 * 256 * 18);
    }
    const tail = await costOf(node, async () =>
      expect(await node.read("oldestFirst", "hot", 27_001)).to.have.length(3000),
    );
    expect(tail.bytes).to.be.below(4000 * 4);
  });

  it("writes one record for a flush of any number of topics, and deletes all records once their entries have expired", async () => {
    const node = await new Node({ rootPostings: 3000, rootRecords: 100, nodeWeight: 16 }).open();
    for (let round = 1; round <= 4; round++) {
      node.append([0, 1, 2].map((queueId) => ({ queueId, keys: ["frequent"] })));
      for (let topicId = 0; topicId < 1000; topicId++)
        node.index.add({ topicId, queueId: 0 }, { offset: round, entryIndex: round }, Buffer.from("k"), 0, 1);
      await node.flush();
      if (round < 3) expect(node.records).to.have.length(round);
    }
    expect(node.records.length).to.be.above(100);
    node.expiredThrough = 4;
    while (!node.cleaner.isDoneThrough(4)) await node.flush();
    expect(node.records).to.deep.equal([]);
  });
});
