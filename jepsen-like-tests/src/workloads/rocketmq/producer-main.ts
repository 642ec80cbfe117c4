/** This program is the worker thread of a `ProducerThread`. It sends through RocketMQ's client on request. */
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "@ordomq/protocol";
import { bodyOf } from "../bodies.js";
import { TOPIC } from "../workloads.js";
import { loadLibrary } from "./library.js";
import { type SendOutcome, type SendRequest, setupSchema } from "./producer-messages.js";

const { libraryPath, home, options } = setupSchema.parse(workerData);
const producer = new (loadLibrary(libraryPath, home).Producer)({ ...options, namespace: "", topic: TOPIC });
const post = (message: SendOutcome | "ready"): void => parentPort?.postMessage(message, []);

await producer.startup();
parentPort?.on("message", ({ value, key, bytes }: SendRequest) => {
  producer.send({ topic: TOPIC, messageGroup: key, body: bodyOf(value, key, bytes) }).then(
    ({ offset }) => post({ value, offset }),
    (error: unknown) => post({ value, error: messageOf(error) }),
  );
});
post("ready");
