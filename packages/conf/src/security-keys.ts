/**
 * This module declares the access control and TLS keys that brokers and name servers share, and builds a
 * `SecurityConfig` from them.
 */
import { dirname, join, resolve } from "node:path";
import type { SecurityConfig } from "@ordomq/auth";
import { PLAIN_PORT } from "@ordomq/transport";
import { z } from "zod";
import { type Conf, rejectTypos } from "./conf-file.js";
import { absolutePath, flag, oneOf, pathValue, wholeNumber } from "./values.js";

export const securitySchema = z.object({
  aclEnable: flag.optional(),
  secretsDir: pathValue.optional(),
  aclFile: absolutePath.optional(),
  clusterSecretFile: absolutePath.optional(),
  maxConnections: wholeNumber(1, 1_000_000).default(PLAIN_PORT.maxConnections),
  "tls.server.mode": oneOf("disabled", "permissive", "enforcing").default("disabled"),
  "tls.server.certPath": absolutePath.optional(),
  "tls.server.keyPath": absolutePath.optional(),
  "tls.server.keyPassword": z.string().optional(),
  "tls.server.trustCertPath": absolutePath.optional(),
  "tls.server.need.client.auth": oneOf("none", "optional", "require").default("none"),
  "tls.peer.mode": oneOf("permissive", "enforcing").optional(),
  "tls.enable": flag.optional(),
});

export type SecurityValues = z.infer<typeof securitySchema>;

/** A misspelling of one of these keys is an error, because it would leave a server open that was meant to be closed. */
const SAFETY_KEYS = [
  "aclEnable",
  "aclFile",
  "bindAddress",
  "secretsDir",
  "tls.enable",
  "tls.peer.mode",
  "tls.server.mode",
  "tls.server.need.client.auth",
  "tls.server.trustCertPath",
];

/** The file names in `secretsDir`, by the key that would otherwise give each file's path. */
export const SECRET_FILES = {
  aclFile: "plain_acl.yml",
  clusterSecretFile: "cluster.secret",
  "tls.server.certPath": "node.pem",
  "tls.server.keyPath": "node.key",
  "tls.server.trustCertPath": "ca.pem",
} as const;

/**
 * A relative `secretsDir` is resolved against the conf file's folder, so that both can be copied to any machine
 * together.
 */
export function secretsDirOf(path: string, { secretsDir }: SecurityValues): string | undefined {
  return secretsDir === undefined ? undefined : resolve(dirname(path), secretsDir);
}

export function securityOf(path: string, explicit: Conf<SecurityValues>): SecurityConfig {
  const folder = secretsDirOf(path, explicit.values);
  const files = folder ? Object.entries(SECRET_FILES).map(([key, name]) => [key, join(folder, name)] as const) : [];
  const conf: Conf<SecurityValues> = { ...explicit, values: { ...Object.fromEntries(files), ...explicit.values } };
  const { aclEnable, aclFile, clusterSecretFile = null, maxConnections } = conf.values;
  rejectTypos(conf, SAFETY_KEYS);
  rejectUnknownSwitches(conf);
  if (aclEnable && clusterSecretFile === null) {
    const remedy = 'run "ordo secure" on the conf files of all servers';
    throw conf.problem(
      "aclEnable",
      `is true, so nodes must know each other by clusterSecretFile, which is not set; ${remedy}`,
    );
  }
  const accounts = ["aclFile", "secretsDir"].find((key) => conf.given.has(key));
  if (accounts !== undefined && aclEnable === undefined)
    throw conf.problem(accounts, "is set, but aclEnable is not; set that to true, or to false for no access control");
  return {
    aclFile: aclEnable ? (aclFile ?? resolve(dirname(path), SECRET_FILES.aclFile)) : null,
    clusterSecretFile,
    secretsDir: folder,
    tls: tlsOf(conf),
    maxConnections,
  };
}

/**
 * Rejects other programs' security switches, such as enableACL or sslEnabled. They resemble no known key, so the check
 * for misspellings misses them.
 */
function rejectUnknownSwitches(conf: Conf<SecurityValues>): void {
  const { aclEnable, "tls.server.mode": mode } = conf.values;
  for (const { key, value } of conf.unknown) {
    if (value.toLowerCase() !== "true") continue;
    const words = key.replaceAll(/(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[._-]/g, " ");
    if (aclEnable !== true && /\b(acl|auth|authenticat\w*|authori[sz]\w*)\b/i.test(words))
      throw conf.problem(key, "is not a key, and access control is off; its switch is aclEnable");
    if (mode === "disabled" && /\b(tls|ssl)\b/i.test(words))
      throw conf.problem(key, "is not a key, and TLS is off; its switch is tls.server.mode");
  }
}

function tlsOf(conf: Conf<SecurityValues>): SecurityConfig["tls"] {
  const { values } = conf;
  const mode = values["tls.server.mode"];
  const needsClientCertificate = values["tls.server.need.client.auth"] === "require";
  if (mode === "disabled") {
    const tlsRequests = {
      "tls.peer.mode": values["tls.peer.mode"] === "enforcing",
      "tls.enable": values["tls.enable"],
      "tls.server.need.client.auth": needsClientCertificate,
    };
    const [key] = Object.entries(tlsRequests).find(([, requested]) => requested) ?? [];
    if (key !== undefined) throw conf.problem(key, "asks for TLS, so tls.server.mode must be permissive or enforcing");
    const certificate = ["tls.server.certPath", "secretsDir"].find((each) => conf.given.has(each));
    if (certificate !== undefined && !conf.given.has("tls.server.mode"))
      throw conf.problem(
        certificate,
        "is set, but tls.server.mode is not; set that to enforcing, permissive or disabled",
      );
    return null;
  }
  const [certPath, keyPath, trustCertPath] = [
    values["tls.server.certPath"],
    values["tls.server.keyPath"],
    values["tls.server.trustCertPath"],
  ];
  if (certPath === undefined || keyPath === undefined)
    throw conf.problem(
      "tls.server.mode",
      `is ${mode}, which needs tls.server.certPath and tls.server.keyPath, or secretsDir`,
    );
  if (needsClientCertificate && trustCertPath === undefined)
    throw conf.problem("tls.server.need.client.auth", "is require, which needs tls.server.trustCertPath");
  if (needsClientCertificate && mode === "permissive")
    conf.warnings.push("tls.server.mode is permissive, so a client without a certificate is still served in plaintext");
  const enforcedForNodes = (values["tls.peer.mode"] ?? mode) === "enforcing";
  const mustDial = enforcedForNodes || mode === "enforcing";
  const dials = values["tls.enable"] ?? mustDial;
  if (!dials && mustDial)
    throw conf.problem(
      "tls.enable",
      "is false, but this node would then refuse its own calls, and so would other nodes with this conf",
    );
  if (enforcedForNodes && trustCertPath === undefined)
    conf.warnings.push("tls.server.trustCertPath is not set, so nodes are not asked for their certificates");
  const keyPassword = values["tls.server.keyPassword"];
  return {
    certPath,
    keyPath,
    keyPassword,
    trustCertPath,
    enforced: mode === "enforcing",
    enforcedForNodes,
    needsClientCertificate,
    dials,
  };
}
