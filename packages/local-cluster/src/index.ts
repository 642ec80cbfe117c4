/** This package runs a cluster of real server processes on loopback, for development, tests and benchmarks. */
export { freePort } from "./free-ports.js";
export { CLIENTS, LocalCluster, type LocalClusterOptions } from "./local-cluster.js";
export { poll } from "./poll.js";
export { ServerProcess } from "./server-process.js";
