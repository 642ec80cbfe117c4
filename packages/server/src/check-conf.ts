/**
 * This module checks a cluster's conf files, accounts files and secrets without starting a server, for `ordo check`.
 */
import { existsSync } from "node:fs";
import { coversHost, parseAccounts, readSecurityFiles, type SecurityConfig, SecurityError } from "@ordomq/auth";
import type { BrokerConfig } from "@ordomq/broker";
import {
  checkTogether,
  type ConfFile,
  type Finding,
  isNameServerFile,
  type NameServerFile,
  parseBrokerConf,
  parseNameServerConf,
  readServerConf,
} from "@ordomq/conf";
import { CliError, pluralize } from "@ordomq/terminal";
import { parseAddress } from "@ordomq/transport";

export interface ConfCheckResult {
  /** What each file is, and which secrets could not be checked. */
  readonly descriptions: readonly { readonly path: string; readonly text: string }[];
  readonly findings: readonly Finding[];
}

/** Environment variables are ignored, because they belong to this shell and not to each node. */
export async function checkConfFiles(paths: readonly string[]): Promise<ConfCheckResult> {
  const descriptions: { path: string; text: string }[] = [];
  const findings: Finding[] = [];
  const brokers: ConfFile[] = [];
  const nameServers: NameServerFile[] = [];
  const warn = (warnings: readonly string[]): void => {
    for (const message of warnings)
      if (!findings.some((found) => found.message === message)) findings.push({ level: "warning", message });
  };

  /** Only a `secretsDir` is checked. Files that a conf names one by one exist only on its own machine. */
  async function checkSecrets(path: string, security: SecurityConfig, ownHosts: readonly string[]): Promise<void> {
    if (security.secretsDir === undefined) return;
    if (!existsSync(security.secretsDir)) {
      const text = `its secrets are not checked, since there is no ${security.secretsDir}; "ordo secure" makes that`;
      descriptions.push({ path, text });
      return;
    }
    const { certificates, warnings } = await readSecurityFiles(security);
    const missing = certificates && ownHosts.find((host) => !coversHost(certificates.value.own, host));
    if (missing)
      throw new CliError(`${path}: its certificate does not name ${missing}; run "ordo secure" on this file`);
    warn(warnings);
  }

  async function checkFile(path: string): Promise<void> {
    const [, text] = await readServerConf(path);
    if (/\.ya?ml$/i.test(path)) {
      const { value: accounts, warnings } = parseAccounts(path, text);
      descriptions.push({ path, text: pluralize(accounts.size, "account") });
      return warn(warnings);
    }
    const nameServer = parseIfNameServer(path, text);
    if (nameServer !== null) {
      descriptions.push({ path, text: "a name server" });
      nameServers.push({ path, config: nameServer.config });
      warn(nameServer.warnings);
      return checkSecrets(path, nameServer.config.security, []);
    }
    const { config, warnings } = parseBrokerConf(path, text);
    descriptions.push({ path, text: describeBroker(config) });
    brokers.push({ path, config });
    warn(warnings);
    const ownHosts = [config.advertisedAddress, config.peerAddress].map((address) => parseAddress(address).host);
    return checkSecrets(path, config.security, ownHosts);
  }

  for (const path of new Set(paths)) {
    await checkFile(path).catch((error: unknown) => {
      if (!(error instanceof CliError || error instanceof SecurityError)) throw error;
      findings.push({ level: "error", message: error.message });
    });
  }
  return { descriptions, findings: [...findings, ...checkTogether(brokers, nameServers)] };
}

function describeBroker({ nodeId, brokerName, mode, peers }: BrokerConfig): string {
  const roles = {
    raft: `a Raft group of ${peers.size + 1}`,
    master: "a master",
    syncMaster: "a master that waits for a slave",
    slave: "a slave",
  };
  return `node ${nodeId} of ${brokerName}, ${roles[mode]}`;
}

/** Returns null for a broker's file. Name servers' files are recognized so that `ordo check *.conf` works. */
function parseIfNameServer(path: string, text: string): ReturnType<typeof parseNameServerConf> | null {
  if (!isNameServerFile(path)) return null;
  const parsed = parseNameServerConf(path, text);
  return parsed.warnings.some((warning) => /: unknown key "(broker|dLeger|store)/i.test(warning)) ? null : parsed;
}
