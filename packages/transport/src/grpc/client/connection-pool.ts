import { ClientConnection, type DialOptions } from "./client-connection.js";

/** A connection that is in use until `release` is called. Calling that again does nothing. */
export interface PooledConnection {
  readonly connection: ClientConnection;
  readonly release: () => void;
}

/**
 * The pool keeps one current connection to each address. It closes a stale connection when its last user releases it.
 */
export class ConnectionPool {
  readonly #dialOptions: DialOptions;
  readonly #keepsIdle: boolean;
  readonly #current = new Map<string, ClientConnection>();
  readonly #users = new Map<ClientConnection, number>();

  /** With `keepsIdle`, a healthy connection stays open between uses. */
  constructor(dialOptions: DialOptions, { keepsIdle }: { readonly keepsIdle: boolean }) {
    this.#dialOptions = dialOptions;
    this.#keepsIdle = keepsIdle;
  }

  /** Opens a new connection if the current one has received nothing for `maxSilenceMs`. With 0 it always does. */
  acquire(address: string, maxSilenceMs = Infinity): PooledConnection {
    const connection = this.#connectionTo(address, maxSilenceMs);
    this.#users.set(connection, (this.#users.get(connection) ?? 0) + 1);
    let released = false;
    const release = (): void => {
      if (released) return;
      released = true;
      this.#users.set(connection, (this.#users.get(connection) ?? 1) - 1);
      if (connection.stale || !this.#keepsIdle) this.#closeIfUnused(address, connection);
    };
    return { connection, release };
  }

  close(): void {
    for (const connection of this.#users.keys()) connection.close();
    this.#current.clear();
  }

  #connectionTo(address: string, maxSilenceMs: number): ClientConnection {
    const known = this.#current.get(address);
    if (known !== undefined) {
      known.stale ||= performance.now() - known.lastReceivedAtMs >= maxSilenceMs;
      if (!known.stale) return known;
      this.#closeIfUnused(address, known);
    }
    const connection = new ClientConnection(address, this.#dialOptions);
    this.#current.set(address, connection);
    return connection;
  }

  #closeIfUnused(address: string, connection: ClientConnection): void {
    if (this.#users.get(connection) !== 0) return;
    this.#users.delete(connection);
    if (this.#current.get(address) === connection) this.#current.delete(address);
    connection.close();
  }
}
