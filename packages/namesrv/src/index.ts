export type { BrokerAdmin } from "./http.js";
export { type NameServerConfig, type RunningNameServer, startNameServer } from "./name-server.js";
export { serveRoutes } from "./serve-routes.js";
