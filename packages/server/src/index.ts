/**
 * This package wires brokers and name servers together and runs them, and it has the tools that work on a server's
 * files. Each part is loaded on demand, so that a server does not load the offline tools or the code that
 * issues certificates.
 */
import { createRequire } from "node:module";
import type * as checkConf from "./check-conf.js";
import type * as offline from "./offline/index.js";
import type * as broker from "./run-broker.js";
import type * as nameServer from "./run-name-server.js";
import type * as s3 from "./s3-store.js";
import type * as secure from "./secure/secure-cluster.js";

export { createLogger } from "./logger.js";
export type { SecureOptions } from "./secure/secure-cluster.js";

/**
 * `import` opens a module's files all at once, which can be more than the lowest limit on open files that a server runs
 * with. `require` reads them one at a time, and `import` then finds them loaded.
 */
const preload = createRequire(import.meta.url);

export function loadBroker(): Promise<typeof broker> {
  preload("./run-broker.js");
  return import("./run-broker.js");
}

export function loadNameServer(): Promise<typeof nameServer> {
  preload("./run-name-server.js");
  return import("./run-name-server.js");
}

export const loadBucket = (): Promise<typeof s3> => import("./s3-store.js");
export const loadConfCheck = (): Promise<typeof checkConf> => import("./check-conf.js");
export const loadSecure = (): Promise<typeof secure> => import("./secure/secure-cluster.js");
export const loadStoreTools = (): Promise<typeof offline> => import("./offline/index.js");
