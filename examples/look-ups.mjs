// A message is found again by its id, its key, its offset and its time.
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
const topic = "parcels";
const key = `parcel-${Date.now()}`;
const { messageId, queueId, offset } = await client.producer().send({ topic, keys: [key], body: "delivered" });

const { admin } = client;
const byId = await admin.findMessage({ topic, messageId });
const [byKey] = await admin.findMessages({ topic, key });
const [byOffset] = await admin.readMessages({ topic, queueId, offset });
const [byTime] = await admin.readMessages({ topic, queueId, from: byId.storedAtMs });

for (const [way, { body }] of Object.entries({ byId, byKey, byOffset, byTime })) console.log(way, body.toString());
await client.close();
