/** Serves the broker's part of mqadmin and RocketMQ's dashboard. Each call needs what `ordo admin` needs for the same. */
import type { Service } from "../../handler.js";
import type { RemotingContext } from "../context.js";
import { toHandler } from "./calls.js";
import { CONNECTION_HANDLERS } from "./connections.js";
import { CONSUMER_GROUP_HANDLERS } from "./consumer-groups.js";
import { LOOK_UP_HANDLERS } from "./look-ups.js";
import { NODE_STATUS_HANDLERS } from "./node-status.js";
import { TOPIC_HANDLERS } from "./topics.js";

export function adminService(context: RemotingContext): Service {
  const all = [TOPIC_HANDLERS, CONSUMER_GROUP_HANDLERS, CONNECTION_HANDLERS, LOOK_UP_HANDLERS, NODE_STATUS_HANDLERS];
  const entries = all.flatMap((handlers) => Object.entries(handlers));
  return { handlers: Object.fromEntries(entries.map(([code, handler]) => [code, toHandler(context, handler)])) };
}
