/** Runs an ordered producer and consumer in the background of a test, in real or in virtual time. */
import { expect } from "chai";
import { until as waitUntil } from "./basics.js";

/**
 * Sends on 16 keys of the topic "orders" without awaiting, while the orderly consumer group "billing" consumes.
 * `finish` checks that no send failed, and that each key's messages were stored once and first handled in order.
 */
async function startLoad({ client, every, until }, { handle = (_message): unknown => null, ...options } = {}) {
  const load = { sent: 0, sentByKey: {}, stored: 0, failures: [], handled: new Map(), places: new Set() };
  const producer = client.producer(options);
  const misordered = [];
  const last = new Map();
  await client.pushConsumer(
    { group: "billing", topic: "orders", orderly: true, from: "first", onError: () => {} },
    async (message) => {
      const number = Number(message.body.toString());
      await handle(message);
      load.places.add(`${message.brokerName}/${message.queueId}`);
      const place = `${message.brokerName}/${message.queueId}/${message.offset}`;
      if (load.handled.get(number) === place) return;
      if (load.handled.has(number) || number < last.get(message.orderKey)) misordered.push(number);
      last.set(message.orderKey, number);
      load.handled.set(number, place);
    },
  );
  const stop = every(() => {
    const number = load.sent++;
    const orderKey = `key-${number % 16}`;
    (load.sentByKey[orderKey] ??= []).push(number);
    producer.send({ topic: "orders", orderKey, body: `${number}`.padEnd(200) }).then(
      () => load.stored++,
      (error) => load.failures.push(error),
    );
  });
  const progresses = () => {
    const target = load.sent + 20;
    return until("more sends are stored", () => load.stored > target || load.failures.length > 0);
  };
  const finish = async () => {
    await progresses();
    stop();
    await until("every send is answered", () => load.stored + load.failures.length === load.sent);
    expect(load.failures.map(({ message }) => message)).to.deep.equal([]);
    await until("every message is handled", () => load.handled.size === load.sent);
    expect(misordered).to.deep.equal([]);
  };
  return Object.assign(load, { progresses, finish });
}

export function startRealLoad(defer, client) {
  const every = (action) => {
    const timer = setInterval(() => action(), 5);
    defer(() => clearInterval(timer));
    return () => clearInterval(timer);
  };
  return startLoad({ client, every, until: waitUntil });
}

export async function startVirtualLoad(cluster, options = {}) {
  const every = (action) => {
    let timer;
    const tick = () => (timer = cluster.schedule(20, () => (action(), tick())));
    tick();
    return () => timer.cancel();
  };
  const client = await cluster.connect("load");
  return cluster.run(startLoad({ client, every, until: (what, condition) => cluster.until(what, condition) }, options));
}
