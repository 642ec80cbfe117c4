/** Puts together what a broker serves to classic consumers, and the heartbeats of all classic clients. */
import type { Service } from "../../handler.js";
import type { RemotingContext } from "../context.js";
import { ConnectionDrainer } from "./connection-drainer.js";
import { heartbeatService } from "./heartbeats.js";

export function consumingService(context: RemotingContext): Service {
  const drainer = new ConnectionDrainer(context);
  return {
    handlers: heartbeatService(context).handlers,
    onConnection: (connection) => drainer.track(connection),
    close: () => drainer.close(),
  };
}
