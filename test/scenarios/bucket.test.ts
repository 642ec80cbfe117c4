/** Tests archives in a bucket, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { offsets, range, setUp } from "../support/orders.js";
import { recoverOn } from "../support/recovery.js";

const SETTINGS = {
  archiveBucket: "s3://history/prod",
  fileReservedTime: (5 / 3600).toFixed(6),
  deleteWhen: "*",
  cleanResourceInterval: 500,
  archiveDeleteDelay: 2000,
};
const bodyOf = (offset, bytes = 10_000) => Buffer.alloc(bytes, `${offset},`);
const nameOf = (path) => path.split("/").at(-1);
const filesOn = (node, ending) =>
  [...node.disk.names.keys()].filter((path) => path.includes("/archive/") && path.endsWith(ending)).map(nameOf);
const archivesOn = (node) => node.broker.reader.state.topics.all().flatMap(({ archives }) => archives);
const objectsOf = (archives) =>
  archives.flatMap(({ uploadedTo, name }) =>
    uploadedTo ? ["index", "data"].map((e) => `${uploadedTo}/${name}.${e}`) : [],
  );

/** The topic keeps its messages for ever. `fill` sends 10 kB a message, of which about six make a segment. */
async function withBucket(settings = {}) {
  const context = await setUp(1, { ...SETTINGS, ...settings });
  const { cluster, send, admin } = context;
  await admin("updateTopic", { topic: "orders", retentionMs: "forever" });
  let sent = 0;
  const fill = async (count, bytes?) => {
    for (const _ of range(0, count)) await send(1, () => ({ body: bodyOf(sent++, bytes) }));
  };
  const archives = async () => archivesOn(await cluster.leader());
  const running = () => cluster.nodes.filter((node) => node.running);
  /** Like `cluster.until`, for a condition that is too costly to check after every event. */
  const soon = async (what, condition) => {
    for (const endMs = cluster.nowMs + 200_000; !condition(); await cluster.pass(250))
      if (cluster.nowMs > endMs) throw new Error(`gave up waiting until ${what}`);
  };
  /** Waits until the old segments have left the log. */
  const archived = async () => {
    await cluster.pass(8000);
    expect(await archives()).not.to.have.length(0);
  };
  /** Waits until the folder has the archives and nothing else, and the disks have only their indexes. */
  const offloaded = async (folder = "s3://") => {
    await archived();
    const leader = await cluster.leader();
    const stored = () => cluster.bucket.archiveUrls.filter((url) => url.startsWith(folder)).toSorted();
    await soon("the bucket has just the archives", () => {
      const all = archivesOn(leader);
      return stored().length === 2 * all.length && `${stored()}` === `${objectsOf(all).toSorted()}`;
    });
    await soon("the disks have just the indexes", () =>
      running().every((node) => filesOn(node, "").length === archivesOn(leader).length),
    );
    for (const node of running()) expect(filesOn(node, ".data")).to.deep.equal([]);
  };
  const expectWhole = async (count = sent, bytes?) => {
    const messages = await cluster.readAll();
    expect(offsets(messages)).to.deep.equal(range(0, count));
    expect(messages.filter(({ offset, body }) => !body.equals(bodyOf(offset, bytes)))).to.deep.equal([]);
  };
  const strike = (fault) => {
    cluster.bucket.faults.add(fault);
    return () => cluster.bucket.faults.delete(fault);
  };
  const readFirst = () => admin("readMessages", { topic: "orders", queueId: 0, offset: 0 });
  return { ...context, bucket: cluster.bucket, fill, archives, archived, offloaded, expectWhole, strike, readFirst };
}

describe("archives in a bucket", () => {
  it("leave the disks, and every later leader reads them", async () => {
    const { cluster, bucket, fill, offloaded, expectWhole, failOver } = await withBucket();
    await fill(30);
    await offloaded();
    for (const url of bucket.archiveUrls) expect(url).to.match(/^s3:\/\/history\/prod\/shop\/\w+\/\d+-\d+\/[^/]+$/);
    await failOver();
    await expectWhole();
    for (const node of cluster.nodes) node.powerCut();
    await cluster.startNodes(cluster.nodes);
    await expectWhole();
  });

  it("stay on every disk until the upload is read back and its record is committed", async () => {
    const { cluster, bucket, fill, archives, archived, offloaded, expectWhole, strike } = await withBucket();
    const expectOnDisks = async () => {
      for (const node of cluster.nodes)
        expect(filesOn(node, ".data")).to.have.members(archivesOn(node).map(({ name }) => `${name}.data`));
    };
    const isData = ({ operation, url }) => operation === "get" && url.endsWith(".data");
    const mend = strike({ kind: "down", only: isData });
    await fill(30);
    await archived();
    expect(bucket.archiveUrls.some((url) => url.endsWith(".data"))).to.equal(true);
    await expectOnDisks();

    // The leader verifies an upload, but can no longer commit.
    const leader = await cluster.leader();
    const mendOthers = strike({ kind: "down", only: ({ caller }) => caller !== leader.name });
    let verified = 0;
    strike({ kind: "slow", ms: 0, only: (call) => isData(call) && ++verified === 1 && cluster.isolate(leader) });
    mend();
    await cluster.pass(5000);
    expect(verified).to.equal(1);
    expect(objectsOf(await archives())).to.deep.equal([]);
    await expectOnDisks();
    cluster.heal();
    mendOthers();
    await offloaded();
    await expectWhole();
  });

  const FAULTS = {
    "is down": [{ kind: "down" }, /connection was refused/],
    hangs: [{ kind: "hang" }, /no reply/],
    "returns wrong bytes": [{ kind: "wrongReads" }, /checksum|cut short/],
    "stores wrong bytes": [{ kind: "wrongPuts" }, /checksum|cut short/],
    "carries out calls that have failed": [{ kind: "lateEffect", ms: 3000 }, /connection was reset/],
  };
  for (const [what, [fault, cause]] of Object.entries(FAULTS)) {
    it(`lose nothing and hold up no send while the store ${what}`, async () => {
      const { cluster, fill, archives, archived, offloaded, expectWhole, strike } = await withBucket();
      const mend = strike(fault);
      const leader = await cluster.leader();
      for (const _ of range(0, 3)) {
        const startMs = cluster.nowMs;
        await fill(10);
        expect(cluster.nowMs - startMs).to.be.below(500);
        await archived();
      }
      expect(objectsOf(await archives())).to.deep.equal([]);
      expect(leader.logged(/archives are not uploaded/)).to.have.length(1);
      expect(leader.logged(/archives are not uploaded/)[0]).to.match(cause);
      await expectWhole();
      mend();
      await offloaded();
      await expectWhole();
      expect(await cluster.leader()).to.equal(leader);
    });
  }

  it("reach a slow store, and are read from it", async () => {
    const { cluster, fill, offloaded, strike, join } = await withBucket();
    strike({ kind: "slow", ms: 3000 });
    await fill(20);
    await offloaded();
    const { got } = await join("a");
    await cluster.until("it has them all", () => got.length === 20);
    expect(offsets(got)).to.deep.equal(range(0, 20));
  });

  it("are read back in few requests, in which a wrong byte is still found", async () => {
    const { bucket, fill, archives, archived, offloaded, expectWhole, strike } = await withBucket({
      mappedFileSizeCommitLog: 16 * 2 ** 20,
    });
    const mend = strike({ kind: "wrongPuts", only: ({ url }) => url.endsWith(".data") });
    await fill(18, 1_000_000);
    await archived();
    const [archive, ...others] = await archives();
    expect([archive.uploadedTo, others]).to.deep.equal(["", []]);
    expect(archive.dataBytes).to.be.above(14 * 2 ** 20);
    const reads = new Map();
    strike({
      kind: "slow",
      ms: 0,
      only: ({ operation, url }) => operation === "get" && reads.set(url, (reads.get(url) ?? 0) + 1),
    });
    mend();
    await offloaded();
    expect(bucket.archiveUrls.map((url) => reads.get(url)).toSorted()[1]).to.be.within(2, 5);
    await expectWhole(18, 1_000_000);
  });

  for (const kind of ["down", "hang", "wrongReads"]) {
    it(`give readers a clear error, and the right messages afterwards, with the fault "${kind}"`, async () => {
      const { cluster, fill, offloaded, strike, join, readFirst } = await withBucket();
      await fill(30);
      await offloaded();
      const leader = await cluster.leader();
      const mend = strike({ kind });
      // The first reader of a store that hangs reaches its own deadline before the broker's call times out.
      if (kind === "hang") await failureOf(readFirst()).then(() => cluster.pass(1000));
      const error = await failureOf(readFirst());
      expect(error.message).to.match(/an archive of shop cannot be read: on the bucket, /);
      const { got } = await join("a");
      await fill(2);
      await cluster.pass(15_000);
      expect(got).to.deep.equal([]);
      mend();
      await cluster.until("it has them all", () => got.length === 32);
      expect(got.map(({ body }) => body)).to.deep.equal(range(0, 32).map((offset) => bodyOf(offset)));
      expect(await cluster.leader()).to.equal(leader);
    });
  }

  describe("with small disks", () => {
    const DISK_BYTES = 1_500_000;
    async function withSmallDisks() {
      const context = await withBucket({ fileReservedTime: 72 });
      for (const node of context.cluster.nodes) node.disk.freeBytes = DISK_BYTES;
      const fillSlowly = async (count) => {
        for (const _ of range(0, count)) await context.fill(1).then(() => context.cluster.pass(250));
      };
      return { ...context, fillSlowly };
    }

    it("take a young history of twice a disk's size, while sends go on", async () => {
      const { fillSlowly, expectWhole } = await withSmallDisks();
      await fillSlowly((2 * DISK_BYTES) / 10_000);
      await expectWhole();
    });

    it("refuse sends once the store is down and the disks are full, and take them again when it is back", async () => {
      const { cluster, fillSlowly, strike, send } = await withSmallDisks();
      const mend = strike({ kind: "down" });
      expect((await failureOf(fillSlowly(200))).code).to.equal("DISK_FULL");
      const before = await cluster.readAll();
      expect(before).to.have.length.above(100);
      mend();
      await cluster.pass(40_000);
      expect((await send(1))[0].offset).to.equal(before.length);
      expect((await cluster.readAll()).slice(0, -1).map(({ body }) => body)).to.deep.equal(
        range(0, before.length).map((offset) => bodyOf(offset)),
      );
    });
  });

  it("lose the objects that a deposed leader has left, even one that arrives late", async () => {
    const { cluster, bucket, fill, offloaded, expectWhole, strike } = await withBucket();
    const leader = await cluster.leader();
    let isPutting = false;
    strike({
      kind: "lateEffect",
      ms: 30_000,
      only: ({ caller, url }) => caller === leader.name && url.endsWith(".index") && (isPutting = true),
    });
    await fill(30);
    await cluster.until("it has begun an upload", () => isPutting);
    leader.kill();
    const [orphan] = bucket.archiveUrls;
    await offloaded();
    expect(bucket.objects.has(orphan)).to.equal(false);
    const late = orphan.replace(".data", ".index");
    await cluster.until("the late put arrives", () => bucket.objects.has(late));
    await cluster.pass(200_000);
    expect(bucket.objects.has(late)).to.equal(false);
    await expectWhole();
  });

  it("are safe from a late put when a node leads twice in one term", async () => {
    const { cluster, bucket, fill, offloaded, expectWhole, strike, admin } = await withBucket();
    const leader = await cluster.leader();
    const { term } = leader.status;
    let isPutting = false;
    const only = ({ url }) => url.endsWith(".data") && (isPutting = true);
    const faults = [strike({ kind: "wrongPuts", only }), strike({ kind: "lateEffect", ms: 60_000, only })];
    await fill(10);
    await cluster.until("it has begun an upload", () => isPutting);
    for (const mend of faults) mend();
    const leaderships = () =>
      leader.logged(/serving as leader/).filter((line) => JSON.parse(line).term === term).length;
    strike({ kind: "down", only: () => leaderships() === 1 });
    // A transfer of leadership that fails ends the leadership, but not the term.
    const [target] = cluster.others(leader);
    target.process.freeze();
    await failureOf(admin("transferLeader", { nodeId: target.config.nodeId }));
    target.kill();
    await offloaded();
    expect(leaderships()).to.be.above(1);
    const verified = bucket.archiveUrls.map((url) => [url, bucket.objects.get(url)]);
    await cluster.pass(60_000);
    for (const [url, object] of verified) expect(bucket.objects.get(url)).to.equal(object);
    await expectWhole();
  });

  it("are safe from a deposed leader whose listing shows its successor's uploads", async () => {
    const { cluster, bucket, fill, offloaded, expectWhole, strike } = await withBucket({ cleanResourceInterval: 50 });
    await fill(30);
    await offloaded();
    const leader = await cluster.leader();
    let isListing = false;
    const isSweep = ({ operation, url }) => operation === "list" && !url.endsWith("/claims/");
    strike({
      kind: "slow",
      ms: 9000,
      only: (call) => call.caller === leader.name && isSweep(call) && (isListing = true),
    });
    await cluster.until("it lists", () => isListing);
    leader.process.freeze();
    cluster.isolate(leader);
    await cluster.leader(cluster.others(leader));
    const before = bucket.archiveUrls;
    await fill(10);
    await cluster.pass(8000);
    expect(before).not.to.include.members(bucket.archiveUrls);
    leader.process.thaw();
    await cluster.pass(3000);
    cluster.heal();
    await offloaded();
    expect(cluster.nodes.flatMap((node) => node.logged(/has lost objects/))).to.deep.equal([]);
    await expectWhole();
  });

  it("leave the bucket when they are merged, when they expire, and when their topic is deleted", async () => {
    const { cluster, bucket, fill, archives, offloaded, expectWhole, admin } = await withBucket();
    const foreign = ["s3://history/prod/shop/other/1-1/1-1-a.data", "s3://history/prod/notes.txt"];
    const seen = new Set();
    await fill(7);
    for (const _ of range(0, 10)) {
      await fill(7);
      await offloaded();
      for (const { name } of await archives()) seen.add(name);
    }
    expect((await archives()).length).to.be.below(seen.size - 4);
    await expectWhole();
    for (const url of foreign) bucket.objects.set(url, Buffer.from("not ours"));
    const expectEmptied = async () => {
      await cluster.pass(10_000);
      expect(bucket.archiveUrls).to.have.members(foreign);
    };
    await admin("updateTopic", { topic: "orders", retentionMs: 1000 });
    await expectEmptied();

    await admin("updateTopic", { topic: "orders", retentionMs: "forever" });
    await fill(20);
    await cluster.pass(20_000);
    expect(bucket.archiveUrls.length).to.be.above(foreign.length);
    await admin("deleteTopic", { topic: "orders" });
    await expectEmptied();
  });

  it("are reported when the bucket loses one, and are read again once it is restored", async () => {
    const { cluster, bucket, fill, offloaded, expectWhole, readFirst } = await withBucket({
      cleanResourceInterval: 50,
    });
    await fill(10);
    await offloaded();
    const leader = await cluster.leader();
    const [url, object] = [...bucket.objects].find(([each]) => each.endsWith(".data"));
    bucket.objects.delete(url);
    expect((await failureOf(readFirst())).message).to.contain(`${nameOf(url)} is missing`);
    await cluster.until("it is logged", () => leader.logged(/has lost objects/).length > 0);
    expect(leader.logged(/has lost objects/)[0]).to.contain(url);
    bucket.objects.set(url, object);
    await expectWhole();
  });

  it("let a wiped node come back with the indexes alone, while the store is down, and lead", async () => {
    const { cluster, fill, offloaded, expectWhole, strike, admin } = await withBucket();
    await fill(30);
    await offloaded();
    const mend = strike({ kind: "down" });
    const [node] = cluster.others(await cluster.leader());
    node.kill();
    node.wipe();
    await cluster.startNodes([node]);
    await offloaded();
    await admin("transferLeader", { nodeId: node.config.nodeId });
    expect(await cluster.leader()).to.equal(node);
    mend();
    await expectWhole();
  });

  it("are known to a member that is added", async () => {
    const { cluster } = await withBucket({ archiveEndpoint: "http://127.0.0.1:1", archiveRegion: "eu-west-1" });
    const { config } = await cluster.addMember("n3");
    expect(config.archiveBucket).to.deep.equal({
      url: "s3://history/prod",
      endpoint: "http://127.0.0.1:1",
      region: "eu-west-1",
    });
  });

  it("are copied by a recovered broker group, which never touches the original's objects", async () => {
    const { cluster, bucket, fill, offloaded, expectWhole, admin } = await withBucket();
    await fill(30);
    await offloaded();
    const [copy] = cluster.others(await cluster.leader());
    for (const node of cluster.nodes) node.kill();
    await cluster.pass(100);
    const original = new Map(bucket.objects);
    const changed = [];
    bucket.onChange = ({ url }) => changed.push(url);
    await recoverOn(cluster, copy, copy.config.nodeId, `${copy.name}:40911`);
    await cluster.startNodes([copy]);
    await cluster.leader();
    await cluster.pass(1000);
    await expectWhole();
    const folder = "s3://history/prod/shop/reborn/";
    await offloaded(folder);

    for (const url of original.keys()) bucket.objects.delete(url);
    await expectWhole();
    for (const [url, object] of original) bucket.objects.set(url, object);
    await admin("deleteTopic", { topic: "orders" });
    await cluster.pass(200_000);
    expect(changed.filter((url) => !url.startsWith(folder))).to.deep.equal([]);
    expect(new Map([...bucket.objects].filter(([url]) => !url.startsWith(`${folder}claims/`)))).to.deep.equal(original);

    // The original goes on with a name server of its own, since the old one now prefers the recovered broker group.
    copy.kill();
    cluster.nameServers.get("ns0").kill();
    cluster.startNameServer("ns0");
    await cluster.startNodes(cluster.others(copy));
    await cluster.leader();
    await cluster.pass(1000);
    await expectWhole();
  });

  it("move to another bucket when the conf names one, and stay in the old one too", async () => {
    const { cluster, bucket, fill, offloaded, expectWhole } = await withBucket();
    await fill(30);
    await offloaded();
    const old = bucket.archiveUrls;
    for (const node of cluster.nodes) {
      await cluster.run(node.stop());
      node.settings.archiveBucket = "s3://other";
      await cluster.startNodes([node]);
      await cluster.pass(2000);
    }
    await offloaded("s3://other/");
    for (const url of old) expect(bucket.objects.delete(url)).to.equal(true);
    await expectWhole();
  });

  it("cannot be read by a leader whose conf lacks the bucket, which says so, takes sends and loses nothing", async () => {
    const { cluster, fill, archived, offloaded, expectWhole, admin, readFirst } = await withBucket();
    await fill(30);
    await offloaded();
    const [node] = cluster.others(await cluster.leader());
    const restart = async (archiveBucket) => {
      await cluster.run(node.stop());
      node.settings.archiveBucket = archiveBucket;
      await cluster.startNodes([node]);
      await cluster.pass(2000);
    };
    await restart("");
    expect(node.logged(/the conf has no archiveBucket/)).not.to.have.length(0);
    await admin("transferLeader", { nodeId: node.config.nodeId });
    expect((await failureOf(readFirst())).message).to.match(/it is in s3:.*, and the conf has no archiveBucket/);
    await fill(20);
    await archived();
    await restart(SETTINGS.archiveBucket);
    await offloaded();
    await expectWhole();
  });
});
