/** This package defines what clients and servers must agree on: schemas, records, errors, limits, names and filters. */
export { attributesOf, messageTypeOf } from "./attributes.js";
export type { BackupSource } from "./backup-source.js";
export { asBuffer, type Codec, decode, encode, encodeChunks, NumberReader } from "./codec.js";
export { checkEmitSize, checkEmitted } from "./emit-rules.js";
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
export { compileFilter, describeFilter, type Matcher } from "./filter/filter.js";
export * from "./generated/ordomq/v1/archive.js";
export * from "./generated/ordomq/v1/broker.js";
export * from "./generated/ordomq/v1/clients-log.js";
export * from "./generated/ordomq/v1/clients.js";
export * from "./generated/ordomq/v1/common.js";
export * from "./generated/ordomq/v1/fetch.js";
export * from "./generated/ordomq/v1/gate.js";
export * from "./generated/ordomq/v1/log.js";
export * from "./generated/ordomq/v1/namesrv.js";
export * from "./generated/ordomq/v1/operator.js";
export * from "./generated/ordomq/v1/peer.js";
export * from "./generated/ordomq/v1/pop.js";
export * from "./generated/ordomq/v1/query.js";
export * from "./generated/ordomq/v1/relay.js";
export { batchTooLarge, bodyTooLarge, LIMITS, RETRY_DEFAULTS } from "./limits.js";
export { type LoginCredentials, loginProof, NONCE_BYTES, secretsEqual } from "./login.js";
export { formatPosition, NO_POSITION, type ParsedPosition, parsePosition } from "./message-position.js";
export { applyNameServerChanges } from "./name-server-changes.js";
export {
  checkInstance,
  checkName,
  checkWritableTopic,
  classicProducerGroup,
  deadLetterGroup,
  deadLetterTopic,
  forwardedProducerGroup,
  isDeadLetterTopic,
} from "./names.js";
export { defaultOrderingOf, hashOfKey, orderingGroupOf } from "./ordering.js";
export { BatchPacker, checkRequestItems, joinParts, type PlainBatch, unpackBatches } from "./packed-batches.js";
export { PENDING_NUMBERS, pendingIdOf, pendingNumberOf, pendingPrefixOf, releasedRecordOf } from "./pending-id.js";
export {
  describeQueueMap,
  isHostedBy,
  newestTopic,
  PERM,
  planTopic,
  type QueueAddress,
  queuesOf,
  sameSettings,
  shardOf,
  slotOfKey,
  writeHostsOf,
} from "./queue-map.js";
export {
  overlappingQueues,
  type Predecessors,
  predecessorsOf,
  queueOfKey,
  unrecordedVersionOf,
  versionOf,
} from "./queue-map-versions.js";
export {
  checkBatch,
  decodeRecord,
  encodeRecord,
  FIELD,
  fieldOf,
  isOrderedByQueue,
  keyHashOf,
  type MessageRecord,
  recordBodyBytes,
  recordEnd,
  splitRecords,
  visitFields,
} from "./record.js";
export { checkProtocolVersion, CLASSIC_SENDS_FORMAT, LOG_FORMAT, PROTOCOL_VERSION } from "./versions.js";
export { isSmallPart, withOwnMemory } from "./views.js";
export {
  canonicalRetention,
  describeRetention,
  parseRetentionSize,
  parseRetentionTime,
  RETENTION_FORMAT,
  sameRetention,
} from "./topic-retention.js";
export { formatBytes, formatDuration, parseBytes, parseDuration } from "./units.js";
