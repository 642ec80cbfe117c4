import { execFileSync } from "node:child_process";
import { closeSync, openSync, promises as fs, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { expect } from "chai";
import { MemoryDisk } from "../../../jepsen-like-tests/src/virtual/memory-disk.js";
import { cleanups, failureOf, scratchDirectory, seededRandom } from "../../../test/support/basics.js";
import { lockDirectory, nodeDisk } from "../src/index.js";
import {
  append,
  CLUSTER_IDENTITY,
  entries,
  entry,
  FIRST_SEGMENT,
  flip,
  killedStore,
  LOSE_ALL,
  open,
  readAll,
} from "./support.js";

async function expectRefusedUntouched(disk, code, options = {}) {
  const before = disk.contents();
  const error = await failureOf(open(disk, options));
  expect(error.code, error.stack).to.equal(code);
  expect(disk.contents()).to.deep.equal(before);
  expect(disk.openFiles).to.equal(0);
  return error;
}

describe("commitlog", () => {
  const defer = cleanups();

  it("keeps entries, term, vote, cluster identity and checkpoint on a real disk", async () => {
    const rootDirectory = join(scratchDirectory(defer), "a", "b");
    const options = { rootDirectory, logDirectory: join(rootDirectory, "commitlog"), segmentBytes: 100_000 };
    const hardState = { term: 2, vote: "nœud", recovering: false, repairTarget: { index: 9000, term: 2 } };
    const written = [...entries(2000, 300), entry(2001, 2, 0), entry(2002, 2, 5_000_000), entry(2003, 2)];
    const checkpoint = { point: { index: 2001, term: 2 }, state: Buffer.from("state") };
    const first = await open(nodeDisk, options);
    await first.join(CLUSTER_IDENTITY, false);
    await first.write({ hardState, truncateFrom: null, entries: written });
    await first.saveCheckpoint(checkpoint);
    await first.close();

    const log = await open(nodeDisk, { ...options, newStoreId: "unused", repairable: true });
    defer(() => log.close());
    expect(log.identity).to.deep.include({ storeId: "store-a", clusterIdentity: CLUSTER_IDENTITY });
    expect(log.hardState).to.deep.equal(hardState);
    expect(log.termStarts.map(({ index }) => index)).to.deep.equal([1, 2001]);
    expect(await log.loadCheckpoint()).to.deep.equal(checkpoint);
    expect(await readAll(log)).to.deep.equal(written);
    expect(await log.read(777, 0)).to.deep.equal([written[776]]);
  });

  it("reads a range of an entry's data, and returns null for one that the log does not have", async () => {
    const written = [100, 0, 300, 200_000, 50, 9000, 9000, 17_000, 10].map((bytes, i) => entry(i + 1, 1, bytes));
    const options = { segmentBytes: 205_000 };
    const disk = await killedStore(written, options);
    const log = await open(disk, options);
    for (const { index, data } of written) {
      const start = Math.floor(data.length / 3);
      const length = data.length - start;
      expect(await log.readRange(index, start, length)).to.deep.equal(data.subarray(start));
      expect(await log.readRange(index, start, length + 1)).to.equal(null);
    }
    expect(await log.readRange(written.length + 1, 0, 1)).to.equal(null);
    disk.corrupt(FIRST_SEGMENT, (bytes) => bytes.subarray(0, 60));
    expect(await log.readRange(3, 0, 1)).to.equal(null);
    expect(await log.readRange(4, 0, 1)).to.equal(null);
  });

  it("writes zeros ahead of small appends, and takes none for an entry or for corruption after a power cut", async () => {
    const options = { segmentBytes: 2_000_000 };
    for (let seed = 1; seed <= 20; seed++) {
      const disk = new MemoryDisk();
      const log = await open(disk, options);
      await log.join(CLUSTER_IDENTITY, false);
      const written = [entry(1, 1, 1_100_000)];
      await append(log, written);
      for (let index = 2; index <= 1 + seed; index++)
        await append(log, [(written[index - 1] = entry(index, 1, 50_000))]);
      const stored = [...disk.names].reduce(
        (sum, [name, { content }]) => sum + (name.endsWith(".log") ? content.length : 0),
        0,
      );
      if (seed === 1) expect(stored).to.be.above(log.logBytes + 100_000);
      if (seed === 20) expect([stored, log.segmentFirstIndexes.length]).to.deep.equal([log.logBytes, 2]);
      disk.dieAfter = 1;
      void append(log, [entry(written.length + 1, 1, 20_000)]);
      await disk.death();
      disk.powerCut(seededRandom(seed));
      const again = await open(disk, options);
      expect(again.corruption).to.deep.equal([]);
      await append(again, [entry(again.lastIndex + 1)]);
      expect((await readAll(again)).slice(0, written.length)).to.deep.equal(written);
    }
  });

  it("writes no zeros on a nearly full disk, where a small entry still fits", async () => {
    const disk = new MemoryDisk();
    const log = await open(disk, { segmentBytes: 100_000_000 });
    await log.join(CLUSTER_IDENTITY, false);
    await append(log, [entry(1, 1, 9_000_000)]);
    disk.freeBytes = 900_000;
    await append(log, [entry(2, 1, 100)]);
    expect(disk.freeBytes).to.be.within(899_000, 899_900);
  });

  it("finds at start that a segment has zeros where its index file has entries", async () => {
    const disk = new MemoryDisk();
    const log = await open(disk, { segmentBytes: 100_000_000 });
    await log.join(CLUSTER_IDENTITY, false);
    await append(log, [entry(1, 1, 2_000_000)]);
    await append(log, [entry(2)]);
    const older = Buffer.from(disk.names.get(FIRST_SEGMENT).content);
    for (let index = 3; index <= 50; index++) await append(log, [entry(index)]);
    await log.close();
    disk.corrupt(FIRST_SEGMENT, () => older);
    const again = await open(disk, { segmentBytes: 100_000_000, repairable: true });
    expect([again.lastIndex, again.corruption.length]).to.deep.equal([2, 1]);
  });

  it("leaves every write to the thread pool, where one that hangs cannot freeze the process", async () => {
    const directory = scratchDirectory(defer);
    const [path, pipe] = [join(directory, "file"), join(directory, "pipe")];
    const file = await nodeDisk.create(path);
    await file.write(0, [Buffer.from("old")]);
    await file.sync();
    execFileSync("mkfifo", [pipe]);
    // Each holds a thread until the pipe has a writer.
    const blockers = Array.from({ length: Number(process.env.UV_THREADPOOL_SIZE ?? 4) }, () => fs.open(pipe, "r"));
    const written = file.write(0, [Buffer.from("new")]);
    const meanwhile = readFileSync(path, "utf8");
    const writer = openSync(pipe, "w");
    for (const handle of await Promise.all(blockers)) await handle.close();
    closeSync(writer);
    await written;
    await file.close();
    expect([meanwhile, readFileSync(path, "utf8")]).to.deep.equal(["old", "new"]);
  });

  it("shares fsyncs among the writes that queue behind one", async () => {
    const disk = new MemoryDisk();
    const log = await open(disk);
    await append(log, [entry(1)]);
    disk.syncs = 0;
    await Promise.all(Array.from({ length: 500 }, (_, i) => append(log, [entry(i + 2)])));
    expect(disk.syncs).to.equal(4);
  });

  it("keeps few files open, however many segments are read", async () => {
    const disk = await killedStore(entries(100), { segmentBytes: 200 });
    expect(await readAll(await open(disk, { segmentBytes: 200 }))).to.have.length(100);
    expect(disk.openFiles).to.be.at.most(10);
  });

  it("drops a torn tail and goes on", async () => {
    const disk = await killedStore();
    disk.corrupt(FIRST_SEGMENT, (bytes) => Buffer.concat([bytes, bytes.subarray(-128, -30)]));
    await append(await open(disk), [entry(11)]);
    disk.powerCut(LOSE_ALL);
    expect(await readAll(await open(disk))).to.deep.equal(entries(11));
  });

  it("acknowledges nothing on the strength of a failed fsync, then or later", async () => {
    const disk = await killedStore();
    const log = await open(disk);
    disk.failSyncs = true;
    const failures = await Promise.all([11, 12].map((index) => failureOf(append(log, [entry(index)]))));
    disk.failSyncs = false;
    failures.push(await failureOf(append(log, [entry(11)])));
    for (const failure of failures) expect(failure.message).to.contain("EIO");
  });

  it("writes again the entries that a failed fsync left readable, before it counts them", async () => {
    const disk = await killedStore(entries(9));
    const log = await open(disk);
    await append(log, [entry(10)]);
    disk.failSyncs = true;
    await failureOf(append(log, [entry(11, 1, 5000)]));
    disk.failSyncs = false;
    disk.kill();
    expect((await open(disk)).lastIndex).to.equal(11);
    disk.powerCut(LOSE_ALL);
    expect(await (await open(disk)).read(11, 0)).to.deep.equal([entry(11, 1, 5000)]);
  });

  for (const [what, path, change] of [
    ["a log cut at a record boundary", FIRST_SEGMENT, (bytes) => bytes.subarray(0, -128)],
    ["a flipped bit in the last acknowledged entry", FIRST_SEGMENT, flip(-1)],
    ["a flipped bit in a segment's header", FIRST_SEGMENT, flip(5)],
    ["a vote file cut short", "/store/ordo.vote", (bytes) => bytes.subarray(0, 4096)],
  ]) {
    it(`with no replica to repair it, refuses ${what}, and leaves it as it is`, async () => {
      const disk = await killedStore();
      disk.corrupt(path, change);
      expect((await expectRefusedUntouched(disk, "STORE_DAMAGED")).message).to.contain(path);
    });
  }

  it("refuses a store that has lost any file that is not disposable", async () => {
    const options = { segmentBytes: 500 };
    const paths = [...(await killedStore(entries(10), options)).names.keys()].filter((path) => /vote|log$/.test(path));
    expect(paths).to.have.length(4);
    for (const path of paths) {
      const disk = await killedStore(entries(10), options);
      await disk.remove(path);
      await expectRefusedUntouched(disk, "STORE_DAMAGED", options);
    }
  });

  it("does not forget its vote or its durable watermark over a lost block", async () => {
    for (const copy of [0, 1, 2, 3]) {
      const disk = await killedStore();
      disk.corrupt("/store/ordo.vote", (bytes) => bytes.fill(0, copy * 4096, (copy + 1) * 4096));
      disk.corrupt(FIRST_SEGMENT, (bytes) => bytes.subarray(0, -128));
      await expectRefusedUntouched(disk, "STORE_DAMAGED");
    }
  });

  it("verifies on read what it did not scan at start", async () => {
    const disk = await killedStore();
    await (await open(disk)).close();
    disk.corrupt(FIRST_SEGMENT, flip(-200));
    const log = await open(disk);
    expect(await log.read(8, 0)).to.deep.equal([entry(8)]);
    expect((await failureOf(log.read(9, 0))).message).to.match(/fails its checksum at byte \d+ \(entry 9\)/);
  });

  it("does without a corrupt segment index or checkpoint", async () => {
    const disk = await killedStore();
    const first = await open(disk);
    await first.saveCheckpoint({ point: { index: 5, term: 1 }, state: Buffer.from("state") });
    await first.close();
    disk.corrupt(FIRST_SEGMENT.replace(".log", ".map"), flip(14));
    disk.corrupt("/store/ordo.checkpoint", flip(-6));
    const log = await open(disk);
    expect(await log.loadCheckpoint()).to.equal(null);
    expect(await readAll(log)).to.deep.equal(entries(10));
  });

  it("refuses the store of another node or broker group", async () => {
    const disk = await killedStore();
    const error = await expectRefusedUntouched(disk, "STORE_FOREIGN", { nodeId: "n1" });
    expect(error.message).to.contain("belongs to node n0 of broker group shop, not to node n1");
    await expectRefusedUntouched(disk, "STORE_FOREIGN", { groupName: "other" });
  });

  it("refuses RocketMQ's store", async () => {
    const disk = new MemoryDisk();
    await (await disk.create("/store/commitlog/00000000000000000000")).close();
    expect((await expectRefusedUntouched(disk, "STORE_FOREIGN")).message).to.contain("RocketMQ");
  });

  it("refuses a newer format", async () => {
    const disk = await killedStore();
    disk.corrupt("/store/ordo.identity", (bytes) => {
      bytes.writeUInt32LE(2, 4);
      bytes.writeUInt32LE(crc32(bytes.subarray(0, -4)), bytes.length - 4);
      return bytes;
    });
    await expectRefusedUntouched(disk, "STORE_TOO_NEW");
  });

  it("locks a directory until released, even after a power cut tore the lock's own files", async () => {
    const directory = scratchDirectory(defer);
    const lock = await lockDirectory(directory);
    const error = await failureOf(lockDirectory(directory));
    expect(error.code).to.equal("STORE_LOCKED");
    expect(error.message).to.contain(`process ${process.pid}`);
    await lock.release();
    writeFileSync(join(directory, "ordo.lock", "CURRENT"), "");
    await (await lockDirectory(directory)).release();
  });
});
