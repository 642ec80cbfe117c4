import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory } from "../../../test/support/basics.js";
import { LevelStore } from "../src/indexes/level-store.js";
import { QueueIndex } from "../src/indexes/queue-index.js";

const queue = { topic: "orders", topicId: 2, queueId: 0 };
const runs = Array.from({ length: 2000 }, (_, i) => ({ offset: 3 * i, count: 3, bytes: 100, entryIndex: i + 1 }));

async function reopened(directory, use) {
  const store = await LevelStore.open(directory);
  const index = new QueueIndex(store, "store-a");
  await index.open(() => true);
  return use(index).finally(() => store.close());
}

describe("the index on LevelDB", () => {
  const defer = cleanups();

  /** Opening a second time moves the runs from LevelDB's own log into a table. */
  async function filled() {
    const directory = scratchDirectory(defer);
    await reopened(directory, (index) => {
      for (const run of runs) index.add(queue, run);
      return index.flush({ index: 2000, term: 1 }, true);
    });
    expect(await reopened(directory, (index) => index.runsFrom(queue, 4, 5000))).to.deep.equal(runs.slice(1));
    return {
      directory,
      table: join(
        directory,
        readdirSync(directory).find((name) => name.endsWith(".ldb")),
      ),
    };
  }
  const pointOf = (directory) => reopened(directory, async (index) => index.point.index);

  it("is kept when it is sound, even beside a table that a crash left half written", async () => {
    const { directory, table } = await filled();
    writeFileSync(join(directory, "999999.ldb"), readFileSync(table).subarray(0, 5000));
    expect(await pointOf(directory)).to.equal(2000);
  });

  for (const [what, damage] of Object.entries({
    "a zeroed sector in a table": ({ table }) => writeFileSync(table, readFileSync(table).fill(0, 20_480, 20_992)),
    "a flipped byte in a table's own index": ({ table }) =>
      writeFileSync(
        table,
        readFileSync(table).map((byte, at, all) => (at === all.length - 200 ? ~byte : byte)),
      ),
    "a table cut short": ({ table }) => writeFileSync(table, readFileSync(table).subarray(0, -100)),
    "a torn list of its files": ({ directory }) => writeFileSync(join(directory, "CURRENT"), "MANI"),
  })) {
    it(`starts afresh after ${what}`, async () => {
      const files = await filled();
      damage(files);
      expect(await pointOf(files.directory)).to.equal(0);
    });
  }
});
