import { randomBytes } from "node:crypto";
import {
  checkProtocolVersion,
  GateDefinition,
  loginProof,
  NONCE_BYTES,
  OrdoError,
  secretsEqual,
} from "@ordomq/protocol";
import type { GrpcServer, ServerConnection } from "@ordomq/transport";
import type { Authorizer, Identity } from "./authorizer.js";

/** Serves the login service on a gRPC server. Returns a function that gives the identity of a connection. */
export function serveLogins(
  server: GrpcServer,
  authorizer: Authorizer,
): (connection: ServerConnection) => Identity | null {
  /** A connection's nonce becomes null once it has been used. */
  const nonces = new WeakMap<ServerConnection, Buffer | null>();
  const identities = new WeakMap<ServerConnection, Identity | null>();
  const { challenge, login } = GateDefinition.methods;
  server.unary(challenge, ({ protocolVersion }, connection) => {
    checkProtocolVersion(protocolVersion);
    if (nonces.has(connection)) throw new OrdoError("UNAUTHENTICATED", "a connection has one attempt to log in");
    const nonce = randomBytes(NONCE_BYTES);
    nonces.set(connection, nonce);
    return { nonce };
  });
  server.unary(login, ({ accessKey, nonce: callerNonce, proof }, connection) => {
    const serverNonce = nonces.get(connection);
    // grpc-js reconnects by itself if the socket closes between the two calls.
    if (serverNonce === undefined)
      throw new OrdoError("UNAVAILABLE", "this connection has not requested a login challenge");
    if (serverNonce === null) throw new OrdoError("UNAUTHENTICATED", "a connection has one attempt to log in");
    nonces.set(connection, null);
    const exchange = { accessKey, serverNonce, callerNonce };
    const identity = authorizer.authenticate(connection, accessKey, (secret) =>
      secretsEqual(proof, loginProof("caller", secret, exchange)),
    );
    identities.set(connection, identity);
    return { proof: identity === null ? new Uint8Array() : loginProof("server", identity.secret, exchange) };
  });
  return (connection): Identity | null => identities.get(connection) ?? null;
}
