/** Sets up a virtual broker group whose segments leave the log after 20 s, and whose archives go to a bucket. */
import { setUp } from "./orders.js";

const SETTINGS = { fileReservedTime: (20 / 3600).toFixed(6), deleteWhen: "*", cleanResourceInterval: 500 };
export const BUCKET = { archiveBucket: "s3://archives/test" };

export async function withShortRetention(queues = 1, settings = {}) {
  const context = await setUp(queues, { ...SETTINGS, ...settings });
  const { cluster, producer, admin } = context;
  await cluster.createTopic("filler", { queues: 1 });
  /** Completes the present segment, and lets enough time pass for all that is not held to expire. */
  const age = async () => {
    for (let i = 0; i < 3; i++) await cluster.run(producer.send({ topic: "filler", body: Buffer.alloc(40_000) }));
    await cluster.pass(26_000);
  };
  const startOf = async (topic = "orders") => (await admin("topicStatus", { topic }))[0].minOffset;
  /** Makes the bucket fail until the returned function is called. */
  const breakBucket = (kind, fields = {}) => {
    const fault = { kind, ...fields };
    cluster.bucket.faults.add(fault);
    return () => cluster.bucket.faults.delete(fault);
  };
  const trims = () => cluster.nodes.flatMap((node) => node.logged(/segments have left the log/)).length;
  return { ...context, age, startOf, breakBucket, trims };
}
