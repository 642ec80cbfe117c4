/** Tests the calls that reach a classic client on another node: request-reply, and those of administrators. */
import { ClientRelay } from "@ordomq/frontends";
import {
  decodeProperties,
  decodeStoredMessages,
  encodeProperties,
  offsetIdOf,
  REQUEST,
  RESPONSE,
} from "@ordomq/rocketmq";
import { expect } from "chai";
import { callsAsAccounts } from "../support/remoting-accounts.js";
import { connectRemoting } from "../support/remoting.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const REPLY_TOPIC = "DefaultCluster_REPLY_TOPIC";

function sendOf(topic, clientId, correlationId) {
  const properties = {
    UNIQ_KEY: "id",
    KEYS: "k",
    REPLY_TO_CLIENT: clientId,
    CORRELATION_ID: correlationId,
    TTL: "3000",
  };
  return {
    a: "askers",
    b: topic,
    c: "TBW102",
    d: 4,
    e: 0,
    f: 0,
    g: 1,
    h: 7,
    i: encodeProperties(Object.entries(properties)),
  };
}

describe("a classic client on another node", () => {
  let cluster, leader, first, second, stock;

  before(async () => {
    cluster = await VirtualCluster.start();
    leader = await cluster.leader();
    [first, second] = cluster.others(leader);
    await cluster.createTopic("questions", { queues: 1 });
    [stock] = await cluster.startGroup("stock", 1);
    // A node of release 0.1.0 lacks the service.
    const { serve } = Object.getOwnPropertyDescriptors(ClientRelay.prototype);
    ClientRelay.prototype.serve = () => {};
    await cluster.startGroup("old", 1).finally(() => Object.defineProperty(ClientRelay.prototype, "serve", serve));
  });

  /** It answers every call of the broker with success. Without an id, it sends no heartbeat. */
  async function connect(node, clientID?, groups = {}) {
    const peer = connectRemoting(cluster, node);
    peer.onRequest = ({ code }) => ({ remark: "done", body: Buffer.from(`answer to ${code}`) });
    if (clientID !== undefined) await peer.ok(REQUEST.heartbeat, {}, { clientID, ...groups });
    return peer;
  }
  const ask = (peer, clientId, correlationId) =>
    peer.ok(REQUEST.sendMessageV2, sendOf("questions", clientId, correlationId), Buffer.from("?"));
  const reply = async (node, clientId, correlationId) =>
    (await connect(node)).call(
      REQUEST.sendReplyMessageV2,
      sendOf(REPLY_TOPIC, clientId, correlationId),
      Buffer.from("!"),
    );
  const pushesTo = (peer) => peer.requests.filter(({ code }) => code === REQUEST.pushReplyMessageToClient);

  it("gets the reply to its request through any node of any broker group, even before its first heartbeat", async () => {
    for (const [clientId, requester] of [
      ["known", await connect(first, "known")],
      ["new", await connect(first)],
    ]) {
      await ask(requester, clientId, "c1");
      for (const node of [first, second, stock, stock]) expect((await reply(node, clientId, "c1")).code).to.equal(0);
      expect(pushesTo(requester)).to.have.length(4);
      const { fields, body } = pushesTo(requester)[2];
      expect(Object.fromEntries(fields)).to.include({ topic: REPLY_TOPIC, producerGroup: "askers", flag: "7" });
      expect(decodeProperties(fields.get("properties")).get("CORRELATION_ID")).to.equal("c1");
      expect(body.toString()).to.equal("!");
    }
  });

  it("keeps its reply from a client that takes its id, and from one that sends its request on", async () => {
    const requester = await connect(first, "asker");
    await ask(requester, "asker", "c2");
    const others = [
      await connect(first, "asker"),
      await connect(second, "asker"),
      await connect(second),
      await connect(first),
    ];
    for (const forwarder of others.slice(2)) await ask(forwarder, "asker", "c2");
    for (const node of [first, second]) await reply(node, "asker", "c2");
    expect([requester, ...others].map((peer) => pushesTo(peer).length)).to.deep.equal([2, 0, 0, 0, 0]);
  });

  it("is found by its id once it has reconnected, and the responder learns if it is gone", async () => {
    const requester = await connect(first, "mover");
    await ask(requester, "mover", "c3");
    requester.close();
    await cluster.pass(100);
    expect((await reply(second, "mover", "c3")).remark).to.contain("is not connected");
    const moved = await connect(leader, "mover");
    expect((await reply(second, "mover", "c3")).code).to.equal(0);
    expect(pushesTo(moved)).to.have.length(1);
  });

  it("takes replies only from those who may read its request, or may send to the reply topic", async () => {
    const call = callsAsAccounts(cluster, {
      reader: { topicPerms: ["questions=SUB"] },
      sender: { topicPerms: ["questions=PUB", "other=SUB"] },
      trusted: { topicPerms: [`${REPLY_TOPIC}=PUB`] },
    });
    const requester = await connect(first, "guarded");
    await ask(requester, "guarded", "c4");
    const codes = [];
    for (const correlationId of ["c4", "unknown"])
      for (const account of ["reader", "sender", "trusted"])
        codes.push((await call(account, second, 325, sendOf(REPLY_TOPIC, "guarded", correlationId))).code);
    expect(codes).to.deep.equal([0, 16, 0, 16, 16, 0]);
    expect(pushesTo(requester)).to.have.length(3);
  });

  it("has its request acknowledged only after the reply, or shortly before its timeout, if it is Java 5.3.3", async () => {
    const events = [];
    const requester = await connect(first, "impatient");
    requester.onRequest = () => (events.push("reply"), {});
    const serve = first.remoting.serve.bind(first.remoting);
    first.remoting.serve = (request, ...rest) => serve({ ...request, version: 479 }, ...rest);
    const start = (correlationId) =>
      requester
        .start(REQUEST.sendMessageV2, sendOf("questions", "impatient", correlationId), Buffer.from("?"))
        .then(({ code }) => events.push(`${correlationId}: ${code}`));
    for (const correlationId of ["answered", "unanswered"]) void start(correlationId);
    await cluster.pass(1000);
    delete first.remoting.serve;
    await reply(second, "impatient", "answered");
    await cluster.pass(1000);
    expect(events).to.deep.equal(["reply", "answered: 0"]);
    await cluster.pass(900);
    expect(events).to.deep.equal(["reply", "answered: 0", "unanswered: 0"]);
  });

  it("is listed as a consumer, and gets an admin's calls without the admin's signature", async () => {
    const subscriptionDataSet = [{ topic: "questions", subString: "a > 1", expressionType: "SQL92" }];
    const consumerDataSet = [
      { groupName: "watchers", consumeType: "CONSUME_PASSIVELY", messageModel: "CLUSTERING", subscriptionDataSet },
    ];
    const consumer = await connect(first, "watcher", { consumerDataSet });
    const admin = await connect(second);
    const names = { consumerGroup: "watchers", clientId: "watcher" };
    const listed = (await admin.ok(REQUEST.getConsumerConnectionList, names)).json();
    expect(listed.connectionSet.map(({ clientId, language }) => [clientId, language])).to.deep.equal([
      ["watcher", "JAVA"],
    ]);
    expect(listed.subscriptionTable.questions).to.deep.equal(subscriptionDataSet[0]);
    const { consumers } = await cluster.admin("connections", { group: "watchers" });
    expect(consumers.map(({ consumerId, topic }) => [consumerId, topic])).to.deep.equal([["watcher", "questions"]]);

    const info = await admin.ok(REQUEST.getConsumerRunningInfo, { ...names, AccessKey: "root", Signature: "s" });
    expect(info.body.toString()).to.equal("answer to 307");
    const passedOn = await consumer.nextRequest(REQUEST.getConsumerRunningInfo);
    expect(Object.fromEntries(passedOn.fields)).to.deep.equal({ ...names, jstackEnable: "false" });

    await ask(admin, "admin", "c5");
    const query = { topic: "questions", key: "k", maxNum: 1, beginTimestamp: 0, endTimestamp: 2 ** 50 };
    const [message] = decodeStoredMessages((await admin.ok(REQUEST.queryMessage, query)).body);
    await admin.ok(REQUEST.consumeMessageDirectly, {
      ...names,
      msgId: offsetIdOf(message.storeHost, message.physicalOffset),
    });
    expect(decodeStoredMessages((await consumer.nextRequest(REQUEST.consumeMessageDirectly)).body)).to.deep.equal([
      message,
    ]);

    const stranger = await admin.call(REQUEST.getConsumerRunningInfo, { ...names, consumerGroup: "others" });
    expect(stranger.remark).to.contain("is not connected");
    consumer.onRequest = () => null;
    const silent = await admin.call(REQUEST.getConsumerRunningInfo, names, undefined, 5000);
    expect(silent.remark).to.contain("has not answered");
  });

  it("is listed as a producer, to mqadmin and the SDK, while one member does not answer", async () => {
    const producerDataSet = [{ groupName: "makers" }];
    for (const [node, clientId] of [
      [leader, "a"],
      [first, "a"],
      [first, "b"],
      [second, "c"],
    ])
      await connect(node, clientId, { producerDataSet });
    await cluster.run(
      cluster.client.producer({ group: "makers", instance: "sdk" }).send({ topic: "questions", body: "" }),
    );
    const admin = await connect(first);
    const lists = async () => [
      (await admin.ok(REQUEST.getProducerConnectionList, { producerGroup: "makers" }))
        .json()
        .connectionSet.map(({ clientId }) => clientId)
        .toSorted(),
      (await cluster.admin("connections", { group: "makers" })).producers.map(({ instance }) => instance).toSorted(),
    ];
    expect(await lists()).to.deep.equal([
      ["a", "b", "c", "sdk"],
      ["a", "b", "c", "sdk"],
    ]);
    cluster.isolate(second);
    expect(await lists()).to.deep.equal([
      ["a", "b", "sdk"],
      ["a", "b", "sdk"],
    ]);
    const requester = await connect(leader, "patient");
    await ask(requester, "patient", "c6");
    expect((await reply(first, "patient", "c6")).code).to.equal(RESPONSE.success);
  });
});
