export { Gateway } from "./gateway.js";
export type { GatewayConfig, HostNode } from "./host.js";
