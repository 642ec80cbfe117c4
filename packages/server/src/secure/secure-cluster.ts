/** This module creates a cluster's secrets, and turns on TLS and access control in its conf files. */
import { constants, existsSync } from "node:fs";
import { access, appendFile, readFile } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { readSecurityFiles } from "@ordomq/auth";
import {
  type ConfSummary,
  formatConf,
  isNameServerFile,
  parseNameServerConf,
  readConfText,
  SECRET_FILES,
  summarizeConf,
} from "@ordomq/conf";
import { cannotWrite, CliError } from "@ordomq/terminal";
import { ClusterSecrets, type SecretsSummary } from "./cluster-secrets.js";
import type { Reporter } from "./reporter.js";
import { namesForRocketMqClients } from "./rocketmq-names.js";

/** The certificate always covers these hosts, for health checks and commands on a server's own machine. */
const LOCAL_HOSTS = ["localhost", "127.0.0.1", "::1"];

export interface SecureOptions {
  readonly dir?: string;
  readonly host?: readonly string[];
  readonly renew?: boolean;
  readonly permissive?: boolean;
}

/** Nothing is written until every conf file has passed its checks, and the conf files are changed last. */
export async function secureCluster(
  paths: readonly string[],
  options: SecureOptions,
  reporter: Reporter,
): Promise<SecretsSummary> {
  const confs: ConfSummary[] = [];
  for (const path of new Set(paths)) confs.push(summarizeConf(path, await readConfText(path)));
  const secrets = new ClusterSecrets(secretsDirOf(confs, options.dir), reporter);
  const isFirstRun = !secrets.exist;
  if (isFirstRun && confs.length === 0 && options.host === undefined)
    throw new CliError("give the conf files of the cluster's brokers and name servers, or their hosts with --host");
  for (const conf of confs) await checkSecurable(conf, secrets, options);

  const hosts = [
    ...confs.flatMap((conf) => conf.hosts),
    ...(await namesForRocketMqClients(confs, reporter)),
    ...(options.host ?? []),
  ];
  const summary = await secrets.make({
    hosts: [...new Set([...hosts, ...LOCAL_HOSTS].map((host) => host.toLowerCase().replace(/\.$|%.*/, "")))],
    nameServers: [...new Set(confs.flatMap(({ values }) => values.namesrvAddr ?? []))],
    renew: options.renew ?? false,
  });
  await validateAsServer(secrets, reporter);
  for (const conf of confs) await enableSecurity(conf, secrets, options, reporter);
  if (isFirstRun && confs.length > 0 && !confs.some(({ path }) => isNameServerFile(path)))
    reporter.warn("no file's name begins with namesrv; run this for the name servers' conf files too");
  for (const { path } of confs.filter(({ detectsAddress }) => detectsAddress))
    reporter.warn(
      `${path} sets no brokerIP1, so this machine's address is certified; on another, add its own with --host`,
    );
  return summary;
}

function secretsDirOf(confs: readonly ConfSummary[], dir: string | undefined): string {
  if (dir !== undefined) return join(dir, "secrets");
  const [configured, other] = new Set(confs.flatMap(({ secretsDir }) => secretsDir ?? []));
  if (other !== undefined)
    throw new CliError(`the files name both ${configured} and ${other} as secretsDir; choose the folder with --dir`);
  if (configured === undefined) return join(dirname(confs[0]?.path ?? "."), "secrets");
  return configured.startsWith(`${process.cwd()}/`) ? relative(".", configured) : configured;
}

async function checkSecurable(
  conf: ConfSummary,
  secrets: ClusterSecrets,
  { permissive }: SecureOptions,
): Promise<void> {
  const { path, values, secretsDir, fileKeys } = conf;
  if (values.dLegerJoin && values.aclEnable === true && !secrets.exist) {
    const problem = `${path} joins a cluster that has its secrets already, and they are not in ${secrets.servers.path}`;
    throw new CliError(`${problem}; give --dir the folder in which they were made`);
  }
  if (secretsDir !== undefined) return;
  const [key] = fileKeys;
  if (key !== undefined) {
    const [, name = ""] = Object.entries(SECRET_FILES).find(([each]) => each === key) ?? [];
    const keep = key.startsWith("tls.") ? "" : `, and to keep its file, move that to ${secrets.servers.pathOf(name)}`;
    throw new CliError(`${path} sets ${key}, which would override the generated file; remove the key${keep}`);
  }
  const accounts = join(dirname(path), SECRET_FILES.aclFile);
  if (existsSync(accounts))
    throw new CliError(
      `${accounts} would go unused; move its accounts to ${secrets.servers.pathOf(SECRET_FILES.aclFile)}`,
    );
  if (permissive && values.aclEnable === undefined)
    throw new CliError(`--permissive is for a cluster that runs with aclEnable=false, which ${path} does not set`);
  await access(path, constants.W_OK).catch((cause: unknown) => Promise.reject(cannotWrite(path, cause)));
}

/** Loads the secrets as a server would, because the user may have supplied some of the files. */
async function validateAsServer({ servers }: ClusterSecrets, reporter: Reporter): Promise<void> {
  const text = formatConf({ aclEnable: true, "tls.server.mode": "enforcing", secretsDir: resolve(servers.path) });
  const { warnings } = await readSecurityFiles(parseNameServerConf(servers.path, text).config.security);
  for (const warning of warnings) reporter.warn(warning);
}

/** Appends the security keys. A file that has a secretsDir is left alone, since its cluster may be partly secured. */
async function enableSecurity(
  conf: ConfSummary,
  { servers }: ClusterSecrets,
  options: SecureOptions,
  reporter: Reporter,
): Promise<void> {
  const { path, values, secretsDir } = conf;
  if (secretsDir !== undefined) {
    if (values.aclEnable !== true) reporter.warn(`${path} is open until it sets aclEnable=true`);
    if (secretsDir !== resolve(servers.path)) reporter.warn(`${path} expects the servers' folder at ${secretsDir}`);
    return;
  }
  const lines = formatConf({
    ...(options.permissive ? {} : { aclEnable: true }),
    "tls.server.mode": options.permissive && values["tls.server.mode"] !== "enforcing" ? "permissive" : "enforcing",
    secretsDir: isAbsolute(options.dir ?? "") ? servers.path : relative(dirname(path), servers.path),
  });
  await append(path, `\n\n# TLS and access control. These lines override any above.\n${lines}`);
  reporter.changed(path);
}

/** Appends in the file's own encoding and line ends. No byte is rewritten, so comments in any encoding survive. */
async function append(path: string, lines: string): Promise<void> {
  const bytes = await readFile(path);
  const text = bytes.includes("\r") ? lines.replaceAll("\n", "\r\n") : lines;
  const wide = Buffer.from(text, "utf16le");
  const encoded = { fffe: wide, feff: Buffer.from(wide).swap16() }[bytes.toString("hex", 0, 2)] ?? text;
  await appendFile(path, encoded, { flush: true });
}
