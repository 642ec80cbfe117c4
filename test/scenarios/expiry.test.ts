/** Tests which messages expire: never the unacknowledged ones, and the others by each topic's limits. */
import { expect } from "chai";
import { archivePathsOf, bytesIn, setUpArchiving } from "../support/archives.js";
import { failureOf } from "../support/basics.js";
import { failing, never, offsets, range } from "../support/orders.js";
import { numbersByKey } from "../support/resizing.js";

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const LONG_LOG = { fileReservedTime: 72, deleteWhen: "04" };

describe("an unacknowledged message", () => {
  for (const [name, limits] of Object.entries({
    "the broker's time": {},
    "its topic's time": { retentionMs: 1000 },
    "its topic's size": { retentionMs: "forever", retentionBytes: 1024 },
  })) {
    it(`outlasts ${name}, and expires once it is acknowledged`, async () => {
      const { cluster, fill, trim, forget, join, sent, starts, failOver } = await setUpArchiving(limits);
      await forget();
      await fill(300);
      await trim();
      await failOver();
      await cluster.pass(10_000);
      expect(await starts()).to.deep.equal([0, 0]);
      const { got, errors } = await join("a");
      await cluster.until("all are handled", () => got.length === 300);
      expect([numbersByKey(got), errors]).to.deep.equal([numbersByKey(sent), []]);
      await cluster.pass(3000);
      expect(sum(await starts())).to.equal(300);
      expect(cluster.nodes.map(archivePathsOf)).to.deep.equal([[], [], []]);
    });
  }

  it("holds neither the log, nor other topics, nor other queues", async () => {
    const { cluster, fill, trim, join, starts, sent } = await setUpArchiving({ queues: 4, retentionMs: 20_000 });
    await join("a", ({ queueId }) => (queueId === 0 ? never() : undefined));
    await fill(600, (n) => ({ orderKey: `key${n}` }));
    await trim();
    const stuck = sent.filter(({ queueId }) => queueId === 0);
    const [node] = cluster.nodes;
    expect(bytesIn(node, archivePathsOf(node))).to.be.above(600_000);
    await cluster.pass(25_000);
    expect(sum(await starts())).to.equal(600 - stuck.length);
    expect(await starts("filler")).to.deep.equal([2]);
    expect(bytesIn(node, archivePathsOf(node))).to.be.within(1000 * stuck.length, 1300 * stuck.length);
    expect(node.store.logBytes).to.be.below(100_000);
  });

  it("is held again by a reset, even one that is logged just before the expiry", async () => {
    const { cluster, fill, join, admin, starts } = await setUpArchiving({ retentionMs: 5000 });
    const { got, consumer } = await join("a");
    await fill(20);
    await cluster.until("all are handled", () => got.length === 20);
    await cluster.run(consumer.close());
    const { leadership } = (await cluster.leader()).broker.leaderServices;
    const propose = leadership.propose.bind(leadership);
    let raced = false;
    leadership.propose = (change, ...rest) => {
      if (change.$case === "expireMessages" && !raced) {
        raced = true;
        const first = [0, 1].map((queueId) => ({ queueId, offset: 0 }));
        const value = {
          group: "billing",
          topic: "orders",
          instance: "",
          consumerId: "",
          requestId: "r",
          offsets: first,
        };
        propose({ $case: "resetProgress", value: { ...value, forwarded: false } }, () => {});
      }
      propose(change, ...rest);
    };
    await cluster.pass(10_000);
    expect([raced, await starts()]).to.deep.equal([true, [0, 0]]);
    await admin("deleteGroup", { group: "billing", removeOffsets: true });
    await cluster.pass(1000);
    expect(sum(await starts())).to.equal(20);
  });

  it("that keeps failing stays, and so does its dead letter", async () => {
    const { cluster, fill, trim, join, starts } = await setUpArchiving({ queues: 1 });
    await join("a", failing, { group: "stuck" });
    await join("b", failing, { group: "giving-up", maxRetries: 0 });
    await fill(5);
    await trim();
    await cluster.pass(5000);
    expect(await starts()).to.deep.equal([0]);
    const letters = await cluster.readAll("%DLQ%giving-up");
    expect(letters.map(({ origin }) => [origin.offset, origin.reason])).to.deep.equal(
      range(0, 5).map((offset) => [offset, "database down"]),
    );
  });

  it("expires if its topic says so, and counts as missed", async () => {
    const { fill, trim, forget, progress } = await setUpArchiving({ expireUnacknowledged: true });
    await forget();
    await fill(50);
    await trim();
    expect(sum((await progress()).map(({ missed }) => missed))).to.equal(50);
  });

  it("is deleted from the archives by force only with cleanFileForciblyEnable, the oldest first", async () => {
    for (const cleanFileForciblyEnable of [false, true]) {
      const { cluster, fill, trim, forget, progress, starts } = await setUpArchiving({
        queues: 1,
        settings: { cleanFileForciblyEnable },
      });
      await forget();
      for (const _ of range(0, 3)) await fill(100).then(trim);
      for (const { disk } of cluster.nodes) Object.assign(disk, { foreignBytes: 8_000_000, freeBytes: 1_440_000 });
      await cluster.pass(5000);
      const [start] = await starts();
      expect([start > 0, start < 300]).to.deep.equal([cleanFileForciblyEnable, true]);
      expect((await progress())[0].missed).to.equal(start);
    }
  });

  it("keeps its segment, with a warning, until every member can apply archives", async () => {
    const { cluster, fill, forget, join, starts } = await setUpArchiving({ settings: { maxLogFormat: 3 } });
    await forget();
    await fill(300);
    await cluster.pass(5000);
    expect(await starts()).to.deep.equal([0, 0]);
    expect((await cluster.leader()).logged(/needs log format 7/)).to.have.length.above(0);
    const { got } = await join("a");
    await cluster.until("all are handled", () => got.length === 300);
    await cluster.pass(15_000);
    expect(sum(await starts())).to.be.above(200);
  });
});

describe("a topic's own retention", () => {
  it("expires a quiet topic's messages on time, at any hour, and leaves other topics alone", async () => {
    const { cluster, send, starts, admin } = await setUpArchiving({
      queues: 1,
      retentionMs: 10_000,
      settings: LONG_LOG,
    });
    await send(3);
    await send(1, () => ({ topic: "filler" }));
    await cluster.pass(5000);
    await send(2);
    const seen = [];
    for (const ms of [4500, 1000, 3800, 1200]) seen.push(...(await cluster.pass(ms).then(() => starts())));
    expect([seen, await starts("filler")]).to.deep.equal([[0, 3, 3, 5], [0]]);
    const error = await failureOf(admin("readMessages", { topic: "orders", queueId: 0, offset: 0 }));
    expect(error.code).to.equal("MESSAGES_EXPIRED");
  });

  it("keeps messages longer than the broker would, and no longer than it says", async () => {
    const { cluster, fill, trim, starts } = await setUpArchiving({ retentionMs: 60_000 });
    await fill(100);
    await trim();
    await cluster.pass(50_000);
    expect(await starts()).to.deep.equal([0, 0]);
    await cluster.pass(10_000);
    expect(sum(await starts())).to.equal(100);
    expect(cluster.nodes.map(archivePathsOf)).to.deep.equal([[], [], []]);
  });

  it("keeps the newest bytes over all queues, in the archives and the log together", async () => {
    const { cluster, fill, trim, sent } = await setUpArchiving({ retentionMs: "forever", retentionBytes: 200_000 });
    await fill(200, () => ({ orderKey: "early" }));
    await trim();
    await fill(100);
    await cluster.pass(1000);
    const kept = (await cluster.readAll()).map(({ body }) => Number(body.toString())).toSorted((a, b) => a - b);
    expect(kept.length).to.be.within(175, 195);
    expect(kept).to.deep.equal(range(sent.length - kept.length, sent.length));
  });

  it("frees the log of a deleted topic", async () => {
    const { cluster, fill, admin } = await setUpArchiving({ settings: LONG_LOG });
    await fill(600);
    await admin("deleteTopic", { topic: "orders" });
    await cluster.pass(3000);
    for (const { store } of cluster.nodes) expect(store.logBytes).to.be.below(150_000);
  });

  it("frees the log early once half of it has expired, and keeps the other topics whole", async () => {
    const { cluster, fill, send } = await setUpArchiving({ retentionMs: 1000, settings: LONG_LOG });
    for (const _ of range(0, 10)) await fill(100).then(() => send(1, () => ({ topic: "filler" })));
    await cluster.pass(5000);
    for (const { store } of cluster.nodes) expect(store.logBytes).to.be.below(150_000);
    expect(offsets(await cluster.readAll("filler"))).to.deep.equal(range(0, 10));
  });
});
