/**
 * This module creates a cluster's certificate authority and issues node certificates. All inputs and outputs are PEM.
 */
// oxlint-disable-next-line import/no-unassigned-import -- @peculiar/x509 needs it loaded first.
import "reflect-metadata";
import { createPrivateKey, createPublicKey, generateKeyPairSync, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" } as const;
const DAY_MS = 86_400_000;
const AUTHORITY_DAYS = 20 * 365;
const CERTIFICATE_DAYS = 5 * 365;

export function newKey(): string {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: ALGORITHM.namedCurve });
  return privateKey.export({ type: "pkcs8", format: "pem" }).toString();
}

/** Returns the new authority's certificate followed by its private key. */
export async function newAuthority(): Promise<string> {
  const key = newKey();
  // A unique name lets the authority share a trust file with the authority that it replaces.
  const name = `CN=OrdoMQ authority ${randomBytes(4).toString("hex")}`;
  const certificate = await x509.X509CertificateGenerator.create({
    subject: name,
    issuer: name,
    ...validFor(AUTHORITY_DAYS),
    publicKey: publicKeyOf(key),
    signingKey: await signingKeyOf(key),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(publicKeyOf(key)),
    ],
  });
  return `${certificate.toString("pem")}\n${key}`;
}

/** Issues a certificate that a node presents both as a server and as a client. */
export async function issue(authority: string, key: string, hosts: readonly string[]): Promise<string> {
  const issuer = new x509.X509Certificate(authority);
  const { notBefore, notAfter } = validFor(CERTIFICATE_DAYS);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: "CN=OrdoMQ node",
    issuer: issuer.subjectName,
    notBefore,
    notAfter: notAfter < issuer.notAfter ? notAfter : issuer.notAfter,
    publicKey: publicKeyOf(key),
    signingKey: await signingKeyOf(authority),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth, x509.ExtendedKeyUsage.clientAuth]),
      new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }))),
      await x509.SubjectKeyIdentifierExtension.create(publicKeyOf(key)),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return `${certificate.toString("pem")}\n`;
}

export function hostsOf(certificate: string): string[] {
  const names = new x509.X509Certificate(certificate).getExtension(x509.SubjectAlternativeNameExtension)?.names;
  return (names?.items ?? []).flatMap(({ type, value }) => (type === "ip" || type === "dns" ? value : []));
}

/** Validity starts a day in the past, for machines whose clocks are behind. */
function validFor(days: number): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - DAY_MS), notAfter: new Date(Date.now() + days * DAY_MS) };
}

function publicKeyOf(key: string): x509.PublicKey {
  return new x509.PublicKey(createPublicKey(key).export({ type: "spki", format: "pem" }).toString());
}

function signingKeyOf(key: string): Promise<webcrypto.CryptoKey> {
  const bytes = createPrivateKey(key).export({ type: "pkcs8", format: "der" });
  return webcrypto.subtle.importKey("pkcs8", bytes, ALGORITHM, false, ["sign"]);
}
