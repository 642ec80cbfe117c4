export {
  applyNameServerChanges,
  type Endpoint,
  formatAddress,
  isHost,
  isLoopback,
  localAddressOf,
  normalizeAddress,
  parseAddress,
  parseAddressList,
  splitList,
  stripBrackets,
} from "./address.js";
export type { DialOptions, TlsDialOptions } from "./grpc/connection.js";
export { GrpcNetwork } from "./grpc/grpc-network.js";
export { GrpcServer } from "./grpc/grpc-server.js";
export { pathOf, SERVICES } from "./grpc/wire.js";
export type { Environment, Method, Network, Router, Stream, StreamListener } from "./network.js";
export { listen, ListenError } from "./port/listen.js";
export { PLAIN_PORT, Port, type PortPolicy, type PortTls } from "./port/port.js";
export { processDescriptors, reserveDescriptors } from "./port/process-descriptors.js";
export type { ServerConnection } from "./port/server-connection.js";
export { type ServerLog, ThrottledLogger } from "./port/throttled-logger.js";
