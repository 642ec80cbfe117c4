/** Backs up a broker group that has archives, updates the backup, and restores it, in virtual time. */
import {
  checkStore,
  copyBackup,
  forceNewCluster,
  openForRecovery,
  requireWholeBackup,
  storeOptionsOf,
  summarizeStore,
} from "@ordomq/broker";
import { CommitLog } from "@ordomq/commitlog";
import { expect } from "chai";
import { archivedOrders, backupOn, copyOf, filesOf, flipByte } from "../support/archived-backups.js";
import { failureOf, seededRandom } from "../support/basics.js";
import { recoverOn } from "../support/recovery.js";

const BUCKET = { archiveBucket: "s3://history/ordo" };

async function expectWhole(location) {
  const checked = await checkStore(location);
  expect([...checked.findings, ...checked.archives.findings]).to.deep.equal([]);
  return checked;
}

/** Does what `ordo store restore` does on the first node, and ends the others. */
async function restore(cluster, location) {
  const [node] = cluster.nodes;
  for (const each of cluster.nodes) each.kill();
  node.wipe();
  node.process = cluster.spawn(node.name);
  const { config } = node;
  const backup = await requireWholeBackup(location, "shop");
  const options = { ...storeOptionsOf(config), disk: node.disk, newStoreId: "restored" };
  const { store } = await cluster.run(copyBackup(backup, options));
  const nowMs = node.process.environment.clock.wallNow();
  await cluster.run(forceNewCluster(store, { ...config, groupId: "reborn", nowMs }));
  await cluster.run(store.close());
  node.kill();
  await cluster.startNodes([node]);
  await cluster.leader([node]);
  await cluster.pass(5000);
  return node;
}

describe("a backup of a broker group with archives", () => {
  it("restores every message, and a new member then gets the archives", async () => {
    const { cluster, fill, backUp, sent, readBack } = await archivedOrders();
    await fill();
    const backup = backupOn();
    const result = await backUp(backup);
    const { archives } = await expectWhole(backup);
    expect(result.archives).to.be.above(0).and.to.equal(archives.manifests.length);

    const restored = await restore(cluster, backup);
    expect(await readBack()).to.deep.equal(sent);
    const joiner = await cluster.addMember("n7");
    await cluster.startNodes([joiner]);
    const archivesOn = (node) => filesOf(node.location, /\.(index|data)$/).toSorted();
    await cluster.until("it has the archives", () => archivesOn(joiner).join() === archivesOn(restored).join());
    expect(archivesOn(joiner)).not.to.deep.equal([]);
  });

  it("is refused to a caller that would copy only the log", async () => {
    const { cluster, fill, admin } = await archivedOrders();
    const copyLog = async () => {
      const entries = [];
      for await (const page of (await cluster.client.admin.readLog()).pages) entries.push(...page.entries);
      return entries;
    };
    expect(await cluster.run(copyLog())).to.have.length((await admin("raftStatus"))[0].commitIndex);
    await fill();
    const error = await cluster.run(failureOf(copyLog()));
    expect(error.code).to.equal("UNSUPPORTED_VERSION");
    expect(error.message).to.contain("has archives");
  });

  it("has the data files that are in the bucket, unless it is told to leave them out", async () => {
    const { cluster, fill, backUp, sent, readBack } = await archivedOrders(BUCKET);
    await fill();
    await cluster.until("all is uploaded", () => cluster.nodes.every((n) => filesOf(n.location, /data$/).length === 0));
    expect((await expectWhole(cluster.nodes[0].location)).archives.onlyInBucket).not.to.deep.equal([]);
    const [whole, thin] = [backupOn(), backupOn()];
    const { bytes } = await backUp(whole);
    const result = await backUp(thin, { withoutBucketData: true });
    expect(result.bucketBytes).to.be.above(100_000);
    expect(result.bytes + result.bucketBytes).to.equal(bytes);
    expect(filesOf(thin, /data$/)).to.deep.equal([]);
    await expectWhole(thin);

    const lacking = copyOf(whole);
    lacking.disk.lose(filesOf(whole, /data$/)[0]);
    expect((await failureOf(requireWholeBackup(lacking, "shop"))).message).to.contain(".data is missing");
    await restore(cluster, thin);
    expect(await readBack()).to.deep.equal(sent);
    cluster.nodes[0].kill();
    cluster.bucket.objects.clear();
    await restore(cluster, whole);
    expect(await readBack()).to.deep.equal(sent);
  });

  it("leaves out no data file that is only said to be in the folder of an earlier broker group", async () => {
    const { cluster, fill, backUp, sent, readBack } = await archivedOrders(BUCKET, 1, 1);
    await fill();
    const [node] = cluster.nodes;
    await cluster.until("all is uploaded", () => filesOf(node.location, /data$/).length === 0);
    const [whole, thin] = [backupOn(), backupOn()];
    await backUp(whole);
    cluster.bucket.objects.clear();
    node.settings.archiveBucket = "";
    await restore(cluster, whole);
    expect(await backUp(thin, { withoutBucketData: true })).to.include({ bucketBytes: 0 });
    const lacking = copyOf(thin);
    lacking.disk.lose(filesOf(thin, /data$/)[0]);
    expect((await failureOf(requireWholeBackup(lacking, "shop"))).message).to.contain(".data is missing");
    await restore(cluster, thin);
    expect(await readBack()).to.deep.equal(sent);
  });

  it("is restored to a store that no node opens before it is whole", async () => {
    const { cluster, fill, backUp } = await archivedOrders({}, 1, 1);
    await fill();
    const source = backupOn();
    const { lastIndex } = await backUp(source);
    const backup = await requireWholeBackup(source, "shop");
    const [{ config }] = cluster.nodes;
    const random = seededRandom(5);
    const ends = new Set();
    for (let [operations, finished] = [0, false]; !finished; operations++) {
      const { disk } = backupOn();
      const options = { ...storeOptionsOf(config), disk, newStoreId: "restored" };
      disk.dieAfter = operations;
      const restoring = copyBackup(backup, options).then(({ store }) =>
        forceNewCluster(store, { ...config, groupId: "reborn", nowMs: 2 }),
      );
      finished = await Promise.race([restoring.then(() => true), disk.death()]);
      disk.powerCut(random);
      const store = await CommitLog.open(options).catch((error) => void expect(error.code).to.equal("STORE_FOREIGN"));
      ends.add(store?.lastIndex);
    }
    // The last three entries begin the new broker group, and give its messages higher positions.
    expect([...ends]).to.deep.equal([0, undefined, lastIndex + 3]);
  });

  it("is not recovered in place, which would append to a segment that other backups may share", async () => {
    const { cluster, send, backUp } = await archivedOrders({}, 1, 1);
    await send(1);
    const backup = backupOn();
    await backUp(backup);
    const options = { ...storeOptionsOf(cluster.nodes[0].config), ...backup, newStoreId: "unused" };
    for (const step of [summarizeStore, openForRecovery])
      expect((await failureOf(step(options))).message).to.contain("holds a backup; use `ordo store restore`");
  });

  it("takes another member's copy of a file that is damaged on the leader, and fails if no copy is intact", async () => {
    const { cluster, fill, backUp } = await archivedOrders();
    await fill();
    const leader = await cluster.leader();
    const [path] = filesOf(leader.location, /data$/);
    const [other, last] = cluster.others(leader);
    for (const node of [leader, other]) flipByte(node.disk, path);
    const backup = backupOn();
    await backUp(backup);
    await expectWhole(backup);
    flipByte(last.disk, path);
    expect((await failureOf(backUp(backupOn()))).message).to.contain("has no intact copy of");
  });

  for (const call of ["readLog", "readArchive"]) {
    it(`ends whole if retention trims and merges between two calls of ${call}`, async () => {
      const { cluster, fill, fillFromTask, restartFromTask, backUp, sent, readBack } = await archivedOrders();
      await fill();
      const backup = backupOn();
      const codes = [];
      let calls = 0;
      const through = (source) => ({
        ...source,
        async [call](request) {
          if (request.fromIndex !== 0 && ++calls === 1) await fillFromTask(10).then(restartFromTask);
          return source[call](request).catch((error) => (codes.push(error.code), Promise.reject(error)));
        },
      });
      await backUp(backup, {}, through);
      expect(codes).to.include("MESSAGES_EXPIRED");
      const { archives } = await expectWhole(backup);
      expect(filesOf(backup, /archive\//)).to.have.length(archives.intactFiles.length);
      await restore(cluster, backup);
      expect(await readBack()).to.deep.equal(sent);
    });
  }

  it("gives up after a number of rounds that retention has all overtaken, and leaves the earlier backup", async () => {
    const { fill, backUp } = await archivedOrders();
    await fill();
    const backup = backupOn();
    const { lastIndex } = await backUp(backup);
    await fill();
    const gone = (source) => ({ ...source, readArchive: (request) => source.readArchive({ ...request, topic: "no" }) });
    expect((await failureOf(backUp(backup, {}, gone))).message).to.contain("in each of 20 rounds");
    expect((await expectWhole(backup)).validThrough).to.equal(lastIndex);
  });
});

describe("a second backup into the same directory", () => {
  it("copies only what is new, and drops what retention has dropped", async () => {
    const { cluster, fill, send, backUp, admin, sent, readBack } = await archivedOrders();
    await fill();
    const backup = backupOn();
    const first = await backUp(backup);
    expect((await backUp(backup)).copied).to.deep.equal({ entries: 0, archiveFiles: 0, bytes: 0 });
    await send(1);
    const second = await backUp(backup);
    expect(second.copied).to.include({ entries: second.lastIndex - first.lastIndex, archiveFiles: 0 });
    expect(second.copied.bytes).to.be.within(10_000, 12_000);
    await fill();
    const third = await backUp(backup);
    expect(third.copied.bytes).to.be.below(third.bytes - 100_000);
    const [kept, all] = [copyOf(backup), [...sent]];

    await admin("updateTopic", { topic: "orders", retentionMs: 1000 });
    await cluster.pass(60_000);
    expect(await backUp(backup)).to.include({ archives: 0 });
    await expectWhole(backup);
    const stored = [...backup.disk.names.values()].reduce((sum, { content }) => sum + content.length, 0);
    expect(stored).to.be.below(third.bytes / 2);
    await restore(cluster, kept);
    expect(await readBack()).to.deep.equal(all);
  });

  it("fetches again the files that are damaged or lost", async () => {
    const { fill, send, backUp } = await archivedOrders();
    await fill();
    const backup = backupOn();
    for (let i = 0; i < 3; i++) await send(1).then(() => backUp(backup));
    for (const path of filesOf(backup, /./).filter((name) => !name.endsWith("vote"))) {
      for (const harm of [flipByte, (disk) => disk.lose(path)]) {
        const damaged = copyOf(backup);
        harm(damaged.disk, path);
        const { findings, archives } = await checkStore(damaged);
        // A backup of release 0.1.0 has no record.
        if (harm === flipByte || !path.endsWith(".backup"))
          expect([...findings, ...archives.findings], path).not.to.deep.equal([]);
        const { copied } = await backUp(damaged);
        // Without its successor, a segment is not known to be whole.
        const segments = filesOf(backup, /\.log$/).toSorted();
        const fetched = [path, ...(harm === flipByte ? [] : segments.filter((_, i) => segments[i + 1] === path))];
        const sizes = fetched.map((each) => backup.disk.names.get(each).content.length);
        expect(copied.bytes, path).to.be.at.most(sizes[0] + (sizes[1] ?? 0));
        await expectWhole(damaged);
      }
    }
  });

  for (const [change, rounds] of [
    ["new entries", 0],
    ["a log that retention has replaced", 1],
  ] as const) {
    it(`leaves one backup whole at any kill, power cut or full disk, with ${change}`, async () => {
      const { fill, send, backUp } = await archivedOrders();
      await fill();
      const earlier = backupOn();
      const { lastIndex } = await backUp(earlier);
      await (rounds === 0 ? send(2) : fill());
      const newer = (await backUp(copyOf(earlier))).lastIndex;
      const random = seededRandom(7);
      const ends = new Set();
      const expectEither = async (backup) => {
        ends.add((await expectWhole(backup)).validThrough);
        await requireWholeBackup(backup, "shop");
        await backUp(backup);
        expect((await expectWhole(backup)).validThrough).to.equal(newer);
        expect(filesOf(backup, /(log|data|index)\.tmp$/)).to.deep.equal([]);
      };
      for (let [operations, finished] = [0, false]; !finished; operations++) {
        const backup = copyOf(earlier);
        backup.disk.dieAfter = operations;
        finished = await backUp(backup, { until: backup.disk.death() }).then((result) => result !== undefined);
        if (operations % 3 === 0) backup.disk.kill();
        else backup.disk.powerCut(random);
        await expectEither(backup);
      }
      for (let [freeBytes, finished] = [0, false]; !finished; freeBytes = 2 * freeBytes + 100) {
        const backup = copyOf(earlier);
        backup.disk.freeBytes = freeBytes;
        finished = await backUp(backup).then(Boolean, (error) => (expect(error.message).to.contain("ENOSPC"), false));
        backup.disk.freeBytes = Infinity;
        await expectEither(backup);
      }
      expect([...ends]).to.deep.equal([lastIndex, newer]);
    });
  }

  it("finishes a first backup that was cut short at any point", async () => {
    const { fill, backUp } = await archivedOrders();
    await fill();
    const random = seededRandom(3);
    for (let [operations, finished] = [0, false]; !finished; operations++) {
      const backup = backupOn();
      backup.disk.dieAfter = operations;
      finished = (await backUp(backup, { until: backup.disk.death() })) !== undefined;
      backup.disk.powerCut(random);
      const accepted = await requireWholeBackup(backup, "shop").catch(() => null);
      const { lastIndex, copied } = await backUp(backup);
      if (accepted !== null) expect([accepted.validThrough, copied.bytes]).to.deep.equal([lastIndex, 0]);
      await expectWhole(backup);
    }
  });

  it("builds on a backup without a record only if its log matches", async () => {
    const { cluster, fill, restartFromTask, send, backUp } = await archivedOrders();
    const backup = backupOn();
    await send(2);
    const first = await backUp(backup);
    backup.disk.lose("/backup/ordo.backup");
    const stale = copyOf(backup);
    const stranger = await archivedOrders({}, 2);
    await stranger.send(4);
    expect((await failureOf(stranger.backUp(backup))).message).to.contain("differs from the leader's");
    await send(1);
    const { lastIndex, copied } = await backUp(backup);
    expect(copied.entries).to.equal(lastIndex - first.lastIndex);
    await fill();
    await cluster.run(restartFromTask());
    expect((await failureOf(backUp(stale))).message).to.contain("cannot be shown to match");
  });

  it("refuses a node's store, and a backup of another broker group or history, and changes none", async () => {
    const { cluster, send, backUp } = await archivedOrders();
    await send(2);
    const backup = backupOn();
    await backUp(backup);
    const expectRefusal = async (location, words, options = {}) => {
      const before = location.disk.contents();
      expect((await failureOf(backUp(location, options))).message).to.contain(words);
      expect(location.disk.contents()).to.deep.equal(before);
    };
    const [node] = cluster.nodes;
    await expectRefusal(copyOf(node.location), "holds the store of node n0 of broker group shop");
    await expectRefusal({ ...copyOf(node.location), rootDirectory: "/store/commitlog", logDirectory: "/x" }, "a log");
    await cluster.startGroup("depot", 1);
    await expectRefusal(backup, "a backup of broker group shop, not of depot", { brokerName: "depot" });
    for (const each of cluster.nodes) each.kill();
    await recoverOn(cluster, node, "n0", `${node.name}:40911`);
    await cluster.startNodes([node]);
    await cluster.pass(5000);
    await expectRefusal(backup, "has been restored, recovered or created anew");
  });

  it("refuses what is left of a store whose owner is unknown", async () => {
    const [stranger, { send, backUp }] = [await archivedOrders({}, 2, 1), await archivedOrders({}, 1, 1)];
    await stranger.fill();
    await send(30);
    const foreign = backupOn();
    await stranger.backUp(foreign);
    for (const kept of [/ordo\.start$/, /ordo\.vote$/, /archive\//]) {
      const rest = copyOf(foreign);
      for (const path of filesOf(rest, /./)) if (!kept.test(path)) rest.disk.lose(path);
      expect((await failureOf(backUp(rest))).message, `${kept}`).to.contain("not known to be a backup");
    }
  });

  it("refuses to go on from a log that a single node has lost to an old copy of its store", async () => {
    const { cluster, send, backUp } = await archivedOrders({}, 1, 1);
    const [node] = cluster.nodes;
    const old = copyOf(node.location);
    await send(2);
    const backup = backupOn();
    await backUp(backup);
    node.kill();
    node.wipe();
    node.disk.names = old.disk.names;
    await cluster.startNodes([node]);
    await cluster.pass(5000);
    expect((await failureOf(backUp(backup))).message).to.contain("the leader's log at entry");
    await send(4, cluster.client.producer());
    expect((await failureOf(backUp(backup))).message).to.contain("differs from the leader's");
  });
});

describe("a forced recovery that is cut short", () => {
  it("leaves the old store, the new one, or one that only another recovery opens", async () => {
    const { cluster, send } = await archivedOrders({}, 1, 1);
    await send(1);
    const [node] = cluster.nodes;
    node.kill();
    const { config } = node;
    const { lastIndex } = await summarizeStore(node.location);
    const recover = async (options) =>
      forceNewCluster(await openForRecovery(options), { ...config, groupId: "reborn", nowMs: 2 });
    const random = seededRandom(9);
    const outcomes = new Set();
    for (let [operations, finished] = [0, false]; !finished; operations++) {
      const options = { ...storeOptionsOf(config), ...copyOf(node.location), newStoreId: "unused" };
      options.disk.dieAfter = operations;
      finished = await Promise.race([recover(options).then(() => true), options.disk.death()]);
      options.disk.powerCut(random);
      const store = await CommitLog.open(options).catch((error) => void expect(error.code).to.equal("STORE_FOREIGN"));
      const isReborn = store?.identity.clusterIdentity.groupId === "reborn";
      outcomes.add(store ? `${isReborn ? "new" : "old"} +${store.lastIndex - lastIndex}` : "refused");
      if (store === undefined) await recover(options).then(() => CommitLog.open(options));
    }
    expect([...outcomes]).to.deep.equal(["old +0", "refused", "new +3"]);
  });
});
