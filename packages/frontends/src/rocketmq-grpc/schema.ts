/** The types and the service definition that are generated from RocketMQ's protobuf schema. */
export * from "../generated/apache/rocketmq/v2/definition.js";
export * from "../generated/apache/rocketmq/v2/service.js";
export type { Duration } from "../generated/google/protobuf/duration.js";
