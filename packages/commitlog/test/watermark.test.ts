import { expect } from "chai";
import { failureOf } from "../../../test/support/basics.js";
import { entries, entry, FIRST_SEGMENT, flip, killedStore, LOSE_ALL, open } from "./support.js";

const OPTIONS = { repairable: true };

/** A store with three entries under its watermark, and a fourth that is only synced. */
async function withTrailingWatermark() {
  const disk = await killedStore(entries(3));
  const log = await open(disk, OPTIONS);
  await log.append([entry(4)]);
  return { disk, log };
}

async function repairTargetAfterLosingLastEntry(disk) {
  disk.powerCut(LOSE_ALL);
  disk.corrupt(FIRST_SEGMENT, (bytes) => bytes.subarray(0, -1));
  const log = await open(disk, OPTIONS);
  expect(log.lastIndex).to.equal(3);
  return log.hardState.repairTarget;
}

describe("commitlog: a trailing watermark", () => {
  it("makes an append durable with one sync", async () => {
    const { disk, log } = await withTrailingWatermark();
    const before = disk.syncs;
    await log.append([entry(5)]);
    expect(disk.syncs - before).to.equal(1);
    disk.powerCut(LOSE_ALL);
    expect((await open(disk, OPTIONS)).lastIndex).to.equal(5);
  });

  it("takes the loss of an entry past the watermark for a torn write", async () => {
    const { disk } = await withTrailingWatermark();
    expect(await repairTargetAfterLosingLastEntry(disk)).to.equal(null);
  });

  for (const [when, action] of Object.entries({
    "it is asked to": (log) => log.raiseWatermark(),
    "it saves a hard state": (log) => log.write({ hardState: log.hardState, truncateFrom: null, entries: [] }),
    "it closes": (log) => log.close(),
  })) {
    it(`raises the watermark when ${when}`, async () => {
      const { disk, log } = await withTrailingWatermark();
      await action(log);
      expect(await repairTargetAfterLosingLastEntry(disk)).to.deep.equal({ index: 4, term: 1 });
    });
  }

  it("counts the entries past the watermark as lost when a running store finds corruption", async () => {
    const { disk, log } = await withTrailingWatermark();
    disk.corrupt(FIRST_SEGMENT, flip(-1));
    await log.recoverFromCorruption(await failureOf(log.read(4, 0)));
    expect(log.lastIndex).to.equal(3);
    expect(log.hardState.repairTarget).to.deep.equal({ index: 4, term: 1 });
  });

  it("never raises the watermark over entries that a truncation is removing", async () => {
    for (let turns = 0; turns < 100; turns += 3) {
      const { disk, log } = await withTrailingWatermark();
      const truncating = log.write({ hardState: null, truncateFrom: 2, entries: [] });
      for (let i = 0; i < turns; i++) await Promise.resolve();
      await Promise.all([truncating, log.raiseWatermark()]);
      disk.powerCut(LOSE_ALL);
      const reopened = await open(disk, OPTIONS);
      expect([reopened.lastIndex, reopened.corruption]).to.deep.equal([1, []]);
    }
  });
});
