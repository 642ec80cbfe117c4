export { type NameServerConfig, type RunningNameServer, serveRoutes, startNameServer } from "./name-server.js";
