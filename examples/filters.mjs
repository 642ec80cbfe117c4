// The brokers give a consumer group only the messages that match its tags or its SQL condition.
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
await client.admin.createTopic({ topic: "payments", queues: 1 });

const refunds = await client.pullConsumer({ group: "refunds", topic: "payments", tags: "refund || chargeback" });
const review = await client.pullConsumer({
  group: "review",
  topic: "payments",
  sql: "amount >= 1000 AND region IN ('eu', 'uk')",
});

await client.producer().sendBatch([
  { topic: "payments", body: "tea", tag: "sale", properties: { amount: "4", region: "eu" } },
  { topic: "payments", body: "piano", tag: "sale", properties: { amount: "9000", region: "uk" } },
  { topic: "payments", body: "shoes", tag: "refund", properties: { amount: "80" } },
]);

for (const [name, consumer] of Object.entries({ refunds, review })) {
  const messages = await consumer.poll();
  console.log(`${name}: ${messages.map(({ body }) => body).join(", ")}`);
  await consumer.ack(messages);
}
await client.close();
