/**
 * Sets up the usual fixture of a virtual-time test: a broker group, a topic, a producer and ways to start consumers.
 */
import { VirtualCluster } from "./virtual-cluster.js";

export const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);
export const offsets = (messages) => messages.map(({ offset }) => offset);
export const bodies = (messages) => messages.map(({ body }) => body.toString());
export const attempts = (messages) => messages.map(({ offset, attempt }) => `${offset}#${attempt}`);
export const never = () => new Promise(() => {});
export const failing = () => Promise.reject(new Error("database down"));

/**
 * Starts a virtual broker group with the strict topic "orders", a producer, and ways to join the consumer group
 * "billing".
 */
export async function setUp(queues = 1, settings = {}, seed = 1) {
  const cluster = await VirtualCluster.start({ settings, seed });
  await cluster.createTopic("orders", { queues });
  const producer = cluster.client.producer();
  const sleep = (ms) => new Promise((resolve) => cluster.schedule(ms, resolve));
  /** `fieldsOf` gives more fields for each message, whose body is its number in this call. */
  const send = (count, fieldsOf = (_i) => ({})) =>
    cluster.run(
      Promise.all(range(0, count).map((i) => producer.send({ topic: "orders", body: `${i}`, ...fieldsOf(i) }))),
    );
  const enter = async (name, options, subscribe) => {
    const client = await cluster.connect(name);
    const member = { got: [], errors: [], process: client.process };
    const onError = (error) => member.errors.push(error);
    const topic = options.topics ? {} : { topic: "orders" };
    member.consumer = await cluster.run(
      subscribe(client, { group: "billing", ...topic, from: "first", onError, ...options }, member),
    );
    return member;
  };
  /** An orderly push consumer in a process of its own. `got` lists the messages, or batches, whose handler began. */
  const join = (name, handle = (_message, _context): unknown => undefined, options = {}) =>
    enter(name, { orderly: true, ...options }, (client, all, { got }) =>
      client.pushConsumer(all, (message, context) => got.push(message) && handle(message, context)),
    );
  const pull = (name, options = {}) => enter(name, options, (client, all) => client.pullConsumer(all));
  const admin = (call, options = {}) => cluster.admin(call, options);
  const progress = (group = "billing") => admin("consumerProgress", { group });
  /** Kills the leader, and starts it again once another serves. */
  const failOver = async () => {
    const leader = await cluster.leader();
    leader.kill();
    await cluster.leader();
    await cluster.startNodes([leader]);
  };
  return { cluster, producer, send, join, pull, sleep, admin, progress, failOver };
}
