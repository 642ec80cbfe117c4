import { existsSync } from "node:fs";
import { coversHost, parseAccounts, readSecurityFiles, type SecurityConfig, SecurityError } from "@ordomq/auth";
import {
  checkTogether,
  type ConfFile,
  type Finding,
  isNameServerFile,
  type NameServerFile,
  parseBrokerConf,
  parseNameServerConf,
} from "@ordomq/conf";
import { CliError, pluralize, printLine } from "@ordomq/terminal";
import { parseAddress } from "@ordomq/transport";
import { readServerConf } from "./server.js";

/** It leaves the environment out, which is this shell's and not each node's. */
export async function check(paths: readonly string[]): Promise<void> {
  const findings: Finding[] = [];
  const files: ConfFile[] = [];
  const nameServers: NameServerFile[] = [];
  const warn = (warnings: readonly string[]): void => {
    for (const message of warnings)
      if (!findings.some((found) => found.message === message)) findings.push({ level: "warning", message });
  };
  for (const path of new Set(paths)) {
    try {
      const [, text] = await readServerConf(path);
      if (/\.ya?ml$/i.test(path)) {
        const { value: accounts, warnings } = parseAccounts(path, text);
        printLine(`${path}: ${pluralize(accounts.size, "account")}`);
        warn(warnings);
        continue;
      }
      const nameServer = asNameServer(path, text);
      if (nameServer !== null) {
        printLine(`${path}: a name server`);
        nameServers.push({ path, config: nameServer.config });
        warn(nameServer.warnings);
        warn(await checkSecrets(path, nameServer.config.security, []));
        continue;
      }
      const { config, warnings } = parseBrokerConf(path, text);
      const modeLabels = {
        raft: "",
        master: ", a master",
        syncMaster: ", a master that waits for a slave",
        slave: ", a slave",
      };
      printLine(
        `${path}: node ${config.nodeId} of ${config.brokerName}${modeLabels[config.mode] || `, a Raft group of ${config.peers.size + 1}`}`,
      );
      files.push({ path, config });
      warn(warnings);
      const own = [config.advertisedAddress, config.peerAddress].map((address) => parseAddress(address).host);
      warn(await checkSecrets(path, config.security, own));
    } catch (error) {
      if (!(error instanceof CliError || error instanceof SecurityError)) throw error;
      findings.push({ level: "error", message: error.message });
    }
  }
  findings.push(...checkTogether(files, nameServers));
  for (const { level, message } of findings) printLine(`${level}: ${message}`);
  const errors = findings.filter(({ level }) => level === "error").length;
  printLine(
    `${errors === 0 ? "OK" : pluralize(errors, "error")}, with ${pluralize(findings.length - errors, "warning")}.`,
  );
  if (errors > 0) process.exitCode = 1;
}

/** So that `ordo check *.conf` works. Null for a file that is not a name server's. */
function asNameServer(path: string, text: string): ReturnType<typeof parseNameServerConf> | null {
  if (!isNameServerFile(path)) return null;
  const parsed = parseNameServerConf(path, text);
  return parsed.warnings.some((warning) => /: unknown key "(broker|dLeger|store)/i.test(warning)) ? null : parsed;
}

/** Files that a conf names one by one belong to its machine, and are left alone. It returns warnings. */
async function checkSecrets(path: string, security: SecurityConfig, ownHosts: readonly string[]): Promise<string[]> {
  if (security.secretsDir === undefined) return [];
  if (!existsSync(security.secretsDir)) {
    printLine(
      `${path}: its secrets are not checked, since there is no ${security.secretsDir}; "ordo secure" makes that`,
    );
    return [];
  }
  const { certificates, warnings } = await readSecurityFiles(security);
  const unnamed = certificates && ownHosts.find((host) => !coversHost(certificates.value.own, host));
  if (unnamed) throw new CliError(`${path}: its certificate does not name ${unnamed}; run "ordo secure" on this file`);
  return warnings;
}
