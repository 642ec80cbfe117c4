/** The front end for RocketMQ 5's gRPC protocol. */
export { Gateway } from "./rocketmq-grpc/gateway.js";
export type { GatewayConfig, HostNode } from "./rocketmq-grpc/host.js";
