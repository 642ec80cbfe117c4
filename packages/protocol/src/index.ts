export {
  normalizeAddress,
  type Endpoint,
  formatAddress,
  stripBrackets,
  isHost,
  isLoopback,
  localAddressOf,
  applyNameServerChanges,
  parseAddress,
  parseAddressList,
  splitList,
} from "./address.js";
export {
  Condition,
  type Clock,
  coalesced,
  every,
  yieldToLoop,
  type Randomness,
  sleep,
  systemClock,
  systemRandomness,
  type Timer,
} from "./clock.js";
export {
  type ErrorCode,
  invalid,
  isAuthError,
  isTransient,
  messageOf,
  OrdoError,
  type Outcome,
  quoted,
  toErrorCode,
  toOrdoError,
} from "./errors.js";
export { type Codec, encode } from "./codec.js";
export { compileFilter, describeFilter, type Matcher } from "./filter/filter.js";
export * from "./generated/ordomq/v1/broker.js";
export * from "./generated/ordomq/v1/common.js";
export * from "./generated/ordomq/v1/gate.js";
export * from "./generated/ordomq/v1/pop.js";
export * from "./generated/ordomq/v1/log.js";
export type { DialOptions, TlsDialOptions } from "./grpc/connection.js";
export * from "./generated/ordomq/v1/namesrv.js";
export * from "./generated/ordomq/v1/operator.js";
export * from "./generated/ordomq/v1/peer.js";
export { GrpcNetwork } from "./grpc/grpc-network.js";
export { GrpcServer } from "./grpc/grpc-server.js";
export { pathOf, SERVICES } from "./grpc/wire.js";
export { type LoginExchange, type LoginCredentials, NONCE_BYTES, loginProof, secretsEqual } from "./login.js";
export { ThrottledLogger, type ServerLog } from "./port/complaints.js";
export { listen, ListenError } from "./port/listen.js";
export { PLAIN_PORT, Port, type PortPolicy, type PortTls } from "./port/port.js";
export { processDescriptors, reserveDescriptors } from "./port/process-descriptors.js";
export type { ServerConnection } from "./port/visitor.js";
export {
  describeQueueMap,
  isHostedBy,
  newestTopic,
  PERM,
  planTopic,
  sameSettings,
  shardOf,
  type QueueAddress,
  queuesOf,
  slotOfKey,
} from "./layout.js";
export {
  batchTooLarge,
  bodyTooLarge,
  checkInstance,
  checkName,
  checkProtocolVersion,
  checkRequestItems,
  checkWritableTopic,
  deadLetterGroup,
  deadLetterTopic,
  isDeadLetterTopic,
  LIMITS,
  LOG_FORMAT,
  PROTOCOL_VERSION,
  forwardedProducerGroup,
  RETRY_DEFAULTS,
} from "./limits.js";
export type { Environment, Method, Network, Router, Stream, StreamListener } from "./network.js";
export { defaultOrderingOf, orderingGroupOf } from "./ordering.js";
export { RangeSet } from "./range-set.js";
export {
  asBuffer,
  type BatchFlags,
  checkBatch,
  decodeRecord,
  encodeRecord,
  FIELD,
  fieldOf,
  keyHashOf,
  type MessageRecord,
  recordBodyBytes,
  recordEnd,
  splitRecords,
  visitFields,
} from "./record.js";
export { decodeTextFile } from "./text-file.js";
