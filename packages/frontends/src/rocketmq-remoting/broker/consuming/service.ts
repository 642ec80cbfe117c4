/** Puts together what a broker serves to classic consumers, and the heartbeats of all classic clients. */
import { ThrottledLogger } from "@ordomq/transport";
import type { Service } from "../../handler.js";
import type { RemotingContext } from "../context.js";
import { CallOrder } from "./call-order.js";
import { ConnectionDrainer } from "./connection-drainer.js";
import { GroupWatcher } from "./group-watcher.js";
import { heartbeatHandlers } from "./heartbeats.js";
import { lockHandlers } from "./locks.js";
import { Membership } from "./membership.js";
import { offsetHandlers } from "./offsets.js";
import { pullHandlers } from "./pulls.js";
import { sendBackHandlers } from "./send-back.js";
import { Sessions } from "./sessions.js";

export function consumingService(shared: RemotingContext): Service {
  const [drainer, membership] = [new ConnectionDrainer(shared), new Membership(shared)];
  const sessions = new Sessions(shared, (session) => membership.onDisconnect(session, drainer.lostLeaderRecently));
  const context = {
    ...shared,
    sessions,
    membership,
    watcher: new GroupWatcher(shared, sessions),
    queueOrder: new CallOrder(),
    throttledLog: new ThrottledLogger(shared.log),
  };
  return {
    handlers: {
      ...heartbeatHandlers(context),
      ...offsetHandlers(context),
      ...pullHandlers(context),
      ...lockHandlers(context),
      ...sendBackHandlers(context),
    },
    onConnection: (connection) => drainer.track(connection),
    onDrain: () => membership.close(),
    close: () => membership.close(),
  };
}
