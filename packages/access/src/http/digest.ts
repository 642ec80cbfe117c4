/**
 * This module implements HTTP Digest with SHA-256 (RFC 7616), for callers without TLS. It rejects replayed responses.
 */
import { createHash, createHmac, randomBytes } from "node:crypto";
import { OrdoError, sameSecret } from "@ordomq/protocol";

const REALM = "OrdoMQ";
const NONCE_LIFE_MS = 60_000;
const MAX_REMEMBERED = 100_000;

export interface Claim {
  readonly accessKey: string;
  readonly proves: (secret: string) => boolean;
  /** Call this after `verify` has succeeded. It returns false if the response has expired or has been used before. */
  readonly spend: () => boolean;
}

const sha256 = (...parts: string[]): string => createHash("sha256").update(parts.join(":")).digest("hex");

export class Digests {
  readonly #key = randomBytes(32);
  /** The hashes of used responses, with the time at which each expires, earliest first. */
  readonly #spent = new Map<string, number>();

  /** A nonce carries its own signed timestamp, so an unauthenticated request leaves no state on the server. */
  challenge(stale: boolean): string {
    const nonce = this.#nonceOf(`${Math.floor(performance.now())}.${randomBytes(12).toString("hex")}`);
    return `Digest realm="${REALM}", qop="auth", algorithm=SHA-256, nonce="${nonce}"${stale ? ", stale=true" : ""}`;
  }

  claimOf(parameters: string, method: string, target: string): Claim {
    const fields = new Map(
      [...parameters.matchAll(/\b(\w{1,16})=(?:"([^"]*)"|([^\s,]*))/g)].map(([, key, text, word]) => [
        key,
        text ?? word,
      ]),
    );
    const [accessKey = "", nonce = "", count = "", own = "", response = ""] = [
      "username",
      "nonce",
      "nc",
      "cnonce",
      "response",
    ].map((key) => fields.get(key));
    return {
      accessKey,
      proves: (secret): boolean =>
        sameSecret(
          response,
          sha256(sha256(accessKey, REALM, secret), nonce, count, own, "auth", sha256(method, target)),
        ),
      spend: (): boolean => this.#spend(nonce, response),
    };
  }

  #nonceOf(stem: string): string {
    return `${stem}.${createHmac("sha256", this.#key).update(stem).digest("hex")}`;
  }

  #spend(nonce: string, response: string): boolean {
    const nowMs = performance.now();
    for (const [old, untilMs] of this.#spent) {
      if (untilMs > nowMs) break;
      this.#spent.delete(old);
    }
    const genuine = sameSecret(nonce, this.#nonceOf(nonce.slice(0, nonce.lastIndexOf("."))));
    if (!genuine || nowMs - Number.parseInt(nonce, 10) >= NONCE_LIFE_MS || this.#spent.has(sha256(response)))
      return false;
    if (this.#spent.size >= MAX_REMEMBERED)
      throw new OrdoError("LIMIT_EXCEEDED", `at most ${MAX_REMEMBERED} requests a minute may use Digest`);
    this.#spent.set(sha256(response), nowMs + NONCE_LIFE_MS);
    return true;
  }
}
