/** Tests that a stopping node lets RocketMQ's classic clients move to other nodes, in virtual time. */
import { REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { expect } from "chai";
import { connectRemoting } from "../support/remoting.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const SEND = { producerGroup: "sellers", topic: "orders", queueId: 0, sysFlag: 0, bornTimestamp: 1, flag: 0 };

/** Starts a broker group, and connects a producer to its leader. */
async function start(settings = {}, nodes = 3) {
  const cluster = await VirtualCluster.start({ settings, nodes });
  await cluster.createTopic("orders", { queues: 1 });
  // A preferred leader has taken over by then.
  await cluster.pass(settings.preferredLeaderId ? 7000 : 100);
  const node = await cluster.leader();
  const peer = connectRemoting(cluster, node);
  const send = (body) => peer.ok(REQUEST.sendMessage, SEND, Buffer.from(body));
  await send("first");
  /** Resolves with the time that the stop has taken. */
  const stop = (which = node) => {
    const startMs = cluster.nowMs;
    return which.stop().then(() => cluster.nowMs - startMs);
  };
  return { cluster, node, peer, send, stop };
}

async function routedAddress(cluster) {
  const route = await connectRemoting(cluster, "ns0:9876").ok(REQUEST.getRouteInfoByTopic, { topic: "orders" });
  return route.json().brokerDatas[0].brokerAddrs[0];
}

describe("a node that is told to stop", () => {
  it("gives up id 0 for good, even as the preferred leader, and forwards sends for 35 s", async () => {
    const { cluster, node, peer, send, stop } = await start({ preferredLeaderId: "n0" });
    const { term } = node.status;
    const stopped = stop();
    const sent = ["first"];
    for (let i = 0; i < 34; i++) {
      sent.push(`${i}`);
      await send(`${i}`);
      await cluster.pass(1000);
      expect(await routedAddress(cluster)).not.to.equal(node.config.advertisedAddress);
    }
    expect(node.status).to.include({ nodeId: "n0", role: "follower", term: term + 1 });
    expect(node.broker.notReadyReason).to.equal("stopping");
    expect(await cluster.run(stopped)).to.be.within(35_000, 36_000);
    await cluster.until("the connection has ended", () => peer.closed);
    expect(await cluster.bodies()).to.deep.equal(sent);
  });

  it("serves, and hands leadership on, if it is elected meanwhile", async () => {
    const { cluster, node, send, stop } = await start();
    void stop();
    await cluster.pass(500);
    const successor = await cluster.leader();
    const [behind] = cluster.others(node, successor);
    cluster.partition(successor.name, behind.name);
    await send("only two have this");
    successor.kill();
    await cluster.until("it leads again", () => node.status.role === "leader");
    await cluster.leader([behind]);
    await send("last");
    expect(await cluster.bodies()).to.deep.equal(["first", "only two have this", "last"]);
  });

  it("waits only for clients that use it", async () => {
    const { cluster, node, peer, stop } = await start();
    const [follower] = cluster.others(node);
    await connectRemoting(cluster, follower).ok(REQUEST.sendMessage, SEND, Buffer.from("long ago"));
    await cluster.pass(36_000);
    expect(await cluster.run(stop(follower))).to.be.below(100);
    await peer.ok(REQUEST.sendMessage, SEND, Buffer.from("now"));
    const stopped = stop();
    await cluster.pass(2000);
    peer.close();
    expect(await cluster.run(stopped)).to.be.within(2000, 2500);
  });

  it("does not wait if no other node can take its place", async () => {
    const { cluster, stop } = await start({}, 1);
    expect(await cluster.run(stop())).to.be.below(200);
  });

  it("behind a stable address, waits 3 s, answers every send that it has begun, and stores no other", async () => {
    const { cluster, peer, stop } = await start({ stableAddress: "balancer:10911" });
    for (const each of cluster.nodes) each.slowSyncs.add({ ms: 30 });
    const stopped = stop();
    const acknowledged = ["first"];
    for (let i = 0; !peer.closed; i++) {
      peer.start(REQUEST.sendMessage, SEND, Buffer.from(`${i}`)).then(
        ({ code }) => acknowledged.push(code === RESPONSE.success ? `${i}` : `code ${code}`),
        () => {},
      );
      await cluster.pass(20);
    }
    expect(await cluster.run(stopped)).to.be.within(3000, 4000);
    expect(acknowledged).to.have.length.above(100);
    expect(await cluster.bodies()).to.deep.equal(acknowledged);
  });
});

describe("what a node tells a load balancer", () => {
  it("stays the same through an election, and changes while the node is cut off", async () => {
    const cluster = await VirtualCluster.start();
    const first = await cluster.leader();
    await cluster.pass(500);
    const others = cluster.others(first);
    cluster.isolate(first);
    await cluster.until(
      "the old leader is cut off",
      () => {
        expect(others.map(({ broker }) => broker.cutOff)).to.deep.equal([false, false]);
        return first.broker.cutOff;
      },
      4000,
    );
    await cluster.leader(others);
    cluster.heal();
    await cluster.until("it knows a leader", () => !first.broker.cutOff);
  });
});
