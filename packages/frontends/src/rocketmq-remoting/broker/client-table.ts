import type { Principal } from "@ordomq/auth";
import type { Connection } from "@ordomq/rocketmq";
import type { Call } from "../handler.js";

/** What one connection has told this node of its client. */
export interface RemoteClient {
  readonly connection: Connection;
  readonly language: string;
  readonly version: number;
  /** The caller of the latest request. */
  principal: Principal;
  /** This is empty until the connection's first heartbeat. */
  clientId: string;
  /** Names the connection to the leader. It is drawn at random, when a consumer first needs it. */
  connectionId?: string;
  readonly producerGroups: Set<string>;
  readonly consumerGroups: Set<string>;
}

/** The clients that are connected to this node. */
export class ClientTable {
  readonly #clients = new Map<Connection, RemoteClient>();
  readonly #listeners: ((client: RemoteClient) => void)[] = [];

  get all(): Iterable<RemoteClient> {
    return this.#clients.values();
  }

  of({ connection, request: { language, version }, principal }: Call): RemoteClient {
    const client = this.#clients.get(connection) ?? {
      connection,
      language,
      version,
      principal,
      clientId: "",
      producerGroups: new Set(),
      consumerGroups: new Set(),
    };
    client.principal = principal;
    if (!connection.closed && !this.#clients.has(connection)) {
      this.#clients.set(connection, client);
      connection.onClose(() => this.#clients.delete(connection));
    }
    return client;
  }

  /** Calls `listener` after a client has sent a heartbeat, or has left a producer group or a consumer group. */
  onHeartbeat(listener: (client: RemoteClient) => void): void {
    this.#listeners.push(listener);
  }

  notifyHeartbeat(client: RemoteClient): void {
    for (const listener of this.#listeners) listener(client);
  }
}
