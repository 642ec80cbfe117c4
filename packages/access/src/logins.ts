import { randomBytes } from "node:crypto";
import {
  checkProtocolVersion,
  GateDefinition,
  type GrpcServer,
  NONCE_BYTES,
  OrdoError,
  proofOf,
  sameSecret,
  type Visitor,
} from "@ordomq/protocol";
import type { Gate, Identity } from "./gate.js";

/** Serves the login service on a gRPC server. Returns a function that gives the identity of a connection. */
export function serveLogins(server: GrpcServer, gate: Gate): (visitor: Visitor) => Identity | null {
  /** A connection's nonce becomes null once it has been used. */
  const nonces = new WeakMap<Visitor, Buffer | null>();
  const identities = new WeakMap<Visitor, Identity | null>();
  const { challenge, login } = GateDefinition.methods;
  server.unary(challenge, ({ protocolVersion }, visitor) => {
    checkProtocolVersion(protocolVersion);
    if (nonces.has(visitor)) throw new OrdoError("UNAUTHENTICATED", "a connection has one attempt to log in");
    const nonce = randomBytes(NONCE_BYTES);
    nonces.set(visitor, nonce);
    return { nonce };
  });
  server.unary(login, ({ accessKey, nonce: callerNonce, proof }, visitor) => {
    const serverNonce = nonces.get(visitor);
    // grpc-js reconnects by itself if the socket closes between the two calls.
    if (serverNonce === undefined) throw new OrdoError("UNAVAILABLE", "this connection has had no challenge");
    if (serverNonce === null) throw new OrdoError("UNAUTHENTICATED", "a connection has one attempt to log in");
    nonces.set(visitor, null);
    const exchange = { accessKey, serverNonce, callerNonce };
    const identity = gate.identify(visitor, accessKey, (secret) =>
      sameSecret(proof, proofOf("caller", secret, exchange)),
    );
    identities.set(visitor, identity);
    return { proof: identity === null ? new Uint8Array() : proofOf("server", identity.secret, exchange) };
  });
  return (visitor): Identity | null => identities.get(visitor) ?? null;
}
