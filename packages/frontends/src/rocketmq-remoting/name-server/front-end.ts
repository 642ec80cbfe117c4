/** Puts together what a name server serves to RocketMQ's classic clients. */
import { RemotingServer } from "../remoting-server.js";
import type { NameServerContext } from "./context.js";
import { lookupService } from "./lookup-service.js";
import { topicChangeService } from "./topic-change-service.js";
import { writePermService } from "./write-perm-service.js";

export function nameServerRemoting(context: NameServerContext): RemotingServer {
  return new RemotingServer(context.log, [
    lookupService(context),
    topicChangeService(context),
    writePermService(context),
  ]);
}
