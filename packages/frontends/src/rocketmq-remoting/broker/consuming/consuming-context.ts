import type { ThrottledLogger } from "@ordomq/transport";
import type { RemotingContext } from "../context.js";
import type { CallOrder } from "./call-order.js";
import type { GroupWatcher } from "./group-watcher.js";
import type { Membership } from "./membership.js";
import type { Sessions } from "./sessions.js";

/** What the handlers of consumers' calls share. */
export interface ConsumingContext extends RemotingContext {
  readonly sessions: Sessions;
  readonly membership: Membership;
  readonly watcher: GroupWatcher;
  /** Orders the commits, offset queries, locks and unlocks of each consumer group's queue. */
  readonly queueOrder: CallOrder;
  readonly throttledLog: ThrottledLogger;
}
