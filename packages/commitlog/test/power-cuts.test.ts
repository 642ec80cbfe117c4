import { isDeepStrictEqual } from "node:util";
import { expect } from "chai";
import * as fc from "fast-check";
import { MemoryDisk } from "../../../jepsen-like-tests/src/virtual/memory-disk.js";
import { propertyRuns, seededRandom } from "../../../test/support/basics.js";
import { entry, open, readAll } from "./support.js";

const write = fc.record({
  sizes: fc.array(fc.oneof(fc.nat(700), fc.constantFrom(0, 6000, 17_000)), { maxLength: 5 }),
  newTerm: fc.option(fc.record({ truncate: fc.nat(8) }), { freq: 2 }),
  awaited: fc.boolean(),
});
const life = fc.record({
  writes: fc.array(write, { maxLength: 10 }),
  dieAfter: fc.nat(160),
  end: fc.constantFrom("powerCut", "powerCut", "kill"),
});

/** Issues the writes. `states` grows by what the store should hold after each; `acknowledged` follows behind. */
async function live(log, writes, history) {
  for (const { sizes, newTerm, awaited } of writes) {
    const before = history.states.at(-1);
    const hardState = newTerm && {
      term: before.hardState.term + 1,
      vote: `n${newTerm.truncate}`,
      recovering: false,
      repairTarget: null,
    };
    const kept = before.entries.slice(0, Math.max(0, before.entries.length - (newTerm?.truncate ?? 0)));
    const term = (hardState ?? before.hardState).term;
    const entries = sizes.map((bytes, i) => entry(kept.length + 1 + i, term, bytes));
    const truncateFrom = kept.length < before.entries.length ? kept.length + 1 : null;
    const position = history.states.length;
    history.states.push({
      hardState: hardState ?? before.hardState,
      entries: [...kept, ...entries],
      kept: kept.length,
    });
    const done = log.write({ hardState, truncateFrom, entries }).then(() => {
      expect(position, "completions in order").to.equal(history.acknowledged + 1);
      history.acknowledged = position;
    });
    if (awaited) await done;
  }
  await log.close();
}

/** The store may be anywhere between the last acknowledged write and the last one issued, but nowhere else. */
function expectBetween(found, { states, acknowledged }) {
  const possible = states.slice(acknowledged);
  expect(possible.map((state) => state.hardState)).to.deep.include(found.hardState);
  const floor = Math.min(possible[0].entries.length, ...possible.slice(1).map((state) => state.kept));
  expect(found.entries.length, "acknowledged entries").to.be.at.least(floor);
  const isPrefixOf = (state) => isDeepStrictEqual(found.entries, state.entries.slice(0, found.entries.length));
  expect(possible.some(isPrefixOf), "the log is one that was written").to.equal(true);
  expect(found.entries.at(-1)?.term ?? 0, "the term is saved before its entries").to.be.at.most(found.hardState.term);
}

describe("commitlog: power cuts", () => {
  it("never loses an acknowledged write, invents one, or takes a power cut for corruption", async () => {
    let cutMidWrite = 0;
    await fc.assert(
      fc.asyncProperty(
        fc.integer(),
        fc.constantFrom(1500, 40_000, 1 << 30),
        fc.array(life, { minLength: 1, maxLength: 6 }),
        async (seed, segmentBytes, lives) => {
          const random = seededRandom(seed);
          const disk = new MemoryDisk(async () => {
            while (random() < 0.8) await Promise.resolve();
          });
          const empty = { hardState: { term: 0, vote: null, recovering: false, repairTarget: null }, entries: [] };
          let history = { states: [empty], acknowledged: 0 };
          for (const { writes, dieAfter, end } of [...lives, { writes: [], dieAfter: Infinity, end: "kill" }]) {
            disk.dieAfter = dieAfter;
            const run = async () => {
              const log = await open(disk, { segmentBytes });
              const found = { hardState: log.hardState, entries: await readAll(log, 30_000) };
              expectBetween(found, history);
              history = { states: [found], acknowledged: 0 };
              await live(log, writes, history);
            };
            await Promise.race([disk.death(), run()]);
            await new Promise(setImmediate);
            if (history.acknowledged < history.states.length - 1) cutMidWrite++;
            disk[end](random);
          }
        },
      ),
      propertyRuns(600),
    );
    expect(cutMidWrite).to.be.above(100);
  });
});
