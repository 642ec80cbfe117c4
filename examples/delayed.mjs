// Two delayed messages enter their queue when they are due, and a third is cancelled before it does.
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
const topic = "reminders";
await client.admin.createTopic({ topic, queues: 1 });

const producer = client.producer();
const receipt = await producer.send({ topic, body: "at a time", deliverAt: new Date(Date.now() + 3_600_000) });
await producer.cancel(topic, receipt);
console.log((await client.admin.findMessage({ topic, messageId: receipt.messageId })).state);

await client.pushConsumer({ group: "notifier", topic, orderly: true }, ({ body }) => {
  console.log(body.toString());
  if (body.toString() === "after level 1") void client.close();
});
await Promise.all([
  producer.send({ topic, body: "after level 1", delayLevel: 1 }), // 1 s
  producer.send({ topic, body: "after 200 ms", delayMs: 200 }),
]);
