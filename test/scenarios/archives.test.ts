/** Tests that archived messages are as safe and as readable as those in the log, in virtual time. */
import { expect } from "chai";
import { archivePathsOf, setUpArchiving } from "../support/archives.js";
import { failureOf } from "../support/basics.js";
import { range } from "../support/orders.js";
import { numbersByKey } from "../support/resizing.js";

const topic = "orders";
const idsOf = (messages) => messages.map(({ messageId }) => messageId);
const describeAll = (messages) =>
  messages
    .map(
      ({ queueId, offset, messageId, position, storedAtMs }) =>
        `${queueId} ${offset} ${messageId} ${position} ${storedAtMs}`,
    )
    .toSorted();
const contentsOf = (node) =>
  archivePathsOf(node).map((path) => [path, node.disk.names.get(path).content.toString("hex")]);
const flipMiddleByte = (bytes) => bytes.fill(bytes[bytes.length >> 1] ^ 1, bytes.length >> 1, (bytes.length >> 1) + 1);

async function collect(iterable) {
  const all = [];
  for await (const each of iterable) all.push(each);
  return all;
}

/** 300 messages in several archives, and 30 more in the log. */
async function withHistory(settings = {}) {
  const context = await setUpArchiving({ retentionMs: "forever", settings });
  const { cluster, fill, trim } = context;
  const keyed = (n) => ({ keys: [`customer${n % 5}`] });
  for (const _ of range(0, 3)) await fill(100, keyed).then(trim);
  await fill(30, keyed);
  const expectWhole = async () =>
    expect(numbersByKey(await cluster.readAll())).to.deep.equal(numbersByKey(context.sent));
  const expectEqualReplicas = async () => {
    await cluster.pass(3000);
    const [first, ...others] = cluster.nodes.map(contentsOf);
    expect(first).to.have.length.above(3);
    for (const other of others) expect(other).to.deep.equal(first);
  };
  return { ...context, expectWhole, expectEqualReplicas };
}

describe("archived messages", () => {
  it("are delivered as they were from the log", async () => {
    const { cluster, fill, trim } = await setUpArchiving({
      retentionMs: "forever",
      settings: { fileReservedTime: 0.005 },
    });
    await fill(200);
    const before = await cluster.readAll();
    expect(archivePathsOf(cluster.nodes[0])).to.deep.equal([]);
    await trim();
    expect(describeAll(await cluster.readAll())).to.deep.equal(describeAll(before));
  });

  it("are found by id, by key in pages, by time and by order key, also after every index is lost", async () => {
    const { cluster, sent, admin, join } = await withHistory();
    for (const node of cluster.nodes) node.kill();
    await Promise.all(cluster.nodes.map((node) => node.index.wipe()));
    await cluster.startNodes(cluster.nodes);
    const found = [];
    for (const { messageId } of [sent[0], sent[150], sent[329]])
      found.push(await admin("findMessage", { topic, messageId }));
    expect(found.map(({ body }) => Number(body.toString()))).to.deep.equal([0, 150, 329]);
    const pages = async (options) => {
      const all = [];
      for (let page; page === undefined || page.next !== undefined; all.push(...page))
        page = await admin("findMessages", { topic, max: 7, cursor: page?.next, ...options });
      return all;
    };
    const ofCustomer = sent.filter(({ keys }) => keys[0] === "customer3");
    expect(idsOf(await pages({ key: "customer3" })).toSorted()).to.deep.equal(idsOf(ofCustomer).toSorted());
    const ofKey = sent.filter(({ orderKey }) => orderKey === "k4");
    expect(idsOf(await pages({ key: "k4" }))).to.deep.equal(idsOf(ofKey));
    const from = found[1].storedAtMs;
    expect(idsOf(await pages({ key: "k4", from }))).to.deep.equal(
      idsOf(ofKey.filter((each) => sent.indexOf(each) >= 150)),
    );
    const read = (options) => cluster.run(collect(cluster.client.readKey({ topic, orderKey: "k4", ...options })));
    expect(idsOf(await read({}))).to.deep.equal(idsOf(ofKey));
    expect(idsOf(await read({ after: ofKey[20].position }))).to.deep.equal(idsOf(ofKey.slice(21)));
    await admin("resetOffset", { group: "billing", topic, to: from, createGroup: true });
    const { got } = await join("a");
    await cluster.pass(2000);
    expect(numbersByKey(got)).to.deep.equal(numbersByKey(sent.slice(150)));
  });

  it("decide a conditional send", async () => {
    const { cluster, producer, sent, trim } = await withHistory();
    await trim();
    const expecting = (orderKey, expectedPosition) =>
      cluster.run(producer.send({ topic, orderKey, body: "0", expectedPosition }));
    const { orderKey, position } = sent.at(-1);
    expect((await cluster.run(cluster.client.lastMessage({ topic, orderKey }))).position).to.equal(position);
    expect(await failureOf(expecting(orderKey, null))).to.include({ code: "POSITION_CONFLICT" });
    expect((await expecting(orderKey, position)).position > position).to.equal(true);
    expect(await expecting("new", null)).to.have.property("offset");
  });

  it("come whole to readers while they are being archived and merged (long)", async () => {
    const { cluster, fill, sent } = await setUpArchiving({ retentionMs: "forever" });
    for (const node of cluster.nodes) node.diskMs = 1;
    const reader = await cluster.connect("reader");
    const [state, wrong] = [{ done: false, reads: 0 }, []];
    const readAgainAndAgain = async () => {
      for (; !state.done; state.reads++) {
        const wanted = idsOf(sent.filter(({ orderKey }) => orderKey === "k1"));
        const got = idsOf(await collect(reader.readKey({ topic, orderKey: "k1" })));
        if (got.slice(0, wanted.length).join() !== wanted.join()) wrong.push(got);
      }
    };
    const reading = readAgainAndAgain();
    for (const _ of range(0, 20)) await fill(60).then(() => cluster.pass(300));
    await cluster.pass(3000);
    state.done = true;
    await cluster.run(reading);
    expect([wrong, state.reads > 20]).to.deep.equal([[], true]);
    expect(cluster.nodes[0].logged(/corrupt/)).to.deep.equal([]);
  });

  it("of a quiet topic are merged into few archives", async () => {
    const { cluster, fill, trim, sent } = await setUpArchiving({ retentionMs: "forever" });
    for (const _ of range(0, 30)) await fill(2).then(trim);
    expect(archivePathsOf(cluster.nodes[0]).length / 2).to.be.within(1, 9);
    expect(numbersByKey(await cluster.readAll())).to.deep.equal(numbersByKey(sent));
  });

  it("go with their topic, and do not come back in a new one", async () => {
    const { cluster, admin } = await withHistory();
    await admin("deleteTopic", { topic });
    await cluster.createTopic(topic);
    await cluster.pass(1000);
    expect([cluster.nodes.map(archivePathsOf), await cluster.readAll()]).to.deep.equal([[[], [], []], []]);
  });
});

describe("the replicas' archives", () => {
  it("survive a power cut on every node", async () => {
    const { cluster, expectWhole, expectEqualReplicas } = await withHistory();
    for (const node of cluster.nodes) node.powerCut();
    await cluster.startNodes(cluster.nodes);
    await expectWhole();
    await expectEqualReplicas();
    expect(cluster.nodes.flatMap((node) => node.logged(/corrupt/))).to.deep.equal([]);
  });

  it("go to a wiped node, which is not ready until it has them, and can then serve them alone", async () => {
    const { cluster, admin, expectWhole, expectEqualReplicas } = await withHistory({ refillBytesPerSecond: 100_000 });
    const [wiped] = cluster.others(await cluster.leader());
    wiped.kill();
    wiped.wipe();
    await cluster.startNodes([wiped]);
    await cluster.until("it says why", () => wiped.broker.notReadyReason === "copying archives");
    await cluster.until("it is ready", () => wiped.broker.notReadyReason === null);
    await expectEqualReplicas();
    await admin("transferLeader", { nodeId: wiped.config.nodeId });
    for (const node of cluster.others(wiped)) for (const path of archivePathsOf(node)) node.disk.lose(path);
    await expectWhole();
  });

  for (const suffix of [".data", ".index"]) {
    for (const [harm, damage] of Object.entries({
      "a wrong bit": (disk, path) => disk.corrupt(path, flipMiddleByte),
      "a cut": (disk, path) => disk.corrupt(path, (bytes) => bytes.subarray(0, bytes.length >> 1)),
      "a deletion": (disk, path) => disk.lose(path),
    })) {
      it(`are read past ${harm} in the leader's ${suffix} files, and repaired on every node`, async () => {
        const { cluster, expectWhole, expectEqualReplicas } = await withHistory();
        const leader = await cluster.leader();
        const [follower] = cluster.others(leader);
        for (const node of [leader, follower])
          for (const path of archivePathsOf(node).filter((each) => each.endsWith(suffix))) damage(node.disk, path);
        await expectWhole();
        // Nobody reads the follower's, so only its scrub can find the damage.
        await cluster.pass(10_000);
        await expectEqualReplicas();
        expect(follower.broker.stats.repairs.archive).to.equal(archivePathsOf(follower).length / 2);
        expect(await cluster.leader()).to.equal(leader);
      });
    }
  }

  it("are never delivered wrong, and the error names the cause, when every copy is corrupt", async () => {
    const { cluster, admin } = await withHistory();
    for (const node of cluster.nodes)
      for (const path of archivePathsOf(node).filter((each) => each.endsWith(".data")))
        node.disk.corrupt(path, (bytes) => bytes.fill(1));
    const error = await failureOf(admin("readMessages", { topic, queueId: 0, offset: 0, deadlineMs: 1000 }));
    expect(error.message).to.match(
      /^shop has a leader, .*an archive of shop cannot be read: on n\d, .*data fails its checksum/,
    );
  });

  it("are made from each member's own log, and copied only where that gives other bytes", async () => {
    const { cluster, fill, trim } = await setUpArchiving({ retentionMs: "forever" });
    const [wrong] = cluster.others(await cluster.leader());
    const read = wrong.broker.reader.read.bind(wrong.broker.reader);
    wrong.broker.reader.read = async (...args) =>
      (await read(...args)).map((slice) => ({ ...slice, records: flipMiddleByte(Buffer.from(slice.records)) }));
    const copiers = new Set();
    cluster.tamper(({ from, message }) => {
      if (message?.file?.endsWith(".data")) copiers.add(from);
      return null;
    });
    await fill(100).then(trim);
    const [first, ...others] = cluster.nodes.map(contentsOf);
    expect(first).to.have.length(2);
    expect([[...copiers], others]).to.deep.equal([[wrong.name], [first, first]]);
  });

  it("must be on a majority before the log is trimmed", async () => {
    const { cluster, fill, sent } = await setUpArchiving({ retentionMs: "forever" });
    const stopLosing = cluster.tamper(({ message }) => (message?.file === undefined ? null : []));
    await fill(200);
    await cluster.pass(70_000);
    const leader = await cluster.leader();
    expect(cluster.nodes.map(({ store }) => store.snapshot)).to.deep.equal([null, null, null]);
    expect(leader.logged(/no majority of the members has copied/)).to.have.length(1);
    expect(archivePathsOf(leader).length).to.be.at.most(2);
    stopLosing();
    await cluster.until("the log is trimmed", () => leader.store.snapshot !== null);
    leader.kill();
    expect(numbersByKey(await cluster.readAll())).to.deep.equal(numbersByKey(sent));
  });

  it("lose what a deposed leader has written and not committed", async () => {
    const { cluster, fill, expectEqualReplicas, trim } = await withHistory();
    const leader = await cluster.leader();
    const before = archivePathsOf(leader);
    await fill(100);
    await cluster.until("it has written one more", () =>
      archivePathsOf(leader).some((path) => !before.includes(path) && path.endsWith(".index")),
    );
    cluster.isolate(leader);
    const orphans = archivePathsOf(leader).filter((path) => !before.includes(path));
    await cluster.leader(cluster.others(leader));
    cluster.heal();
    await trim();
    await cluster.pass(5000);
    await expectEqualReplicas();
    expect(archivePathsOf(leader).filter((path) => orphans.includes(path))).to.deep.equal([]);
  });

  it("keep one that is written after a failed transfer of leadership, in the same term", async () => {
    const { cluster, fill, trim, expectWhole } = await withHistory();
    const leader = await cluster.leader();
    const { leadership } = leader.broker.leaderServices;
    leadership.end();
    await cluster.until("it leads again", () => leader.broker.leaderServices);
    expect(leader.status.term).to.equal(leadership.term);
    await fill(100).then(trim);
    for (const node of cluster.nodes) Object.assign(node, { diskMs: 2 }).kill();
    await cluster.startNodes(cluster.nodes);
    await cluster.pass(3000);
    await expectWhole();
  });

  it("must be on a new member before it becomes a voter, even past a member that hangs", async () => {
    const { cluster } = await withHistory({ refillBytesPerSecond: 50_000 });
    const hung = cluster.nodes[0];
    cluster.tamper(({ to, message }) => (to === hung.name && message?.file !== undefined ? [] : null));
    const joiner = await cluster.addMember("n3");
    Object.assign(joiner.settings, { refillBytesPerSecond: 50_000, mappedFileSizeCommitLog: 65_536 });
    await cluster.startNodes([joiner]);
    const startedAtMs = cluster.nowMs;
    await cluster.until("it votes", () => joiner.status.role === "follower");
    expect(archivePathsOf(joiner)).to.include.members(archivePathsOf(cluster.nodes[1]));
    expect(cluster.nowMs - startedAtMs).to.be.below(25_000);
  });

  it("can expire even if every node has lost them", async () => {
    const { cluster, admin, starts, trim } = await withHistory();
    await trim();
    for (const node of cluster.nodes) node.kill();
    for (const node of cluster.nodes) for (const path of archivePathsOf(node)) node.disk.lose(path);
    await cluster.startNodes(cluster.nodes);
    await admin("updateTopic", { topic, retentionMs: 1000 });
    await cluster.until("every node is ready", () =>
      cluster.nodes.every(({ broker }) => broker.notReadyReason === null),
    );
    expect((await starts()).reduce((a, b) => a + b)).to.equal(330);
  });

  it("count as whole again if every copy was unreadable only for a time", async () => {
    const { cluster, expectWhole } = await withHistory();
    await cluster.pass(3000);
    const paths = archivePathsOf(cluster.nodes[0]);
    const flipAll = () => {
      for (const node of cluster.nodes) for (const path of paths) node.disk.corrupt(path, flipMiddleByte);
    };
    flipAll();
    await cluster.until("every node has noticed", () =>
      cluster.nodes.every(({ broker }) => broker.archives.missingFiles > 0),
    );
    flipAll();
    await cluster.until("none lacks a file", () =>
      cluster.nodes.every(({ broker }) => broker.archives.missingFiles === 0),
    );
    await expectWhole();
  });

  it("keep a member from being removed while the others lack them", async () => {
    const { cluster, admin } = await withHistory({ refillBytesPerSecond: 20_000 });
    const [wiped, holder] = cluster.others(await cluster.leader());
    wiped.kill();
    wiped.wipe();
    await cluster.startNodes([wiped]);
    await cluster.until("it has the log", () => wiped.broker.notReadyReason === "copying archives");
    const remove = (deadlineMs) => admin("removeNode", { nodeId: holder.config.nodeId, deadlineMs });
    expect((await failureOf(remove(2000))).message).to.contain(`${wiped.config.nodeId} must still copy`);
    await remove(60_000);
    expect(wiped.broker.archives.missingFiles).to.equal(0);
  });
});
