import { ACCOUNT, type Principal } from "@ordomq/auth";
import { type ErrorCode, messageOf, OrdoError } from "@ordomq/protocol";
import { type Command, type Connection, RemotingError, type Reply, RESPONSE } from "@ordomq/rocketmq";
import type { ServerLog } from "@ordomq/transport";
import type { Handler, Service } from "./handler.js";

/** Any other error is a system error, after which a producer tries another queue. */
const RESPONSES: Partial<Record<ErrorCode, number>> = {
  MESSAGE_TOO_LARGE: RESPONSE.messageIllegal,
  TOPIC_NOT_FOUND: RESPONSE.topicNotExist,
  GROUP_NOT_FOUND: RESPONSE.subscriptionGroupNotExist,
  INVALID_FILTER: RESPONSE.subscriptionParseFailed,
  UNAUTHENTICATED: RESPONSE.noPermission,
  PERMISSION_DENIED: RESPONSE.noPermission,
  NOT_WRITABLE: RESPONSE.noPermission,
  BUFFER_FULL: RESPONSE.systemBusy,
  DISK_FULL: RESPONSE.serviceNotAvailable,
  UNAVAILABLE: RESPONSE.serviceNotAvailable,
  NOT_LEADER: RESPONSE.serviceNotAvailable,
  DEADLINE_EXCEEDED: RESPONSE.serviceNotAvailable,
  CLOSED: RESPONSE.serviceNotAvailable,
};

/** Hands each request of the remoting protocol to its handler, for a broker or a name server. It knows no socket. */
export class RemotingServer {
  readonly #log: ServerLog;
  readonly #services: readonly Service[];
  readonly #handlers = new Map<number, Handler>();
  readonly #connections = new Set<Connection>();
  #closed = false;

  constructor(log: ServerLog, services: readonly Service[]) {
    this.#log = log;
    this.#services = services;
    for (const [code, handler] of services.flatMap(({ handlers }) => Object.entries(handlers)))
      this.#handlers.set(Number(code), handler);
  }

  /** The server closes the connection when it stops. */
  add(connection: Connection): void {
    if (this.#closed) return connection.close();
    this.#connections.add(connection);
    connection.onClose(() => this.#connections.delete(connection));
    for (const service of this.#services) service.onConnection?.(connection);
  }

  /** `authenticate` throws if the request's credentials are wrong. This never rejects. */
  async serve(
    request: Command,
    connection: Connection,
    authenticate: (request: Command) => Principal,
  ): Promise<Reply | null> {
    const handler = this.#handlers.get(request.code);
    try {
      if (handler === undefined)
        throw new RemotingError(RESPONSE.requestCodeNotSupported, `OrdoMQ does not serve request code ${request.code}`);
      const principal = authenticate(request);
      const permissions = handler.permissions(request);
      principal.check(permissions.length > 0 ? permissions : [ACCOUNT]);
      return await handler.serve({ request, connection, principal });
    } catch (error) {
      const reply = this.#replyTo(error);
      return handler?.misreadsErrors?.(request) === true ? null : reply;
    }
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    for (const service of this.#services) service.close?.();
    for (const connection of this.#connections) connection.close();
  }

  protected announceDrain(): void {
    for (const service of this.#services) service.onDrain?.();
  }

  #replyTo(error: unknown): Reply {
    if (error instanceof RemotingError) return { code: error.code, remark: error.message };
    if (error instanceof OrdoError)
      return { code: RESPONSES[error.code] ?? RESPONSE.systemError, remark: error.message };
    this.#log.error({ err: error }, "a request failed");
    return { code: RESPONSE.systemError, remark: messageOf(error) };
  }
}
