// Every instance gets every message, even one that was sent while it was away.
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
await client.admin.createTopic({ topic: "prices", queues: 1 });

const join = (instance) => client.pullConsumer({ group: "caches", topic: "prices", broadcast: true, instance });
const present = await join("cache-1");
await (await join("cache-2")).close();

await client.producer().send({ topic: "prices", body: "tea 3.50" });

for (const [name, consumer] of [
  ["cache-1", present],
  ["cache-2", await join("cache-2")],
]) {
  const [message] = await consumer.poll();
  console.log(name, message.body.toString());
  await consumer.ack(message);
}
await client.close();
