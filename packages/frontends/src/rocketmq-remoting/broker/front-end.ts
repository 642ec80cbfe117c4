/** Puts together what a broker serves to RocketMQ's classic clients. Any node serves any call. */
import type { Service } from "../handler.js";
import { adminService } from "./admin/service.js";
import { consumingService } from "./consuming/service.js";
import type { RemotingContext, RemotingParts } from "./context.js";
import { DrainingServer } from "./draining-server.js";
import { Messages } from "./messages/messages.js";
import { replyService } from "./request-reply/replies.js";
import { notingRequests } from "./request-reply/requests.js";
import { sendingService } from "./sending/service.js";

const SERVICES: readonly ((context: RemotingContext) => Service)[] = [
  consumingService,
  adminService,
  replyService,
  (context): Service => notingRequests(context, sendingService(context)),
];

export function brokerRemoting(parts: RemotingParts): DrainingServer {
  const context = { ...parts, clients: parts.relay.local.table, messages: new Messages(parts) };
  return new DrainingServer(
    parts,
    SERVICES.map((create) => create(context)),
  );
}
