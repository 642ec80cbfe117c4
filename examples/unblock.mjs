// An orderly consumer group retries without limit. An administrator finds the message that blocks it, and moves that
// message to the dead letters.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
await client.admin.createTopic({ topic: "imports", queues: 1, order: "strict" });

const queue = { group: "importer", topic: "imports" };
let moving;
await client.pushConsumer({ ...queue, orderly: true, onError: () => {} }, ({ body }) => {
  console.log("imported", JSON.parse(body.toString()).id);
  void moving.then(() => client.close());
});
const producer = client.producer();
for (const body of ["not JSON", '{"id":2}']) await producer.send({ topic: "imports", orderKey: "file-1", body });

while (!(await client.admin.consumerProgress(queue))[0].failing) await sleep(10);
console.log("queue 0 is blocked");
moving = client.admin.deadLetter({ ...queue, queueId: 0 });
