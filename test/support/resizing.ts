/** Sets up virtual-time tests of a topic whose keys move between queues and broker groups. */
import { expect } from "chai";
import { range } from "./orders.js";
import { VirtualCluster } from "./virtual-cluster.js";

export const queueMapOf = ({ shards }) =>
  shards.map(({ brokerName, queues, readQueues }) => `${brokerName} ${queues}/${readQueues}`);

/** The numbers in the bodies of each key's messages. */
export function numbersByKey(messages) {
  const byKey = {};
  for (const { orderKey, body } of messages) (byKey[orderKey] ??= []).push(Number(body.toString()));
  return byKey;
}

/** The broker groups "shop" and "stock", with the strict topic "orders" on "shop" unless `brokerNames` says otherwise. */
export async function setUpResizing({ queues = 4, keys = 40, brokerNames = ["shop"], settings = {}, seed = 1 } = {}) {
  const cluster = await VirtualCluster.start({ settings, seed });
  const shop = [...cluster.nodes];
  const stock = await cluster.startGroup("stock", 3, settings);
  await cluster.createTopic("orders", { queues, brokerNames });
  const producer = cluster.client.producer();
  const operator = await cluster.connect("operator");
  const sent = [];
  /** Sends `rounds` messages on each key, without awaiting any before the next. Bodies count up. */
  const send = async (rounds = 1) => {
    const messages = range(sent.length, sent.length + rounds * keys).map((i) => ({
      topic: "orders",
      orderKey: `k${i % keys}`,
      body: `${i}`,
    }));
    sent.push(...messages);
    const receipts = await cluster.run(Promise.all(messages.map((message) => producer.send(message))));
    return receipts.map((receipt, i) => ({ ...receipt, ...messages[i] }));
  };
  const operate = (call, options = {}) => cluster.run(operator.admin[call]({ topic: "orders", ...options }));
  const resize = (count, ...names) =>
    operate("resizeTopic", { queues: count, brokerNames: names.length > 0 ? names : undefined });
  const sleep = (ms) => new Promise((resolve) => cluster.schedule(ms, resolve));
  /** Low queues and "shop" are slow, so that the queues which inherit their keys would overtake them. */
  const slowly = ({ brokerName, queueId }) => sleep((brokerName === "shop" ? 40 : 4) / (1 + queueId));
  /** A push consumer in a process of its own. `got` lists the messages whose handlers have ended. */
  const consume = async (group, options = {}, handle = slowly) => {
    const client = await cluster.connect(`${group}-${cluster.nowMs}`);
    const got = [];
    const consumer = await cluster.run(
      client.pushConsumer({ group, topic: "orders", from: "first", onError: () => {}, ...options }, async (message) => {
        await handle(message);
        got.push(message);
      }),
    );
    return { got, consumer };
  };
  const expectAllInOrder = async (got) => {
    await cluster.until("every message is handled", () => got.length >= sent.length);
    expect(numbersByKey(got)).to.deep.equal(numbersByKey(sent));
  };
  /** Cuts the two broker groups off from each other, but not from clients. */
  const separate = () => {
    for (const a of shop) for (const b of stock) cluster.partition(a.name, b.name);
  };
  return {
    cluster,
    shop,
    stock,
    producer,
    operator,
    sent,
    send,
    operate,
    resize,
    sleep,
    consume,
    expectAllInOrder,
    separate,
  };
}
