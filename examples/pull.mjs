// The application asks for messages and acknowledges them itself. The bodies come from a follower.
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
await client.admin.createTopic({ topic: "jobs", queues: 1 });

const options = { group: "workers", topic: "jobs", queues: [0], leaseMs: 5000, readFrom: "follower" };
const consumer = await client.pullConsumer(options); // leave out `queues` to get a share of all queues
const { offset } = await client.producer().send({ topic: "jobs", body: "render" });

const [job] = await consumer.poll({ max: 10, waitMs: 20_000 });
await consumer.extend(job, 60_000); // this job needs a longer lease
await consumer.ack(job);
console.log("done:", job.body.toString());

await consumer.seek({ queueId: 0, offset });
for await (const message of consumer) {
  await consumer.ack(message);
  console.log("again:", message.body.toString());
  break;
}
await client.close();
