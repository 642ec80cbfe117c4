/**
 * This package wires brokers and name servers together and runs them, and it has the tools that work on a server's
 * files. Each part is loaded on demand, so that a name server does not load a broker's code, nor a broker the code that
 * issues certificates.
 */
import type * as checkConf from "./check-conf.js";
import type * as offline from "./offline/index.js";
import type * as broker from "./run-broker.js";
import type * as nameServer from "./run-name-server.js";
import type * as s3 from "./s3-store.js";
import type * as secure from "./secure/secure-cluster.js";

export { createLogger } from "./logger.js";
export type { SecureOptions } from "./secure/secure-cluster.js";

export const loadBroker = (): Promise<typeof broker> => import("./run-broker.js");
export const loadNameServer = (): Promise<typeof nameServer> => import("./run-name-server.js");
export const loadBucket = (): Promise<typeof s3> => import("./s3-store.js");
export const loadConfCheck = (): Promise<typeof checkConf> => import("./check-conf.js");
export const loadSecure = (): Promise<typeof secure> => import("./secure/secure-cluster.js");
export const loadStoreTools = (): Promise<typeof offline> => import("./offline/index.js");
