/** What serves one request code of the remoting protocol. */
import type { Permission, Principal } from "@ordomq/auth";
import type { Command, Connection, Reply } from "@ordomq/rocketmq";

export interface Call {
  readonly request: Command;
  readonly connection: Connection;
  /** A handler checks here the permissions that it learns of only as it goes. */
  readonly principal: Principal;
}

export interface Handler {
  /** The caller needs all of these. A forwarded call reaches the leader with this node's own rights. */
  permissions(request: Command): Permission[];
  /**
   * Calls begin in the order in which they have arrived. This may throw a `RemotingError` or an `OrdoError`, and resolves
   * with null to give no reply.
   */
  serve(call: Call): Promise<Reply | null> | Reply | null;
  /** True if the caller would take any error, a denial too, for an answer. A request that fails then gets no reply. */
  misreadsErrors?(request: Command): boolean;
}

/** A part of a front end. */
export interface Service {
  /** By request code. */
  readonly handlers: Readonly<Record<number, Handler>>;
  /** A client has connected. */
  onConnection?(connection: Connection): void;
  /** The node will stop soon. From now on, a load balancer or a client may close a connection for that reason. */
  onDrain?(): void;
  /** The node is stopping. This comes before its connections are closed. */
  close?(): void;
}
