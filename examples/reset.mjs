// A consumer group starts at a point in time, and is reset to an earlier one while it runs.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
await client.admin.createTopic({ topic: "readings", queues: 1 });

const producer = client.producer();
const times = [];
for (const body of ["morning", "evening"]) {
  const { messageId } = await producer.send({ topic: "readings", body });
  times.push(new Date((await client.admin.findMessage({ topic: "readings", messageId })).storedAtMs));
  await sleep(50);
}

const group = `charts-${Date.now()}`; // `from` counts only for a new consumer group
const consumer = await client.pullConsumer({ group, topic: "readings", from: times[1] });
const next = async () => (await consumer.poll({ max: 1 }))[0].body.toString();
console.log("from the evening:", await next());

await client.admin.resetOffset({ group, topic: "readings", to: times[0] });
console.log("after the reset:", await next());
await client.close();
