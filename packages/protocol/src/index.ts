export { type Endpoint, formatAddress, isHost, parseAddress, parseAddressList, splitList } from "./address.js";
export {
  Changes,
  type Clock,
  coalesced,
  every,
  type Randomness,
  systemClock,
  systemRandomness,
  type Timer,
} from "./clock.js";
export {
  type ErrorCode,
  isTransient,
  messageOf,
  OrdoError,
  type Outcome,
  quoted,
  toErrorCode,
  toOrdoError,
} from "./errors.js";
export { type Codec, encode } from "./codec.js";
export * from "./generated/ordomq/v1/broker.js";
export * from "./generated/ordomq/v1/common.js";
export * from "./generated/ordomq/v1/log.js";
export * from "./generated/ordomq/v1/namesrv.js";
export * from "./generated/ordomq/v1/peer.js";
export { GrpcNetwork } from "./grpc/grpc-network.js";
export { GrpcServer, ListenError } from "./grpc/grpc-server.js";
export { describeLayout, isHostedBy, planTopic, type QueueAddress, queuesOf, slotOfKey } from "./layout.js";
export { bodyTooLarge, checkName, checkProtocolVersion, LIMITS, PROTOCOL_VERSION } from "./limits.js";
export type { Environment, Method, Network, Router, Stream, StreamListener } from "./network.js";
export {
  asBuffer,
  checkBatch,
  decodeRecord,
  encodeRecord,
  type MessageRecord,
  recordBodyBytes,
  recordEnd,
} from "./record.js";
