// The consumers of one consumer group share the queues of its topics.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
const topics = ["views", "clicks"];
for (const topic of topics) await client.admin.createTopic({ topic, queues: 4 });

const join = (instance) => client.pushConsumer({ group: "analytics", topics, instance }, () => {});
const [first, second] = [await join("web-1"), await join("web-2")];
while (second.assignment.length < 4) await sleep(10);
console.log(`together: ${first.assignment.length} and ${second.assignment.length} queues`);

await first.close();
while (second.assignment.length < 8) await sleep(10);
console.log(`alone: ${second.assignment.length} queues`);
await client.close();
