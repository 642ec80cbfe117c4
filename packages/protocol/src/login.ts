/** Logins use challenge and response: each end of a connection proves that it knows a secret without sending it. */
import { createHash, createHmac, timingSafeEqual } from "node:crypto";

export const NONCE_BYTES = 32;

export interface LoginCredentials {
  /** The access key is empty for a node of the cluster. */
  readonly accessKey: string;
  readonly secret: string;
  /** Whether the server must also prove that it knows the secret. */
  readonly mutual: boolean;
}

export interface LoginExchange {
  readonly accessKey: string;
  readonly serverNonce: Uint8Array;
  readonly callerNonce: Uint8Array;
}

/** Computes one side's proof. Each side contributes a nonce, so a proof cannot be replayed. */
export function loginProof(side: "caller" | "server", secret: string, exchange: LoginExchange): Buffer {
  const nonces = [exchange.serverNonce, exchange.callerNonce].map((nonce) => Buffer.from(nonce).toString("hex"));
  return createHmac("sha256", secret)
    .update(["ordomq login 1", side, ...nonces, exchange.accessKey].join("\n"))
    .digest();
}

/** Compares two secrets in constant time. */
export function secretsEqual(a: string | Uint8Array, b: string | Uint8Array): boolean {
  return timingSafeEqual(createHash("sha256").update(a).digest(), createHash("sha256").update(b).digest());
}
