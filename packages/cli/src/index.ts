export { freePort } from "./local/free-ports.js";
export { LocalCluster, type LocalClusterOptions } from "./local/local-cluster.js";
export type { ServerProcess } from "./local/server-process.js";
