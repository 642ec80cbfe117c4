import { expect } from "chai";
import { entryCost, RaftLog } from "../src/log.js";

const entry = (index) => ({ index, term: 1, kind: "command", data: new Uint8Array(744) });
const COST = entryCost(entry(1));

function logOf(entries, durableIndex) {
  const restored = { snapshot: null, membershipChanges: [], termStarts: [], lastIndex: 0, commitIndex: 0 };
  const log = new RaftLog(restored, [], 100 * COST);
  for (let index = 1; index <= entries; index++) log.append(entry(index));
  log.markDurable(durableIndex);
  return log;
}

function firstInMemory(log) {
  let index = 1;
  while (index <= log.lastIndex && log.recentEntry(index) === null) index++;
  return index;
}

describe("the entries that the log keeps in memory", () => {
  it("include only a few before a released index, however many come after it", () => {
    const log = logOf(50, 50);
    log.releaseBefore(9, 8 * COST);
    expect(firstInMemory(log)).to.equal(1);
    log.releaseBefore(20, 8 * COST);
    expect(firstInMemory(log)).to.equal(14);
    log.releaseBefore(50, 0);
    expect(firstInMemory(log)).to.equal(50);
  });

  it("include every entry that is not durable", () => {
    const log = logOf(50, 10);
    log.releaseBefore(40, 0);
    expect(firstInMemory(log)).to.equal(11);
  });
});
