/** Sets up a pipeline in virtual time: relays consume "orders" on the broker group "shop", and emit to "ledger". */
import { expect } from "chai";
import { range, setUp } from "./orders.js";

/** Emits two messages for each, so that a partly stored call would show. */
export function relay({ body, orderKey }, { emit }) {
  for (const part of ["a", "b"]) emit({ topic: "ledger", orderKey, body: `${body}${part}` });
}

export function bodiesByKey(messages) {
  const byKey = {};
  for (const { orderKey, body } of messages) (byKey[orderKey] ??= []).push(body.toString());
  return byKey;
}

/** `hosts` are the broker groups of "ledger". The broker group "bank" runs only if it is among them. */
export async function setUpPipeline(hosts = ["shop"], { seed = 1, queues = 2, shop = {}, bank = {} } = {}) {
  const fixture = await setUp(queues, shop, seed);
  const { cluster, producer, admin } = fixture;
  const nodes = {
    shop: [...cluster.nodes],
    bank: hosts.includes("bank") ? await cluster.startGroup("bank", 3, bank) : [],
  };
  await cluster.createTopic("ledger", { queues: 3, brokerNames: hosts });
  const orders = [];
  /** Sends orders over seven keys, numbered on from the earlier ones, without waiting for them. */
  const order = (count, padding = "") =>
    Promise.all(
      range(orders.length, orders.length + count).map((i) => {
        orders.push({ topic: "orders", orderKey: `key-${i % 7}`, body: `${i}${padding}` });
        return producer.send(orders[i]);
      }),
    );
  const outboxOf = async (name = "shop") => (await cluster.leader(nodes[name])).broker.reader.state.outbox;
  const lag = async () =>
    (await admin("consumerProgress", { group: "billing", topic: "orders" })).reduce((sum, queue) => sum + queue.lag, 0);
  const drained = async () => {
    for (let waits = 0; (await lag()) > 0 || (await outboxOf()).bytes > 0; waits++) {
      expect(waits, "waits for the pipeline to drain").to.be.below(600);
      await cluster.pass(200);
    }
  };
  /** Checks that the ledger has what `relay` emits for each order, once and in order. */
  const expectRelayed = async (expected = orders) => {
    await drained();
    const wanted = [];
    for (const message of expected) relay(message, { emit: (emitted) => wanted.push(emitted) });
    expect(bodiesByKey(await cluster.readAll("ledger"))).to.deep.equal(bodiesByKey(wanted));
  };
  const join = (name, handle: (message, context) => unknown = relay, options = {}) =>
    fixture.join(name, handle, { orderly: "key", retryDelayMs: 50, ...options });
  const failOver = async (name) => {
    const leader = await cluster.leader(nodes[name]);
    leader.kill();
    await cluster.leader(nodes[name]);
    await cluster.startNodes([leader]);
  };
  return { ...fixture, nodes, orders, order, outboxOf, lag, drained, expectRelayed, join, failOver };
}
