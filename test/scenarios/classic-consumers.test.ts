/** Tests what RocketMQ's classic consumers are told, call by call. */
import { OrdoError } from "@ordomq/protocol";
import { Connection, decodeFrame, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { ClassicConsumer, PULL_FLAG } from "../support/classic-consumer.js";
import { connectRemoting } from "../support/remoting.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const { commit: COMMIT, mayWait: MAY_WAIT, hasFilter: HAS_FILTER } = PULL_FLAG;

describe("classic consumers", () => {
  let cluster, producer, leader, follower, group, topic;
  let tests = 0;
  let peers = [];

  const consumerAt = (node, options = {}, peer = connectRemoting(cluster, node)) => {
    peers.push(peer);
    return new ClassicConsumer(peer, { group, topic, ...options });
  };
  const member = async (node = follower, options = {}) => {
    const consumer = consumerAt(node, options);
    await consumer.heartbeat();
    return consumer;
  };
  const send = async (...messages) => {
    for (const message of messages)
      await cluster.run(producer.send({ topic, ...(typeof message === "string" ? { body: message } : message) }));
  };
  /** A connection on which the test chooses the caller's rights, its language, and whether it reads its replies. */
  const directly = (node, caller = {}) => {
    const state = { denied: [], congested: false };
    const allows = ({ name }) => !state.denied.includes(name);
    const check = (permissions) => {
      if (!permissions.every(allows)) throw new OrdoError("PERMISSION_DENIED", "denied");
    };
    const { clock } = node.process.environment;
    const channel = (to) => ({
      peer: "10.0.0.2:1",
      get congested() {
        return state.congested;
      },
      write: (frame) => void to().receive({ ...decodeFrame(Buffer.concat(frame)), ...caller }),
      close: () => to().close(),
    });
    const server = new Connection(
      clock,
      channel(() => client),
      (request, from) => node.remoting.serve(request, from, () => ({ accessKey: "app", allows, check })),
    );
    const client = new Connection(
      clock,
      channel(() => server),
      () => Promise.resolve(null),
    );
    node.remoting.add(server);
    const peer = connectRemoting(cluster, node);
    peer.close();
    peer.connection = client;
    return Object.assign(state, { consumer: consumerAt(node, {}, peer) });
  };

  before(async () => {
    cluster = await VirtualCluster.start();
    producer = cluster.client.producer();
  });

  beforeEach(async () => {
    [group, topic] = [`shop%billing${++tests}`, `shop%orders${tests}`];
    leader = await cluster.leader();
    [follower] = cluster.others(leader);
    await cluster.createTopic(topic, { queues: 1, order: "normal" });
  });

  afterEach(() => {
    for (const peer of peers) peer.close();
    peers = [];
  });

  describe("members", () => {
    it("are listed whole, and hear of each other, on whichever node they are", async () => {
      const one = await member(follower);
      await cluster.pass(100);
      for (const leave of ["unregister", "disconnect"]) {
        one.peer.requests.length = 0;
        const two = await member(leader, { clientId: "10.0.0.1@two" });
        const notice = await one.peer.nextRequest(REQUEST.notifyConsumerIdsChanged, 100);
        expect(notice.fields.get("consumerGroup")).to.equal(group);
        expect(await one.members()).to.deep.equal([one.clientId, two.clientId]);
        one.peer.requests.length = 0;
        if (leave === "disconnect") two.peer.close();
        else await two.peer.ok(REQUEST.unregisterClient, { clientID: two.clientId, consumerGroup: group });
        await one.peer.nextRequest(REQUEST.notifyConsumerIdsChanged, 100);
        expect(await one.members()).to.deep.equal([one.clientId]);
      }
    });

    it("are not asked to divide the queues before their heartbeat is answered", async () => {
      await member(follower, { clientId: "earlier" });
      const { peer, clientId } = consumerAt(follower);
      const body = { clientID: clientId, consumerDataSet: [consumerAt(leader).data()] };
      const { clock } = peer.process.environment;
      const noticed = new Promise((resolve) => (peer.onRequest = () => (resolve(clock.now()), null)));
      const answered = peer.start(REQUEST.heartbeat, {}, body).then(() => clock.now());
      expect(await cluster.run(noticed)).to.be.at.least(await cluster.run(answered));
    });

    it("stay when a connection that they have moved from closes", async () => {
      const [old, moved] = [await member(leader), await member(follower)];
      old.peer.close();
      await cluster.pass(200);
      expect(await moved.members()).to.deep.equal([moved.clientId]);
    });

    it("may write enums as numbers, versions as text or nanoseconds, and lists as null", async () => {
      await send({ body: "a", tag: "paid" }, { body: "b", tag: "sent" });
      const [cpp, broadcasting] = [consumerAt(follower), consumerAt(follower, { clientId: "other" })];
      const numbers = { consumeType: 1, messageModel: 1, consumeFromWhere: 4 };
      const consumerDataSet = [cpp.data({ subString: "sent", subVersion: "1798725752000000123" }, numbers)];
      await cpp.peer.ok(REQUEST.heartbeat, {}, { clientID: cpp.clientId, producerDataSet: null, consumerDataSet });
      expect((await cpp.pull(0, { subVersion: "1798725752000000123" })).bodies).to.deep.equal(["b"]);
      await broadcasting.heartbeat({ subString: "sent" }, { ...numbers, messageModel: 0 });
      expect(await cpp.members()).to.deep.equal([cpp.clientId]);
    });

    it("are refused if the log cannot hold their version or their id", async () => {
      const refusalOf = async (caller, clientID) => {
        const { consumer } = directly(leader, caller);
        const body = { clientID, consumerDataSet: [consumer.data()] };
        return (await consumer.peer.call(REQUEST.heartbeat, {}, body)).remark;
      };
      expect(await refusalOf({ version: 2 ** 32 }, "a")).to.contain("version");
      expect(await refusalOf({}, "\ud800")).to.contain("client id");
      expect(await (await member(leader)).members()).to.deep.equal(["10.0.0.1@one"]);
    });

    it("are asked for a whole heartbeat when they send one without subscriptions", async () => {
      const { peer, clientId } = await member();
      const { fields } = await peer.ok(REQUEST.heartbeat, {}, { clientID: clientId, withoutSub: true });
      expect(fields.IS_SUB_CHANGE).to.equal("true");
      expect(await consumerAt(leader).members()).to.deep.equal([clientId]);
    });

    it("learn of a filter that does not parse", async () => {
      const subscriptionData = { topic, subString: "amount >", expressionType: "SQL92" };
      const { code } = await consumerAt(follower).peer.call(REQUEST.checkClientConfig, {}, { subscriptionData });
      expect(code).to.equal(RESPONSE.subscriptionParseFailed);
    });
  });

  describe("pulls", () => {
    it("wait for a message, and commit on the way", async () => {
      const consumer = await member();
      await send("a");
      expect(await consumer.pull(0)).to.deep.include({ code: 0, next: 1, min: 0, max: 1, bodies: ["a"] });
      const waiting = consumer.startPull(1, { sysFlag: MAY_WAIT | COMMIT, commitOffset: 1 });
      await cluster.pass(4000);
      expect(await consumer.offset()).to.equal(1);
      await send("b");
      expect((await cluster.run(waiting)).bodies).to.deep.equal(["b"]);
      const idle = await consumer.pull(2, { sysFlag: MAY_WAIT, suspendTimeoutMillis: 2000 });
      expect(idle).to.include({ code: RESPONSE.pullNotFound, next: 2, min: 0, max: 2 });
    });

    it("use the heartbeats' filter on a connection that has sent none, and never an older one", async () => {
      const fresh = consumerAt(leader);
      expect((await fresh.pull(0)).code).to.equal(RESPONSE.subscriptionNotExist);
      await consumerAt(follower).heartbeat({ subString: "n > 1", expressionType: "SQL92" });
      await send(...["1", "2", "0"].map((n) => ({ body: n, properties: { n } })));
      expect(await fresh.pull(0)).to.deep.include({ next: 3, bodies: ["2"] });
      expect(await fresh.pull(2)).to.include({ code: RESPONSE.pullRetryImmediately, next: 3 });
      expect((await fresh.pull(0, { subVersion: 2 })).code).to.equal(RESPONSE.subscriptionNotLatest);
      expect((await fresh.pull(0, { subVersion: 2, expressionType: "TAG" })).bodies).to.deep.equal(["1", "2", "0"]);
      const { consumer: go } = directly(follower, { language: "GO" });
      const misnamed = { sysFlag: HAS_FILTER, subscription: "n > 1", expressionType: "TAG" };
      expect((await go.pull(0, misnamed)).bodies).to.deep.equal(["2"]);
    });

    it("of a lite consumer carry their own filter, and its commit may go back", async () => {
      await send({ body: "a", tag: "paid" }, { body: "b", tag: "sent" });
      const lite = consumerAt(follower);
      const own = { sysFlag: HAS_FILTER | 16, subscription: "paid || lost", subVersion: 0 };
      expect((await lite.pull(0, own, REQUEST.litePullMessage)).bodies).to.deep.equal(["a"]);
      for (const commitOffset of [2, 1, -1])
        lite.peer.notify(REQUEST.updateConsumerOffset, lite.queue({ commitOffset }));
      expect(await lite.offset()).to.equal(1);
    });

    it("of a broadcasting consumer or a tool leave no subscription that would hold messages", async () => {
      await send({ body: "a", tag: "paid" }, { body: "b", tag: "sent" });
      const broadcasting = consumerAt(follower);
      await broadcasting.heartbeat({ subString: "sent" }, { messageModel: "BROADCASTING" });
      expect((await broadcasting.pull(0)).bodies).to.deep.equal(["b"]);
      const tool = consumerAt(follower, { group: "TOOLS_CONSUMER" });
      expect((await tool.pull(0, { sysFlag: HAS_FILTER, subscription: "*" })).bodies).to.deep.equal(["a", "b"]);
      const { subscribers } = await cluster.run(follower.clusterApi.ownBrokerGroup.getTopicStatus({ topic }, Infinity));
      expect(subscribers).to.deep.equal([]);
    });

    it("send a client that has no offset, or has guessed one, to its consumer group's", async () => {
      const consumer = await member();
      await send("a", "b", "c");
      await consumer.commit(1);
      const back = { code: RESPONSE.pullOffsetMoved, next: 1, min: 0, max: 3 };
      expect(await consumer.pull(-1)).to.include(back);
      expect(await consumer.pull(3, { commitOffset: -1 })).to.include(back);
      expect((await consumer.pull(2, { commitOffset: -1 })).bodies).to.deep.equal(["c"]);
    });

    it("hand nothing to a client that does not read its replies", async () => {
      const direct = directly(follower);
      await direct.consumer.heartbeat();
      await send("a");
      direct.congested = true;
      expect(await direct.consumer.pull(0)).to.deep.include({
        code: RESPONSE.pullRetryImmediately,
        next: 0,
        bodies: [],
      });
    });

    it("stop at a message that no classic client can read, until it is made a dead letter", async () => {
      const consumer = await member();
      await send("a", { body: "b", properties: { long: "x".repeat(32_000) } }, "c");
      expect(await consumer.pull(0)).to.deep.include({ next: 1, bodies: ["a"] });
      expect((await consumer.pull(1)).remark).to.match(/no classic client can read message/);
      await cluster.admin("deadLetter", { group, topic, queueId: 0, offset: 1 });
      expect((await consumer.pull(1)).bodies).to.deep.equal(["c"]);
    });
  });

  describe("offsets", () => {
    it("are looked up by the queue's ends and by time", async () => {
      const consumer = await member();
      await send("a");
      await cluster.pass(50);
      await send("b");
      const [first, second] = (await consumer.pull(0)).messages.map(({ storedAtMs }) => storedAtMs);
      const ask = async (code, fields = {}) =>
        Number(Object.values((await consumer.peer.ok(code, { topic, queueId: 0, ...fields })).fields)[0]);
      const search = (timestamp, boundaryType?) => ask(REQUEST.searchOffsetByTimestamp, { timestamp, boundaryType });
      expect([await ask(REQUEST.getMinOffset), await ask(REQUEST.getMaxOffset)]).to.deep.equal([0, 2]);
      expect(await ask(REQUEST.getEarliestMessageStoreTime)).to.equal(first);
      expect([await search(-1), await search(first + 1), await search(second + 1)]).to.deep.equal([0, 1, 2]);
      expect(await search(second - 1, "UPPER")).to.equal(0);
      expect(await ask(REQUEST.getMaxOffset, { topic: consumer.retryTopic })).to.equal(0);
      expect(await ask(REQUEST.getMaxOffset, { topic: `%DLQ%${group}` })).to.equal(0);
    });

    it("reach a running client after a reset, and its stale commit does not undo that", async () => {
      const consumer = await member();
      await send("a", "b");
      await consumer.pull(0);
      await consumer.commit(2);
      await cluster.admin("resetOffset", { group, topic, to: "first" });
      const { fields, body } = await consumer.peer.nextRequest(REQUEST.resetConsumerClientOffset, 100);
      expect(Object.fromEntries(fields)).to.include({ group, topic });
      expect(body.toString()).to.equal(`{"offsetTable":{{"brokerName":"shop","queueId":0,"topic":"${topic}"}:0}}`);
      await consumer.commit(2);
      expect(await consumer.offset()).to.equal(0);
      expect(await consumer.pull(2)).to.include({ code: RESPONSE.pullOffsetMoved, next: 0 });
    });
  });

  describe("a message that is sent back", () => {
    it("returns through the retry queue with its history, and ends as a dead letter", async () => {
      const consumer = await member();
      await send("a", "b");
      const original = (await consumer.pull(0)).messages[1];
      const limit = { maxReconsumeTimes: 2, originTopic: "without its namespace" };
      let message = original;
      for (const failures of [1, 2]) {
        for (const _ of ["once", "again"]) expect((await consumer.sendBack(message, limit)).code).to.equal(0);
        await consumer.commit(2);
        const { messages } = await consumer.pullRetries(failures - 1);
        expect(messages).to.have.length(1);
        [message] = messages;
        expect(message).to.include({ topic: consumer.retryTopic, queueOffset: failures - 1, reconsumeTimes: failures });
        expect(message.properties.get("RETRY_TOPIC")).to.equal(topic);
        expect(message.properties.get("UNIQ_KEY")).to.equal(original.properties.get("UNIQ_KEY"));
        expect(Number.parseInt(message.properties.get("ORIGIN_MESSAGE_ID").slice(16), 16)).to.equal(
          original.physicalOffset,
        );
      }
      await consumer.sendBack(message, limit);
      const auditor = await member(leader, { group: `audit${tests}`, topic: `%DLQ%${group}` });
      const { messages, bodies } = await auditor.pull(0);
      expect(bodies).to.deep.equal(["b"]);
      expect(messages[0]).to.include({ topic: `%DLQ%${group}`, reconsumeTimes: 3 });
      expect(messages[0].properties.get("RETRY_TOPIC")).to.equal(topic);
    });

    it("and refused gets no reply if the client is Go, which would take the error for success", async () => {
      await send("a");
      const [message] = (await (await member()).pull(0)).messages;
      const replyTo = (language) => {
        const direct = Object.assign(directly(follower, { language }), { denied: [topic] });
        return direct.consumer.sendBack(message).then(
          ({ code }) => code,
          () => "none",
        );
      };
      expect([await replyTo("JAVA"), await replyTo("GO")]).to.deep.equal([RESPONSE.noPermission, "none"]);
    });

    it("by a plain send is exactly the one that was received, among messages of one id", async () => {
      const consumer = await member();
      for (const body of ["a", "b", "c"]) {
        const fields = { a: "shop", b: topic, c: "TBW102", d: 4, e: 0, f: 0, g: 1, h: 0, i: "UNIQ_KEY\u0001same" };
        await consumer.peer.ok(REQUEST.sendMessageV2, fields, Buffer.from(body));
      }
      const [, second, third] = (await consumer.pull(0)).messages;
      expect((await consumer.sendToRetryTopic(second, 1, 1, 3)).code, "a concurrent consumer's first failure").to.equal(
        0,
      );
      expect((await consumer.sendToRetryTopic(third, 1, 1, 4)).code, "an orderly consumer's second").to.equal(0);
      const retries = await consumer.pullRetries(0);
      expect(retries.bodies).to.deep.equal(["b"]);
      const own = { topic: `%DLQ%${group}`, sysFlag: HAS_FILTER, subscription: "*" };
      expect((await consumer.pull(0, own)).bodies).to.deep.equal(["c"]);
      const stranger = await member(leader, { group: `other${tests}` });
      expect((await stranger.sendToRetryTopic(retries.messages[0], 2, 16)).remark).to.match(/another consumer group/);
      const invented = { properties: new Map(), body: Buffer.from("d") };
      expect((await consumer.sendToRetryTopic(invented, 1, 16)).remark).to.match(/takes only a message that/);
    });
  });

  it("a plain send that goes to another broker group retries the message where it is stored", async () => {
    const pair = await VirtualCluster.start({ nodes: 1 });
    const [other] = await pair.startGroup("depot", 1);
    await pair.createTopic(topic, { queues: 1, order: "normal" });
    const [home, elsewhere] = [pair.nodes[0], other].map(
      (node) => new ClassicConsumer(connectRemoting(pair, node), { group, topic }),
    );
    for (const [body, consumer] of Object.entries({ home, elsewhere })) {
      await consumer.heartbeat();
      const fields = { a: "shop", b: topic, c: "TBW102", d: 4, e: 0, f: 0, g: 1, h: 0, i: "" };
      await consumer.peer.ok(REQUEST.sendMessageV2, fields, Buffer.from(body));
    }
    const [message] = (await home.pull(0)).messages;
    expect((await elsewhere.sendToRetryTopic(message, 1, 16)).code).to.equal(0);
    expect((await home.pullRetries(0)).bodies).to.deep.equal(["home"]);
    expect((await elsewhere.pullRetries(0, { sysFlag: 0 })).code).to.equal(RESPONSE.pullNotFound);
  });

  describe("access", () => {
    it("is needed to the topic of a retry, and is checked again after a wait", async () => {
      const direct = directly(follower);
      const { consumer } = direct;
      await consumer.heartbeat();
      const waiting = consumer.startPull(0, { sysFlag: MAY_WAIT });
      await cluster.pass(100);
      direct.denied = [topic];
      await send("a");
      expect(await cluster.run(waiting)).to.deep.include({ code: RESPONSE.noPermission, bodies: [] });
      const allowed = consumerAt(leader);
      const [message] = (await allowed.pull(0)).messages;
      expect((await consumer.sendBack(message)).code).to.equal(RESPONSE.noPermission);
      expect((await consumer.sendToRetryTopic(message, 1, 16)).code).to.equal(RESPONSE.noPermission);
      const lock = await consumer.peer.call(REQUEST.lockBatchQueues, {}, consumer.locks());
      expect(lock.code).to.equal(RESPONSE.noPermission);
      await allowed.sendBack(message);
      expect(await consumer.pullRetries(0)).to.deep.include({ code: RESPONSE.noPermission, bodies: [] });
      direct.denied = [];
      expect((await consumer.pullRetries(0)).bodies).to.deep.equal(["a"]);
      expect((await consumer.pull(0, { topic: "%RETRY%other" })).remark).to.match(/the retries of another/);
    });

    it("that is denied gets no reply if the client would take the error for an answer", async () => {
      const replies = async (language, version) => {
        const direct = directly(follower, { language, version });
        direct.denied = [group];
        const { peer } = direct.consumer;
        const calls = [REQUEST.queryConsumerOffset, REQUEST.getConsumerListByGroup].map((code) =>
          peer.start(code, direct.consumer.queue(), undefined, 100).then(
            (reply) => reply.code,
            () => "none",
          ),
        );
        return cluster.run(Promise.all(calls));
      };
      expect(await replies("JAVA", 409)).to.deep.equal(["none", RESPONSE.noPermission]);
      expect(await replies("JAVA", 479)).to.deep.equal([RESPONSE.noPermission, RESPONSE.noPermission]);
      expect(await replies("GO", 317)).to.deep.equal([RESPONSE.noPermission, "none"]);
    });
  });

  describe("through a failure", () => {
    it("calls are held and keep their order, and members, offsets and locks outlive the leader", async () => {
      const [one, two] = [await member(follower), await member(follower, { clientId: "10.0.0.1@two" })];
      await send("a");
      expect(await one.lock([topic, one.retryTopic])).to.deep.equal([topic, one.retryTopic]);
      const waiting = one.startPull(1, { sysFlag: MAY_WAIT });
      await cluster.pass(10);
      leader.kill();
      one.peer.notify(REQUEST.updateConsumerOffset, one.queue({ commitOffset: 1 }));
      for (let round = 0; round < 5; round++)
        for (const code of [REQUEST.unlockBatchQueues, REQUEST.lockBatchQueues]) one.peer.notify(code, {}, one.locks());
      expect(await one.offset()).to.equal(1);
      expect(await two.members()).to.deep.equal([one.clientId, two.clientId]);
      await send("b");
      expect((await cluster.run(waiting)).bodies).to.deep.equal(["b"]);
      one.peer.close();
      await cluster.pass(100);
      expect(await two.lock([topic, one.retryTopic])).to.deep.equal([]);
      const reconnected = consumerAt(follower);
      expect(await reconnected.lock()).to.deep.equal([topic]);
      await reconnected.peer.ok(REQUEST.unlockBatchQueues, {}, reconnected.locks());
      expect(await two.lock()).to.deep.equal([topic]);
      await cluster.startNodes([leader]);
    });

    it("a late unlock frees no lock that its client has taken again on another connection", async () => {
      const [old, moved, other] = [
        await member(follower),
        await member(leader),
        await member(leader, { clientId: "b" }),
      ];
      await old.lock();
      await moved.lock();
      await old.peer.ok(REQUEST.unlockBatchQueues, {}, old.locks());
      expect(await other.lock()).to.deep.equal([]);
    });

    it("an unlock that a cut-off node holds behind a late renewal frees no lock that was taken again", async () => {
      const [old, moved, other] = [await member(follower), await member(leader), consumerAt(leader, { clientId: "b" })];
      await old.lock();
      cluster.isolate(follower);
      for (const code of [REQUEST.lockBatchQueues, REQUEST.unlockBatchQueues]) old.peer.notify(code, {}, old.locks());
      await cluster.until("the connection is reset", () => old.peer.closed, 5000);
      expect(await moved.lock()).to.deep.equal([topic]);
      cluster.heal();
      await cluster.pass(5000);
      expect(await other.lock()).to.deep.equal([]);
    });

    it("a node that is cut off gives no wrong answer, and sends its clients on without their leaving", async () => {
      const [consumer, witness] = [await member(follower), await member(leader, { clientId: "witness" })];
      cluster.isolate(follower);
      const offset = failureOf(consumer.peer.start(REQUEST.queryConsumerOffset, consumer.queue()));
      const members = await consumer.peer.call(REQUEST.getConsumerListByGroup, { consumerGroup: group });
      expect(members.code).to.equal(RESPONSE.serviceNotAvailable);
      await cluster.until("the connection is reset", () => consumer.peer.closed, 5000);
      expect((await offset).code).to.equal("UNAVAILABLE");
      cluster.heal();
      await cluster.pass(5000);
      expect(await witness.members()).to.deep.equal([consumer.clientId, "witness"]);
    });

    it("a node that stops takes no member with it", async () => {
      const [stays, movesEarly] = [await member(follower), await member(follower, { clientId: "early" })];
      const stopped = follower.stop();
      await cluster.pass(100);
      movesEarly.peer.close();
      await cluster.run(stopped);
      expect(await consumerAt(leader).members()).to.deep.equal([stays.clientId, "early"]);
      await cluster.startNodes([follower]);
    });
  });
});
