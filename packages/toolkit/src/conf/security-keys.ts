/** The keys that brokers and name servers share. */
import { dirname, resolve } from "node:path";
import type { SecurityConfig } from "@ordomq/access";
import { PLAIN_PORT } from "@ordomq/protocol";
import { z } from "zod";
import type { Conf } from "./conf-file.js";
import { directory as file, flag, oneOf, wholeNumber } from "./values.js";

export const securitySchema = z.object({
  aclEnable: flag.default(false),
  aclFile: file.optional(),
  clusterSecretFile: file.optional(),
  maxConnections: wholeNumber(1, 1_000_000).default(PLAIN_PORT.maxConnections),
  "tls.server.mode": oneOf("disabled", "permissive", "enforcing").default("disabled"),
  "tls.server.certPath": file.optional(),
  "tls.server.keyPath": file.optional(),
  "tls.server.keyPassword": z.string().optional(),
  "tls.server.trustCertPath": file.optional(),
  "tls.server.need.client.auth": oneOf("none", "optional", "require").default("none"),
  "tls.peer.mode": oneOf("permissive", "enforcing").optional(),
  "tls.enable": flag.optional(),
});

type Values = z.infer<typeof securitySchema>;

export const INERT_SECURITY_KEYS = [
  "tls.test.mode.enable",
  "tls.server.authClient",
  "tls.client.authServer",
  "tls.client.certPath",
  "tls.client.keyPath",
  "tls.client.keyPassword",
  "tls.client.trustCertPath",
];

/** A slip in one of these would leave a server open that was meant to be closed. */
const SWITCHES = new Set(["aclEnable", "tls.server.mode", "tls.server.need.client.auth", "tls.peer.mode"]);

export function securityOf(path: string, conf: Conf<Values>): SecurityConfig {
  const { aclEnable, aclFile, clusterSecretFile = null, maxConnections } = conf.values;
  const slip = conf.unknown.find(
    ({ nearest }) => nearest !== null && SWITCHES.has(nearest) && !conf.given.has(nearest),
  );
  if (slip) throw conf.problem(slip.key, `is not a key; did you mean ${slip.nearest}?`);
  if (aclEnable && clusterSecretFile === null) {
    const remedy = 'give every broker and name server the same file, as "openssl rand -hex 32" prints one';
    throw conf.problem(
      "aclEnable",
      `is true, so nodes must know each other by clusterSecretFile, which is not set; ${remedy}`,
    );
  }
  if (aclFile !== undefined && !conf.given.has("aclEnable"))
    throw conf.problem("aclFile", "is set, but aclEnable is not; set that to true, or to false for no access control");
  return {
    aclFile: aclEnable ? (aclFile ?? resolve(dirname(path), "plain_acl.yml")) : null,
    clusterSecretFile,
    tls: tlsOf(conf),
    maxConnections,
  };
}

function tlsOf(conf: Conf<Values>): SecurityConfig["tls"] {
  const { values } = conf;
  const mode = values["tls.server.mode"];
  const needsClientCertificate = values["tls.server.need.client.auth"] === "require";
  if (mode === "disabled") {
    const asks = {
      "tls.peer.mode": values["tls.peer.mode"] === "enforcing",
      "tls.enable": values["tls.enable"],
      "tls.server.need.client.auth": needsClientCertificate,
    };
    const [key] = Object.entries(asks).find(([, asked]) => asked) ?? [];
    if (key !== undefined) throw conf.problem(key, "asks for TLS, so tls.server.mode must be permissive or enforcing");
    if (conf.given.has("tls.server.certPath") && !conf.given.has("tls.server.mode"))
      throw conf.problem(
        "tls.server.certPath",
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
    throw conf.problem("tls.server.mode", `is ${mode}, which needs tls.server.certPath and tls.server.keyPath`);
  if (needsClientCertificate && trustCertPath === undefined)
    throw conf.problem("tls.server.need.client.auth", "is require, which needs tls.server.trustCertPath");
  if (needsClientCertificate && mode === "permissive")
    conf.warnings.push("tls.server.mode is permissive, so a client without a certificate is still served in plaintext");
  const enforcedForNodes = (values["tls.peer.mode"] ?? mode) === "enforcing";
  const mustDial = enforcedForNodes || mode === "enforcing";
  const dials = values["tls.enable"] ?? mustDial;
  if (!dials && mustDial)
    throw conf.problem("tls.enable", "is false, but this node would then refuse its own calls, and so would its like");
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
