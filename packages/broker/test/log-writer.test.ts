import { expect } from "chai";
import { entries, entry, killedStore, open } from "../../commitlog/test/support.js";
import { manualClock } from "../../runtime/test/manual-clock.js";
import { LogWriter } from "../src/replication/log-writer.js";

const settled = () => new Promise(setImmediate);

async function start() {
  const clock = manualClock();
  const events = [];
  const writer = new LogWriter(await open(await killedStore(entries(1))), clock, {
    onSynced: (id) => events.push(`synced ${id}`),
    onPersisted: (id) => events.push(`persisted ${id}`),
    onFailed: (error) => events.push(error),
  });
  const persist = (id, watermarkMayTrail = true) => {
    const write = { hardState: null, truncateFrom: null, entries: [entry(id + 1)] };
    writer.persist({ kind: "persist", id, write, watermarkMayTrail });
    return settled();
  };
  return { clock, events, writer, persist };
}

describe("LogWriter", () => {
  it("raises the watermark at once after a quiet time, and then once for all the writes of an interval", async () => {
    const { clock, events, persist } = await start();
    for (const id of [1, 2, 3]) await persist(id);
    expect(events.splice(0)).to.deep.equal(["synced 1", "persisted 1", "synced 2", "synced 3"]);
    clock.advance(10);
    await settled();
    expect(events).to.deep.equal(["persisted 3"]);
    clock.advance(10);
    expect(clock.timers.size).to.equal(0);
  });

  it("does not hold back a watermark that may not trail", async () => {
    const { events, persist } = await start();
    await persist(1);
    await persist(2, false);
    expect(events).to.deep.equal(["synced 1", "persisted 1", "persisted 2"]);
  });

  it("reports nothing once it is stopped, since the next core uses the same ids", async () => {
    const { clock, events, writer, persist } = await start();
    await persist(1);
    await persist(2);
    events.length = 0;
    const inFlight = persist(3);
    writer.stop();
    await inFlight;
    clock.advance(10);
    await settled();
    expect(events).to.deep.equal([]);
  });
});
