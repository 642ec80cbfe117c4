/** Sets up virtual-time tests in which messages leave the log within seconds, and looks at the nodes' archives. */
import { range, setUp } from "./orders.js";

export const SHORT_LOG = { fileReservedTime: (2 / 3600).toFixed(9), deleteWhen: "*", cleanResourceInterval: 200 };

export const archivePathsOf = (node) =>
  [...node.disk.names.keys()].filter((path) => path.includes("/archive/")).toSorted();

export const bytesIn = (node, paths) => paths.reduce((sum, path) => sum + node.disk.names.get(path).content.length, 0);

/** The topic "orders" has these options. A segment of the log has 64 KiB, and is old after 2 s. */
export async function setUpArchiving({ queues = 2, settings = {}, ...topic } = {}) {
  const context = await setUp(queues, { ...SHORT_LOG, ...settings });
  const { cluster, producer, admin } = context;
  if (Object.keys(topic).length > 0) await admin("updateTopic", { topic: "orders", ...topic });
  await cluster.createTopic("filler", { queues: 1 });
  const sent = [];
  /** Sends messages of 1 kB on six keys, ten at a time. Bodies count up. */
  const fill = async (count, fieldsOf = (_n) => ({})) => {
    for (let left = count; left > 0; left -= 10) {
      const messages = range(sent.length, sent.length + Math.min(10, left)).map((n) => ({
        topic: "orders",
        orderKey: `k${n % 6}`,
        body: `${n}`.padEnd(1000),
        ...fieldsOf(n),
      }));
      const receipts = await cluster.run(Promise.all(messages.map((message) => producer.send(message))));
      sent.push(...messages.map((message, i) => ({ ...message, ...receipts[i] })));
      await cluster.pass(5);
    }
  };
  /** Waits until all that is stored so far has left the log of the leader. */
  const trim = async () => {
    const { lastIndex } = (await cluster.leader()).store;
    for (const _ of range(0, 2)) await cluster.run(producer.send({ topic: "filler", body: Buffer.alloc(70_000) }));
    const isTrimmed = (node) => node.running && node.status.serving && node.store.snapshot?.index >= lastIndex;
    await cluster.until("the log is trimmed", () => cluster.nodes.some(isTrimmed));
    await cluster.pass(1000);
  };
  const starts = async (name = "orders") =>
    (await admin("topicStatus", { topic: name })).map(({ minOffset }) => minOffset);
  /** A consumer group that has subscribed, and has no consumer. */
  const forget = async (group = "billing") =>
    cluster.run((await context.join(group, undefined, { group })).consumer.close());
  return { ...context, sent, fill, trim, starts, forget };
}
