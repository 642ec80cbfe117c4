/** Tests how a node finds and repairs corruption of its store, in virtual time. */
import { verifyStore } from "@ordomq/commitlog";
import { expect } from "chai";
import { startWithMessages } from "../support/with-messages.js";

const SEGMENT = "/store/commitlog/00000000000000000001.log";
const flip = (at) => (bytes) => ((bytes[at] ^= 1), bytes);
const NO_SCRUB = { settings: { scrubBytesPerSecond: 0 } };

async function expectRecovered(cluster, node) {
  await cluster.until(
    "it has recovered",
    () => node.running && node.status.role !== "learner" && node.status.commitIndex > 0,
  );
  await cluster.pass(1000);
  const { findings, validThrough } = await verifyStore(node.location);
  expect(findings).to.deep.equal([]);
  expect(validThrough).to.equal((await cluster.leader()).store.lastIndex);
}

/** Afterwards nothing is cached, so reads go to the disk. */
async function restartAll(cluster) {
  for (const node of cluster.nodes) await cluster.run(node.stop());
  await cluster.startNodes(cluster.nodes);
  return cluster.leader();
}

describe("self-repair", () => {
  for (const [what, corrupt] of Object.entries({
    "a flipped bit in its log": (disk) => disk.corrupt(SEGMENT, flip(2000)),
    "bytes cut from its log": (disk) => disk.corrupt(SEGMENT, (bytes) => bytes.subarray(0, 2000)),
    "a flipped bit in a segment's header": (disk) => disk.corrupt(SEGMENT, flip(14)),
    "a sector that cannot be read": (disk) => disk.names.get(SEGMENT).badBytes.add(2000),
    "a vote block that cannot be read": (disk) => disk.names.get("/store/ordo.vote").badBytes.add(0),
    "no segment": (disk) => disk.lose(SEGMENT),
    "a vote file cut short": (disk) => disk.corrupt("/store/ordo.vote", (bytes) => bytes.subarray(0, 10)),
    "a flipped bit in its identity": (disk) => disk.corrupt("/store/ordo.identity", flip(20)),
    "a flipped bit in its checkpoint": (disk) => disk.corrupt("/store/ordo.checkpoint", flip(30)),
    "bytes cut from its checkpoint": (disk) => disk.corrupt("/store/ordo.checkpoint", (bytes) => bytes.subarray(0, 30)),
  })) {
    it(`a node that returns with ${what} recovers, and the corruption does not spread`, async () => {
      const { cluster, send, sent, leader: corrupted } = await startWithMessages();
      await cluster.run(corrupted.stop());
      corrupt(corrupted.disk);
      await cluster.startNodes([corrupted]);
      await send();
      await cluster.pass(15_000);
      await cluster.run(corrupted.stop());
      await cluster.startNodes([corrupted]);
      for (const node of cluster.nodes) await expectRecovered(cluster, node);
      expect(await cluster.bodies()).to.deep.equal(sent);
    });
  }

  it("a leader that finds corruption on a read delivers none of it, transfers leadership, and is repaired", async () => {
    const { cluster, sent } = await startWithMessages(NO_SCRUB);
    const leader = await restartAll(cluster);
    leader.disk.corrupt(SEGMENT, flip(2000));
    expect(await cluster.bodies()).to.deep.equal(sent);
    expect(leader.logged(/transferred leadership/)).to.not.deep.equal([]);
    expect(await cluster.leader()).to.not.equal(leader);
    await expectRecovered(cluster, leader);
  });

  it("a leader that finds corruption while a follower catches up passes none on", async () => {
    const { cluster, sent } = await startWithMessages({ nodes: 5, ...NO_SCRUB });
    const leader = await restartAll(cluster);
    leader.disk.corrupt(SEGMENT, flip(2000));
    const [wiped] = cluster.others(leader);
    wiped.kill();
    wiped.wipe();
    await cluster.startNodes([wiped]);
    for (const node of [wiped, leader]) await expectRecovered(cluster, node);
    expect(await cluster.bodies()).to.deep.equal(sent);
  });

  it("the scrub finds corruption that nobody reads, and the leader and term stay", async () => {
    const { cluster, leader } = await startWithMessages();
    const { term } = leader.status;
    const [follower] = cluster.others(leader);
    follower.disk.corrupt(SEGMENT, flip(2000));
    await cluster.until("it is found", () => follower.logged(/the log is corrupt/).length > 0);
    await expectRecovered(cluster, follower);
    expect(leader.status).to.include({ role: "leader", term });
  });

  it("a node that lost acknowledged entries does not elect one that never had them", async () => {
    const { cluster, send, sent, leader } = await startWithMessages();
    const [corrupted, behind] = cluster.others(leader);
    behind.kill();
    const length = corrupted.disk.contents().get(SEGMENT).length / 2;
    await send();
    leader.kill();
    corrupted.kill();
    corrupted.disk.corrupt(SEGMENT, (bytes) => bytes.subarray(0, length));
    await cluster.startNodes([corrupted, behind]);
    await cluster.pass(20_000);
    expect([corrupted.status.serving, behind.status.serving]).to.deep.equal([false, false]);
    await cluster.startNodes([leader]);
    expect(await cluster.bodies()).to.deep.equal(sent);
  });

  for (const block of [0, 1, 2, 3]) {
    it(`a lost last entry does not pass for a torn one when block ${block} of the vote file is lost too`, async () => {
      const { cluster, send, sent, leader } = await startWithMessages(NO_SCRUB);
      const [corrupted, behind] = cluster.others(leader);
      behind.kill();
      await send();
      leader.kill();
      corrupted.kill();
      corrupted.disk.corrupt(SEGMENT, (bytes) => flip(bytes.length - 1)(bytes));
      corrupted.disk.corrupt("/store/ordo.vote", (bytes) => bytes.fill(0, 4096 * block, 4096 * (block + 1)));
      await cluster.startNodes([corrupted, behind]);
      await cluster.pass(10_000);
      await cluster.startNodes([leader]);
      expect(await cluster.bodies()).to.deep.equal(sent);
    });
  }

  it("corruption that interrupts the truncation of a deposed leader's tail does not make that tail committed", async () => {
    const { cluster, send, sent, leader: deposed } = await startWithMessages(NO_SCRUB);
    const ghost = await cluster.connect("ghost");
    await cluster.createTopic("haunted");
    const producer = ghost.producer();
    const haunt = () => producer.send({ topic: "haunted", body: "x".repeat(20_000) });
    await cluster.run(haunt());
    await cluster.pass(500);
    const agreed = deposed.store.lastIndex;
    cluster.isolate(deposed);
    for (let i = 0; i < 6; i++) await cluster.pass(5).then(() => void haunt());
    ghost.process.kill();
    await cluster.leader(cluster.others(deposed));
    for (let i = 0; i < 20; i++) await send();
    await cluster.run(deposed.stop());
    await cluster.startNodes([deposed]);
    deposed.disk.corrupt(SEGMENT, (bytes) => bytes.subarray(0, -10));
    cluster.heal();
    await cluster.until("it is found", () => deposed.logged(/the log is corrupt/).length > 0);
    cluster.isolate(deposed);
    await cluster.pass(1000);
    expect(deposed.status.commitIndex).to.be.at.most(agreed);
    cluster.heal();
    await expectRecovered(cluster, deposed);
    expect(await cluster.bodies()).to.deep.equal(sent);
  });

  it("the scrub comes round again while the log grows faster than it reads", async () => {
    const { cluster, producer, leader } = await startWithMessages({ settings: { scrubBytesPerSecond: 2000 } });
    const [follower] = cluster.others(leader);
    const found = () => follower.logged(/the log is corrupt/).length > 0;
    for (let second = 0; second < 200 && !found(); second++) {
      if (second === 20) follower.disk.corrupt(SEGMENT, flip(2000));
      await cluster.run(producer.send({ topic: "orders", body: "x".repeat(2500) }));
      await cluster.pass(1000);
    }
    expect(found()).to.equal(true);
  });

  it("a node whose disk keeps going bad stops", async () => {
    const { cluster, leader } = await startWithMessages();
    const [follower] = cluster.others(leader);
    follower.mayHalt = true;
    for (let round = 0; round < 11; round++) {
      await expectRecovered(cluster, follower);
      follower.disk.corrupt(SEGMENT, flip(2000));
      await cluster.until("it is found", () => follower.logged(/the log is corrupt/).length > round || follower.halted);
    }
    expect(follower.halted.code).to.equal("STORE_DAMAGED");
  });

  it("a single node reports what the scrub finds and serves on, but stops rather than deliver it", async () => {
    const { cluster, send } = await startWithMessages({ nodes: 1 });
    const node = await restartAll(cluster);
    node.disk.corrupt(SEGMENT, flip(2000));
    await cluster.until("it is found", () => node.logged(/no replica to repair it from/).length > 0);
    await send();
    node.mayHalt = true;
    const got = [];
    void cluster.client.pushConsumer({ group: "g", topic: "orders", from: "first" }, ({ body }) => got.push(body));
    await cluster.until("it stops", () => node.halted);
    expect(got.length).to.be.below(30);
  });
});
