/** This module loads and validates a server's TLS certificate, private key and trusted authorities. */
import { createPrivateKey, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext, type SecureContextOptions } from "node:tls";
import type { TlsDialOptions } from "@ordomq/transport";
import { type Parsed, SecurityError, WatchedFiles } from "./watched-files.js";

const WARN_WITHIN_MS = 30 * 86_400_000;

export interface TlsFiles {
  readonly certPath: string;
  readonly keyPath: string;
  readonly keyPassword?: string | undefined;
  /** If this is absent, Node's built-in authorities are trusted. */
  readonly trustCertPath?: string | undefined;
}

/** A server presents the same certificate on inbound and outbound connections. */
export interface Certificates {
  readonly own: X509Certificate;
  readonly keys: SecureContextOptions;
  readonly dialOptions: TlsDialOptions;
}

export function watchCertificates(files: TlsFiles): Promise<WatchedFiles<Certificates>> {
  const { certPath, keyPath, trustCertPath } = files;
  const paths = trustCertPath === undefined ? [certPath, keyPath] : [certPath, keyPath, trustCertPath];
  return WatchedFiles.open(paths, ([cert = "", key = "", ca]) => parseCertificates(files, cert, key, ca));
}

export function coversHost(certificate: X509Certificate, host: string): boolean {
  return (
    (isIP(host) ? certificate.checkIP(host.replace(/%.*/, "")) : certificate.checkHost(host.replace(/\.$/, ""))) !==
    undefined
  );
}

export function expiryWarnings(path: string, { validTo }: X509Certificate): string[] {
  const leftMs = Date.parse(validTo) - Date.now();
  if (leftMs > WARN_WITHIN_MS) return [];
  return [
    `${path} ${leftMs < 0 ? "expired" : "expires"} on ${validTo}; "ordo secure" can renew a certificate that it created`,
  ];
}

function parseCertificates(files: TlsFiles, cert: string, key: string, ca: string | undefined): Parsed<Certificates> {
  const { certPath, keyPath, keyPassword, trustCertPath = "" } = files;
  const own = firstCertificate(certPath, cert);
  // OpenSSL silently accepts any text as an empty list of authorities.
  if (ca !== undefined) firstCertificate(trustCertPath, ca);
  const keys = { cert, key, ca, passphrase: keyPassword, minVersion: "TLSv1.2" } as const;
  try {
    const dialOptions = { context: createSecureContext(keys), ownFingerprint: own.fingerprint256 };
    if (!own.checkPrivateKey(createPrivateKey({ key, passphrase: keyPassword ?? "" }))) throw new Error("mismatch");
    return { value: { own, keys, dialOptions }, warnings: expiryWarnings(certPath, own) };
  } catch (error) {
    const problem = /mismatch/.test(String(error))
      ? `is not the key of ${certPath}`
      : key.includes("ENCRYPTED")
        ? "is encrypted, and tls.server.keyPassword does not decrypt it"
        : `holds no private key in PEM form that TLS can use with ${certPath}`;
    throw new SecurityError(`${keyPath} ${problem}`);
  }
}

/** Parses every certificate in the file, so that a truncated file is detected, and returns the first. */
function firstCertificate(path: string, text: string): X509Certificate {
  try {
    const [first] = text
      .split(/(?=-----BEGIN CERTIFICATE-----)/)
      .filter((part) => part.startsWith("-----BEGIN CERTIFICATE"))
      .map((part) => new X509Certificate(part));
    if (first !== undefined) return first;
  } catch {
    throw new SecurityError(`${path} holds a corrupt certificate`);
  }
  throw new SecurityError(`${path} holds no certificate in PEM form`);
}
