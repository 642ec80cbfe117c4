/** This script is the process that sender-process.ts starts. It answers each request of its parent with one message. */
import { on } from "node:events";
import { connect } from "ordomq";
import type { LoadGenerator } from "../packages/cli/src/bench/load.js";
import { type BenchTopic, orderKeyOf } from "./clusters/bench-cluster.js";
import { startLoad } from "./measures.js";
import { requestSchema, type SenderProcess, type SenderResult, senderSchema } from "./sender-process.js";

type Sender = Pick<BenchTopic, "send"> & Pick<SenderProcess, "gatewayPort">;

async function sdkSender(nameServers: string, topic: string): Promise<Sender> {
  const producer = (await connect({ nameServers })).producer({ order: "strict" });
  return { gatewayPort: null, send: (n, body) => producer.send({ topic, orderKey: orderKeyOf(n), body }) };
}

async function rocketMqSender(endpoints: string, topic: string): Promise<Sender> {
  const { Producer } = await import("rocketmq-client-nodejs");
  const producer = new Producer({
    endpoints,
    topic,
    namespace: "",
    sslEnabled: false,
    // The client signs each call, as it does in production. The brokers have no accounts, so any keys do.
    sessionCredentials: { accessKey: "bench", accessSecret: "bench" },
    logger: { info: (): void => {}, warn: console.error, error: console.error },
  });
  await producer.startup();
  const receipt = await producer.send({ topic, messageGroup: orderKeyOf(0), body: Buffer.from("first") });
  const gatewayPort = receipt.endpoints.addressesList[0]?.port ?? null;
  return { gatewayPort, send: (n, body) => producer.send({ topic, messageGroup: orderKeyOf(n), body }) };
}

async function resultOf(load: LoadGenerator): Promise<SenderResult> {
  await load.stop();
  const { p50, max } = load.latencies.percentiles;
  return { rate: load.rate, p50, max, failure: load.firstFailure };
}

process.once("disconnect", () => process.exit());
const { client, address, topic } = senderSchema.parse(JSON.parse(process.argv[2] ?? ""));
const sender = await (client === "sdk" ? sdkSender : rocketMqSender)(address, topic);
process.send?.({ gatewayPort: sender.gatewayPort });
let load: LoadGenerator | null = null;
for await (const [message] of on(process, "message")) {
  const request = requestSchema.parse(message);
  if (request !== "stop") {
    load = startLoad(sender, request.inFlight, request.bytes);
    process.send?.("started");
  } else if (load !== null) process.send?.(await resultOf(load));
}
