import type { Context } from "../context.js";
import type { QueueReader } from "../reading/queue-reader.js";
import type { Claims } from "./claims.js";
import type { Tenure } from "./tenure.js";

/** What the leader needs to look something up, decide, and propose. */
export interface Desk {
  readonly context: Context;
  readonly tenure: Tenure;
  readonly reader: QueueReader;
  readonly claims: Claims;
}
