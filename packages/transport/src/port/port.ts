/** A port accepts TCP connections, terminates TLS and enforces connection limits, for the gRPC and HTTP servers. */
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { type SecureContextOptions, Server as TlsServer, type TLSSocket } from "node:tls";
import { OrdoError } from "@ordomq/protocol";
import type { Endpoint } from "../address.js";
import { ConnectionTable, type MutableConnection, peerOf } from "./connection-table.js";
import type { DescriptorBudget } from "./descriptor-budget.js";
import { listen } from "./listen.js";
import { processDescriptors } from "./process-descriptors.js";
import { type DetectedProtocol, sniffProtocol } from "./protocol-sniffer.js";
import type { ServerConnection } from "./server-connection.js";
import { type ServerLog, ThrottledLogger } from "./throttled-logger.js";

export interface PortTls {
  /** Whether plaintext connections are rejected. */
  readonly enforced: boolean;
  /** Whether TLS callers are asked for a certificate, and whether they must present a trusted one. */
  readonly certificates: "ignored" | "asked" | "required";
  /** Returns a new object whenever the certificate files have changed. */
  keys(): SecureContextOptions;
}

export interface PortPolicy {
  readonly tls: PortTls | null;
  readonly maxConnections: number;
  /** The default is the budget of the whole process. */
  readonly descriptors?: DescriptorBudget;
}

export const PLAIN_PORT: PortPolicy = { tls: null, maxConnections: 10_000 };

type Serve = (socket: Socket, connection: ServerConnection) => void;

const UNSUPPORTED_PROTOCOL_WARNINGS = {
  remoting: "a client speaks RocketMQ's remoting protocol, which only a listenPort serves",
  tls: "a client speaks TLS, and this port does not (tls.server.mode); RocketMQ's Java and Go clients do unless it is switched off",
} as const;

/** One port serves both TLS and plaintext, and passes each connection to `serve` as a plaintext socket. */
export class Port {
  readonly #policy: PortPolicy;
  readonly #protocol: "h2" | "http/1.1";
  readonly #serve: Serve;
  readonly #throttledLog: ThrottledLogger;
  readonly #table: ConnectionTable;
  // The port owns the listener, so that it sees the system's error codes and can close every socket at shutdown.
  readonly #tcp = createServer({ noDelay: true }, (socket) => this.#accept(socket));
  #tls: { readonly server: TlsServer; readonly keys: SecureContextOptions } | null = null;
  #serveRemoting: Serve | null = null;
  #acceptFilter: (socket: Socket) => boolean = () => true;

  constructor(policy: PortPolicy, protocol: "h2" | "http/1.1", log: ServerLog, serve: Serve) {
    this.#policy = policy;
    this.#protocol = protocol;
    this.#serve = serve;
    this.#throttledLog = new ThrottledLogger(log);
    this.#table = new ConnectionTable(
      policy.maxConnections,
      policy.descriptors ?? processDescriptors,
      this.#throttledLog,
    );
  }

  get connections(): number {
    return this.#table.size;
  }

  /** New connections are closed unless `acceptFilter` returns true. */
  setAcceptFilter(acceptFilter: (socket: Socket) => boolean): void {
    this.#acceptFilter = acceptFilter;
  }

  /** Connections that speak RocketMQ's remoting protocol go to `serve`, with or without TLS. */
  serveRemoting(serve: Serve): void {
    this.#serveRemoting = serve;
  }

  /** Finds a connection by its socket. Throws if the connection has closed or has been rejected. */
  connectionOf(socket: Socket): ServerConnection {
    const connection = this.#table.find(peerOf(socket));
    if (connection === undefined) throw new OrdoError("UNAVAILABLE", "the connection has ended");
    if (connection.rejection !== null) throw connection.rejection;
    return connection;
  }

  /** `setting` is the conf key that chose the port. Resolves with the bound port, which differs if 0 was given. */
  async listen(endpoint: Endpoint, setting: string): Promise<number> {
    await listen(this.#tcp, endpoint, setting);
    const bound = this.#tcp.address();
    return typeof bound === "object" && bound !== null ? bound.port : endpoint.port;
  }

  async close(): Promise<void> {
    const closed = this.#tcp.listening ? once(this.#tcp.close(), "close") : null;
    this.#table.closeAll();
    await closed;
  }

  #accept(socket: Socket): void {
    socket.on("error", () => {});
    const connection =
      socket.remoteAddress !== undefined && this.#acceptFilter(socket) ? this.#table.add(socket) : null;
    if (connection === null) socket.destroy();
    else sniffProtocol(socket, (detected) => this.#route(connection, detected));
  }

  #route(connection: MutableConnection, detected: DetectedProtocol): void {
    const { tls } = this.#policy;
    if (detected === "tls" && tls !== null) return void this.#tlsServer(tls).emit("connection", connection.socket);
    if (tls?.enforced === true) this.#reject(connection, "this port serves TLS only, and the caller speaks plaintext");
    this.#dispatch(connection.socket, connection, detected);
  }

  #dispatch(socket: Socket, connection: ServerConnection, detected: DetectedProtocol): void {
    if (detected === "other") return this.#serve(socket, connection);
    if (detected === "remoting" && this.#serveRemoting !== null) return this.#serveRemoting(socket, connection);
    this.#throttledLog.warn({ client: connection.peer }, UNSUPPORTED_PROTOCOL_WARNINGS[detected]);
    socket.destroy();
  }

  /** New keys get a new TLS server, which also stops sessions that began under the old keys from being resumed. */
  #tlsServer(tls: PortTls): TlsServer {
    const keys = tls.keys();
    if (this.#tls?.keys === keys) return this.#tls.server;
    const requestCert = tls.certificates !== "ignored";
    const server = new TlsServer({ ...keys, ALPNProtocols: [this.#protocol], requestCert, rejectUnauthorized: false });
    server.on("secureConnection", (socket) => this.#onSecure(socket, tls));
    server.on("tlsClientError", (error: NodeJS.ErrnoException, socket) => {
      this.#throttledLog.warn({}, `a TLS handshake failed (${error.code}); the caller may not trust this certificate`);
      socket.destroy();
    });
    this.#tls = { server, keys };
    return server;
  }

  #onSecure(socket: TLSSocket, { certificates }: PortTls): void {
    socket.on("error", () => {});
    const connection = this.#table.find(peerOf(socket));
    if (connection === undefined) return void socket.destroy();
    socket.disableRenegotiation();
    connection.secure = true;
    // Node reports a resumed session as authorized even if it began without a certificate.
    connection.hasTrustedCertificate = socket.authorized && socket.getPeerX509Certificate() !== undefined;
    if (certificates === "required" && !connection.hasTrustedCertificate)
      this.#reject(
        connection,
        "this port needs a client certificate that it trusts, and the caller has presented no such certificate",
      );
    // A remoting client names no protocol in its handshake.
    if (this.#serveRemoting === null || socket.alpnProtocol === this.#protocol) this.#serve(socket, connection);
    else sniffProtocol(socket, (detected) => this.#dispatch(socket, connection, detected));
  }

  #reject(connection: MutableConnection, reason: string): void {
    connection.rejection = new OrdoError("UNAUTHENTICATED", reason);
    this.#throttledLog.warn({ client: connection.peer }, reason);
  }
}
