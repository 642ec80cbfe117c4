/** Tests what a name server tells RocketMQ's classic clients, in virtual time. */
import { decodeFrame, encodeFrame, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { expect } from "chai";
import { REMOTING } from "../../jepsen-like-tests/src/virtual/remoting.js";
import { connectRemoting } from "../support/remoting.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const ORDER = { namespace: "ORDER_TOPIC_CONFIG" };

/**
 * The write queues that the Go client 2.1.2 takes from a route. It ignores `orderTopicConf`, leaves out a broker group
 * without id 0, and cuts the route of TBW102 if that has over 4 read queues.
 */
async function queuesForGo(cluster, topic) {
  const frame = Buffer.concat(encodeFrame({ code: REQUEST.getRouteInfoByTopic, fields: { topic } }, 0, 1));
  frame.write('"GO"  ', frame.indexOf('"JAVA"'));
  let reply;
  const listener = { onMessage: (bytes) => (reply = decodeFrame(bytes)), onClose() {} };
  cluster.spawn("go").environment.network.open("ns0:9876", REMOTING, listener).send(frame);
  const { queueDatas, brokerDatas } = JSON.parse((await cluster.until("the route comes", () => reply)).body.toString());
  return queueDatas
    .filter((each) =>
      brokerDatas.some(({ brokerName, brokerAddrs }) => brokerName === each.brokerName && brokerAddrs[0]),
    )
    .map((each) => `${each.brokerName}:${topic === "TBW102" && each.readQueueNums > 4 ? 4 : each.writeQueueNums}`);
}

/** Starts a cluster, and connects to its name server. */
async function start(options) {
  const cluster = await VirtualCluster.start(options);
  await cluster.pass(100);
  const peer = connectRemoting(cluster, "ns0:9876");
  const json = async (code, fields?) => (await peer.ok(code, fields)).json();
  const route = (topic) => json(REQUEST.getRouteInfoByTopic, { topic });
  const addresses = async () => (await route("%RETRY%billing")).brokerDatas[0].brokerAddrs;
  const listed = async () => (await json(REQUEST.getBrokerClusterInfo)).brokerAddrTable.shop.brokerAddrs;
  const queues = async (topic) =>
    (await route(topic)).queueDatas.map(
      (each) => `${each.brokerName} write ${each.writeQueueNums} read ${each.readQueueNums} perm ${each.perm}`,
    );
  return { cluster, peer, json, route, addresses, listed, queues };
}

describe("a name server's answers to classic clients, with two broker groups", () => {
  let cluster, peer, json, route, queues, depot;

  before(async () => {
    ({ cluster, peer, json, route, queues } = await start({ nodes: 1 }));
    [depot] = await cluster.startGroup("depot", 1, { autoCreateTopicEnable: false });
    await cluster.createTopic("orders", { queues: 2 });
    await cluster.createTopic("events", { queues: 3, order: "normal" });
    await cluster.pass(100);
  });

  it("give a strict topic's queues in the order of their broker groups' names", async () => {
    const shard = { readQueueNums: 2, writeQueueNums: 2, perm: 6, topicSysFlag: 0 };
    expect(await route("orders")).to.deep.equal({
      queueDatas: ["depot", "shop"].map((brokerName) => ({ brokerName, ...shard })),
      brokerDatas: ["depot", "shop"].map((brokerName) => ({
        cluster: "DefaultCluster",
        brokerName,
        brokerAddrs: { 0: `${brokerName}-n0:10911` },
      })),
      filterServerTable: {},
      orderTopicConf: "depot:2;shop:2",
    });
    expect(await route("events")).not.to.have.property("orderTopicConf");
  });

  it("give routes to the topics that RocketMQ implies, and to no others", async () => {
    const inBoth = (perm) => ["depot", "shop"].map((name) => `${name} write 1 read 1 perm ${perm}`);
    expect(await queues("%RETRY%newcomers")).to.deep.equal(inBoth(6));
    expect(await queues("%DLQ%newcomers")).to.deep.equal(inBoth(4));
    expect(await queues("DefaultCluster_REPLY_TOPIC")).to.deep.equal(inBoth(6));
    expect(await queues("TBW102")).to.deep.equal(["shop write 8 read 8 perm 7"]);
    expect(await queues("RMQ_SYS_TRACE_TOPIC")).to.deep.equal(["shop write 8 read 8 perm 6"]);
    for (const topic of ["missing", "Other_REPLY_TOPIC", "", "no such name"])
      expect(await peer.call(REQUEST.getRouteInfoByTopic, { topic })).to.include({ code: RESPONSE.topicNotExist });
    expect((await peer.call(REQUEST.getRouteInfoByTopic)).remark).to.equal("the field topic is missing");
  });

  it("give TBW102 the queues that a topic has once a send has created it", async () => {
    const { orderTopicConf } = await route("TBW102");
    await cluster.run(cluster.client.producer().send({ topic: "fresh", body: "a" }));
    await cluster.pass(100);
    expect([orderTopicConf, (await route("fresh")).orderTopicConf]).to.deep.equal(["shop:8", "shop:8"]);
    for (const topic of ["TBW102", "fresh"]) expect(await queuesForGo(cluster, topic)).to.deep.equal(["shop:8"]);
  });

  it("keep the read queues that still hold messages after a resize", async () => {
    await cluster.run(cluster.client.producer().send({ topic: "fresh", body: "b", queueId: 7 }));
    await cluster.admin("resizeTopic", { topic: "fresh", queues: 2 });
    await cluster.pass(100);
    expect(await queues("fresh")).to.deep.equal(["shop write 2 read 8 perm 6"]);
    expect(await route("fresh")).to.include({ orderTopicConf: "shop:2" });
  });

  it("list topics, with a retry topic for each consumer group", async () => {
    const consumer = await cluster.run(cluster.client.pushConsumer({ group: "billing", topic: "events" }, () => {}));
    await cluster.pass(500);
    await cluster.run(consumer.close());
    const topicList = ["events", "fresh", "orders", "%RETRY%billing"];
    expect(await json(REQUEST.getAllTopicListFromNameServer)).to.deep.equal({ topicList });
    expect(await json(REQUEST.getTopicsByCluster, { cluster: "DefaultCluster" })).to.deep.equal({ topicList });
    expect(await json(REQUEST.getTopicsByCluster, { cluster: "Other" })).to.deep.equal({ topicList: [] });
    expect(await json(REQUEST.getSystemTopicListFromNameServer)).to.deep.equal({
      topicList: ["TBW102", "RMQ_SYS_TRACE_TOPIC", "DefaultCluster_REPLY_TOPIC"],
      brokerAddr: "depot-n0:10911",
    });
    expect((await json(REQUEST.getBrokerClusterInfo)).clusterAddrTable).to.deep.equal({
      DefaultCluster: ["depot", "shop"],
    });
  });

  it("confirm a topic's order or deletion only if the brokers have it so", async () => {
    const refusal = async (code, fields) => (await peer.call(code, fields)).remark;
    await peer.ok(REQUEST.putKvConfig, { ...ORDER, key: "orders", value: "shop:2;depot:2" });
    expect((await peer.ok(REQUEST.getKvConfig, { ...ORDER, key: "orders" })).fields.value).to.equal("depot:2;shop:2");
    expect(await peer.call(REQUEST.getKvConfig, { ...ORDER, key: "events" })).to.include({ code: 22 });
    expect(await refusal(REQUEST.putKvConfig, { ...ORDER, key: "orders", value: "shop:9" })).to.contain(
      "has the queues",
    );
    expect(await refusal(REQUEST.putKvConfig, { ...ORDER, key: "events", value: "shop:3" })).to.contain("not a strict");
    expect(await refusal(REQUEST.putKvConfig, { namespace: "a", key: "b", value: "c" })).to.contain("stores no values");
    expect(await refusal(REQUEST.deleteKvConfig, { ...ORDER, key: "fresh" })).to.contain("is a strict topic");
    expect(await refusal(REQUEST.deleteTopicInNameServer, { topic: "fresh" })).to.contain("shop still has the topic");
    const early = peer.start(REQUEST.deleteTopicInNameServer, { topic: "fresh", clusterName: "DefaultCluster" });
    await cluster.admin("deleteTopic", { topic: "fresh" });
    expect(await cluster.run(early)).to.include({ code: RESPONSE.success });
    await peer.ok(REQUEST.deleteKvConfig, { ...ORDER, key: "fresh" });
    await peer.ok(REQUEST.deleteTopicInNameServer, { topic: "%RETRY%billing" });
  });

  it("keep producers from a broker group whose write permission is wiped, unless order forbids it", async () => {
    const strict = await route("orders");
    const { fields } = await peer.ok(REQUEST.wipeWritePermOfBroker, { brokerName: "depot" });
    await cluster.pass(100);
    expect(fields).to.deep.equal({ wipeTopicCount: "2" });
    expect(await queues("events")).to.deep.equal(["depot write 3 read 3 perm 4", "shop write 3 read 3 perm 6"]);
    expect(await route("orders")).to.deep.equal(strict);
    await peer.ok(REQUEST.addWritePermOfBroker, { brokerName: "depot" });
    await cluster.pass(100);
    expect(await queues("events")).to.include("depot write 3 read 3 perm 6");
  });

  it("keep a strict topic's queues in a broker group that is down, even after a restart", async () => {
    const { queueDatas, orderTopicConf } = await route("orders");
    depot.kill();
    await cluster.pass(100);
    expect(await queues("events")).to.deep.equal(["depot write 3 read 3 perm 4", "shop write 3 read 3 perm 6"]);
    expect(await route("orders")).to.deep.include({ queueDatas, orderTopicConf });
    cluster.nameServers.get("ns0").kill();
    cluster.startNameServer("ns0");
    await cluster.pass(2000);
    const restarted = connectRemoting(cluster, "ns0:9876");
    const routeOf = async (topic) => (await restarted.ok(REQUEST.getRouteInfoByTopic, { topic })).json();
    expect(await routeOf("orders")).to.deep.include({ queueDatas, orderTopicConf });
    expect(await queuesForGo(cluster, "orders")).to.deep.equal(["depot:2", "shop:2"]);
    expect(await queuesForGo(cluster, "events")).to.deep.equal(["shop:3"]);
    expect((await routeOf("events")).queueDatas.map(({ brokerName }) => brokerName)).to.deep.equal(["shop"]);
  });
});

describe("id 0 in a route for classic clients", () => {
  it("moves once when the leader dies, and stays when that node is back", async () => {
    const { cluster, addresses, listed } = await start({});
    const first = await cluster.leader();
    expect(Object.values(await listed())).to.have.members(cluster.nodes.map(({ name }) => `${name}:10911`));
    const seen = new Set([JSON.stringify(await addresses())]);
    const watch = async () => {
      for (let i = 0; i < 50; i++) seen.add(JSON.stringify(await cluster.pass(i).then(addresses)));
    };
    first.kill();
    await watch();
    const second = await cluster.leader();
    expect(Object.values(await listed())).to.have.length(2);
    await cluster.startNodes([first]);
    await watch();
    expect([...seen]).to.deep.equal([first, second].map(({ name }) => `{"0":"${name}:10911"}`));
  });

  it("is the stable address alone as soon as one node has it, while the SDK stays on the nodes", async () => {
    const { cluster, addresses, listed } = await start({});
    const [follower] = cluster.others(await cluster.leader());
    await cluster.run(follower.stop());
    follower.settings.stableAddress = "balancer:10911";
    await cluster.startNodes([follower]);
    await cluster.pass(500);
    expect([await addresses(), await listed()]).to.deep.equal([{ 0: "balancer:10911" }, { 0: "balancer:10911" }]);
    // Nothing listens at the stable address.
    await cluster.createTopic();
    await cluster.run((await cluster.connect("late")).producer().send({ topic: "orders", body: "a" }));
    const forwarded = await cluster.run(follower.clusterApi.ownBrokerGroup.getTopic({ topic: "orders" }, Infinity));
    expect(forwarded.topic.name).to.equal("orders");
  });

  it("is never a slave", async () => {
    const cluster = new VirtualCluster(1);
    cluster.startNameServer("ns0");
    const master = cluster.addMachine("master", {});
    await cluster.startNodes([master, cluster.addMachine("slave", { brokerRole: "SLAVE", brokerId: 1 })]);
    await cluster.pass(3000);
    const peer = connectRemoting(cluster, "ns0:9876");
    const listed = async () => (await peer.ok(REQUEST.getBrokerClusterInfo)).json().brokerAddrTable.shop.brokerAddrs;
    expect(await listed()).to.deep.equal({ 0: "master:10911", 1: "slave:10911" });
    await cluster.run(master.stop());
    expect(await listed()).to.deep.equal({ 1: "slave:10911" });
    expect(await peer.call(REQUEST.getRouteInfoByTopic, { topic: "TBW102" })).to.include({ code: 17 });
  });
});
