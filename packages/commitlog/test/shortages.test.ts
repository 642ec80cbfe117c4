import { expect } from "chai";
import { MemoryDisk } from "../../../jepsen-like-tests/src/virtual/memory-disk.js";
import { failureOf } from "../../../test/support/basics.js";
import { Ballast } from "../src/index.js";
import { LOG_DESCRIPTORS } from "../src/segmented-log.js";
import { append, entries, killedStore, open, readAll } from "./support.js";

const SMALL_SEGMENTS = { segmentBytes: 200 };

/** The same disk, with `around` each call. */
const wrapped = (disk, around) =>
  new Proxy(disk, {
    get:
      (_, name) =>
      (...args) =>
        around(name, () => disk[name](...args)),
  });

describe("a store that is short of descriptors", () => {
  it("keeps to its share while every one of 100 segments is read at once", async () => {
    const written = entries(200);
    const disk = await killedStore(written, SMALL_SEGMENTS);
    let most = 0;
    const counting = wrapped(disk, (_, call) => call().finally(() => (most = Math.max(most, disk.openFiles))));
    const log = await open(counting, SMALL_SEGMENTS);
    expect(log.segmentFirstIndexes).to.have.length(100);
    const read = await Promise.all(written.map(({ index }) => log.read(index, 0)));
    expect(read.flat()).to.deep.equal(written);
    expect(most).to.be.at.most(LOG_DESCRIPTORS);
  });

  it("loses nothing, and keeps its ballast, when every open fails twice with EMFILE", async () => {
    const disk = new MemoryDisk();
    const counts = { opens: 0, freed: 0 };
    const scarce = wrapped(disk, (name, call) =>
      ["syncDirectory", "list", "open", "create"].includes(name) && ++counts.opens % 3 !== 0
        ? Promise.reject(new Error("EMFILE: too many open files, open"))
        : call(),
    );
    const options = {
      directory: "/store",
      bytes: 1000,
      waitToRetry: async () => {},
      freeDescriptors: () => counts.freed++,
    };
    await disk.makeDirectory("/store");
    await new Ballast({ ...options, disk }).refill();
    const ballast = new Ballast({ ...options, disk: scarce });
    await ballast.refill();
    const log = await open(ballast.disk, SMALL_SEGMENTS);
    await append(log, entries(40));
    await log.saveCheckpoint({ point: { index: 40, term: 1 }, state: Buffer.from("state") });
    expect(await readAll(log)).to.deep.equal(entries(40));
    expect(counts.freed).to.be.above(0);
    expect(await disk.list("/store")).to.contain("ordo.reserve");
  });
});

describe("the ballast", () => {
  async function filled() {
    const disk = new MemoryDisk();
    await disk.makeDirectory("/store/log");
    const waitToRetry = () => Promise.reject(new Error("not running"));
    const ballast = new Ballast({ disk, directory: "/store", logDirectory: "/store/log", bytes: 1000, waitToRetry });
    await ballast.refill();
    const held = async () =>
      [...(await disk.list("/store")), ...(await disk.list("/store/log"))].filter((name) => name === "ordo.reserve");
    expect(await held()).to.have.length(2);
    return { disk, ballast, held };
  }

  it("is given up on both disks for LevelDB's words for a full one, and taken again", async () => {
    for (const words of ["No space left on device", "Disk quota exceeded"]) {
      const { ballast, held } = await filled();
      const error = new Error("Database failed to open", { cause: new Error(`IO error: 000005.ldb: ${words}`) });
      expect(await failureOf(ballast.retryOnShortage(() => Promise.reject(error)))).to.equal(error);
      expect(await held()).to.have.length(0);
      await ballast.refill();
      expect(await held()).to.have.length(2);
    }
  });

  it("comes back when someone has deleted it", async () => {
    const { disk, ballast, held } = await filled();
    await disk.remove("/store/ordo.reserve");
    for (let i = 0; i < 100; i++) await ballast.refill();
    expect(await held()).to.have.length(2);
  });
});
