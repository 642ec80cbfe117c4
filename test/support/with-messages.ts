import { VirtualCluster } from "./virtual-cluster.js";

/** Starts a virtual broker group whose one-queue topic holds "0" to "29", each in an entry of its own. */
export async function startWithMessages({ pauseMs = 0, ...options } = {}) {
  const cluster = await VirtualCluster.start(options);
  await cluster.createTopic("orders", { queues: 1 });
  const producer = cluster.client.producer();
  const sent = [];
  const send = async () => {
    const body = String(sent.length);
    await cluster.run(producer.send({ topic: "orders", orderKey: "k", body }));
    sent.push(body);
  };
  while (sent.length < 30) {
    await send();
    if (pauseMs > 0) await cluster.pass(pauseMs);
  }
  await cluster.pass(500);
  return { cluster, producer, send, sent, leader: await cluster.leader() };
}
