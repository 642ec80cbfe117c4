/** This package carries calls between processes: the `Network` interface, its gRPC form, and the listening ports. */
export {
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
export type { DialOptions, TlsDialOptions } from "./grpc/client/client-connection.js";
export { GrpcNetwork } from "./grpc/client/grpc-network.js";
export { GrpcServer } from "./grpc/server/grpc-server.js";
export { pathOf, SERVICES } from "./grpc/services.js";
export type { Environment, Method, Network, Router, Stream, StreamListener } from "./network.js";
export { listen, ListenError } from "./port/listen.js";
export { PLAIN_PORT, Port, type PortPolicy } from "./port/port.js";
export { processDescriptors, reserveDescriptors } from "./port/process-descriptors.js";
export type { ServerConnection } from "./port/server-connection.js";
export { type ServerLog, ThrottledLogger } from "./port/throttled-logger.js";
export { UnknownMethodError } from "./grpc/status.js";
