/**
 * This module implements HTTP Digest with SHA-256 (RFC 7616), for callers without TLS. It rejects replayed responses.
 */
import { createHash, createHmac, randomBytes } from "node:crypto";
import { OrdoError, secretsEqual } from "@ordomq/protocol";

const REALM = "OrdoMQ";
const NONCE_LIFETIME_MS = 60_000;
const MAX_USED_RESPONSES = 100_000;

export interface HttpCredentials {
  readonly accessKey: string;
  readonly verify: (secret: string) => boolean;
  /** Call this after `verify` has succeeded. It returns false if the response has expired or has been used before. */
  readonly markUsed: () => boolean;
}

const sha256 = (...parts: string[]): string => createHash("sha256").update(parts.join(":")).digest("hex");

export class DigestAuth {
  readonly #key = randomBytes(32);
  /** The hashes of used responses, with the time at which each expires, earliest first. */
  readonly #used = new Map<string, number>();

  /** A nonce carries its own signed timestamp, so an unauthenticated request leaves no state on the server. */
  challenge(stale: boolean): string {
    const nonce = this.#nonceOf(`${Math.floor(performance.now())}.${randomBytes(12).toString("hex")}`);
    return `Digest realm="${REALM}", qop="auth", algorithm=SHA-256, nonce="${nonce}"${stale ? ", stale=true" : ""}`;
  }

  parseCredentials(parameters: string, method: string, target: string): HttpCredentials {
    const fields = new Map(
      [...parameters.matchAll(/\b(\w{1,16})=(?:"([^"]*)"|([^\s,]*))/g)].map(([, key, text, word]) => [
        key,
        text ?? word,
      ]),
    );
    const [accessKey = "", nonce = "", count = "", clientNonce = "", response = ""] = [
      "username",
      "nonce",
      "nc",
      "cnonce",
      "response",
    ].map((key) => fields.get(key));
    return {
      accessKey,
      verify: (secret): boolean =>
        secretsEqual(
          response,
          sha256(sha256(accessKey, REALM, secret), nonce, count, clientNonce, "auth", sha256(method, target)),
        ),
      markUsed: (): boolean => this.#markUsed(nonce, response),
    };
  }

  #nonceOf(payload: string): string {
    return `${payload}.${createHmac("sha256", this.#key).update(payload).digest("hex")}`;
  }

  #markUsed(nonce: string, response: string): boolean {
    const nowMs = performance.now();
    for (const [old, untilMs] of this.#used) {
      if (untilMs > nowMs) break;
      this.#used.delete(old);
    }
    const genuine = secretsEqual(nonce, this.#nonceOf(nonce.slice(0, nonce.lastIndexOf("."))));
    if (!genuine || nowMs - Number.parseInt(nonce, 10) >= NONCE_LIFETIME_MS || this.#used.has(sha256(response)))
      return false;
    if (this.#used.size >= MAX_USED_RESPONSES)
      throw new OrdoError("LIMIT_EXCEEDED", `at most ${MAX_USED_RESPONSES} requests a minute may use Digest`);
    this.#used.set(sha256(response), nowMs + NONCE_LIFETIME_MS);
    return true;
  }
}
