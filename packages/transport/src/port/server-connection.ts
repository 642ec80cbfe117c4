import type { Socket } from "node:net";
import type { OrdoError } from "@ordomq/protocol";

/** A connection that a port has accepted, and what the server knows about its caller. */
export interface ServerConnection {
  readonly socket: Socket;
  /** The remote address and port. */
  readonly peer: string;
  /** Whether the connection uses TLS. */
  readonly secure: boolean;
  /** Whether the caller has presented a certificate that this server trusts. */
  readonly hasTrustedCertificate: boolean;
  /**
   * The error that every call on this connection gets, if any. The connection stays open so that the caller sees it.
   */
  readonly rejection: OrdoError | null;
  /** True until the caller has made an authorized call. */
  readonly unauthenticated: boolean;
  /** Throws if the limit on client connections has been reached. A node is always accepted. */
  markAuthenticated(as: "client" | "node"): void;
  /** Returns a function to call when the call ends. Throws for a client's stream if descriptors are short. */
  beginCall(streaming: boolean): () => void;
}
