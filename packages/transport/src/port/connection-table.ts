/** This module tracks the open connections of one port, and enforces the limits on their number. */
import type { Socket } from "node:net";
import { messageOf, OrdoError } from "@ordomq/protocol";
import type { Descriptor, DescriptorBudget } from "./descriptor-budget.js";
import type { ServerConnection } from "./server-connection.js";
import type { ThrottledLogger } from "./throttled-logger.js";

const MAX_UNAUTHENTICATED = 2048;
const AUTHENTICATION_TIMEOUT_MS = 30_000;

/** The port's own, writable view of a connection. */
export type MutableConnection = { -readonly [Key in keyof ServerConnection]: ServerConnection[Key] };

/** Unauthenticated connections are counted separately, so that they cannot crowd out authenticated clients. */
export class ConnectionTable {
  readonly #maxClients: number;
  readonly #budget: DescriptorBudget;
  readonly #throttledLog: ThrottledLogger;
  readonly #descriptors = new Map<MutableConnection, Descriptor>();
  readonly #byPeer = new Map<string, MutableConnection>();
  /** Oldest first. */
  readonly #unauthenticated = new Map<MutableConnection, NodeJS.Timeout>();
  readonly #clients = new Set<MutableConnection>();

  constructor(maxClients: number, budget: DescriptorBudget, throttledLog: ThrottledLogger) {
    this.#maxClients = maxClients;
    this.#budget = budget;
    this.#throttledLog = throttledLog;
  }

  get size(): number {
    return this.#byPeer.size;
  }

  /**
   * Returns null if no descriptor is available, or if another connection has the same remote address and port. That can
   * happen when the other connection goes to a different local address, and a TLS socket is matched to its connection
   * only by the remote end.
   */
  add(socket: Socket): MutableConnection | null {
    const peer = peerOf(socket);
    if (this.#byPeer.has(peer)) return null;
    const [oldest] = this.#unauthenticated.keys();
    if (oldest !== undefined && this.#unauthenticated.size >= MAX_UNAUTHENTICATED) this.#close(oldest);
    const descriptor = this.#budget.accept(this, () => this.#close(connection));
    if (descriptor === null) {
      const limit = `the limit of ${this.#budget.limit} open files (ulimit -n)`;
      this.#throttledLog.warn(
        { client: peer },
        `closing some new connections, because too many arrive at once for ${limit}`,
      );
      return null;
    }
    const connection: MutableConnection = {
      socket,
      peer,
      secure: false,
      hasTrustedCertificate: false,
      rejection: null,
      unauthenticated: true,
      markAuthenticated: (as): void => this.#logIfRejected(connection, () => this.#markAuthenticated(connection, as)),
      beginCall: (streaming): (() => void) => this.#logIfRejected(connection, () => descriptor.beginCall(streaming)),
    };
    this.#descriptors.set(connection, descriptor);
    this.#byPeer.set(peer, connection);
    this.#unauthenticated.set(
      connection,
      setTimeout(() => this.#close(connection), AUTHENTICATION_TIMEOUT_MS),
    );
    socket.once("close", () => this.#close(connection));
    return connection;
  }

  find(peer: string): MutableConnection | undefined {
    return this.#byPeer.get(peer);
  }

  closeAll(): void {
    for (const connection of this.#byPeer.values()) this.#close(connection);
  }

  #markAuthenticated(connection: MutableConnection, as: "client" | "node"): void {
    if (!connection.unauthenticated || !this.#unauthenticated.has(connection)) return;
    if (as === "client" && this.#clients.size >= this.#maxClients)
      throw new OrdoError(
        "LIMIT_EXCEEDED",
        `this port serves at most ${this.#maxClients} connections (maxConnections)`,
      );
    this.#descriptors.get(connection)?.markAuthenticated(as);
    if (as === "client") this.#clients.add(connection);
    connection.unauthenticated = false;
    clearTimeout(this.#unauthenticated.get(connection));
    this.#unauthenticated.delete(connection);
  }

  #logIfRejected<T>({ peer }: MutableConnection, admit: () => T): T {
    try {
      return admit();
    } catch (error) {
      this.#throttledLog.warn({ client: peer }, `refused a client: ${messageOf(error)}`);
      throw error;
    }
  }

  #close(connection: MutableConnection): void {
    this.#descriptors.get(connection)?.release();
    this.#descriptors.delete(connection);
    clearTimeout(this.#unauthenticated.get(connection));
    this.#unauthenticated.delete(connection);
    this.#clients.delete(connection);
    if (this.#byPeer.get(connection.peer) === connection) this.#byPeer.delete(connection.peer);
    connection.socket.destroy();
  }
}

export function peerOf({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress}:${remotePort}`;
}
