import { expect } from "chai";
import * as fc from "fast-check";
import { failureOf, propertyRuns, seededRandom } from "../../../test/support/basics.js";
import { StoreCorrupted, verifyStore } from "../src/index.js";
import { append, entries, entry, FIRST_SEGMENT, flip, killedStore, LOSE_ALL, open, readAll } from "./support.js";

const SMALL = { segmentBytes: 500 };
const REPAIRABLE = { ...SMALL, repairable: true, newStoreId: "store-b" };
const segment = (firstIndex) => `/store/commitlog/${String(firstIndex).padStart(20, "0")}.log`;
const verify = (disk) => verifyStore({ disk, rootDirectory: "/store", logDirectory: "/store/commitlog" });
const segmentsOf = (disk) => new Map([...disk.contents()].filter(([path]) => path.endsWith(".log")));

describe("commitlog: a corrupt store that other replicas can repair", () => {
  // Ten entries of 128 bytes lie in segments that begin at entries 1, 5 and 9.
  for (const [what, path, change, kept, hasEntriesPastCorruption] of [
    ["a cut at a record boundary", segment(9), (bytes) => bytes.subarray(0, -128), 9, false],
    ["a flipped bit in the last entry", segment(9), flip(-1), 9, false],
    ["a flipped bit before the last entry", segment(9), flip(-200), 8, true],
    ["a cut in an older segment", segment(5), (bytes) => bytes.subarray(0, -1), 7, true],
    ["a flipped bit in the first header", segment(1), flip(5), 0, true],
    ["an emptied last segment", segment(9), (bytes) => bytes.subarray(0, 0), 8, false],
  ]) {
    it(`after ${what}, keeps what is valid, records a repair target, and destroys nothing until it is repaired`, async () => {
      const disk = await killedStore(entries(10), SMALL);
      disk.corrupt(path, change);
      const before = segmentsOf(disk);
      expect((await verify(disk)).findings).to.have.length(1);
      expect((await open(disk, REPAIRABLE)).corruption.map((each) => each.path)).to.deep.equal([path]);
      disk.powerCut(LOSE_ALL);

      const log = await open(disk, REPAIRABLE);
      expect(log).to.include({ lastIndex: kept, hasEntriesPastCorruption });
      expect(log.hardState).to.deep.equal({
        term: 1,
        vote: "n1",
        recovering: false,
        repairTarget: { index: 10, term: 1 },
      });
      expect(segmentsOf(disk)).to.deep.equal(before);

      const resent = [1, 2, 3, 4, 5].map((n) => entry(kept + n, 2, 70));
      await append(log, resent);
      disk.powerCut(LOSE_ALL);
      expect(await readAll(await open(disk, REPAIRABLE))).to.deep.equal([...entries(kept), ...resent]);
      expect((await verify(disk)).findings).to.deep.equal([]);
    });
  }

  it("ends the log before corruption that a read meets, while open", async () => {
    const disk = await killedStore(entries(10), SMALL);
    const log = await open(disk, REPAIRABLE);
    disk.corrupt(segment(1), flip(-200));
    await log.recoverFromCorruption(await failureOf(log.read(3, 0)));
    expect(log.lastIndex).to.equal(2);
    expect(log.hardState.repairTarget).to.deep.equal({ index: 10, term: 1 });
    await append(log, entries(10).slice(2));
    expect(await readAll(log)).to.deep.equal(entries(10));
  });

  it("finds by scrubbing a file that was deleted while open", async () => {
    const disk = await killedStore();
    const log = await open(disk, REPAIRABLE);
    await disk.remove(FIRST_SEGMENT);
    expect(await log.read(1, 0)).to.have.length(1);
    expect((await failureOf(log.scrub(1, 0, 10))).message).to.contain("is missing");
  });

  it("keeps its log when it has lost its vote, and counts as recovering", async () => {
    const disk = await killedStore();
    disk.corrupt("/store/ordo.vote", (bytes) => bytes.subarray(0, 100));
    const log = await open(disk, REPAIRABLE);
    expect(log.hardState).to.deep.equal({ term: 1, vote: null, recovering: true, repairTarget: null });
    expect(await readAll(log)).to.deep.equal(entries(10));
  });

  it("restores either copy of its identity from the other, even alone", async () => {
    const disk = await killedStore();
    for (const path of ["/store/ordo.identity", "/store/commitlog/ordo.owner"]) {
      disk.corrupt(path, flip(20));
      expect((await verify(disk)).findings).to.deep.equal([{ path, problem: "fails its checksum", local: true }]);
      expect(await open(disk)).to.include({ lastIndex: 10 });
    }
    expect((await verify(disk)).findings).to.deep.equal([]);
  });

  it("does not take another node's log for its own when its root is empty", async () => {
    const disk = await killedStore();
    const error = await failureOf(open(disk, { ...REPAIRABLE, rootDirectory: "/other", nodeId: "n1" }));
    expect(error.message).to.contain("/store/commitlog belongs to node n0");
  });

  it("sets aside a log whose owner nothing names, and starts as a recovering store", async () => {
    const disk = await killedStore();
    const bytes = disk.contents().get(FIRST_SEGMENT);
    for (const path of ["/store/ordo.identity", "/store/commitlog/ordo.owner"]) await disk.remove(path);
    expect((await failureOf(open(disk))).code).to.equal("STORE_DAMAGED");
    const log = await open(disk, REPAIRABLE);
    expect(log.identity).to.include({ storeId: "store-b", clusterIdentity: null });
    expect(log.hardState.recovering).to.equal(true);
    expect(disk.contents().get(`${FIRST_SEGMENT}.unowned`)).to.equal(bytes);
  });

  it("never forgets its repair target, whichever file is hit and wherever power fails during the repair", async () => {
    const change = fc.constantFrom(
      (at) => (bytes) => flip(at % bytes.length)(bytes),
      (at) => (bytes) => bytes.subarray(0, at % bytes.length),
    );
    const property = async (file, makeChange, at, dieAfter, seed) => {
      const disk = await killedStore(entries(10), SMALL);
      const paths = [...disk.names.keys()];
      disk.corrupt(paths[file % paths.length], makeChange(at));
      const repair = async () => {
        const log = await open(disk, REPAIRABLE);
        const { repairTarget, recovering } = log.hardState;
        expect(recovering || log.lastIndex === 10 || repairTarget?.index === 10).to.equal(true);
        const corruption = await readAll(log).catch((error) => error);
        if (corruption instanceof StoreCorrupted) await log.recoverFromCorruption(corruption);
        await append(log, entries(10).slice(log.lastIndex));
        return log;
      };
      disk.dieAfter = dieAfter;
      await Promise.race([repair(), disk.death()]);
      disk.powerCut(seededRandom(seed));
      expect(await readAll(await repair())).to.deep.equal(entries(10));
    };
    await fc.assert(fc.asyncProperty(fc.nat(), change, fc.nat(), fc.nat(150), fc.nat(), property), propertyRuns(1500));
  });
});

describe("commitlog: reads that fail and later work", () => {
  const repairable = { repairable: true };
  const reading = (disk, pattern) => (file) =>
    [...disk.names].some(([path, each]) => each === file && pattern.test(path));

  for (const pattern of [/vote/, /identity|owner/]) {
    it(`gives nothing up when no copy of ${pattern.source} can be read`, async () => {
      const disk = await killedStore();
      const before = disk.contents();
      disk.failsRead = reading(disk, pattern);
      expect((await failureOf(open(disk, repairable))).message).to.contain("cannot be read at all");
      expect(disk.contents()).to.deep.equal(before);
    });
  }

  for (const slot of [0, 1]) {
    it(`does not take slot ${slot} of the vote file, when it cannot be read, for a torn write`, async () => {
      const disk = await killedStore();
      disk.failsRead = (file, position) => reading(disk, /vote/)(file) && Math.floor(position / 8192) === slot;
      const opening = open(disk, repairable);
      const create = disk.create.bind(disk);
      disk.create = (path) => (path.includes("vote") && (disk.failsRead = null), create(path));
      expect((await opening).hardState).to.include({ recovering: true });
    });
  }

  it("never acknowledges an entry that is not durable, nor gives up one that is intact, whichever read fails", async () => {
    const outcomes = new Set();
    for (let first = 0; first < 12; first++) {
      for (const count of [1, 2]) {
        const disk = await killedStore(entries(9));
        const killed = await open(disk);
        await append(killed, [entry(10)]);
        disk.failSyncs = true;
        await failureOf(append(killed, [entry(11, 1, 9000)]));
        disk.failSyncs = false;
        disk.kill();
        let reads = 0;
        disk.failsRead = (file) => reading(disk, /log$/)(file) && ++reads > first && reads <= first + count;
        const log = await open(disk, repairable).catch(() => null);
        disk.failsRead = null;
        outcomes.add(log?.lastIndex);
        if (log?.hardState.repairTarget) expect(log.hasEntriesPastCorruption).to.equal(true);
        disk.powerCut(LOSE_ALL);
        expect((await open(disk, repairable)).lastIndex).to.be.at.least(Math.max(10, log?.lastIndex ?? 0));
      }
    }
    expect([...outcomes]).to.include.members([0, 11]);
  });

  it("opens, and records a repair target, when a sector goes bad between the scan and the rewriting of the tail", async () => {
    const disk = await killedStore();
    const killed = await open(disk);
    await append(killed, [entry(11)]);
    disk.failSyncs = true;
    await failureOf(append(killed, [entry(12)]));
    disk.failSyncs = false;
    disk.kill();
    const create = disk.create.bind(disk);
    // The identity is written again between the two.
    disk.create = (path) => (disk.names.get(FIRST_SEGMENT).badBytes.add(500), create(path));
    const log = await open(disk, repairable);
    expect(log.hardState.repairTarget).to.deep.equal({ index: 11, term: 1 });
    expect(log.corruption).to.have.length(1);
  });

  it("holds on to a last entry that one read could not reach", async () => {
    const disk = await killedStore([entry(1)]);
    let failures = 1;
    disk.failsRead = (file, position) => reading(disk, /log$/)(file) && position > 0 && failures-- > 0;
    expect(await open(disk, repairable)).to.include({ lastIndex: 0, hasEntriesPastCorruption: true });
  });
});
