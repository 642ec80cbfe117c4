/** Wraps RocketMQ's Node client for tests, and builds raw requests of its gRPC protocol. */
import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { Client as GrpcClient, credentials, Metadata } from "@grpc/grpc-js";
import { ConsumeResult, FilterExpression, Producer, PushConsumer, SimpleConsumer } from "rocketmq-client-nodejs";
import logging from "rocketmq-client-nodejs/dist/client/Logger.js";
import definitions from "rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb.js";
import { Code, MessagingServiceService } from "../../packages/frontends/src/rocketmq-grpc/schema.js";
import { until } from "./basics.js";
import { keysOf } from "./secrets.js";

const ignore = () => {};
const logger = { info: ignore, warn: ignore, error: ignore, debug: ignore };
// Whatever logger it is given, a push consumer opens a log in the home folder, whose timers keep the process alive.
Object.assign(logging, { getDefaultLogger: () => logger });

export const portOf = ({ confPath }) => Number(/^listenPort=(\d+)/m.exec(readFileSync(confPath, "utf8"))[1]);
export const addressOf = (server) => `127.0.0.1:${portOf(server)}`;
export const sqlFilter = (text) => new FilterExpression(text, definitions.FilterType.SQL);
export const textsOf = (messages) => messages.map(({ body }) => body.toString());

/** Listeners would not do, since the client removes them all. */
function watchTelemetry(client) {
  const counts = { open: 0, broken: 0 };
  const create = client.createTelemetryStream.bind(client);
  client.createTelemetryStream = (endpoints) => {
    const stream = create(endpoints);
    const emit = stream.emit.bind(stream);
    counts.open++;
    counts.broken = Math.max(0, counts.broken - 1);
    stream.emit = (event, ...rest) => {
      if (event === "status") Object.assign(counts, { open: counts.open - 1, broken: counts.broken + 1 });
      return emit(event, ...rest);
    };
    return stream;
  };
  return counts;
}

/** Makes unmodified clients. Their shutdowns take seconds, so they run together, when `defer` says. */
export class RocketMq {
  #clients = new Map();

  constructor(defer, endpoints) {
    this.endpoints = endpoints;
    defer(() => Promise.all([...this.#clients.keys()].map((client) => this.stop(client))));
  }

  async start(Kind, options) {
    const client = new Kind({ endpoints: this.endpoints, namespace: "", logger, ...options });
    this.#clients.set(client, watchTelemetry(client));
    await client.startup();
    return client;
  }

  /**
   * The client opens a broken telemetry stream again even after its shutdown, and crashes if a stream that it has let
   * go of breaks. So this waits until no stream is broken before the shutdown, and until all have ended after it.
   */
  async stop(client) {
    const telemetry = this.#clients.get(client);
    if (!this.#clients.delete(client)) return;
    await until("no telemetry stream is about to be opened again", () => telemetry.broken === 0);
    await client.shutdown();
    await until("the brokers have ended the telemetry streams", () => telemetry.open === 0);
  }

  /** Its `say` sends a text. */
  async producer(topic, options = {}) {
    const producer = await this.start(Producer, { topic, ...options });
    const say = (text, fields = {}, transaction?) =>
      producer.send({ topic, body: Buffer.from(text), ...fields }, transaction);
    return Object.assign(producer, { say });
  }

  /** Its `take` receives until it has so many. */
  async simple(consumerGroup, topic, { filter = "*", ...options } = {}) {
    const subscriptions = new Map([[topic, filter]]);
    const consumer = await this.start(SimpleConsumer, { consumerGroup, subscriptions, awaitDuration: 300, ...options });
    const take = async (count, invisibleMs = 600_000) => {
      const messages = [];
      for (const deadline = Date.now() + 60_000; messages.length < count;) {
        if (Date.now() > deadline) throw new Error(`got ${textsOf(messages)}, and not ${count} messages`);
        messages.push(...(await consumer.receive(count - messages.length, invisibleMs)));
      }
      return messages;
    };
    return Object.assign(consumer, { take });
  }

  /** `handle` fails a message by returning false. `seen` lists every call of it. */
  async push(consumerGroup, topic, handle: (message) => unknown = () => true, { filter = "*", ...options } = {}) {
    const seen = [];
    const consume = async (message) => {
      seen.push({ ...message, text: message.body.toString(), seenAtMs: Date.now() });
      return (await handle(message)) === false ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
    };
    const subscriptions = new Map([[topic, filter]]);
    const settings = { consumerGroup, subscriptions, messageListener: { consume }, ...options };
    return Object.assign(await this.start(PushConsumer, settings), { seen });
  }
}

/**
 * Makes the calls that the Node client cannot, with the headers of the Java client. A header may have several values.
 * Streams give arrays. Telemetry gives its first reply, with all `replies` and the stream's `error`.
 */
export function rawClient(defer, address, headers = {}, ca?) {
  const trust = ca === undefined ? credentials.createInsecure() : credentials.createSsl(Buffer.from(ca));
  const client = new GrpcClient(address, trust, { "grpc.use_local_subchannel_pool": 1 });
  defer(() => client.close());
  const metadata = new Metadata();
  for (const [name, value] of Object.entries({ "x-mq-client-id": "raw", "x-mq-language": "JAVA", ...headers }))
    for (const each of [value].flat()) metadata.add(name, each);
  return (name, request) => {
    const { path, requestSerialize, responseDeserialize, requestStream, responseStream } =
      MessagingServiceService[name];
    const method = [path, requestSerialize, responseDeserialize];
    const options = [metadata, { deadline: Date.now() + 30_000 }];
    if (requestStream) {
      const stream = client.makeBidiStreamRequest(...method, ...options);
      stream.write(request);
      const outcome = { replies: [], error: null };
      stream.on("error", (error) => (outcome.error = error));
      stream.on("data", (reply) => outcome.replies.push(reply) === 1 && reply.status.code === Code.OK && stream.end());
      return new Promise((resolve) => stream.on("end", () => resolve({ ...outcome.replies[0], ...outcome })));
    }
    if (responseStream) return client.makeServerStreamRequest(...method, request, ...options).toArray();
    return new Promise((resolve, reject) =>
      client.makeUnaryRequest(...method, request, ...options, (error, reply) =>
        error ? reject(error) : resolve(reply),
      ),
    );
  };
}

export const named = (name) => ({ name, resourceNamespace: "" });

export function rawMessage(topic, body, system = {}) {
  const blank = { keys: [], bodyEncoding: 1, messageType: 1, bornHost: "", storeHost: "", queueId: 0 };
  const systemProperties = { ...blank, messageId: `id-${Math.random()}`, ...system };
  return { topic: named(topic), userProperties: new Map(), systemProperties, body: Buffer.from(body) };
}

export function rawReceive(group, topic, fields = {}) {
  const broker = { name: "shop", id: 0, endpoints: undefined };
  const messageQueue = { topic: named(topic), id: 0, permission: 4, broker, acceptMessageTypes: [] };
  const times = { invisibleDuration: { seconds: 600, nanos: 0 }, longPollingTimeout: { seconds: 20, nanos: 0 } };
  return { group: named(group), messageQueue, batchSize: 32, autoRenew: false, ...times, ...fields };
}

export const messagesIn = (replies) =>
  replies.flatMap(({ content }) => (content.$case === "message" ? content.value : []));

/** A push consumer's, unless a producer's are asked for with null. */
export function rawSettings(group, subscriptions = []) {
  const pubSub =
    group === null
      ? { $case: "publishing", value: { topics: [], maxBodySize: 0, validateMessageType: true } }
      : { $case: "subscription", value: { group: named(group), subscriptions } };
  return { command: { $case: "settings", value: { clientType: group === null ? 1 : 2, pubSub } } };
}

/** As the Go client signs. */
export function signed(accessKey, secret = keysOf(accessKey).secretKey, at = new Date()) {
  const time = at.toISOString().replaceAll(/[-:]|\.\d+/g, "");
  const signature = createHmac("sha1", secret).update(time).digest("hex");
  return {
    "x-mq-date-time": time,
    authorization: `MQv2-HMAC-SHA1 Credential=${accessKey}//Rocketmq, SignedHeaders=x-mq-date-time, Signature=${signature}`,
  };
}
