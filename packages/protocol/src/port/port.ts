/** A port accepts TCP connections, terminates TLS and enforces connection limits, for the gRPC and HTTP servers. */
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { type SecureContextOptions, Server as TlsServer, type TLSSocket } from "node:tls";
import type { Endpoint } from "../address.js";
import { OrdoError } from "../errors.js";
import { Complaints, type ServerLog } from "./complaints.js";
import type { DescriptorBudget } from "./descriptor-budget.js";
import { sniff, type Speech } from "./first-bytes.js";
import { type Guest, GuestList, peerOf } from "./guest-list.js";
import { listen } from "./listen.js";
import { processDescriptors } from "./process-descriptors.js";
import type { Visitor } from "./visitor.js";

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

const COMPLAINTS = {
  remoting:
    "a client speaks the remoting protocol of RocketMQ 4, which is not supported; use a RocketMQ 5 gRPC client or the OrdoMQ SDK",
  tls: "a client speaks TLS, and this port does not (tls.server.mode); RocketMQ's Java and Go clients do unless it is switched off",
} as const;

/** One port serves both TLS and plaintext, and passes each connection to `serve` as a plaintext socket. */
export class Port {
  readonly #policy: PortPolicy;
  readonly #protocol: "h2" | "http/1.1";
  readonly #serve: (socket: Socket, visitor: Visitor) => void;
  readonly #complaints: Complaints;
  readonly #guests: GuestList;
  // The port owns the listener, so that it sees the system's error codes and can close every socket at shutdown.
  readonly #tcp = createServer({ noDelay: true }, (socket) => this.#accept(socket));
  #tls: { readonly server: TlsServer; readonly keys: SecureContextOptions } | null = null;
  #admits: (socket: Socket) => boolean = () => true;

  constructor(
    policy: PortPolicy,
    protocol: "h2" | "http/1.1",
    log: ServerLog,
    serve: (socket: Socket, visitor: Visitor) => void,
  ) {
    this.#policy = policy;
    this.#protocol = protocol;
    this.#serve = serve;
    this.#complaints = new Complaints(log);
    this.#guests = new GuestList(policy.maxConnections, policy.descriptors ?? processDescriptors, this.#complaints);
  }

  get connections(): number {
    return this.#guests.size;
  }

  /** New connections are closed unless `filter` returns true. */
  screen(admits: (socket: Socket) => boolean): void {
    this.#admits = admits;
  }

  /** Finds a connection by its socket or remote address. Throws if the connection has closed or has been rejected. */
  visitor(far: string | Socket): Visitor {
    const visitor = this.#guests.find(typeof far === "string" ? far : peerOf(far));
    if (visitor === undefined) throw new OrdoError("UNAVAILABLE", "the connection has ended");
    if (visitor.objection !== null) throw visitor.objection;
    return visitor;
  }

  /** `setting` is the conf key that chose the port. Resolves with the bound port, which differs if 0 was given. */
  async listen(endpoint: Endpoint, setting: string): Promise<number> {
    await listen(this.#tcp, endpoint, setting);
    const bound = this.#tcp.address();
    return typeof bound === "object" && bound !== null ? bound.port : endpoint.port;
  }

  async close(): Promise<void> {
    const closed = this.#tcp.listening ? once(this.#tcp.close(), "close") : null;
    this.#guests.expelAll();
    await closed;
  }

  #accept(socket: Socket): void {
    socket.on("error", () => {});
    const guest = socket.remoteAddress !== undefined && this.#admits(socket) ? this.#guests.enter(socket) : null;
    if (guest === null) socket.destroy();
    else sniff(socket, (speech) => this.#route(guest, speech));
  }

  #route(guest: Guest, speech: Speech): void {
    const { tls } = this.#policy;
    if (speech === "tls" && tls !== null) return void this.#tlsServer(tls).emit("connection", guest.socket);
    if (speech !== "other") {
      this.#complaints.make({ client: guest.peer }, COMPLAINTS[speech]);
      return void guest.socket.destroy();
    }
    if (tls?.enforced === true) this.#object(guest, "this port serves TLS only, and the caller speaks plaintext");
    this.#serve(guest.socket, guest);
  }

  /** New keys get a new TLS server, which also stops sessions that began under the old keys from being resumed. */
  #tlsServer(tls: PortTls): TlsServer {
    const keys = tls.keys();
    if (this.#tls?.keys === keys) return this.#tls.server;
    const requestCert = tls.certificates !== "ignored";
    const server = new TlsServer({ ...keys, ALPNProtocols: [this.#protocol], requestCert, rejectUnauthorized: false });
    server.on("secureConnection", (socket) => this.#onSecure(socket, tls));
    server.on("tlsClientError", (error: NodeJS.ErrnoException, socket) => {
      this.#complaints.make({}, `a TLS handshake failed (${error.code}); the caller may not trust this certificate`);
      socket.destroy();
    });
    this.#tls = { server, keys };
    return server;
  }

  #onSecure(socket: TLSSocket, { certificates }: PortTls): void {
    socket.on("error", () => {});
    const guest = this.#guests.find(peerOf(socket));
    if (guest === undefined) return void socket.destroy();
    socket.disableRenegotiation();
    guest.secure = true;
    // Node reports a resumed session as authorized even if it began without a certificate.
    guest.certified = socket.authorized && socket.getPeerX509Certificate() !== undefined;
    if (certificates === "required" && !guest.certified)
      this.#object(guest, "this port needs a client certificate that it trusts, and the caller has shown none");
    this.#serve(socket, guest);
  }

  #object(guest: Guest, reason: string): void {
    guest.objection = new OrdoError("UNAUTHENTICATED", reason);
    this.#complaints.make({ client: guest.peer }, reason);
  }
}
