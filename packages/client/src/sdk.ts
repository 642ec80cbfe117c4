// oxlint-disable-next-line typescript/triple-slash-reference -- Bodies are Buffers, whatever the user's `types` say.
/// <reference types="node" preserve="true" />
/** The public API of the `ordomq` package: everything that applications can import. */
export { type ErrorCode, OrdoError, type Outcome } from "@ordomq/protocol";
export type { Admin } from "./admin/admin.js";
export type { CallOptions, Placement } from "./admin/admin-call.js";
export type { DeleteGroupOptions, GroupSettingsInfo, UpdateGroupOptions } from "./admin/consumer-group-settings.js";
export type {
  Connections,
  DeadLetterBacklog,
  DeadLetterOptions,
  DiscardResult,
  Failing,
  GroupOptions,
  ProgressOptions,
  QueuePosition,
  QueueProgress,
  RedriveOptions,
  RedriveResult,
} from "./admin/consumer-groups.js";
export type { ResetOptions } from "./admin/reset-offset.js";
export type { AddNodeOptions, BrokerOptions, MemberOptions, RaftStatus } from "./admin/raft-members.js";
export type {
  FindMessageOptions,
  FindMessagesOptions,
  FoundMessage,
  MessagePage,
  ReadMessagesOptions,
} from "./admin/messages.js";
export type { NameServerOptions } from "./admin/name-servers.js";
export type { BrokerSettings, BrokerStatus, NodeInfo, NodeOptions } from "./admin/nodes.js";
export type { ResizeTopicOptions, UpdateTopicOptions } from "./admin/topic-change.js";
export type { RetentionOptions, TopicRetention } from "./admin/topic-retention.js";
export type {
  CreateTopicOptions,
  DeleteTopicOptions,
  ListedTopic,
  QueueStatus,
  TopicInfo,
  TopicOptions,
  TopicRoute,
} from "./admin/topics.js";
export type { MessageTrack, TrackMessageOptions } from "./admin/track-message.js";
export type { TransactionOptions, UndecidedTransaction, UndecidedTransactionsOptions } from "./admin/transactions.js";
export { Client, connect, type ConnectOptions } from "./client.js";
export type { QueueChoice } from "@ordomq/routing";
export type { EmittedMessage } from "./consumer/emitted-messages.js";
export type { HandlerContext } from "./consumer/handler-pool.js";
export type { ConsumerOptions, TopicFilter } from "./consumer/options.js";
export type {
  AckOptions,
  PollOptions,
  PullConsumer,
  PullConsumerOptions,
  SeekOptions,
} from "./consumer/pull-consumer.js";
export type {
  BatchConsumerOptions,
  BatchHandler,
  Handler,
  PushConsumer,
  PushConsumerOptions,
} from "./consumer/push-consumer.js";
export type { Message, MessageContent, QueueName, StoredMessage } from "./message.js";
export type { Place, Time } from "./options.js";
export type { Transaction, TransactionChecker, Verdict } from "./producer/transactions.js";
export type { OutgoingMessage } from "./producer/outgoing-message.js";
export type { ResumeResult } from "./producer/key-table.js";
export type { ProducerOptions } from "./producer/options.js";
export type { Producer } from "./producer/producer.js";
export type { LastMessageOptions, ReadKeyOptions } from "./reader/key-reader.js";
export type { ReadTopicOptions } from "./reader/read-options.js";
export type { TopicReader } from "./reader/topic-reader.js";
export type { Receipt } from "./receipt.js";
export type { TlsOptions } from "./credentials.js";
