/** Tests a plain copy of a broker group's disks that runs beside its original, with the same bucket, in virtual time. */
import { expect } from "chai";
import { archivedOrders, backupOn, copyOf } from "../support/archived-backups.js";
import { range } from "../support/orders.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const DELAY_MS = 12_000;
const SETTINGS = { archiveBucket: "s3://history/prod", archiveDeleteDelay: DELAY_MS };
const MOVED = /a copy of this broker group has used its folder/;

const movesOf = (cluster) => cluster.nodes.flatMap((node) => node.logged(MOVED)).length;
const foldersOf = (urls) => [...new Set(urls.map((url) => url.split("/")[5]))];
const numbersIn = async (cluster) => (await cluster.bodies()).map(Number);
const stop = (cluster) => cluster.nodes.forEach((node) => node.kill());

/** The copy has a network and a clock of its own, and shares only the objects. It is not started. */
async function withCopy() {
  const context = await archivedOrders(SETTINGS);
  const { cluster: original, fill, sent } = context;
  await fill();
  const inherited = original.bucket.archiveUrls;
  expect(inherited).not.to.have.length(0);
  const copy = new VirtualCluster(2);
  copy.bucket.objects = original.bucket.objects;
  copy.startNameServer("ns0");
  for (const [i, node] of copy.addGroup("shop", 3, original.nodes[0].settings).entries()) {
    Object.assign(node.settings, original.nodes[i].settings);
    node.disk.names = copyOf(original.nodes[i].location).disk.names;
  }
  const pass = async (ms) => {
    const startMs = Math.max(original.nowMs, copy.nowMs);
    for (let atMs = startMs; atMs <= startMs + ms; atMs += 500)
      for (const cluster of [original, copy]) await cluster.pass(Math.max(0, atMs - cluster.nowMs));
  };
  const start = async (cluster) => {
    await pass(0);
    await cluster.startNodes(cluster.nodes);
    await cluster.leader();
    await cluster.pass(100);
    cluster.client = await cluster.connect(`app-${cluster.nowMs}`);
  };
  const expectInheritedStay = () => expect(original.bucket.archiveUrls).to.include.members(inherited);
  return { ...context, original, copy, copied: [...sent], inherited, pass, start, expectInheritedStay };
}

describe("a plain copy of a broker group's stores", () => {
  for (const deleter of ["copy", "original"]) {
    it(`leaves the other its messages when the ${deleter} deletes the topic at once`, async () => {
      const context = await withCopy();
      const { original, copy, copied, pass, start, expectInheritedStay } = context;
      await start(copy);
      await context[deleter].admin("deleteTopic", { topic: "orders" });
      await pass(3 * DELAY_MS);
      expectInheritedStay();
      expect([movesOf(original), movesOf(copy)]).to.deep.equal([1, 1]);
      expect(await numbersIn(deleter === "copy" ? original : copy)).to.deep.equal(copied);
    });
  }

  it("and its original keep their own uploads, in new folders in which each deletes again", async () => {
    const { original, copy, copied, sent, inherited, send, backUp, pass, start } = await withCopy();
    const { bucket } = original;
    await start(copy);
    await send(14);
    const producer = copy.client.producer();
    const own = range(1000, 1014);
    for (const n of own) await copy.run(producer.send({ topic: "orders", body: `${n}`.padEnd(10_000) }));
    await pass(3 * DELAY_MS);
    const [shared] = foldersOf(inherited);
    for (const url of bucket.objects.keys()) if (url.includes(`/${shared}/`)) bucket.objects.delete(url);
    expect(foldersOf(bucket.archiveUrls)).to.have.length(2);
    expect(await numbersIn(copy)).to.deep.equal([...copied, ...own]);
    const { bucketBytes } = await backUp(backupOn(), { withoutBucketData: true });
    expect(bucketBytes).to.be.above(100_000);

    await copy.admin("deleteTopic", { topic: "orders" });
    await pass(2 * DELAY_MS);
    expect(foldersOf(bucket.archiveUrls)).to.have.length(1);
    stop(original);
    await start(original);
    expect(await numbersIn(original)).to.deep.equal(sent);
    await pass(DELAY_MS);
    expect([movesOf(original), movesOf(copy)]).to.deep.equal([1, 1]);
  });

  it("deletes nothing of an original that has made a claim since, and is down", async () => {
    const { original, copy, sent, fill, pass, start, expectInheritedStay } = await withCopy();
    await fill();
    stop(original);
    await start(copy);
    await copy.admin("deleteTopic", { topic: "orders" });
    await pass(3 * DELAY_MS);
    expectInheritedStay();
    await start(original);
    expect(await numbersIn(original)).to.deep.equal(sent);
  });

  it("keeps its messages while it is stopped, before it has copied any", async () => {
    const { original, copy, copied, pass, start } = await withCopy();
    copy.bucket.faults.add({ kind: "down", only: ({ url }) => url.endsWith(".index") });
    await start(copy);
    await pass(1000);
    stop(copy);
    copy.bucket.faults.clear();
    await original.admin("deleteTopic", { topic: "orders" });
    await pass(3 * DELAY_MS);
    await start(copy);
    expect(await numbersIn(copy)).to.deep.equal(copied);
  });

  it("does not count the time in which the store is down toward the delay", async () => {
    const { original, copy, copied, pass, start, expectInheritedStay } = await withCopy();
    const down = { kind: "down" };
    original.bucket.faults.add(down);
    await start(copy);
    await copy.admin("deleteTopic", { topic: "orders" });
    await pass(DELAY_MS / 2);
    copy.bucket.faults.add(down);
    await pass(2 * DELAY_MS);
    copy.bucket.faults.clear();
    await pass(2000);
    original.bucket.faults.clear();
    await pass(2 * DELAY_MS);
    expectInheritedStay();
    expect(await numbersIn(original)).to.deep.equal(copied);
  });

  it("is not suspected because of late puts, deposed leaders or a store that refuses puts", async () => {
    const { cluster, fill } = await archivedOrders(SETTINGS);
    const { bucket } = cluster;
    await fill();
    for (const fault of [{ kind: "lateEffect", ms: 20_000 }, { kind: "down" }]) {
      bucket.faults.add({ ...fault, only: ({ operation }) => operation === "put" });
      await cluster.pass(40_000);
      bucket.faults.clear();
    }
    // The listing ends after the successor has made a claim.
    const leader = await cluster.leader();
    let isListing = false;
    const only = ({ caller, url }) => caller === leader.name && url.endsWith("/claims/") && (isListing = true);
    bucket.faults.add({ kind: "slow", ms: 9000, only });
    await cluster.until("it lists", () => isListing);
    leader.process.freeze();
    await cluster.pass(10_000);
    leader.process.thaw();
    bucket.faults.clear();
    await cluster.pass(DELAY_MS);
    expect(await cluster.leader()).not.to.equal(leader);
    expect(movesOf(cluster)).to.equal(0);
    expect(bucket.objects.size - bucket.archiveUrls.length).to.be.within(1, 2);
  });

  it("need not exist for a deletion to wait for the delay", async () => {
    const { cluster, fill, admin } = await archivedOrders(SETTINGS);
    await fill();
    const before = cluster.bucket.archiveUrls;
    await admin("deleteTopic", { topic: "orders" });
    await cluster.pass(DELAY_MS);
    expect(cluster.bucket.archiveUrls).to.deep.equal(before).and.not.to.have.length(0);
    await cluster.pass(DELAY_MS);
    expect(cluster.bucket.archiveUrls).to.deep.equal([]);
  });
});

describe("the claims on a folder", () => {
  it("leave nothing in the new folder for an archive whose data is lost", async () => {
    const { cluster, fill } = await archivedOrders({ ...SETTINGS, archiveDeleteDelay: 600_000 });
    await fill();
    const { bucket } = cluster;
    const urls = bucket.archiveUrls;
    for (const url of urls) bucket.objects.delete(url);
    bucket.objects.set(`${urls[0].split("/").slice(0, 6).join("/")}/claims/other`, Buffer.from("x"));
    (await cluster.leader()).kill();
    await cluster.pass(10_000);
    expect([movesOf(cluster), bucket.archiveUrls]).to.deep.equal([1, []]);
  });

  it("let a new leader upload to a bucket that refuses deletions", async () => {
    const { cluster, fill } = await archivedOrders(SETTINGS);
    cluster.bucket.faults.add({ kind: "down", only: ({ operation }) => operation === "delete" });
    await fill(2);
    const before = cluster.bucket.archiveUrls.length;
    (await cluster.leader()).kill();
    await fill(3);
    expect(cluster.bucket.archiveUrls.length).to.be.above(before);
    expect((await cluster.leader()).broker.leaderServices.retention.uploader.waiting).to.deep.equal([]);
  });
});
