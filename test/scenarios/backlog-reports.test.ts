/** Tests what tells an operator who holds how much, what was lost, and where the archives are. */
import { expect } from "chai";
import { MAX_LISTED } from "../../packages/broker/src/monitoring/broker-group-metrics.js";
import { failureOf } from "../support/basics.js";
import { failing, range, setUp } from "../support/orders.js";
import { scrape } from "../support/scrape.js";

const EXPIRING = { fileReservedTime: (30 / 3600).toFixed(6), deleteWhen: "*", cleanResourceInterval: 500 };
const BUCKET = { ...EXPIRING, archiveBucket: "s3://archives/test" };
const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);
const archiveFiles = (node) => [...node.disk.names.keys()].filter((name) => /\/archive\/.*\.(index|data)$/.test(name));

/** `fill` sends 10 kB a message, of which about six make a segment. `subscribe` leaves a stopped consumer group. */
async function start(settings, queues = 1) {
  const context = await setUp(queues, settings);
  const { cluster, send, pull, admin } = context;
  const fill = async (count, tag = "a") => {
    for (const i of range(0, count)) await send(1, () => ({ body: Buffer.alloc(10_000), tag, orderKey: `k${i}` }));
  };
  const subscribe = async (group, options = {}) => {
    const { consumer } = await pull(`${group}-${cluster.nowMs}`, { group, ...options });
    await cluster.run(consumer.close());
  };
  const status = () => admin("topicStatus", { topic: "orders" });
  const crowd = (percent) => {
    for (const { disk } of cluster.nodes) [disk.foreignBytes, disk.freeBytes] = [percent * 1e5, (100 - percent) * 1e5];
  };
  const deadLetterAll = async (group, count) => {
    const { consumer, got } = await context.join(group, failing, { group, orderly: false, maxRetries: 0 });
    await cluster.until("all have failed", () => got.length === count);
    await cluster.pass(1000);
    await cluster.run(consumer.close());
  };
  return { ...context, fill, subscribe, status, crowd, deadLetterAll };
}

/** Expects about the size of this many of `fill`'s messages. */
const expectSize = (bytes, messages) => expect(bytes).to.be.within(messages * 10_000, messages * 10_150);

describe("a backlog's size", () => {
  it("is the same in the log, in archives and after a failover, and goes with the backlog", async () => {
    const { cluster, fill, subscribe, progress, status, failOver, join } = await start(EXPIRING, 2);
    await subscribe("billing");
    await fill(20);
    await subscribe("audit", { from: "last" });
    await fill(10);
    const report = async () => {
      const [values, rows] = [await scrape(cluster), [await progress("billing"), await progress("audit")]];
      const sizes = rows.map((each) => sum(each, "backlogBytes"));
      for (const name of ["ordomq_backlog_bytes", "ordomq_backlog_disk_bytes"])
        expect(["billing", "audit"].flatMap((group) => values(name, { group, topic: "orders" }))).to.deep.equal(sizes);
      expect(rows.flat().every(({ backlogBytesAreExact }) => backlogBytesAreExact)).to.equal(true);
      return { sizes, past: values("ordomq_backlog_past_retention") };
    };
    const { sizes, past } = await report();
    expectSize(sizes[0], 30);
    expectSize(sizes[1], 10);
    expect(past).to.deep.equal([false, false]);
    expect(sum(await status(), "archivedBytes")).to.equal(0);

    await cluster.pass(45_000);
    await failOver();
    expect(await report()).to.deep.equal({ sizes, past: [true, true] });
    expect(sum(await status(), "bytes")).to.equal(sizes[0]);
    const archived = sum(await status(), "archivedBytes");
    expect(archived).to.be.within(200_000, sizes[0]);
    expect((await scrape(cluster))("ordomq_archive_bytes")[0]).to.be.within(archived, 1.1 * archived);

    await join("worker");
    await cluster.pass(5000);
    expect(await report()).to.deep.equal({ sizes: [0, sizes[1]], past: [true, false] });
    expect(sum(await status(), "bytes")).to.equal(sizes[1]);
  });

  it("is past retention by the topic's own limits, and never in a topic that is kept for ever", async () => {
    const { cluster, fill, subscribe, admin } = await start(EXPIRING);
    await subscribe("billing");
    await fill(3);
    await cluster.pass(40_000);
    for (const [change, past] of [
      [{ retentionMs: "forever" }, false],
      [{ retentionBytes: 20_000 }, true],
      [{ retentionMs: 60_000, retentionBytes: null }, false],
      [{ retentionMs: 10_000 }, true],
    ]) {
      await admin("updateTopic", { topic: "orders", ...change });
      expect((await scrape(cluster))("ordomq_backlog_past_retention"), JSON.stringify(change)).to.deep.equal([past]);
    }
  });

  it("counts a broadcasting consumer group once, and dead letters until they are redriven and acknowledged", async () => {
    const { cluster, fill, subscribe, deadLetterAll, admin, join } = await start({});
    await subscribe("caches", { broadcast: true, instance: "slow" });
    await fill(2);
    await subscribe("caches", { broadcast: true, instance: "fast", from: "last" });
    await fill(1);
    await deadLetterAll("billing", 3);
    const sizeOf = async (labels) => (await scrape(cluster))("ordomq_backlog_bytes", labels)[0];
    expectSize(await sizeOf({ group: "caches" }), 3);
    expectSize(await sizeOf({ group: "billing", topic: "%DLQ%billing" }), 3);
    expect(await sizeOf({ group: "billing", topic: "orders" })).to.equal(0);
    await admin("redrive", { group: "billing" });
    expectSize(await sizeOf({ group: "billing", topic: "%DLQ%billing" }), 3);
    await join("mended", undefined, { orderly: false });
    await cluster.pass(2000);
    expect((await scrape(cluster))("ordomq_backlog_bytes", { group: "billing" })).to.deep.equal([0, 0]);
  });

  it("is reported for dead letters as the metric has it, even when their consumer group is deleted", async () => {
    const { cluster, fill, deadLetterAll, admin } = await start({});
    const group = "billing";
    expect(await admin("deadLetterBacklog", { group })).to.deep.equal([]);
    await fill(3);
    await deadLetterAll(group, 3);
    await admin("deleteGroup", { group, removeOffsets: true });
    const [backlogBytes] = (await scrape(cluster))("ordomq_backlog_bytes", { group });
    expectSize(backlogBytes, 3);
    expect(await admin("deadLetterBacklog", { group })).to.deep.equal([
      { brokerName: "shop", unsettled: 3, backlogBytes, backlogBytesAreExact: true },
    ]);
    await admin("discardDeadLetters", { group });
    expect(await admin("deadLetterBacklog", { group })).to.deep.equal([]);
  });

  it("is measured for a bounded number of queues in each scrape, and for all in turn", async () => {
    const { cluster, producer, subscribe } = await start({}, 256);
    for (const i of range(0, 6)) await subscribe(`group-${i}`);
    await cluster.run(
      Promise.all(range(0, 256).map((queueId) => producer.send({ topic: "orders", queueId, body: "" }))),
    );
    const omitted = async () => (await scrape(cluster))("ordomq_metrics_omitted", { kind: "sizes" })[0];
    expect([await omitted(), await omitted()]).to.deep.equal([2, 0]);
  });

  it("is named by DISK_FULL for the largest consumer groups, with no read on the way of a send", async () => {
    const { cluster, fill, send, subscribe, crowd, deadLetterAll } = await start({});
    await subscribe("forgotten");
    await fill(8);
    await deadLetterAll("billing", 8);
    for (const group of ["audit", "small"]) {
      await subscribe(group, { from: "last" });
      await fill(1);
    }
    await subscribe("billing", { orderly: false });
    await cluster.admin("resetOffset", { group: "billing", topic: "orders", to: "last" });
    crowd(80);
    await cluster.pass(1500);
    (await cluster.leader()).broker.leaderServices.reader.withIndex = () => new Promise(() => {});
    crowd(95);
    await cluster.pass(1500);
    const { code, message } = await failureOf(send(1));
    expect(code).to.equal("DISK_FULL");
    expect(message).to.match(
      /backlogs are forgotten \(98[.\d]* KiB\), billing \((78[.\d]* KiB), with \1 of dead letters\), audit \(19[.\d]* KiB\); let them/,
    );
  });
});

describe("reports on archives", () => {
  it("answer with estimates and upper bounds while no copy can be read", async () => {
    const { cluster, fill, subscribe, progress, status } = await start(EXPIRING);
    await subscribe("billing", { tags: "a" });
    await fill(10);
    await fill(20, "b");
    await cluster.pass(45_000);
    await fill(2, "b");
    const [[before], [queue]] = [await progress(), await status()];
    expect(before).to.include({ lag: 10, lagIsExact: true });
    for (const node of cluster.nodes) {
      await cluster.run(node.stop());
      for (const name of archiveFiles(node)) node.disk.corrupt(name, (bytes) => bytes.fill(0));
    }
    await cluster.startNodes(cluster.nodes);
    const [[row], [after], values] = [await progress(), await status(), await scrape(cluster)];
    expect(row).to.include({ lagIsExact: false, backlogBytesAreExact: false });
    expect(row.lag).to.equal(Math.round(queue.archivedBytes / 10_050));
    expect(after).to.include({ maxOffset: 32, bytesAreExact: false });
    for (const bytes of [row.backlogBytes, after.bytes, values("ordomq_backlog_bytes")[0]]) expectSize(bytes, 32);
    expect(values("rocketmq_group_get_latency_by_storetime")[0]).to.be.above(45_000);
    expect(values("ordomq_backlog_past_retention")).to.deep.equal([true]);
    expect(Math.max(...values("ordomq_archive_missing_files"))).to.be.above(0);
  });

  it("follow them from the disk to the bucket, read nothing from there, and show what it has lost", async () => {
    const { cluster, fill, subscribe, progress, status, failOver } = await start(BUCKET);
    const outage = { kind: "down" };
    cluster.bucket.faults.add(outage);
    await subscribe("billing", { tags: "other" });
    await fill(30);
    await cluster.pass(45_000);
    const waiting = await scrape(cluster);
    const [bytes] = waiting("ordomq_archive_bytes", { location: "disk" });
    expect(bytes).to.be.above(200_000);
    expect(waiting("ordomq_archive_bytes", { location: "bucket" })).to.deep.equal([0]);
    expect(waiting("ordomq_archive_pending_uploads")[0]).to.be.above(0);
    expect(waiting("ordomq_archive_pending_upload_bytes")).to.deep.equal([bytes]);

    cluster.bucket.faults.delete(outage);
    await cluster.pass(30_000);
    let reads = 0;
    const counting = { kind: "hang", only: ({ operation }) => operation === "get" && ++reads > 0 };
    cluster.bucket.faults.add(counting);
    const [uploaded, [row], [queue]] = [await scrape(cluster), await progress(), await status()];
    expect(reads).to.equal(0);
    expect(row).to.include({ lagIsExact: false, backlogBytes: queue.bytes, backlogBytesAreExact: true });
    expect(uploaded("ordomq_backlog_disk_bytes")).to.deep.equal([queue.bytes - queue.archivedBytes]);
    expect(uploaded("ordomq_archive_pending_uploads")).to.deep.equal([0]);
    expect(uploaded("ordomq_archive_bytes", { location: "disk" })[0]).to.be.within(1, bytes / 10);
    expect(uploaded("ordomq_archive_bytes", { location: "bucket" })).to.deep.equal([
      sum(
        cluster.bucket.archiveUrls.map((url) => cluster.bucket.objects.get(url)),
        "length",
      ),
    ]);

    cluster.bucket.faults.delete(counting);
    cluster.bucket.objects.delete([...cluster.bucket.objects.keys()].find((url) => url.endsWith(".data")));
    await failOver();
    await cluster.pass(2000);
    expect((await scrape(cluster))("ordomq_archive_lost_objects")).to.deep.equal([1]);
  });
});

describe("the count of losses", () => {
  it("has what expired unacknowledged, starts at 0, and is the same after a failover", async () => {
    const { cluster, fill, subscribe, admin, failOver } = await start({ cleanResourceInterval: 500 });
    const missed = async () => (await scrape(cluster))("ordomq_missed_messages_total", { group: "billing" });
    await subscribe("billing");
    await fill(5);
    expect(await missed()).to.deep.equal([0]);
    await admin("updateTopic", { topic: "orders", retentionMs: 1000, expireUnacknowledged: true });
    await cluster.pass(5000);
    expect(await missed()).to.deep.equal([5]);
    await failOver();
    expect(await missed()).to.deep.equal([5]);
    expect((await scrape(cluster))("ordomq_forcibly_deleted_messages_total")).to.deep.equal([0]);
  });

  it("has the messages and the dead letters that were deleted by force", async () => {
    const { cluster, fill, crowd, deadLetterAll, status, failOver } = await start({
      cleanFileForciblyEnable: true,
      cleanResourceInterval: 500,
    });
    await fill(3);
    await deadLetterAll("billing", 3);
    await fill(20);
    crowd(88);
    await cluster.pass(10_000);
    crowd(10);
    await failOver();
    const deleted = async (topic) => (await scrape(cluster))("ordomq_forcibly_deleted_messages_total", { topic })[0];
    expect(await deleted("%DLQ%billing")).to.equal(3);
    expect(await deleted("orders"))
      .to.equal((await status())[0].minOffset)
      .and.be.above(3);
  });

  it("adds up the topics that a scrape has no room for", async () => {
    const { cluster } = await start({});
    const { topics } = (await cluster.leader()).broker.leaderServices.leadership.state;
    for (const i of range(0, MAX_LISTED + 5)) topics.ensureLocal(`topic-${i}`, i).forciblyDeleted = 2;
    const values = await scrape(cluster);
    expect(values("ordomq_forcibly_deleted_messages_total", { topic: undefined })).to.deep.equal([10]);
  });
});
