/** How both ends of a connection show that they know a secret, without sending it. */
import { createHash, createHmac, timingSafeEqual } from "node:crypto";

export const NONCE_BYTES = 32;

export interface Login {
  /** Empty for a node. */
  readonly accessKey: string;
  readonly secret: string;
  /** The server must prove itself too. */
  readonly mutual: boolean;
}

export interface Exchange {
  readonly accessKey: string;
  readonly serverNonce: Uint8Array;
  readonly callerNonce: Uint8Array;
}

/** Each end chooses a nonce, so no proof is ever of use again. */
export function proofOf(side: "caller" | "server", secret: string, exchange: Exchange): Buffer {
  const nonces = [exchange.serverNonce, exchange.callerNonce].map((nonce) => Buffer.from(nonce).toString("hex"));
  return createHmac("sha256", secret)
    .update(["ordomq login 1", side, ...nonces, exchange.accessKey].join("\n"))
    .digest();
}

/** Takes the same time wherever the two differ. */
export function sameSecret(a: string | Uint8Array, b: string | Uint8Array): boolean {
  return timingSafeEqual(createHash("sha256").update(a).digest(), createHash("sha256").update(b).digest());
}
