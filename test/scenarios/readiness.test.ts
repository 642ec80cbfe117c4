/** Tests when a broker reports that it is ready, in virtual time. */
import { expect } from "chai";
import { startVirtualLoad } from "../support/load.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const why = (node) => node.broker.notReadyReason;
const ready = (cluster, nodes = cluster.nodes) =>
  cluster.until("they are ready", () => nodes.every((node) => why(node) === null));

async function readyGroup(settings = {}) {
  const cluster = await VirtualCluster.start({ settings });
  await cluster.createTopic();
  await ready(cluster);
  const leader = await cluster.leader();
  return { cluster, leader, followers: cluster.others(leader) };
}

/** More than a leader keeps in memory, so that a node which missed it catches up at the set rate. */
async function sendMuch(cluster) {
  const producer = cluster.client.producer();
  for (let i = 0; i < 24; i++)
    await cluster.run(producer.send({ topic: "orders", orderKey: "big", body: Buffer.alloc(1 << 20) }));
}

describe("a broker's readiness", () => {
  const SLOW_CATCH_UP = {
    refillBytesPerSecond: 1 << 20,
    mappedFileSizeCommitLog: 1 << 22,
    diskSpaceWarningLevelRatio: 99,
  };

  it("waits for the group to form", async () => {
    const cluster = new VirtualCluster(1);
    cluster.startNameServer("ns0");
    const [last, ...first] = cluster.addGroup("shop", 3);
    await cluster.startNodes(first);
    await cluster.pass(5000);
    expect(first.map(why)).to.deep.equal(first.map(() => "waiting to form or join its group"));
    await cluster.startNodes([last]);
    await ready(cluster);
  });

  it("holds under load with slow disks, and while another node restarts", async () => {
    const { cluster, leader, followers } = await readyGroup();
    for (const node of cluster.nodes) node.slowSyncs.add({ ms: 60 });
    const load = await startVirtualLoad(cluster);
    const seen = new Set();
    const watch = () => (seen.add(why(leader)).add(why(followers[0])), cluster.schedule(1, watch));
    watch();
    await cluster.pass(6000);
    await cluster.run(followers[1].stop());
    await cluster.startNodes([followers[1]]);
    await ready(cluster);
    await load.finish();
    expect([...seen]).to.deep.equal([null]);
  });

  for (const [what, leave, comeBack] of [
    ["restarted", (_cluster, node) => node.kill(), (cluster, node) => cluster.startNodes([node])],
    ["paused", (_cluster, node) => node.process.freeze(), (_cluster, node) => node.process.thaw()],
    ["cut off", (cluster, node) => cluster.isolate(node), (cluster) => cluster.heal()],
  ] as const) {
    it(`comes back to a node that was ${what} only once it has what it missed`, async () => {
      const {
        cluster,
        leader,
        followers: [node],
      } = await readyGroup(SLOW_CATCH_UP);
      leave(cluster, node);
      await sendMuch(cluster);
      await cluster.pass(6000);
      const missed = leader.status.commitIndex;
      await comeBack(cluster, node);
      const seen = new Set();
      await cluster.until("it is ready", () => seen.add(why(node)).has(null));
      expect(seen).to.include("catching up");
      expect(node.broker.report.appliedIndex).to.be.at.least(missed);
    });
  }

  it("ends on a follower whose disk hangs, although it hears its leader", async () => {
    const {
      cluster,
      followers: [node],
    } = await readyGroup();
    const load = await startVirtualLoad(cluster);
    node.slowSyncs.add({ ms: Infinity });
    await cluster.until("it has fallen behind", () => why(node) === "catching up");
    node.slowSyncs.clear();
    await ready(cluster);
    await load.finish();
  });

  it("waits until the others have connected to a restarted node", async () => {
    const {
      cluster,
      followers: [node, other],
    } = await readyGroup();
    node.kill();
    other.kill();
    // The other has an address for it that leads nowhere, as with an old DNS record.
    const { dLegerPeers } = other.settings;
    other.settings.dLegerPeers = dLegerPeers.replace(`${node.name}:`, "nowhere:");
    await cluster.startNodes([node, other]);
    await cluster.pass(10_000);
    expect([node, other].map(why)).to.include("not yet reached by the other members");
    other.kill();
    other.settings.dLegerPeers = dLegerPeers;
    await cluster.startNodes([other]);
    await ready(cluster);
  });

  it("waits for a lost store to be replicated again", async () => {
    const {
      cluster,
      leader,
      followers: [node, other],
    } = await readyGroup();
    node.kill();
    node.wipe();
    other.slowSyncs.add({ ms: Infinity });
    await cluster.startNodes([node]);
    await cluster.until("it has the log", () => node.store.lastIndex >= leader.store.lastIndex);
    await cluster.pass(3000);
    expect(why(node)).to.equal("being refilled");
    other.slowSyncs.clear();
    await ready(cluster);
  });

  it("ends with the majority, and at a stop", async () => {
    const { cluster, leader, followers } = await readyGroup();
    for (const node of followers) node.kill();
    await cluster.until("it has stepped down", () => why(leader) === "no leader known");
    await cluster.startNodes(followers);
    await ready(cluster);
    const stopped = leader.stop();
    expect(why(leader)).to.equal("stopping");
    await cluster.run(stopped);
  });

  it("comes to a read replica, and to a new voter once it votes", async () => {
    const { cluster } = await readyGroup();
    const added = [await cluster.addMember("n3", { readReplica: true }), await cluster.addMember("n4")];
    await cluster.startNodes(added);
    await ready(cluster, added);
    expect(added.map(({ status }) => status.role)).to.deep.equal(["learner", "follower"]);
  });

  for (const [brokerRole, alone] of [
    ["ASYNC_MASTER", null],
    ["SYNC_MASTER", "no slave in reach"],
  ]) {
    it(`of a slave needs its master, and of a lone ${brokerRole} is ${alone ?? "there"}`, async () => {
      const cluster = new VirtualCluster(1);
      cluster.startNameServer("ns0");
      const master = cluster.addMachine("master", { brokerRole });
      const slave = cluster.addMachine("slave", { brokerRole: "SLAVE", brokerId: 1 });
      await cluster.startNodes([master]);
      await cluster.pass(3000);
      expect(why(master)).to.equal(alone);
      await cluster.startNodes([slave]);
      await ready(cluster);
      master.kill();
      await cluster.until("the slave is alone", () => why(slave) === "no master in reach");
      await cluster.startNodes([master]);
      await ready(cluster);
    });
  }
});
