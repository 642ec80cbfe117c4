// oxlint-disable-next-line typescript/triple-slash-reference -- Bodies are Buffers, whatever the user's `types` say.
/// <reference types="node" preserve="true" />
export { type ErrorCode, OrdoError, type Outcome } from "@ordomq/protocol";
export type { Admin, CreateTopicOptions, NodeInfo, TopicInfo } from "./admin.js";
export { Client, connect, type ConnectOptions } from "./client.js";
export type { Handler, Message } from "./consumer/message.js";
export type { PushConsumer, PushConsumerOptions } from "./consumer/push-consumer.js";
export type { OutgoingMessage, Receipt } from "./producer/message.js";
export type { ResumeResult } from "./producer/order-key.js";
export type { Producer, ProducerOptions } from "./producer/producer.js";
