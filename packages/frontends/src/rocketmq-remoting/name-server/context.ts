import type { RouteTable } from "@ordomq/namesrv";
import type { Clock } from "@ordomq/runtime";
import type { ServerLog } from "@ordomq/transport";

/** What the services of a name server's remoting front end share. */
export interface NameServerContext {
  readonly table: RouteTable;
  readonly clock: Clock;
  readonly log: ServerLog;
}
