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
import { cannotWrite, CliError, printLine, printNote } from "@ordomq/terminal";
import { isHost } from "@ordomq/transport";
import { ClusterSecrets, type SecretsSummary } from "../secure/cluster-secrets.js";
import { namesForRocketMqClients } from "../secure/rocketmq-names.js";

/** Health checks and commands on a server's own machine use these. */
const LOCAL_HOSTS = ["localhost", "127.0.0.1", "::1"];

export interface SecureOptions {
  readonly dir?: string;
  readonly host?: readonly string[];
  readonly renew?: boolean;
  readonly permissive?: boolean;
}

/** It writes nothing until every conf file has been found fit, and changes those last. */
export async function secure(paths: readonly string[], options: SecureOptions): Promise<void> {
  const confs: ConfSummary[] = [];
  for (const path of new Set(paths)) confs.push(summarizeConf(path, await readConfText(path)));
  const secrets = new ClusterSecrets(secretsDirOf(confs, options.dir));
  const isFirstRun = !secrets.exist;
  if (isFirstRun && confs.length === 0 && options.host === undefined)
    throw new CliError("give the conf files of the cluster's brokers and name servers, or their hosts with --host");
  for (const conf of confs) await checkSecurable(conf, secrets, options);

  const hosts = [
    ...confs.flatMap((conf) => conf.hosts),
    ...(await namesForRocketMqClients(confs)),
    ...(options.host ?? []),
  ];
  const made = await secrets.make({
    hosts: [...new Set([...hosts, ...LOCAL_HOSTS].map((host) => host.toLowerCase().replace(/\.$|%.*/, "")))],
    nameServers: [...new Set(confs.flatMap(({ values }) => values.namesrvAddr ?? []))],
    renew: options.renew ?? false,
  });
  await validateAsServer(secrets);
  for (const conf of confs) await addLines(conf, secrets, options);
  if (isFirstRun && confs.length > 0 && !confs.some(({ path }) => isNameServerFile(path)))
    printNote("warning: no file's name begins with namesrv; run this for the name servers' conf files too");
  for (const { path } of confs.filter(({ detectsAddress }) => detectsAddress))
    printNote(
      `warning: ${path} sets no brokerIP1, so this machine's address is certified; on another, add its own with --host`,
    );
  report(secrets, made);
}

function secretsDirOf(confs: readonly ConfSummary[], dir: string | undefined): string {
  if (dir !== undefined) return join(dir, "secrets");
  const [stated, other] = new Set(confs.flatMap(({ secretsDir }) => secretsDir ?? []));
  if (other !== undefined)
    throw new CliError(`the files name both ${stated} and ${other} as secretsDir; choose the folder with --dir`);
  if (stated === undefined) return join(dirname(confs[0]?.path ?? "."), "secrets");
  return stated.startsWith(`${process.cwd()}/`) ? relative(".", stated) : stated;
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
    throw new CliError(`${path} sets ${key}, which would outrank what is made here; remove the key${keep}`);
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

/** Some of the files may be the user's own. */
async function validateAsServer({ servers }: ClusterSecrets): Promise<void> {
  const text = formatConf({ aclEnable: true, "tls.server.mode": "enforcing", secretsDir: resolve(servers.path) });
  const { warnings } = await readSecurityFiles(parseNameServerConf(servers.path, text).config.security);
  for (const warning of warnings) printNote(`warning: ${warning}`);
}

/** A file that has a secretsDir is left as it is, since its cluster may be halfway to being secured. */
async function addLines(conf: ConfSummary, { servers }: ClusterSecrets, options: SecureOptions): Promise<void> {
  const { path, values, secretsDir } = conf;
  if (secretsDir !== undefined) {
    if (values.aclEnable !== true) printNote(`warning: ${path} is open until it sets aclEnable=true`);
    if (secretsDir !== resolve(servers.path))
      printNote(`warning: ${path} expects the servers' folder at ${secretsDir}`);
    return;
  }
  const lines = formatConf({
    ...(options.permissive ? {} : { aclEnable: true }),
    "tls.server.mode": options.permissive && values["tls.server.mode"] !== "enforcing" ? "permissive" : "enforcing",
    secretsDir: isAbsolute(options.dir ?? "") ? servers.path : relative(dirname(path), servers.path),
  });
  await append(path, `\n\n# TLS and access control. These lines outrank any above.\n${lines}`);
  printLine(`Changed  ${path}`);
}

/** In the file's own encoding and line ends. No byte of it is rewritten, so comments in any encoding survive. */
async function append(path: string, lines: string): Promise<void> {
  const bytes = await readFile(path);
  const text = bytes.includes("\r") ? lines.replaceAll("\n", "\r\n") : lines;
  const wide = Buffer.from(text, "utf16le");
  const encoded = { fffe: wide, feff: Buffer.from(wide).swap16() }[bytes.toString("hex", 0, 2)] ?? text;
  await appendFile(path, encoded, { flush: true });
}

function report(
  { servers, operator }: ClusterSecrets,
  { hosts, validTo, changed, adminVariables }: SecretsSummary,
): void {
  printLine(
    `The certificate is valid until ${validTo.toISOString().slice(0, 10)}, for ${hosts.filter(isHost).join(", ")}.`,
  );
  printLine(changed ? `Copy ${servers.path} to every server, for its user alone.` : `${servers.path} is up to date.`);
  printLine(`Keep ${operator.path} off the servers, and give clients its ca.pem.`);
  printLine(`To work as the admin: . ${isAbsolute(adminVariables) ? "" : "./"}${adminVariables}`);
}
