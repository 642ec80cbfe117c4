/** Tests the calls of mqadmin and RocketMQ's dashboard, in virtual time. */
import { decodeStoredMessages, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { expect } from "chai";
import { range } from "../support/orders.js";
import { callsAsAccounts } from "../support/remoting-accounts.js";
import { connectRemoting } from "../support/remoting.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

/** Reads a body whose table has queues as its keys, and names each queue as in "shop/orders/0". */
const parseTables = ({ body }) =>
  JSON.parse(body.toString().replaceAll(/\{"brokerName":"(.*?)","queueId":(\d+),"topic":"(.*?)"\}:/g, '"$1/$3/$2":'));

describe("RocketMQ's admin tools", () => {
  let cluster, follower, stockNode, shop, stock, producer;

  before(async () => {
    cluster = await VirtualCluster.start({
      settings: { "tls.server.keyPassword": "hush", storePathCommitLog: "/store/é" },
    });
    [stockNode] = await cluster.startGroup("stock", 1);
    [follower] = cluster.others(await cluster.leader());
    [shop, stock] = [follower, stockNode].map((node) => connectRemoting(cluster, node));
    producer = cluster.client.producer();
  });

  /** What mqadmin sends unless it is told otherwise. */
  const settingsOf = (topic, more = {}) => ({
    topic,
    readQueueNums: 2,
    writeQueueNums: 2,
    perm: 6,
    order: false,
    ...more,
  });
  const update = (peer, topic, more?) => peer.ok(REQUEST.updateAndCreateTopic, settingsOf(topic, more));
  const refusalOf = async (peer, code, fields, body?) => {
    const reply = await peer.call(code, fields, body);
    expect(reply.code).not.to.equal(RESPONSE.success);
    return reply.remark;
  };
  const listed = async (name) => (await cluster.admin("topicList")).find(({ topic }) => topic === name);
  const shardsOf = async (name) =>
    (await listed(name))?.shards.map(({ brokerName, queues, readQueues }) => `${brokerName}:${queues}/${readQueues}`);
  const send = async (topic, count, more = {}) => {
    const receipts = [];
    for (const i of range(0, count))
      receipts.push(
        await cluster.run(producer.send({ topic, body: `m${i}`, brokerName: "shop", queueId: 0, ...more })),
      );
    return receipts;
  };
  const reset = async (peer, fields) =>
    parseTables(await peer.ok(REQUEST.invokeBrokerToResetOffset, { isForce: true, ...fields })).offsetTable;

  describe("changing a topic on each broker group in turn", () => {
    it("makes one topic, which stays strict when a later command leaves its order out", async () => {
      for (const peer of [stock, shop]) await update(peer, "fifo", { attributes: "+message.type=FIFO" });
      expect(await listed("fifo")).to.deep.include({ order: "strict", incompleteOn: [] });
      await update(shop, "fifo", { readQueueNums: 3, writeQueueNums: 3, attributes: "+message.type=NORMAL" });
      await update(stock, "fifo", { perm: 5 });
      expect(await listed("fifo")).to.include({ order: "strict", perm: 4 });
      expect(await shardsOf("fifo")).to.deep.equal(["shop:3/3", "stock:2/2"]);
      const config = (await shop.ok(REQUEST.getTopicConfig, { topic: "fifo" })).json();
      expect(config).to.include({ topicName: "fifo", writeQueueNums: 3, perm: 4, order: true });
      expect((await shop.ok(REQUEST.getAllTopicConfig)).json().topicConfigTable.fifo).to.deep.equal(config);
    });

    it("refuses what ordo admin refuses, and changes nothing", async () => {
      await update(shop, "kept");
      await send("kept", 1, { queueId: 1 });
      await reset(shop, { topic: "kept", group: "slow", timestamp: 0 });
      for (const [more, cause] of [
        [{ readQueueNums: 1, writeQueueNums: 1 }, "slow"],
        [{ writeQueueNums: 3 }, "only 2 that are read"],
        [{ readQueueNums: -1 }, "readQueueNums must be from 0"],
        [{ perm: 0 }, "perm of 2, 4 or 6"],
        [{ attributes: "+cleanup.policy=COMPACTION" }, "No topic is compacted"],
        [{ topic: "a b" }, "a topic must be"],
        [{ topic: "TBW102" }, "built in"],
      ])
        expect(await refusalOf(shop, REQUEST.updateAndCreateTopic, settingsOf("kept", more))).to.contain(cause);
      expect(await listed("kept")).to.include({ order: "normal", perm: 6 });
      expect(await shardsOf("kept")).to.deep.equal(["shop:2/2"]);
    });

    it("makes no real topic of a consumer group's retries or dead letters", async () => {
      for (const topic of ["%RETRY%nobody", "%DLQ%nobody"]) {
        await update(shop, topic);
        expect(await listed(topic)).to.equal(undefined);
        await shop.ok(REQUEST.deleteTopicInBroker, { topic });
      }
    });

    it("deletes it from one and lets sends go on, if that moves no key of a strict topic", async () => {
      for (const [topic, order, writeQueueNums] of [
        ["loose", false, 2],
        ["drained", true, 0],
      ]) {
        for (const peer of [shop, stock]) await update(peer, topic, { order });
        await update(shop, topic, { writeQueueNums });
        await shop.ok(REQUEST.deleteTopicInBroker, { topic });
        expect([(await listed(topic)).perm, await shardsOf(topic)]).to.deep.equal([6, ["stock:2/2"]]);
      }
    });

    for (const [what, writeQueueNums] of [
      ["", 2],
      [", even if that one takes no sends", 0],
    ]) {
      it(`deletes it from one and keeps the other's messages${what}`, async () => {
        const topic = `doomed${writeQueueNums}`;
        for (const peer of [shop, stock]) await update(peer, topic, { order: true });
        for (const brokerName of ["shop", "stock"]) await send(topic, 1, { brokerName, body: brokerName });
        await update(stock, topic, { writeQueueNums });
        for (const _ of range(0, 2)) await shop.ok(REQUEST.deleteTopicInBroker, { topic });
        // Further sends would go to other queues than the earlier ones of their keys.
        expect((await listed(topic)).perm).to.equal(4);
        expect(await cluster.bodies(topic)).to.deep.equal(["stock"]);
        for (const peer of [stock, shop]) await peer.ok(REQUEST.deleteTopicInBroker, { topic });
        expect(await listed(topic)).to.equal(undefined);
        await update(shop, topic);
        expect(await cluster.bodies(topic)).to.deep.equal([]);
      });
    }
  });

  describe("on a consumer group", () => {
    const usual = {
      consumeEnable: true,
      consumeBroadcastEnable: false,
      consumeMessageOrderly: false,
      retryMaxTimes: 16,
    };
    const updateGroup = (more) => shop.ok(REQUEST.updateAndCreateSubscriptionGroup, {}, { ...usual, ...more });
    const groups = async () => (await shop.ok(REQUEST.getAllSubscriptionGroupConfig)).json().subscriptionGroupTable;

    it("takes none of mqadmin's defaults for a choice that would break order", async () => {
      await updateGroup({ groupName: "tuned", retryMaxTimes: 3, consumeEnable: false });
      expect((await groups()).tuned).to.include({ retryMaxTimes: 3, consumeEnable: false });
      await updateGroup({ groupName: "tuned", groupRetryPolicy: { type: "CUSTOMIZED" }, attributes: {} });
      const [settings] = await cluster.admin("updateGroup", { group: "tuned", brokerNames: ["shop"] });
      expect(settings).to.include({ maxRetries: null, orderly: null, broadcast: false, enabled: true });
      const policy = { groupName: "tuned", groupRetryPolicy: { type: "EXPONENTIAL" } };
      expect(await refusalOf(shop, REQUEST.updateAndCreateSubscriptionGroup, {}, policy)).to.contain("no delays");
    });

    it("shows its progress and consumers from any broker group, and deletes its progress only once they stop", async () => {
      await update(shop, "watched");
      await send("watched", 3, { tag: "a" });
      const options = { group: "live", topic: "watched", from: "first", tags: "a || b" };
      const consumer = await cluster.run(cluster.client.pushConsumer(options, () => {}));
      await cluster.pass(2000);
      const { offsetTable, consumeTps } = parseTables(
        await shop.ok(REQUEST.getConsumeStats, { consumerGroup: "live" }),
      );
      const { offsetTable: status, topicPutTps } = parseTables(
        await shop.ok(REQUEST.getTopicStatsInfo, { topic: "watched" }),
      );
      const lastTimestamp = status["shop/watched/0"].lastUpdateTimestamp;
      expect(status["shop/watched/0"]).to.include({ minOffset: 0, maxOffset: 3 });
      expect(lastTimestamp).to.be.above(0);
      expect(offsetTable).to.deep.equal({
        "shop/watched/0": { brokerOffset: 3, consumerOffset: 3, pullOffset: 3, lastTimestamp },
        "shop/watched/1": { brokerOffset: 0, consumerOffset: 0, pullOffset: 0 },
      });
      expect([consumeTps, topicPutTps]).to.deep.equal([3 / 15, 3 / 15]);
      const stats = await shop.ok(REQUEST.viewBrokerStatsData, { statsName: "TOPIC_PUT_NUMS", statsKey: "watched" });
      expect(stats.json()).to.deep.equal({ statsMinute: { tps: 3 / 15 }, statsHour: {}, statsDay: { sum: 3 } });
      const who = await shop.ok(REQUEST.queryTopicConsumeByWho, { topic: "watched" });
      expect(who.json().groupList).to.deep.equal(["live"]);
      const connections = (await stock.ok(REQUEST.getConsumerConnectionList, { consumerGroup: "live" })).json();
      expect(connections.connectionSet).to.have.length(1);
      expect(connections.subscriptionTable.watched.tagsSet).to.deep.equal(["a", "b"]);

      const deletion = { groupName: "live", cleanOffset: true };
      expect(await refusalOf(shop, REQUEST.deleteSubscriptionGroup, deletion)).to.contain("live consumers");
      await cluster.run(consumer.close());
      const offline = await shop.call(REQUEST.getConsumerConnectionList, { consumerGroup: "live" });
      expect(offline.code).to.equal(RESPONSE.consumerNotOnline);
      await shop.ok(REQUEST.deleteSubscriptionGroup, { groupName: "live" });
      expect(await groups()).to.have.property("live");
      for (const peer of [stock, shop])
        await peer.ok(REQUEST.deleteSubscriptionGroup, { groupName: "live", removeOffset: true });
      expect(await groups()).not.to.have.property("live");
    });

    it("resets a normal topic on the broker group that is asked, by time or to an offset", async () => {
      for (const peer of [shop, stock]) await update(peer, "plain", { readQueueNums: 1, writeQueueNums: 1 });
      await send("plain", 3);
      const names = { topic: "plain", group: "movers" };
      expect(await reset(shop, { ...names, timestamp: 0 })).to.deep.equal({ "shop/plain/0": 0 });
      expect(await reset(shop, { ...names, timestamp: -1, isForce: false })).to.deep.equal({ "shop/plain/0": 0 });
      const exact = { timestamp: 0, queueId: 0, offset: 2, isForce: false };
      expect(await reset(shop, { ...names, ...exact })).to.deep.equal({ "shop/plain/0": 2 });
      expect(await reset(shop, { ...names, timestamp: -1 })).to.deep.equal({ "shop/plain/0": 3 });
      const relative = { ...names, timestamp: -3_600_000, isForce: true };
      expect(await refusalOf(shop, REQUEST.invokeBrokerToResetOffset, relative)).to.contain("not relative");
      const rows = await cluster.admin("consumerProgress", names);
      expect(rows.map((row) => [row.brokerName, row.consumerOffset])).to.deep.equal([["shop", 3]]);
    });

    it("resets a strict topic once, on all its broker groups together", async () => {
      for (const peer of [shop, stock])
        await update(peer, "keyed", { readQueueNums: 1, writeQueueNums: 1, order: true });
      await send("keyed", 2, { brokerName: "stock" });
      const fields = { topic: "keyed", group: "movers", timestamp: -1 };
      expect(await reset(stock, fields)).to.deep.equal({});
      expect(await reset(shop, fields)).to.deep.equal({ "shop/keyed/0": 0, "stock/keyed/0": 2 });
    });
  });

  it("finds messages by key, by id and by offset id", async () => {
    await update(shop, "sought");
    const receipts = await send("sought", 3, { keys: ["k"] });
    const query = { topic: "sought", key: "k", maxNum: 2, beginTimestamp: 0, endTimestamp: "9223372036854775807" };
    const found = async (code, fields) => decodeStoredMessages((await shop.ok(code, fields)).body);
    const byKey = await found(REQUEST.queryMessage, query);
    expect(byKey.map(({ body }) => body.toString())).to.deep.equal(["m0", "m1"]);
    const byId = await found(REQUEST.queryMessage, { ...query, key: receipts[1].messageId, _UNIQUE_KEY_QUERY: true });
    expect(byId).to.deep.equal([byKey[1]]);
    expect(await found(REQUEST.viewMessageById, { offset: byId[0].physicalOffset })).to.deep.equal(byId);
    expect((await shop.call(REQUEST.queryMessage, { ...query, key: "other" })).code).to.equal(RESPONSE.queryNotFound);
    expect(await refusalOf(shop, REQUEST.viewMessageById, { offset: 7 })).to.contain("no stored message");
  });

  it("finds a dead letter with its original's topic, and deletes one broker group's dead letters", async () => {
    const names = { topic: "poisoned", group: "victims" };
    for (const peer of [shop, stock]) await update(peer, "poisoned");
    for (const [brokerName, peer] of Object.entries({ shop, stock })) {
      await reset(peer, { ...names, timestamp: 0 });
      await send("poisoned", 1, { brokerName, keys: ["k"] });
      await cluster.admin("deadLetter", { ...names, brokerName, queueId: 0 });
    }
    const query = { topic: "%DLQ%victims", key: "k", maxNum: 9, beginTimestamp: 0, endTimestamp: 2 ** 50 };
    await shop.ok(REQUEST.deleteTopicInBroker, query);
    expect((await shop.call(REQUEST.queryMessage, query)).code).to.equal(RESPONSE.queryNotFound);
    const letters = decodeStoredMessages((await stock.ok(REQUEST.queryMessage, query)).body);
    expect(letters.map(({ properties }) => properties.get("RETRY_TOPIC"))).to.deep.equal(["poisoned"]);
  });

  it("shows a node's settings without its secret, and only figures that are measured", async () => {
    await update(shop, "busy");
    await send("busy", 1);
    await cluster.pass(1000);
    const text = (await shop.ok(REQUEST.getBrokerConfig)).body.toString();
    expect(text.split("\n")).to.include.members(["brokerName=shop", String.raw`storePathCommitLog=/store/\u00e9`]);
    expect(text).not.to.contain("hush");
    const { table } = (await shop.ok(REQUEST.getBrokerRuntimeInfo)).json();
    expect(table).to.include({ brokerVersionDesc: "OrdoMQ-virtual", raftRole: "follower", brokerActive: "true" });
    expect(Number(table.putTps)).to.be.above(0);
    expect(
      await refusalOf(shop, REQUEST.viewBrokerStatsData, { statsName: "SNDBCK_PUT_NUMS", statsKey: "a@b" }),
    ).to.contain("keeps no");
  });

  it("gets code 3 for POP, users, ACLs and unknown calls", async () => {
    for (const code of [25, 400, 401, 3001, 3010, 200_050, 200_051])
      expect((await shop.call(code)).code).to.equal(RESPONSE.requestCodeNotSupported);
  });

  it("needs the permissions that ordo admin needs", async () => {
    await update(shop, "guarded");
    await send("guarded", 1, { keys: ["k"] });
    const call = callsAsAccounts(cluster, {
      nobody: {},
      user: { defaultTopicPerm: "PUB|SUB", defaultGroupPerm: "PUB|SUB" },
    });
    const query = { topic: "guarded", key: "k", maxNum: 1, beginTimestamp: 0, endTimestamp: 2 ** 50 };
    const [{ physicalOffset }] = decodeStoredMessages((await shop.ok(REQUEST.queryMessage, query)).body);
    const fields = { ...query, consumerGroup: "guards", offset: physicalOffset };
    const forUsers = [12, 33, 208, 351];
    const forAdmins = [17, 21, 26, 28, 200, 201, 202, 203, 204, 207, 215, 222, 300, 307, 309, 315];
    for (const code of [...forUsers, ...forAdmins]) {
      expect((await call("nobody", follower, code, fields)).code, `${code}`).to.equal(RESPONSE.noPermission);
      const expected = forUsers.includes(code) ? RESPONSE.success : RESPONSE.noPermission;
      expect((await call("user", follower, code, fields)).code, `${code}`).to.equal(expected);
    }
  });

  describe("with a broker group that has no leader", () => {
    it("is told that its topic can be neither reset nor deleted, and still gets a node's status", async () => {
      for (const peer of [shop, stock]) await update(peer, "split", { order: true });
      for (const node of cluster.others(follower, stockNode)) node.kill();
      const fields = { topic: "split", group: "movers", timestamp: 0, isForce: true };
      expect(await refusalOf(stock, REQUEST.invokeBrokerToResetOffset, fields)).to.contain("shop");
      expect(await refusalOf(stock, REQUEST.deleteTopicInBroker, fields)).to.contain("shop");
      expect((await stock.ok(REQUEST.getTopicConfig, fields)).json().writeQueueNums).to.equal(2);
      const { table } = (await connectRemoting(cluster, follower).ok(REQUEST.getBrokerRuntimeInfo)).json();
      expect(table).to.include({ brokerActive: "false" }).and.not.have.property("putTps");
    });
  });
});
