// An application that cannot tell whether it sent a message before it restarted sends it again.
import { connect } from "ordomq";

const client = await connect({ nameServers: process.argv[2] ?? "127.0.0.1:9876" });
const message = { topic: "invoices", body: "total 40", dedupKey: "invoice-9" };

const before = await client.producer().send(message);
const after = await client.producer().send(message); // as a new process would

console.log(`duplicate: ${after.duplicate}, same message: ${after.messageId === before.messageId}`);
await client.close();
