import type { NodeContext } from "../context.js";
import type { MessageReader } from "../reading/queue-reader.js";
import type { KeyedMutex } from "./claims.js";
import type { Leadership } from "./tenure.js";

/** What the leader needs to look something up, decide, and propose. */
export interface LeaderContext {
  readonly context: NodeContext;
  readonly leadership: Leadership;
  readonly reader: MessageReader;
  readonly locks: KeyedMutex;
}
