import { X509Certificate } from "node:crypto";
import type { SecureContextOptions } from "node:tls";
import type { PortPolicy } from "@ordomq/transport";

/** The certificate that this node's client port serves, which may be replaced at any time. */
export class OwnCertificate {
  readonly #tls: PortPolicy["tls"];
  readonly #parsed = new WeakMap<SecureContextOptions, X509Certificate>();

  constructor(tls: PortPolicy["tls"]) {
    this.#tls = tls;
  }

  hasName(name: string): boolean {
    const keys = this.#tls?.keys();
    if (keys?.cert === undefined || Array.isArray(keys.cert)) return false;
    const certificate = this.#parsed.get(keys) ?? new X509Certificate(keys.cert);
    this.#parsed.set(keys, certificate);
    return certificate.checkHost(name, { subject: "never", wildcards: false }) !== undefined;
  }
}
