/** Tests the routes that name servers give, and the creation of topics, in virtual time. */
import { NameServerDefinition } from "@ordomq/protocol";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const { getCluster, getRoute } = NameServerDefinition.methods;
const ask = (cluster, method, request = {}, nameServer = "ns0") =>
  cluster.run(cluster.client.process.environment.network.call(`${nameServer}:9876`, method, request, 1000));

async function twoGroups(settings = {}) {
  const cluster = await VirtualCluster.start();
  const second = cluster.addGroup("stock", 1, settings);
  await cluster.startNodes(second);
  await cluster.leader(second);
  await cluster.pass(100);
  return { cluster, stock: second[0] };
}

describe("name servers", () => {
  it("each hears of a new topic and a new leader at once, and lists each node once", async () => {
    const cluster = await VirtualCluster.start({ nameServers: ["ns0", "ns1"] });
    await cluster.createTopic();
    (await cluster.leader()).kill();
    const { nodeId } = (await cluster.leader()).status;
    await cluster.pass(50);
    for (const name of ["ns0", "ns1"]) {
      const { topic, groups } = await ask(cluster, getRoute, { topic: "orders" }, name);
      expect(topic).to.deep.include({ order: "strict", shards: [{ brokerName: "shop", queues: 4, readQueues: 4 }] });
      expect(groups[0].leaderId).to.equal(nodeId);
      expect(groups[0].members.map(({ address }) => address)).to.deep.equal(
        cluster.nodes.map(({ name: host }) => `${host}:10911`),
      );
    }
  });

  it("one that restarts is filled again without waiting for the 30 s timer", async () => {
    const cluster = await VirtualCluster.start();
    await cluster.createTopic();
    cluster.nameServers.get("ns0").kill();
    await cluster.pass(5000);
    cluster.startNameServer("ns0");
    await cluster.pass(1100);
    expect((await ask(cluster, getRoute, { topic: "orders" })).topic.name).to.equal("orders");
  });

  it("keep a live broker, drop one after 120 s of silence, and drop one that says goodbye at once", async () => {
    const cluster = await VirtualCluster.start({
      nodes: 1,
      settings: { heartBeatTimeIntervalMs: 4000, electionTimeoutMs: 12_000 },
    });
    const [node] = cluster.nodes;
    const listed = async () => (await ask(cluster, getCluster)).groups.length;
    await cluster.pass(301_000);
    node.kill();
    await cluster.pass(115_000);
    expect(await listed()).to.equal(1);
    await cluster.pass(15_000);
    expect(await listed()).to.equal(0);
    await cluster.startNodes([node]);
    await cluster.pass(100);
    expect(await listed()).to.equal(1);
    await cluster.run(node.stop());
    expect(await listed()).to.equal(0);
  });

  it("a node that reaches them but none of its peers changes no route", async () => {
    const cluster = await VirtualCluster.start();
    const old = await cluster.leader();
    cluster.isolate(old);
    const leader = await cluster.leader(cluster.others(old));
    await cluster.createTopic();
    await cluster.pass(65_000);
    const { topic, groups } = await ask(cluster, getRoute, { topic: "orders" });
    expect([topic.name, groups[0].leaderId]).to.deep.equal(["orders", leader.status.nodeId]);
  });

  it("clusterList shows each node as it is now", async () => {
    const cluster = await VirtualCluster.start();
    const leader = await cluster.leader();
    const [dead, follower] = cluster.others(leader);
    await cluster.pass(200);
    dead.kill();
    const rows = await cluster.run(cluster.client.admin.clusterList());
    const rowOf = ({ name }) => rows.find(({ address }) => address === `${name}:10911`);
    expect(rowOf(leader)).to.include({ brokerName: "shop", brokerId: 0, role: "leader", term: 1, commitIndex: 2 });
    expect(rowOf(follower)).to.include({ role: "follower", brokerId: Number(follower.name.at(-1)) + 1 });
    expect(rowOf(dead)).to.include({ role: "unreachable", term: null });
  });
});

describe("topics", () => {
  it("createTopic is idempotent, and refuses other settings", async () => {
    const cluster = await VirtualCluster.start();
    expect(await cluster.createTopic()).to.deep.equal(await cluster.createTopic());
    for (const other of [{ queues: 5 }, { order: "normal" }]) {
      const error = await failureOf(cluster.createTopic("orders", other));
      expect(error).to.include({ code: "TOPIC_CONFLICT", outcome: "refused" });
      expect(error.message).to.contain("strict order, 4 queues on shop");
    }
  });

  it('one that is normal refuses a producer with order: "strict"', async () => {
    const cluster = await VirtualCluster.start();
    await cluster.createTopic("plain", { order: "normal" });
    const strictOnly = cluster.client.producer({ order: "strict" });
    const error = await cluster.run(failureOf(strictOnly.send({ topic: "plain", orderKey: "k", body: "" })));
    expect(error).to.include({ code: "TOPIC_NOT_STRICT", outcome: "refused" });
  });

  it("two clients that create one on demand together, with other settings, agree on one", async () => {
    const { cluster } = await twoGroups();
    const clients = [await cluster.connect("a"), await cluster.connect("b")];
    await cluster.run(
      Promise.all(
        clients.map((client, i) => client.producer().send({ topic: "orders", orderKey: ["k"][i], body: "" })),
      ),
    );
    expect(await cluster.bodies()).to.have.length(2);
  });

  it("a failed send does not block its key on a normal topic", async () => {
    const cluster = await VirtualCluster.start({ settings: { maxMessageSize: 5 } });
    await cluster.createTopic("orders", { order: "normal" });
    const producer = cluster.client.producer();
    const send = (body) => producer.send({ topic: "orders", orderKey: "k", body });
    await cluster.run(failureOf(send(17)));
    await cluster.pass(100);
    await cluster.run(Promise.all([failureOf(send("too long")), send("next")]));
    expect(await cluster.bodies()).to.deep.equal(["next"]);
    expect(await failureOf(producer.resume("orders", "k"))).to.include({ code: "TOPIC_NOT_STRICT" });
  });

  it("no strict key moves while one of two groups is down, though the name server has restarted since", async () => {
    const { cluster, stock } = await twoGroups();
    await cluster.createTopic();
    const sendAll = (client) => {
      const producer = client.producer({ deadlineMs: 2000 });
      const sends = Array.from({ length: 40 }, (_, i) =>
        producer.send({ topic: "orders", orderKey: `k${i}`, body: "" }),
      );
      return cluster.run(
        Promise.all(
          sends.map((sent) =>
            sent.then(
              ({ brokerName, queueId }) => `${brokerName}/${queueId}`,
              ({ outcome }) => outcome,
            ),
          ),
        ),
      );
    };
    const before = await sendAll(cluster.client);
    expect(new Set(before).size).to.equal(8);
    stock.kill();
    cluster.nameServers.get("ns0").kill();
    cluster.startNameServer("ns0");
    await cluster.pass(2000);
    const after = await sendAll(await cluster.connect("fresh"));
    expect(after).to.deep.equal(before.map((place) => (place.startsWith("stock") ? "refused" : place)));
  });

  it("a strict topic is not made anew on another group while its own is down and unknown to the name server", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1 });
    await cluster.createTopic();
    await cluster.startNodes(cluster.addGroup("stock", 1));
    await cluster.pass(500);
    cluster.nodes[0].kill();
    cluster.nameServers.get("ns0").kill();
    cluster.startNameServer("ns0");
    await cluster.pass(2000);
    const fresh = await cluster.connect("fresh");
    const sent = fresh.producer().send({ topic: "orders", orderKey: "k", body: "" });
    const created = fresh.admin.createTopic({ topic: "orders", queues: 4, order: "strict" });
    await cluster.pass(5000);
    await cluster.startNodes([cluster.nodes[0]]);
    expect(await cluster.run(sent)).to.include({ brokerName: "shop" });
    expect((await cluster.run(created)).shards).to.deep.equal([{ brokerName: "shop", queues: 4, readQueues: 4 }]);
  });

  it("a keyed send that gives up during the look-up does not leave a normal topic behind", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1 });
    const producer = cluster.client.producer({ deadlineMs: 3000 });
    cluster.block("app", "shop-n0");
    await cluster.run(failureOf(producer.send({ topic: "orders", orderKey: "k", body: "" })));
    cluster.heal();
    await cluster.pass(5000);
    await cluster.run(producer.send({ topic: "orders", body: "" }));
    expect(await cluster.createTopic("orders", { queues: 8 })).to.include({ order: "strict" });
  });

  it("asks which cluster a topic is for when there are several", async () => {
    const { cluster } = await twoGroups({ brokerClusterName: "Other" });
    expect((await failureOf(cluster.createTopic())).message).to.contain("DefaultCluster, Other");
    expect((await cluster.createTopic("orders", { cluster: "Other" })).shards).to.deep.equal([
      { brokerName: "stock", queues: 4, readQueues: 4 },
    ]);
  });
});
