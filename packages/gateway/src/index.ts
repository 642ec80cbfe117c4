/** The front end for RocketMQ 5's gRPC protocol. */
export { Gateway } from "./gateway.js";
export type { GatewayConfig, HostNode } from "./host.js";
