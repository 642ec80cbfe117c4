/** This program is the worker thread of a `ProducerThread`. It sends through RocketMQ's client on request. */
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "@ordomq/protocol";
import { bodyOf } from "../workloads/bodies.js";
import { TOPIC } from "../workloads/workloads.js";
import { loadLibrary } from "./library.js";
import { type Order, type Outcome, setupSchema } from "./producer-talk.js";

const { libraryPath, home, options } = setupSchema.parse(workerData);
const producer = new (loadLibrary(libraryPath, home).Producer)({ ...options, namespace: "", topic: TOPIC });
const tell = (news: Outcome | "ready"): void => parentPort?.postMessage(news, []);

await producer.startup();
parentPort?.on("message", ({ value, key, bytes }: Order) => {
  producer.send({ topic: TOPIC, messageGroup: key, body: bodyOf(value, key, bytes) }).then(
    ({ offset }) => tell({ value, offset }),
    (error: unknown) => tell({ value, error: messageOf(error) }),
  );
});
tell("ready");
