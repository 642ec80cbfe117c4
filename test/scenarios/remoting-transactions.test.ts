/** Tests the transactions of RocketMQ's classic clients, in virtual time. */
import { OrdoError } from "@ordomq/protocol";
import { Connection, decodeFrame, decodeStoredMessages, REQUEST, RESPONSE, SYS_FLAG } from "@ordomq/rocketmq";
import { expect } from "chai";
import { expectRefusal, physicalOffsetOf, send, sendFields } from "../support/classic-producer.js";
import { bodies, setUp } from "../support/orders.js";
import { connectRemoting } from "../support/remoting.js";

const half = (topic, group, more = {}) => ({
  topic,
  group,
  sysFlag: SYS_FLAG.half,
  properties: { UNIQ_KEY: "T1", TRAN_MSG: "true", PGROUP: group, ...more },
});

/** As Java 4.9 sends it, without the topic. */
const decisionAfter = ({ msgId, queueOffset, transactionId }, producerGroup, commitOrRollback) => ({
  producerGroup,
  commitLogOffset: physicalOffsetOf(msgId),
  tranStateTableOffset: queueOffset,
  msgId: "T1",
  transactionId,
  commitOrRollback,
});

const heartbeat = (groupName) => ({ clientID: groupName, producerDataSet: [{ groupName }], consumerDataSet: [] });

/** A connection of an account that has every permission but those on the names in `denied`. */
function connectAccount(cluster, node, denied) {
  const allows = ({ name }) => !denied.has(name);
  const check = (permissions) => {
    if (!permissions.every(allows)) throw new OrdoError("PERMISSION_DENIED", "denied");
  };
  const principal = { accessKey: "limited", allows, check };
  const { clock } = node.process.environment;
  const towards = (end) => ({
    peer: "10.0.0.2:1",
    congested: false,
    write: (frame) => clock.defer(() => void end().receive(decodeFrame(Buffer.concat(frame)))),
    close: () => {},
  });
  const requests = [];
  const server = new Connection(
    clock,
    towards(() => client),
    (request, from) => node.remoting.serve(request, from, () => principal),
  );
  const client = new Connection(
    clock,
    towards(() => server),
    async (request) => (requests.push(request), null),
  );
  const call = (code, fields, body?) => cluster.run(client.call({ code, fields, body }, 10_000));
  return { requests, call, close: () => server.close() };
}

describe("a classic producer's transactions", () => {
  let cluster, failOver;
  const follower = async (i = 0) => cluster.others(await cluster.leader())[i];
  const stored = (topic) => cluster.admin("readMessages", { topic, queueId: 0, from: "first" });

  before(async () => {
    const settings = { transactionTimeOut: 2000, transactionCheckInterval: 1000, transactionCheckMax: 3 };
    ({ cluster, failOver } = await setUp(1, settings));
  });

  it("are decided one by one under one id, on any node, and only by their own producer group", async () => {
    const [peer, other] = [connectRemoting(cluster, await follower(0)), connectRemoting(cluster, await follower(1))];
    const first = await send(peer, "first", half("orders", "pay"));
    const second = await send(peer, "second", half("orders", "pay"));
    const third = await send(peer, "third", half("orders", "pay"));
    const foreign = await peer.call(REQUEST.endTransaction, decisionAfter(first, "ship", SYS_FLAG.committed));
    expectRefusal(foreign, RESPONSE.systemError, /a transaction of producer group %CLASSIC%pay/);
    await peer.ok(REQUEST.endTransaction, decisionAfter(first, "pay", 0));
    expect(await stored("orders")).to.deep.equal([]);
    await other.ok(REQUEST.endTransaction, decisionAfter(third, "pay", SYS_FLAG.committed));
    await peer.ok(REQUEST.endTransaction, decisionAfter(second, "pay", SYS_FLAG.rolledBack));
    await peer.ok(REQUEST.endTransaction, decisionAfter(first, "pay", SYS_FLAG.committed));
    const late = await peer.call(REQUEST.endTransaction, decisionAfter(second, "pay", SYS_FLAG.committed));
    expectRefusal(late, RESPONSE.systemError, /rolled back first/);
    const messages = await stored("orders");
    expect(messages.map(({ messageId, body }) => `${messageId} ${body}`)).to.deep.equal(["T1 third", "T1 first"]);
    for (const each of [peer, other]) each.close();
  });

  it("use up no check without a producer, and are checked on another node after a failover", async () => {
    await cluster.createTopic("checked", { queues: 1 });
    const sender = connectRemoting(cluster, await cluster.leader());
    await send(sender, "in doubt", half("checked", "pay", { note: "mine" }));
    sender.close();
    await failOver();
    const stranger = connectRemoting(cluster, await follower(0));
    await stranger.ok(REQUEST.heartbeat, {}, heartbeat("ship"));
    await cluster.pass(8000);
    const producer = connectRemoting(cluster, await follower(1));
    await producer.ok(REQUEST.heartbeat, {}, heartbeat("pay"));
    const check = await producer.nextRequest(REQUEST.checkTransactionState);
    const [message] = decodeStoredMessages(check.body);
    expect([message.topic, message.body.toString()]).to.deep.equal(["checked", "in doubt"]);
    const expected = { UNIQ_KEY: "T1", PGROUP: "pay", note: "mine", TRANSACTION_CHECK_TIMES: "1" };
    expect(Object.fromEntries(message.properties)).to.include(expected);
    const answer = { ...Object.fromEntries(check.fields), producerGroup: "pay", commitOrRollback: SYS_FLAG.committed };
    await producer.ok(REQUEST.endTransaction, answer);
    expect(bodies(await stored("checked"))).to.deep.equal(["in doubt"]);
    expect(stranger.requests).to.deep.equal([]);
    for (const each of [stranger, producer]) each.close();
  });

  it("are checked at a sender that has sent no heartbeat, but not before the time that it has asked for", async () => {
    const peer = connectRemoting(cluster, await follower());
    const startMs = cluster.nowMs;
    const reply = await send(peer, "slow", half("orders", "slow", { CHECK_IMMUNITY_TIME_IN_SECONDS: "4" }));
    await peer.nextRequest(REQUEST.checkTransactionState);
    expect(cluster.nowMs - startMs).to.be.within(4000, 5000);
    await peer.ok(REQUEST.endTransaction, decisionAfter(reply, "slow", SYS_FLAG.rolledBack));
    peer.close();
  });

  it("use up no check at a producer that has been silent for two minutes, until it is heard again", async () => {
    const peer = connectRemoting(cluster, await follower());
    await send(peer, "frozen", half("orders", "frozen", { CHECK_IMMUNITY_TIME_IN_SECONDS: "122" }));
    await cluster.pass(127_000);
    expect(peer.requests).to.deep.equal([]);
    await peer.ok(REQUEST.heartbeat, {}, heartbeat("frozen"));
    const check = await peer.nextRequest(REQUEST.checkTransactionState);
    expect(decodeStoredMessages(check.body)[0].properties.get("TRANSACTION_CHECK_TIMES")).to.equal("1");
    peer.close();
  });

  it("are neither shown to nor decided by an account without permission on the topic or the producer group", async () => {
    await cluster.createTopic("secret", { queues: 1 });
    const sender = connectRemoting(cluster, await follower());
    const reply = await send(sender, "hidden", half("secret", "vault"));
    sender.close();
    const denied = new Set();
    const account = connectAccount(cluster, await follower(), denied);
    await account.call(REQUEST.heartbeat, {}, Buffer.from(JSON.stringify(heartbeat("vault"))));
    for (const name of ["secret", "vault"]) {
      denied.clear();
      denied.add(name);
      const decision = await account.call(REQUEST.endTransaction, decisionAfter(reply, "vault", SYS_FLAG.committed));
      const sent = await account.call(REQUEST.sendMessageV2, sendFields(half("secret", "vault")), Buffer.from("x"));
      expect([decision.code, sent.code]).to.deep.equal([RESPONSE.noPermission, RESPONSE.noPermission]);
      await cluster.pass(4000);
    }
    expect(account.requests).to.deep.equal([]);
    denied.clear();
    const check = await cluster.until("the account is asked", () => account.requests[0]);
    expect(decodeStoredMessages(check.body)[0].properties.get("TRANSACTION_CHECK_TIMES")).to.equal("1");
    account.close();
  });
});
