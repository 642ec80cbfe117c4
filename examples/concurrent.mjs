// A pool of handlers grows with the backlog, and each handler gets a batch of messages.
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
const producer = client.producer();
await Promise.all(Array.from({ length: 1000 }, (_, i) => producer.send({ topic: "photos", body: `photo ${i}` })));

let resized = 0;
const options = {
  group: "thumbnails",
  topic: "photos",
  minConcurrency: 2,
  maxConcurrency: 16,
  batchSize: 10,
};
await client.pushConsumer({ ...options, handlerTimeoutMs: 60_000 }, async (messages, { signal }) => {
  await sleep(5, null, { signal }); // the signal aborts if the handler times out or loses its queue
  if ((resized += messages.length) < 1000) return;
  console.log(`resized ${resized} photos`);
  void client.close();
});
