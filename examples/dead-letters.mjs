// A message is retried, becomes a dead letter, and is redriven once the fault is fixed.
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
await client.admin.createTopic({ topic: "emails", queues: 1 });
await client.admin.updateGroup({ group: "mailer", maxRetries: 2 });
const letters = await client.pullConsumer({ group: "on-call", topic: "%DLQ%mailer" });

let mailServerIsUp = false;
const options = { group: "mailer", topic: "emails", retryDelayMs: 50, onError: () => {} };
await client.pushConsumer(options, ({ attempt }) => {
  console.log(`attempt ${attempt}: ${mailServerIsUp ? "sent" : "failed"}`);
  if (!mailServerIsUp) throw new Error("the relay is down");
  void redriving.then(() => client.close());
});
await client.producer().send({ topic: "emails", body: "welcome" });

const [letter] = await letters.poll();
console.log(`dead letter: ${letter.origin.reason}`);
await letters.ack(letter);
mailServerIsUp = true;
const redriving = client.admin.redrive({ group: "mailer" });
