/** Tests masters and slaves, and the recovery of a Raft broker group that has lost its majority, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { startVirtualLoad } from "../support/load.js";
import { bodies, range, setUp } from "../support/orders.js";
import { recoverOn } from "../support/recovery.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

async function masterAndSlave(brokerRole) {
  const cluster = new VirtualCluster(1);
  cluster.startNameServer("ns0");
  const slave = cluster.addMachine("slave", { brokerRole: "SLAVE", brokerId: 1 });
  const master = cluster.addMachine("master", { brokerRole });
  await cluster.startNodes([slave]);
  await cluster.pass(3000);
  await cluster.startNodes([master]);
  cluster.client = await cluster.connect("app");
  await cluster.createTopic("orders", { queues: 1 });
  await cluster.until("the slave has joined", () => slave.store.lastIndex >= master.store.lastIndex);
  const producer = cluster.client.producer({ deadlineMs: 10_000 });
  const send = (body) => cluster.run(producer.send({ topic: "orders", body, keys: [body] }));
  return { cluster, master, slave, send };
}

describe("a master and its slave", () => {
  it("meet through the name server, and are listed with their broker ids", async () => {
    const { cluster } = await masterAndSlave("ASYNC_MASTER");
    await cluster.pass(500);
    const rows = (await cluster.admin("clusterList")).map(({ brokerId, role, address }) => [brokerId, role, address]);
    expect(rows).to.deep.equal([
      [0, "leader", "master:10911"],
      [1, "learner", "slave:10911"],
    ]);
  });

  it("an ASYNC_MASTER goes on without its slave, which catches up later", async () => {
    const { cluster, master, slave, send } = await masterAndSlave("ASYNC_MASTER");
    slave.kill();
    await send("alone");
    await cluster.startNodes([slave]);
    await cluster.until("it has caught up", () => slave.store.lastIndex === master.store.lastIndex);
  });

  it("a SYNC_MASTER acknowledges nothing that no slave has fsynced, and says what it waits for", async () => {
    const { cluster, slave, send } = await masterAndSlave("SYNC_MASTER");
    await send("first");
    const hang = { ms: Infinity };
    slave.slowSyncs.add(hang);
    expect(await failureOf(send("second"))).to.include({ code: "DEADLINE_EXCEEDED", outcome: "unknown" });
    slave.slowSyncs.delete(hang);
    await send("third");
    slave.kill();
    await cluster.pass(3000);
    const error = await failureOf(
      cluster.run(cluster.client.producer({ deadlineMs: 3000 }).send({ topic: "orders", body: "fourth" })),
    );
    expect(error.outcome).to.equal("refused");
    expect(error.message).to.contain("shop is a SYNC_MASTER, and has no slave in reach");
    expect(await cluster.bodies()).to.deep.equal(["first", "second", "third"]);
  });

  it("the slave serves reads while the master is down, even to a new client, and never takes over", async () => {
    const { cluster, master, slave, send } = await masterAndSlave("SYNC_MASTER");
    const { messageId } = await send("paid");
    await cluster.pass(500);
    master.kill();
    const { admin } = await cluster.connect("newcomer");
    expect(bodies(await cluster.run(admin.readMessages({ topic: "orders", queueId: 0, from: "first" })))).to.deep.equal(
      ["paid"],
    );
    expect(await cluster.run(admin.findMessage({ topic: "orders", messageId }))).to.include({ offset: 0 });
    expect((await failureOf(send("later"))).code).to.equal("DEADLINE_EXCEEDED");
    expect(slave.status.role).to.equal("learner");
  });

  it("a promoted slave has all that a SYNC_MASTER acknowledged, and running clients go to it, even if the old master returns", async () => {
    const { cluster, master, slave, send } = await masterAndSlave("SYNC_MASTER");
    const got = [];
    await cluster.run(
      cluster.client.pushConsumer({ group: "billing", topic: "orders", orderly: true, onError: () => {} }, (message) =>
        got.push(message),
      ),
    );
    for (const i of range(0, 5)) await send(`${i}`);
    master.powerCut();
    slave.powerCut();
    await recoverOn(cluster, slave, "n0", "slave:10911");
    Object.assign(slave.settings, { brokerRole: "ASYNC_MASTER", brokerId: 0 });
    await cluster.startNodes([slave]);
    await cluster.pass(2000);
    await cluster.startNodes([master]);
    expect((await send("5")).offset).to.equal(5);
    await cluster.until("the consumer has it", () => got.at(-1).offset === 5);
    expect(await cluster.bodies()).to.deep.equal(["0", "1", "2", "3", "4", "5"]);
    expect(master.logged(/a newer broker group has this brokerName/)).to.have.length(1);
  });

  it("a master that lost its disk does not serve empty topics while its slave has the messages", async () => {
    const { cluster, master, slave, send } = await masterAndSlave("ASYNC_MASTER");
    await send("kept");
    await cluster.pass(500);
    const { lastIndex } = slave.store;
    master.kill();
    master.wipe();
    await cluster.startNodes([master]);
    await cluster.pass(15_000);
    expect([master.status.serving, slave.store.lastIndex]).to.deep.equal([false, lastIndex]);
    expect(master.logged(/promote a slave/)).to.not.have.length(0);
  });

  it("keep their name when a second slave is started without its brokerRole, and so as a master", async () => {
    const { cluster, slave, send } = await masterAndSlave("ASYNC_MASTER");
    await send("kept");
    slave.kill();
    const second = cluster.addMachine("second", { brokerId: 2 });
    await cluster.startNodes([second]);
    await cluster.pass(15_000);
    expect(second.logged(/other nodes of shop have data/)).to.not.have.length(0);
    await send("next");
    expect(await cluster.bodies()).to.deep.equal(["kept", "next"]);
  });
});

describe("several masters", () => {
  it("share a topic, and each one's strict keys wait for it while it restarts", async () => {
    const cluster = new VirtualCluster(1);
    cluster.startNameServer("ns0");
    await cluster.startNodes(["a", "b"].map((brokerName) => cluster.addMachine(brokerName, { brokerName })));
    await cluster.pass(3000);
    cluster.client = await cluster.connect("app");
    await cluster.createTopic("orders", { queues: 2 });
    const load = await startVirtualLoad(cluster);
    await load.progresses();
    cluster.nodes[0].powerCut();
    await cluster.pass(5000);
    await cluster.startNodes([cluster.nodes[0]]);
    await load.finish();
    expect(load.places.size).to.equal(4);
  });
});

describe("a group that has lost its majority", () => {
  it("goes on from a survivor's store, keeps its old members out, and grows again", async () => {
    const { cluster, send, join, admin } = await setUp();
    const { got } = await join("a");
    await send(5);
    await cluster.pass(500);
    const [survivor, ...lost] = cluster.nodes;
    for (const node of lost) node.kill();
    await recoverOn(cluster, survivor, "n0", `${survivor.name}:40911`);
    await cluster.startNodes(cluster.nodes);
    await cluster.pass(5000);
    expect((await send(1))[0].offset).to.equal(5);
    await cluster.until("the consumer has it", () => got.at(-1).offset === 5);
    expect(survivor.store.lastIndex).to.be.above(lost[0].store.lastIndex);
    for (const node of lost) node.kill();
    for (const node of lost) {
      node.wipe();
      node.settings.dLegerJoin = true;
      await admin("addNode", { nodeId: node.settings.dLegerSelfId, address: `${node.name}:40911` });
      await cluster.startNodes([node]);
      await cluster.until("it votes", () => node.status.role === "follower");
    }
    await cluster.pass(500);
    survivor.kill();
    expect(await cluster.bodies()).to.have.length(6);
  });
});
