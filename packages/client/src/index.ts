/** What OrdoMQ's other packages may import from the SDK. Applications get only what sdk.ts exports. */
export * from "./sdk.js";
export type { BrokerGroup } from "./cluster/broker-group.js";
export { closeCluster, type Cluster, openCluster } from "./cluster/cluster.js";
export { decideOnAnyBrokerGroup } from "./producer/decisions.js";
export { Relay, type RelayedSend } from "./producer/relay.js";
export { dialOptionsOf } from "./credentials.js";
