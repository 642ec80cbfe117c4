/** Makes certificates, accounts and secrets for the tests of TLS and access control. */
import { execFileSync } from "node:child_process";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "./basics.js";

const NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-days", "2"];

/** A certificate authority, made with the openssl command. */
export function authority(directory, name) {
  const make = (stem, ...args) => {
    const [certPath, keyPath] = ["pem", "key"].map((extension) => join(directory, `${stem}.${extension}`));
    const output = ["-subj", `/CN=${stem}`, "-out", certPath, "-keyout", keyPath];
    execFileSync("openssl", ["req", "-x509", ...NEW_KEY, ...output, ...args], { stdio: "pipe" });
    return { certPath, keyPath, cert: readFileSync(certPath, "utf8"), key: readFileSync(keyPath, "utf8") };
  };
  const own = make(name, "-nodes");
  const issue = (stem, { password = "" } = {}) => {
    const protection = password === "" ? ["-nodes"] : ["-passout", `pass:${password}`];
    const extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
    return make(stem, "-CA", own.certPath, "-CAkey", own.keyPath, ...protection, ...extensions);
  };
  return { ...own, issue };
}

export const keysOf = (accessKey) => ({ accessKey, secretKey: `secret-of-${accessKey}-0123` });

/** `accounts` maps each access key to the account's other keys. JSON is YAML. */
export function accountsText(accounts) {
  return JSON.stringify({ accounts: Object.entries(accounts).map(([key, rest]) => ({ ...keysOf(key), ...rest })) });
}

export const CLUSTER_SECRET = "a-secret-of-the-whole-cluster";

/** The conf keys for access control, whose files are written into `directory`. */
export function accessSettings(directory, accounts) {
  const [aclFile, clusterSecretFile] = ["plain_acl.yml", "cluster.secret"].map((name) => join(directory, name));
  writeFileSync(aclFile, accountsText(accounts));
  writeFileSync(clusterSecretFile, `${CLUSTER_SECRET}\n`);
  return { aclEnable: true, aclFile, clusterSecretFile };
}

export const serversOf = (cluster) => [...cluster.nameServers, ...cluster.brokers];
export const logOf = ({ logPath }) => readFileSync(logPath, "utf8");
export const confValue = ({ confPath }, key) => new RegExp(`^${key}=(.*)`, "m").exec(readFileSync(confPath, "utf8"))[1];

/** Replaces files, and waits until every running server has logged `words` once more. */
export async function replaceFiles(cluster, texts, words = "reloaded ") {
  const servers = serversOf(cluster).filter(({ pid }) => pid !== undefined);
  const counts = () => servers.map((server) => logOf(server).split(words).length);
  const before = counts();
  for (const [path, text] of Object.entries(texts)) {
    writeFileSync(`${path}.new`, text);
    renameSync(`${path}.new`, path);
  }
  await until(`every server has logged "${words}"`, () => counts().every((count, i) => count > before[i]));
}

/** The options for `connect` that `ordo secure` has left in `directory`. */
export function adminOf(directory) {
  const read = (name) => readFileSync(join(directory, "operator-secrets", name), "utf8");
  const variable = (name) => new RegExp(`${name}='(.*)'`).exec(read("admin.env"))[1];
  return {
    accessKey: variable("ORDO_ACCESS_KEY"),
    secretKey: variable("ORDO_SECRET_KEY"),
    tls: { ca: read("ca.pem") },
  };
}
