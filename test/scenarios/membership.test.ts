/** Tests membership changes, transfers of leadership and mixed log formats, in virtual time. */
import { BrokerDefinition, LOG_FORMAT } from "@ordomq/protocol";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { startVirtualLoad } from "../support/load.js";
import { setUp } from "../support/orders.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const idOf = (node) => node.settings.dLegerSelfId;
const rolesOf = async (cluster) =>
  Object.fromEntries((await cluster.admin("raftStatus"))[0].members.map(({ nodeId, role }) => [nodeId, role]));
const votes = (cluster, node) => cluster.until(`${node.name} votes`, () => node.status.role !== "learner");

describe("members", () => {
  it("a new node is a learner until it has caught up, and a read replica for good", async () => {
    const { cluster, send, admin } = await setUp(1, { slaveReadEnable: true });
    await send(10);
    const [voter, reader] = [await cluster.addMember("n3"), await cluster.addMember("n4", { readReplica: true })];
    expect(await rolesOf(cluster)).to.include({ n3: "learner", n4: "readReplica" });
    expect(voter.settings).to.include({ dLegerJoin: "true", dLegerSelfId: "n3", slaveReadEnable: "true" });
    await cluster.startNodes([voter, reader]);
    await votes(cluster, voter);
    await cluster.pass(5000);
    expect(await rolesOf(cluster)).to.include({ n3: "follower", n4: "readReplica" });
    expect((await failureOf(admin("transferLeader", { nodeId: "n4" }))).message).to.contain(
      "n4 cannot lead, since it is a learner",
    );
    for (const node of cluster.others(reader)) node.kill();
    await cluster.pass(5000);
    expect(reader.status.role).to.equal("learner");
    expect(
      await admin("readMessages", { topic: "orders", queueId: 0, offset: 0, readFrom: "follower" }),
    ).to.have.length(10);
  });

  it("a node is replaced while others crash and the network splits, with no restart of the rest", async () => {
    const { cluster, admin } = await setUp(4);
    const load = await startVirtualLoad(cluster);
    const leader = await cluster.leader();
    const [dead, other] = cluster.others(leader);
    dead.kill();
    const fresh = await cluster.addMember("n3");
    await cluster.startNodes([fresh]);
    cluster.isolate(leader);
    await cluster.pass(3000);
    cluster.heal();
    await votes(cluster, fresh);
    other.powerCut();
    await cluster.startNodes([other]);
    await cluster.pass(2000);
    await admin("removeNode", { nodeId: idOf(dead) });
    leader.kill();
    await load.finish();
    expect(await rolesOf(cluster)).to.have.keys([leader, other, fresh].map(idOf));
  });

  it("a client that was idle while every node was replaced finds the group", async () => {
    const { cluster, send } = await setUp();
    await send(1);
    const idle = await cluster.connect("idle");
    const producer = idle.producer();
    await cluster.run(producer.send({ topic: "orders", body: "before" }));
    idle.process.freeze();
    for (const [i, old] of [...cluster.nodes].entries()) {
      const fresh = await cluster.addMember(`n${i + 3}`);
      await cluster.startNodes([fresh]);
      await votes(cluster, fresh);
      await cluster.admin("removeNode", { nodeId: idOf(old) });
    }
    idle.process.thaw();
    expect((await cluster.run(producer.send({ topic: "orders", body: "after" }))).offset).to.equal(2);
    expect((await cluster.admin("clusterList")).map(({ nodeId }) => nodeId)).to.deep.equal(["n3", "n4", "n5"]);
  });

  it("a removed node that keeps running disturbs nothing", async () => {
    const { cluster, admin, send } = await setUp();
    const old = await cluster.leader();
    await admin("removeNode", { nodeId: idOf(old) });
    const leader = await cluster.leader(cluster.others(old));
    const { term } = leader.status;
    await cluster.pass(20_000);
    await send(1);
    expect([leader.status.term, old.status.serving]).to.deep.equal([term, false]);
  });

  it("refuses changes that would cost the majority, or make no sense", async () => {
    const { cluster, admin } = await setUp();
    const leader = await cluster.leader();
    const [dead, other] = cluster.others(leader);
    dead.kill();
    await cluster.pass(3000);
    for (const [call, options, words] of [
      ["removeNode", { nodeId: idOf(other) }, `would have no majority, since ${idOf(dead)} cannot vote`],
      ["removeNode", { nodeId: "n9" }, 'has no member "n9"; it has n0, n1, n2'],
      ["transferLeader", { nodeId: idOf(dead) }, "does not answer"],
      ["addNode", { nodeId: "n3", address: `${other.name}:40911` }, `is the address of ${idOf(other)}`],
      ["addNode", { nodeId: "n-3", address: "new:40911" }, "a node's id must be"],
      ["addNode", { nodeId: "n3", address: "new" }, "is not an address"],
      ["addNode", { nodeId: "n3", address: "new:1", brokerName: "stock" }, 'no broker group "stock" is registered'],
    ]) {
      const error = await failureOf(admin(call, options));
      expect([error.outcome, error.message]).to.satisfy(
        ([outcome, message]) => outcome === "refused" && message.includes(words),
        error.message,
      );
    }
    expect(await rolesOf(cluster)).to.have.keys("n0", "n1", "n2");
  });

  it("stored members outrank a stale dLegerPeers, with a warning", async () => {
    const { cluster, admin, send } = await setUp();
    const fresh = await cluster.addMember("n3");
    await cluster.startNodes([fresh]);
    await votes(cluster, fresh);
    await admin("removeNode", { nodeId: "n0" });
    await cluster.pass(500);
    for (const node of cluster.nodes) node.kill();
    const [, stale] = cluster.nodes;
    await cluster.startNodes([stale, fresh]);
    await send(1);
    expect(stale.logged(/"level":40.*dLegerPeers/)).to.not.have.length(0);
  });

  it("a new address for a member that no other conf lists needs no restart of the others", async () => {
    const { cluster, admin, send } = await setUp();
    const moved = await cluster.addMember("n3");
    await cluster.startNodes([moved]);
    await votes(cluster, moved);
    await cluster.run(moved.stop());
    const { conf } = await admin("addNode", { nodeId: "n3", address: "shop-n3:41000" });
    moved.settings.dLegerPeers = /dLegerPeers=(.*)/.exec(conf)[1];
    expect(moved.settings.dLegerPeers).to.contain("n3-shop-n3:41000");
    await cluster.startNodes([moved]);
    cluster.nodes[0].kill();
    expect((await send(1))[0].offset).to.equal(0);
  });

  it("the node that bootstrapped a broker group that has grown bootstraps no second one after losing its disk", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1 });
    const [bootstrapper] = cluster.nodes;
    await cluster.createTopic("orders", { queues: 1 });
    await cluster.run(cluster.client.producer().send({ topic: "orders", body: "kept" }));
    for (const nodeId of ["n1", "n2"]) {
      const fresh = await cluster.addMember(nodeId);
      await cluster.startNodes([fresh]);
      await votes(cluster, fresh);
    }
    bootstrapper.kill();
    bootstrapper.wipe();
    await cluster.startNodes([bootstrapper]);
    await cluster.pass(15_000);
    expect(bootstrapper.logged(/other nodes of shop have data; list them in dLegerPeers/)).to.not.have.length(0);
    expect(await cluster.bodies()).to.deep.equal(["kept"]);
  });

  it("an id can be used again while its removed node still runs", async () => {
    const { cluster, admin } = await setUp();
    const old = await cluster.addMember("n3");
    await cluster.startNodes([old]);
    await votes(cluster, old);
    await admin("removeNode", { nodeId: "n3" });
    await cluster.pass(10_000);
    await admin("addNode", { nodeId: "n3", address: "elsewhere:40911" });
    const dLegerPeers = old.settings.dLegerPeers.replace("shop-n3", "elsewhere");
    await cluster.startNodes([
      cluster.addMachine("elsewhere", { ...old.settings, brokerIP1: "elsewhere", dLegerPeers }),
    ]);
    await cluster.pass(20_000);
    old.kill();
    for (const nodeId of ["n0", "n1", "n2"]) {
      await admin("transferLeader", { nodeId });
      await cluster.pass(2000);
      expect((await admin("raftStatus"))[0].members.at(-1)).to.include({ role: "follower", reachable: true });
    }
  });

  it("empty nodes that were started to join never form a group", async () => {
    const cluster = new VirtualCluster(1);
    cluster.startNameServer("ns0");
    await cluster.startNodes(cluster.addGroup("shop", 3, { dLegerJoin: true }));
    await cluster.pass(20_000);
    expect(cluster.nodes.map(({ status }) => status.clusterEpoch)).to.deep.equal([0, 0, 0]);
  });

  it("a node of another group is refused, and so is another node's store", async () => {
    const { cluster, admin, send } = await setUp();
    const [foreign] = await cluster.startGroup("stock", 3);
    await admin("addNode", { brokerName: "shop", nodeId: "n7", address: `${foreign.name}:40911` });
    await cluster.pass(3000);
    await send(1);
    expect((await admin("raftStatus", { brokerNames: ["shop"] }))[0].members.at(-1)).to.include({
      role: "learner",
      matchIndex: 0,
    });
    const [node] = cluster.nodes;
    node.kill();
    node.settings.dLegerSelfId = "n1";
    expect((await failureOf(cluster.startNodes([node]))).message).to.match(/n0.*n1/);
    Object.assign(node.settings, { dLegerSelfId: "n0", enableDLegerCommitLog: false });
    expect((await failureOf(cluster.startNodes([node]))).message).to.contain(
      "does not have enableDLegerCommitLog=true",
    );
  });
});

describe("leadership", () => {
  it("transferLeader fails no send", async () => {
    const { cluster, admin } = await setUp(4);
    const load = await startVirtualLoad(cluster);
    for (const nodeId of ["n0", "n1", "n2", "n2"]) {
      expect((await admin("transferLeader", { nodeId })).leaderId).to.equal(nodeId);
      await load.progresses();
    }
    await load.finish();
  });

  it("returns to the preferred leader once that has kept up", async () => {
    const { cluster } = await setUp(1, { preferredLeaderId: "n2" });
    const preferred = await cluster.leader([cluster.nodes[2]]);
    preferred.kill();
    await cluster.leader();
    await cluster.startNodes([preferred]);
    await cluster.leader([preferred]);
  });

  it("a preferred leader whose fsync hangs steps down, and does not get leadership back", async () => {
    const { cluster } = await setUp(4, { preferredLeaderId: "n2" });
    const preferred = await cluster.leader([cluster.nodes[2]]);
    const load = await startVirtualLoad(cluster);
    preferred.slowSyncs.add({ ms: Infinity });
    const leader = await cluster.leader(cluster.others(preferred));
    const { term } = leader.status;
    await cluster.pass(30_000);
    expect(leader.status).to.include({ term, serving: true });
    await load.finish();
  });
});

describe("the list of name servers", () => {
  it("is replaced without a restart of any broker or client, and stays so when brokers restart", async () => {
    const { cluster, admin, send } = await setUp();
    const bystander = await cluster.connect("bystander");
    expect((await failureOf(admin("removeNameServer", { address: "ns0:9876" }))).code).to.equal("UNSAFE_CHANGE");
    expect((await failureOf(admin("addNameServer", { address: "ns1:9876" }))).outcome).to.equal("refused");
    cluster.startNameServer("ns1");
    expect(await admin("addNameServer", { address: "ns1:9876" })).to.deep.equal({
      nameServers: ["ns0:9876", "ns1:9876"],
    });
    expect(await admin("removeNameServer", { address: "ns0:9876" })).to.deep.equal({ nameServers: ["ns1:9876"] });
    cluster.nameServers.get("ns0").kill();
    await cluster.pass(61_000);
    for (const node of cluster.nodes) node.kill();
    cluster.nameServers.get("ns1").kill();
    cluster.startNameServer("ns1");
    await cluster.startNodes(cluster.nodes);
    await send(1);
    expect(await cluster.run(bystander.admin.clusterList())).to.have.length(3);
  });
});

describe("versions", () => {
  async function withOlderMember() {
    const cluster = new VirtualCluster(1);
    cluster.startNameServer("ns0");
    const nodes = cluster.addGroup("shop", 3);
    nodes[2].settings.maxLogFormat = 1;
    await cluster.startNodes(nodes);
    cluster.client = await cluster.connect("app");
    await cluster.createTopic();
    return { cluster, older: nodes[2] };
  }

  it("a member that claims an older log format keeps newer entries out of the log, until it is upgraded", async () => {
    const { cluster, older } = await withOlderMember();
    const load = await startVirtualLoad(cluster);
    await cluster.pass(2000);
    const error = await failureOf(cluster.admin("wipeWritePerm", { brokerNames: ["shop"] }));
    expect(error).to.include({ code: "UNSUPPORTED_VERSION", outcome: "refused" });
    expect(error.message).to.contain("n2 applies only format 1");
    await cluster.run(older.stop());
    await cluster.pass(2000);
    expect((await cluster.admin("raftStatus"))[0].logFormat).to.equal(1);
    delete older.settings.maxLogFormat;
    await cluster.startNodes([older]);
    await cluster.pass(2000);
    expect((await cluster.admin("raftStatus"))[0].logFormat).to.equal(LOG_FORMAT);
    await load.finish();
  });

  it("a node of an older log format cannot join a group that has moved on, and is told why", async () => {
    const { cluster } = await setUp();
    await cluster.pass(1000);
    const late = await cluster.addMember("n3");
    late.settings.maxLogFormat = 1;
    await cluster.startNodes([late]);
    await cluster.pass(5000);
    expect(late.store.lastIndex).to.equal(0);
    const told = new RegExp(`n3 applies log format 1, and the broker group has reached ${LOG_FORMAT}; upgrade it`);
    expect(late.logged(told)).to.not.have.length(0);
  });

  it("a client of another protocol version is told which side to upgrade", async () => {
    const { cluster } = await setUp();
    const { network } = cluster.client.process.environment;
    const leader = await cluster.leader();
    for (const [protocolVersion, side] of [
      [0, "caller"],
      [2, "server"],
    ]) {
      const request = { header: { protocolVersion, brokerName: "shop" }, topic: "orders" };
      const error = await failureOf(
        cluster.run(network.call(`${leader.name}:10911`, BrokerDefinition.methods.getTopic, request, 1000)),
      );
      expect([error.code, error.message.split("; ")[1]]).to.deep.equal(["UNSUPPORTED_VERSION", `upgrade the ${side}`]);
    }
  });
});
