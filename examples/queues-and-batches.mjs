// Sends without an order key spread over the queues. A send can choose its queue. A batch is stored whole or not at all.
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
await client.admin.createTopic({ topic: "stock", queues: 4 });
const producer = client.producer({ group: "warehouse", instance: "scanner-1" });

const spread = await Promise.all(["a", "b", "c", "d"].map((body) => producer.send({ topic: "stock", body })));
console.log(`spread over ${new Set(spread.map(({ queueId }) => queueId)).size} queues`);

const chosen = await producer.send({ topic: "stock", queueId: 2, body: "recount" });
console.log(`chose queue ${chosen.queueId}`);

const [out, into] = await producer.sendBatch([
  { topic: "stock", orderKey: "item-5", body: "out of aisle 1" },
  { topic: "stock", orderKey: "item-5", body: "into aisle 2" },
]);
console.log(`side by side: ${out.queueId === into.queueId && into.offset === out.offset + 1}`);
await client.close();
