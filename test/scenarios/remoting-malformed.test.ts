/** Gives every request of the remoting protocol extreme values, which must cost no node, no leader and no error log. */
import { decodeStoredMessages, REQUEST } from "@ordomq/rocketmq";
import { expect } from "chai";
import { propertyRuns, seededRandom } from "../support/basics.js";
import { ClassicConsumer } from "../support/classic-consumer.js";
import { connectRemoting } from "../support/remoting.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const NUMBERS = [-1, 0, 0.5, 2 ** 31, 2 ** 32, 2 ** 48, 2 ** 53, 2 ** 63, -(2 ** 63)];
const EXTREMES = [...NUMBERS, "", "x".repeat(70_000), "\ud800", "%RETRY%", "%DLQ%billing", "a/b", "__proto__", null];

/** Every copy of the value that has one of its leaves replaced. */
function* variantsOf(value, extreme) {
  if (typeof value !== "object") return yield extreme;
  for (const [key, item] of Object.entries(value))
    for (const variant of variantsOf(item, extreme))
      yield Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: variant });
}

/** Valid requests, as their codes, fields and bodies. */
function requestsOf(consumer, offset) {
  const { group, topic, clientId } = consumer;
  const queue = consumer.queue();
  const properties = (extra) => ({ UNIQ_KEY: "AB", TAGS: "t", KEYS: "k", ...extra });
  const send = (extra, f = 0) => ({
    a: "shop",
    b: topic,
    c: "TBW102",
    d: 4,
    e: 0,
    f,
    g: 1,
    h: 0,
    i: properties(extra),
    j: 0,
    l: 16,
  });
  const pull = {
    queueOffset: 0,
    maxMsgNums: 1,
    maxMsgBytes: 9,
    commitOffset: 0,
    suspendTimeoutMillis: 1,
    subVersion: 1,
  };
  const decision = { producerGroup: "shop", commitLogOffset: offset, tranStateTableOffset: 0, commitOrRollback: 8 };
  return [
    [REQUEST.sendMessageV2, send({})],
    [REQUEST.sendMessageV2, send({ DELAY: 1 })],
    [REQUEST.sendMessageV2, send({ TIMER_DELIVER_MS: 1 })],
    [REQUEST.sendMessageV2, send({ TRAN_MSG: true, PGROUP: "shop" }, 4)],
    [REQUEST.sendMessageV2, send({ CORRELATION_ID: "c", REPLY_TO_CLIENT: clientId, TTL: 10 })],
    [REQUEST.endTransaction, { ...decision, topic, msgId: "AB", transactionId: "AB" }],
    [REQUEST.recallMessage, { topic, recallHandle: "AB" }],
    [
      REQUEST.heartbeat,
      {},
      { clientID: clientId, producerDataSet: [{ groupName: "shop" }], consumerDataSet: [consumer.data()] },
    ],
    [REQUEST.pullMessage, { ...queue, ...pull, sysFlag: 5, subscription: "*", expressionType: "TAG" }],
    [REQUEST.pullMessage, { ...queue, ...pull, sysFlag: 3, topic: consumer.retryTopic }],
    [REQUEST.updateConsumerOffset, { ...queue, commitOffset: 0 }],
    [REQUEST.updateConsumerOffset, { ...queue, topic: consumer.retryTopic, commitOffset: 0 }],
    [REQUEST.queryConsumerOffset, queue],
    [REQUEST.searchOffsetByTimestamp, { ...queue, timestamp: 1 }],
    [REQUEST.lockBatchQueues, {}, consumer.locks()],
    [REQUEST.unlockBatchQueues, {}, consumer.locks()],
    [REQUEST.consumerSendMessageBack, { group, offset, delayLevel: 1, originTopic: topic, maxReconsumeTimes: 16 }],
    [REQUEST.viewMessageById, { topic, offset }],
    [REQUEST.queryMessage, { topic, key: "k", maxNum: 1, beginTimestamp: 0, endTimestamp: 2 ** 45 }],
    [REQUEST.getConsumeStats, queue],
    [REQUEST.invokeBrokerToResetOffset, { group, topic, queueId: 0, offset: -1, timestamp: 1, isForce: true }],
    [
      REQUEST.updateAndCreateTopic,
      { topic: "other", readQueueNums: 1, writeQueueNums: 1, perm: 6, order: false, attributes: "" },
    ],
    [REQUEST.updateAndCreateSubscriptionGroup, {}, { groupName: "other", retryMaxTimes: 3, retryQueueNums: 1 }],
    [REQUEST.unregisterClient, { clientID: clientId, consumerGroup: group }],
  ];
}

const asText = (value) =>
  typeof value === "object" && value !== null
    ? Object.entries(value)
        .map((pair) => pair.join("\u0001"))
        .join("\u0002")
    : (value ?? undefined);

describe("remoting requests with extreme values (long)", () => {
  it("cost no node and no leader, and are no error of the server's", async () => {
    const { seed, numRuns: percent } = propertyRuns(25);
    const random = seededRandom(seed);
    const cluster = await VirtualCluster.start();
    await cluster.createTopic("orders", { queues: 1, order: "normal" });
    await cluster.run(cluster.client.producer().send({ topic: "orders", body: "first" }));
    const leader = await cluster.leader();
    const { term } = leader.status;
    let calls = 0;
    for (const node of [leader, cluster.others(leader)[0]]) {
      const connect = async () => {
        const consumer = new ClassicConsumer(connectRemoting(cluster, node), { group: "billing", topic: "orders" });
        await consumer.heartbeat();
        return consumer;
      };
      const first = await connect();
      const { body } = await first.peer.ok(REQUEST.pullMessage, {
        ...first.queue({
          consumerGroup: "TOOLS_CONSUMER",
          queueOffset: 0,
          maxMsgNums: 1,
          sysFlag: 4,
          subscription: "*",
        }),
      });
      for (const [code, ...parts] of requestsOf(first, decodeStoredMessages(body)[0].physicalOffset)) {
        const { peer } = await connect();
        for (const [fields, content] of EXTREMES.flatMap((extreme) => [...variantsOf(parts, extreme)])) {
          if (100 * random() >= percent) continue;
          const texts = Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, asText(value)]));
          // Some errors are withheld from Java, which would misread them.
          await peer.call(code, texts, content ?? Buffer.from("body"), 20).catch(() => {});
          calls++;
        }
        expect(peer.closed).to.equal(false);
        peer.close();
      }
    }
    await cluster.pass(11_000);
    expect(calls).to.be.above(1000);
    expect(cluster.nodes.flatMap((node) => node.logged(/a request failed/))).to.deep.equal([]);
    expect([await cluster.leader(), leader.status.term]).to.deep.equal([leader, term]);
  });
});
