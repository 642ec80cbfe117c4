import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory } from "../../../test/support/basics.js";
import { Indexes } from "../src/storage/indexes/indexes.js";
import { LevelStore } from "../src/storage/indexes/level-store.js";

const queue = { topic: "orders", topicId: 2, queueId: 0 };
const batches = Array.from({ length: 3000 }, (_, i) => ({
  offset: 3 * i,
  count: 3,
  bytes: 100,
  entryIndex: i + 1,
  timeMs: i,
  position: 33,
  checksum: i,
  latestMs: i + 1,
  bytesBefore: 100 * i,
}));

async function reopened(directory, use) {
  const store = await LevelStore.open(directory);
  const index = new Indexes(store, "store-a");
  await index.open(() => true);
  return use(index).finally(() => store.close());
}

describe("the index on LevelDB", () => {
  const defer = cleanups();

  /** Opening a second time moves the batches from LevelDB's own log into a table. */
  async function filled() {
    const directory = scratchDirectory(defer);
    await reopened(directory, (index) => {
      for (const batch of batches) index.queues.add(queue, batch);
      return index.flush({ index: 2000, term: 1 }, true);
    });
    expect(await reopened(directory, (index) => index.queues.batchesFrom(queue, 4, 100))).to.deep.equal(
      batches.slice(1, 101),
    );
    return {
      directory,
      table: join(
        directory,
        readdirSync(directory).find((name) => name.endsWith(".ldb")),
      ),
    };
  }
  const pointOf = (directory) => reopened(directory, async (index) => index.point.index);

  it("is kept when it is valid, even beside a table that a crash left half written", async () => {
    const { directory, table } = await filled();
    writeFileSync(join(directory, "999999.ldb"), readFileSync(table).subarray(0, 5000));
    expect(await pointOf(directory)).to.equal(2000);
  });

  for (const lost of [0, 1]) {
    it(`starts afresh when LevelDB has skipped write ${lost + 1} of 3 in its own log`, async () => {
      const directory = scratchDirectory(defer);
      await reopened(directory, async (index) => {
        for (const part of [0, 1, 2]) {
          for (const batch of batches.slice(1000 * part, 1000 * part + 1000)) index.queues.add(queue, batch);
          await index.flush({ index: 1000 * part + 1000, term: 1 }, true);
        }
      });
      const log = join(
        directory,
        readdirSync(directory).find((name) => name.endsWith(".log")),
      );
      // It gives up the rest of a 32 KiB block, and each write takes a little more than one.
      const bytes = readFileSync(log);
      writeFileSync(log, bytes.fill(0xff, 32_768 * lost + 9000, 32_768 * lost + 9010));
      const store = await LevelStore.open(directory);
      const [point] = await store.get([Buffer.from("p")]).finally(() => store.close());
      expect(String(point), "the last write survives").to.contain('"index":3000');
      expect(await pointOf(directory)).to.equal(0);
    });
  }

  for (const [what, corrupt] of Object.entries({
    "a zeroed sector in a table": ({ table }) => writeFileSync(table, readFileSync(table).fill(0, 20_480, 20_992)),
    "a flipped byte in a table's own index": ({ table }) =>
      writeFileSync(
        table,
        readFileSync(table).map((byte, at, all) => (at === all.length - 200 ? ~byte : byte)),
      ),
    "a flipped bit in a key, for which LevelDB would report no error": ({ table }) => {
      const bytes = readFileSync(table);
      bytes[bytes.indexOf(Buffer.from("q\0\0\0\0\0\x02")) + 6] ^= 1;
      writeFileSync(table, bytes);
    },
    "a table cut short": ({ table }) => writeFileSync(table, readFileSync(table).subarray(0, -100)),
    "a torn list of its files": ({ directory }) => writeFileSync(join(directory, "CURRENT"), "MANI"),
  })) {
    it(`starts afresh after ${what}`, async () => {
      const files = await filled();
      corrupt(files);
      expect(await pointOf(files.directory)).to.equal(0);
    });
  }
});
