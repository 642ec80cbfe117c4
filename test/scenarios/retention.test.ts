/** Tests retention and full disks, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { startVirtualLoad } from "../support/load.js";
import { bodies, offsets, range, setUp } from "../support/orders.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const SECOND = 1 / 3600;
const EXPIRING = { fileReservedTime: (30 * SECOND).toFixed(6), deleteWhen: "*", cleanResourceInterval: 500 };
const segmentsOf = (node) => [...node.disk.names.keys()].filter((name) => name.endsWith(".log")).length;

/** `fill` sends 10 kB a message, of which about six make a segment. */
async function withRetention(settings = {}) {
  const context = await setUp(1, { ...EXPIRING, ...settings });
  const fill = async (count) => {
    for (let i = 0; i < count; i++) await context.send(1, () => ({ body: Buffer.alloc(10_000, "x") }));
  };
  const queue = async () => (await context.admin("topicStatus", { topic: "orders" }))[0];
  return { ...context, fill, queue };
}

/** Has something else take this share of a disk of 10 MB. */
function crowd(node, percent) {
  node.disk.foreignBytes = percent * 100_000;
  node.disk.freeBytes = (100 - percent) * 100_000;
}

describe("retention", () => {
  it("deletes a segment on every replica once all of it has expired, and offsets go on", async () => {
    const { cluster, fill, queue, send, admin } = await withRetention();
    await fill(30);
    const before = cluster.nodes.map(segmentsOf);
    await cluster.pass(25_000);
    expect(await queue()).to.include({ minOffset: 0, maxOffset: 30 });
    await fill(10);
    await cluster.pass(10_000);
    const { minOffset } = await queue();
    expect(minOffset).to.be.within(20, 30);
    for (const [i, node] of cluster.nodes.entries()) expect(segmentsOf(node)).to.be.below(before[i]);
    expect((await send(1))[0].offset).to.equal(40);
    expect(offsets(await cluster.readAll())).to.deep.equal(range(minOffset, 41));
    const error = await failureOf(admin("readMessages", { topic: "orders", queueId: 0, offset: 0 }));
    expect(error.code).to.equal("MESSAGES_EXPIRED");
  });

  it("waits for the hour in deleteWhen, unless a disk is over diskMaxUsedSpaceRatio", async () => {
    const probe = await setUp();
    const hour = new Date(probe.cluster.client.process.environment.clock.wallNow()).getHours();
    const { cluster, fill, queue } = await withRetention({ deleteWhen: (hour + 5) % 24 });
    await fill(20);
    await cluster.pass(60_000);
    expect((await queue()).minOffset).to.equal(0);
    crowd(cluster.others(await cluster.leader())[0], 80);
    await cluster.pass(3000);
    expect((await queue()).minOffset).to.be.above(0);
  });

  for (const cleanFileForciblyEnable of [false, true]) {
    it(`with cleanFileForciblyEnable=${cleanFileForciblyEnable}, a nearly full disk ${cleanFileForciblyEnable ? "costs" : "spares"} young messages`, async () => {
      const { cluster, fill, queue } = await withRetention({ fileReservedTime: 72, cleanFileForciblyEnable });
      await fill(20);
      for (const node of cluster.nodes) crowd(node, 86);
      await cluster.pass(5000);
      expect((await queue()).minOffset > 0).to.equal(cleanFileForciblyEnable);
    });
  }

  it("tells a consumer once how many messages it has missed, even through a failover", async () => {
    const { cluster, fill, queue, join, progress, failOver, admin } = await withRetention();
    await admin("updateTopic", { topic: "orders", expireUnacknowledged: true });
    await fill(3);
    const first = await join("a");
    await cluster.until("it has them", () => first.got.length === 3);
    await cluster.run(first.consumer.close());
    await fill(20);
    await cluster.pass(35_000);
    await fill(7);
    const { minOffset } = await queue();
    await failOver();
    const { got, errors } = await join("b");
    await cluster.until("it has the rest", () => got.length === 30 - minOffset);
    await failOver();
    await cluster.pass(2000);
    expect(errors.map(({ code, missed }) => [code, missed])).to.deep.equal([["MESSAGES_EXPIRED", minOffset - 3]]);
    expect(errors[0].message).to.contain(`retention deleted ${minOffset - 3} unconsumed messages of queue 0 of orders`);
    expect((await progress())[0]).to.include({ missed: minOffset - 3, minOffset, lag: 0 });
  });

  it("keeps delayed and half messages beyond their segments, and releases each once", async () => {
    const { cluster, fill, queue, send, failOver, join } = await withRetention({ transactionTimeOut: 600_000 });
    await send(1, () => ({ body: "delayed", delayMs: 90_000 }));
    const producer = cluster.client.producer({ group: "shop", checkTransaction: () => "unknown" });
    const transaction = await cluster.run(producer.prepare({ topic: "orders", body: "half" }));
    await fill(20);
    await cluster.pass(40_000);
    expect(await queue())
      .to.include({ held: 2 })
      .and.to.have.property("minOffset")
      .above(0);
    await failOver();
    await cluster.run(transaction.commit());
    const { got } = await join("a");
    await cluster.pass(51_000);
    expect(bodies(got)).to.deep.equal(["half", "delayed"]);
  });

  for (const index of ["kept", "lost"]) {
    it(`keeps a delayed message's dedup key for its window and no longer, with the index ${index}`, async () => {
      const { cluster, fill, queue, send } = await withRetention({ dedupWindowMs: 130_000 });
      const remind = async (delayMs) => (await send(1, () => ({ body: "remind", dedupKey: `${delayMs}`, delayMs })))[0];
      const expireAll = async () => {
        const { maxOffset } = await queue();
        await fill(14);
        await cluster.pass(35_000);
        expect((await queue()).minOffset).to.be.above(maxOffset);
      };
      const [soon, far] = [await remind(50_000), await remind(900_000)];
      await expireAll();
      if (index === "lost") {
        for (const node of cluster.nodes) node.kill();
        await Promise.all(cluster.nodes.map((node) => node.index.wipe()));
        await cluster.startNodes(cluster.nodes);
      }
      expect(await remind(50_000)).to.include({ duplicate: true, messageId: soon.messageId });
      await fill(14);
      await cluster.pass(35_000);
      // The first has been released, and the entry that held it last has expired.
      expect(await queue()).to.include({ held: 1 });
      expect(await remind(50_000)).to.include({ duplicate: true, messageId: soon.messageId });
      expect(await remind(900_000)).to.include({ duplicate: true, messageId: far.messageId });
      await cluster.pass(65_000);
      const next = await remind(900_000);
      expect(next).to.not.have.property("duplicate");
      await expireAll();
      expect(await remind(900_000)).to.include({ duplicate: true, messageId: next.messageId });
    });
  }

  for (const how of ["was down", "lost its disk", "lost its index"]) {
    it(`a follower that ${how} while retention went on catches up from a snapshot, and has the same offsets`, async () => {
      const { cluster, fill, queue, admin } = await withRetention();
      const leader = await cluster.leader();
      const [absent] = cluster.others(leader);
      if (how === "was down") absent.kill();
      await fill(30);
      await cluster.pass(35_000);
      await fill(3);
      absent.kill();
      if (how === "lost its disk") absent.wipe();
      if (how === "lost its index") await absent.index.wipe();
      const expected = (await cluster.readAll()).map(({ offset, messageId }) => [offset, messageId]);
      await cluster.startNodes([absent]);
      await cluster.pass(2000);
      expect(absent.store.snapshot.index).to.equal(leader.store.snapshot.index);
      await admin("transferLeader", { nodeId: absent.settings.dLegerSelfId });
      expect((await queue()).minOffset).to.be.above(20);
      expect((await cluster.readAll()).map(({ offset, messageId }) => [offset, messageId])).to.deep.equal(expected);
    });
  }

  it("a follower catches up at refillBytesPerSecond while live traffic goes on", async () => {
    const { cluster, fill, send } = await withRetention({ fileReservedTime: 72, refillBytesPerSecond: 100_000 });
    await fill(400);
    // What the leader still has in memory costs its disk nothing, and is not throttled.
    for (const node of cluster.nodes) node.kill();
    await cluster.startNodes(cluster.nodes);
    const leader = await cluster.leader();
    const [absent] = cluster.others(leader);
    await send(1);
    absent.kill();
    absent.wipe();
    await cluster.startNodes([absent]);
    const beganAtMs = cluster.nowMs;
    await cluster.pass(5000);
    await send(1);
    expect(cluster.nowMs - beganAtMs).to.be.below(5050);
    expect(absent.store.lastIndex).to.be.below(leader.store.lastIndex / 2);
    await cluster.until("it has caught up", () => absent.store.lastIndex === leader.store.lastIndex);
    expect(cluster.nowMs - beganAtMs).to.be.within(20_000, 60_000);
  });

  for (const skewMs of [-3_600_000, 3_600_000]) {
    it(`keeps a message for its time, and no longer, if it was stored while one of two clocks was ${skewMs} ms off`, async () => {
      const { cluster, fill, queue } = await withRetention();
      const [wrong, down] = cluster.others(await cluster.leader());
      down.kill();
      for (const node of cluster.others(down)) node.kill();
      await cluster.startNodes(cluster.others(down));
      wrong.process.wallSkewMs = skewMs;
      await cluster.pass(60_000);
      await fill(20);
      wrong.process.wallSkewMs = 0;
      await cluster.startNodes([down]);
      await cluster.pass(25_000);
      expect((await queue()).minOffset).to.equal(0);
      await cluster.pass(10_000);
      expect((await queue()).minOffset).to.be.above(10);
    });
  }

  it("goes past a segment that ends in a change of members", async () => {
    const { cluster, fill, send, admin, queue } = await withRetention();
    const { store } = await cluster.leader();
    await send(1, () => ({ body: Buffer.alloc(64_000 - store.logBytes) }));
    while (store.segmentFirstIndexes.length < 2) {
      await admin("addNode", { nodeId: "r", address: "r:1", readReplica: true });
      await admin("removeNode", { nodeId: "r" });
    }
    await fill(20);
    for (const node of cluster.nodes) node.kill();
    await cluster.startNodes(cluster.nodes);
    for (const _ of range(0, 4)) await send(1).then(() => cluster.pass(10_000));
    expect((await queue()).minOffset).to.be.above(10);
  });

  it("tells a consumer what it missed of a topic that was made while it was away", async () => {
    const { cluster, send, join, admin } = await withRetention();
    await cluster.run((await join("a", undefined, { topic: "later" })).consumer.close());
    await cluster.createTopic("later", { queues: 1, expireUnacknowledged: true });
    for (const _ of range(0, 20)) await send(1, () => ({ topic: "later", body: Buffer.alloc(10_000) }));
    await cluster.pass(35_000);
    const { errors } = await join("b", undefined, { topic: "later" });
    await cluster.pass(1000);
    const [{ minOffset }] = await admin("topicStatus", { topic: "later" });
    expect(errors.map(({ missed }) => missed)).to.deep.equal([minOffset]);
  });

  it("the whole group restarts from its checkpoints after a power cut, under load", async () => {
    const { cluster, queue } = await withRetention({ fileReservedTime: (5 * SECOND).toFixed(6) });
    const load = await startVirtualLoad(cluster);
    for (let round = 0; round < 3; round++) {
      await cluster.pass(7000);
      for (const node of cluster.nodes) node.powerCut();
      await cluster.startNodes(cluster.nodes);
    }
    await load.finish();
    expect((await queue()).minOffset).to.be.above(0);
  });
});

describe("a full disk", () => {
  it("refuses sends clearly, goes on with reads and acks, and takes sends again once there is room", async () => {
    const { cluster, send, join, progress } = await withRetention({ fileReservedTime: 72 });
    await send(5);
    for (const node of cluster.nodes) crowd(node, 95);
    await cluster.pass(1500);
    const error = await failureOf(send(1));
    expect(error).to.include({ code: "DISK_FULL", outcome: "refused" });
    expect(error.message).to.match(/takes no sends until there is room on its disks: n0 at 95%/);
    const { got } = await join("a");
    await cluster.pass(1000);
    expect([got.length, (await progress())[0].consumerOffset]).to.deep.equal([5, 5]);
    for (const node of cluster.nodes) crowd(node, 50);
    await cluster.pass(1500);
    expect((await send(1))[0].offset).to.equal(5);
  });

  it("on the leader alone costs no send: another node takes over", async () => {
    const { cluster } = await withRetention({ fileReservedTime: 72 });
    const load = await startVirtualLoad(cluster);
    const leader = await cluster.leader();
    crowd(leader, 99);
    await cluster.leader(cluster.others(leader));
    await load.finish();
  });

  it("stops no send while some node reaches a majority with room, though the leader does not", async () => {
    const cluster = await VirtualCluster.start({ nodes: 5 });
    await cluster.createTopic();
    const leader = await cluster.leader();
    const at = cluster.nodes.indexOf(leader);
    const [near, bridge, ...far] = range(1, 5).map((i) => cluster.nodes[(at + i) % 5]);
    for (const a of [leader, near]) for (const b of far) cluster.partition(a.name, b.name);
    await cluster.pass(3000);
    crowd(leader, 99);
    expect(await cluster.leader([bridge])).to.equal(bridge);
    await cluster.pass(1000);
    const receipt = await cluster.run(cluster.client.producer().send({ topic: "orders", body: "0" }));
    expect(receipt.offset).to.equal(0);
  });

  it("that something else has filled to the last byte stops no node, and acks go on from the reserve", async () => {
    const { cluster, send, join, progress } = await withRetention({ fileReservedTime: 72 });
    await send(5);
    for (const node of cluster.nodes) crowd(node, 100);
    await cluster.pass(1500);
    const { got } = await join("a");
    await cluster.pass(1000);
    expect([got.length, (await progress())[0].consumerOffset]).to.deep.equal([5, 5]);
    for (const node of cluster.nodes) crowd(node, 50);
    await cluster.pass(3000);
    expect((await send(1))[0].offset).to.equal(5);
    expect(cluster.nodes.map(({ halted }) => halted)).to.deep.equal([null, null, null]);
  });

  it("that has been freed does not keep its node from making a majority with a former leader", async () => {
    const { cluster, send, admin } = await withRetention({ fileReservedTime: 72 });
    const first = await cluster.leader();
    const [second, crowded] = cluster.others(first);
    crowd(crowded, 99);
    await cluster.pass(3000);
    await admin("transferLeader", { nodeId: second.settings.dLegerSelfId });
    crowd(crowded, 10);
    await cluster.pass(3000);
    crowded.process.freeze();
    await send(1);
    second.kill();
    crowded.process.thaw();
    await send(1);
  });

  it("on a follower that gets no more entries is freed by retention too", async () => {
    const { cluster, fill } = await withRetention();
    const leader = await cluster.leader();
    const [crowded] = cluster.others(leader);
    await fill(40);
    crowded.disk.freeBytes = 2000;
    await cluster.pass(40_000);
    expect(segmentsOf(crowded)).to.equal(segmentsOf(leader));
    expect(crowded.store.lastIndex).to.equal(leader.store.lastIndex);
  });

  it("is not made worse by moving delayed messages out of expired segments", async () => {
    const { cluster, send, queue } = await withRetention();
    for (const i of range(0, 120))
      await send(1, () => ({ body: Buffer.alloc(5000), delayMs: i % 3 === 0 ? 600_000 : undefined }));
    for (const node of cluster.nodes) node.disk.freeBytes = 70_000;
    await cluster.pass(60_000);
    expect(await queue())
      .to.include({ held: 40 })
      .and.to.have.property("minOffset")
      .above(70);
    await send(1);
  });

  it("that the log itself has filled is freed by retention", async () => {
    const { cluster, fill, send } = await withRetention({ deleteWhen: "*" });
    for (const node of cluster.nodes) node.disk.freeBytes = 600_000;
    const flood = async () => {
      for (;;) await fill(1).then(() => cluster.pass(300));
    };
    expect((await failureOf(flood())).code).to.equal("DISK_FULL");
    await cluster.pass(35_000);
    await send(1);
  });
});
