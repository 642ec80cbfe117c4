// A message is delivered if and only if a local transaction commits, even when its sender dies in between.
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
await client.admin.createTopic({ topic: "signups", queues: 1 });
const consumer = await client.pullConsumer({ group: "welcome", topic: "signups" });

const database = new Set();
const checkTransaction = ({ body }) => (database.has(body.toString()) ? "commit" : "rollback");
const producer = client.producer({ group: "accounts", checkTransaction });

const decided = await producer.prepare({ topic: "signups", body: "user-1" });
database.add("user-1");
await decided.commit();

await (await producer.prepare({ topic: "signups", body: "user-2" })).rollback();

// The application never decides this transaction. After transactionTimeOut, the leader calls checkTransaction.
await producer.prepare({ topic: "signups", body: "user-3" });
database.add("user-3");

for await (const message of consumer) {
  console.log(message.body.toString());
  await consumer.ack(message);
  if (message.body.toString() === "user-3") await client.close();
}
