/** This package is the name server, with which brokers register and from which clients get routes. */
export { type NameServerConfig, type RunningNameServer, startNameServer } from "./name-server.js";
export type { ListedBrokerGroup, RouteTable } from "./route-table.js";
export { serveRoutes } from "./serve-routes.js";
