import type { RouteTable } from "@ordomq/namesrv";
import type { Clock } from "@ordomq/runtime";
import type { ServerLog } from "@ordomq/transport";

/** What the services of a name server's remoting front end share. */
export interface NameServerContext {
  readonly table: RouteTable;
  readonly clock: Clock;
  readonly log: ServerLog;
  /** Lets a broker group take sends, or stops it from doing so. Rejects with an `OrdoError`. */
  setWritable(this: void, brokerName: string, writable: boolean): Promise<unknown>;
}
