import type { NodeContext } from "../node-context.js";
import type { MessageReader } from "../storage/message-reader.js";
import type { BrokerGroups } from "./broker-groups.js";
import type { KeyedMutex } from "./keyed-mutex.js";
import type { Leadership } from "./leadership.js";
import type { WorkScheduler } from "./work-scheduler.js";

/** What each of the leader's services needs to look something up, decide, and propose an entry. */
export interface LeaderContext {
  readonly context: NodeContext;
  readonly leadership: Leadership;
  readonly reader: MessageReader;
  readonly locks: KeyedMutex;
  readonly scheduler: WorkScheduler;
  readonly brokerGroups: BrokerGroups;
}
