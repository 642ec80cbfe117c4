import { basename } from "node:path";
import { parseAccounts, SecurityError } from "@ordomq/access";
import {
  checkTogether,
  CliError,
  type ConfFile,
  counted,
  type Finding,
  parseBrokerConf,
  parseNameServerConf,
  say,
} from "@ordomq/toolkit";
import { confOf } from "./server.js";

/** It leaves the environment out, which is this shell's and not each node's. */
export async function check(paths: readonly string[]): Promise<void> {
  const findings: Finding[] = [];
  const files: ConfFile[] = [];
  const warn = (warnings: readonly string[]): void =>
    void findings.push(...warnings.map((message) => ({ level: "warning" as const, message })));
  for (const path of new Set(paths)) {
    try {
      const [, text] = await confOf(path);
      if (/\.ya?ml$/i.test(path)) {
        const { value: accounts, warnings } = parseAccounts(path, text);
        say(`${path}: ${counted(accounts.size, "account")}`);
        warn(warnings);
        continue;
      }
      const asNameServer = nameServerWarnings(path, text);
      if (asNameServer !== null) {
        say(`${path}: a name server`);
        warn(asNameServer);
        continue;
      }
      const { config, warnings } = parseBrokerConf(path, text);
      const alone = {
        raft: "",
        master: ", a master",
        syncMaster: ", a master that waits for a slave",
        slave: ", a slave",
      };
      say(
        `${path}: node ${config.nodeId} of ${config.brokerName}${alone[config.mode] || `, a Raft group of ${config.peers.size + 1}`}`,
      );
      files.push({ path, config });
      warn(warnings);
    } catch (error) {
      if (!(error instanceof CliError || error instanceof SecurityError)) throw error;
      findings.push({ level: "error", message: error.message });
    }
  }
  findings.push(...checkTogether(files));
  for (const { level, message } of findings) say(`${level}: ${message}`);
  const errors = findings.filter(({ level }) => level === "error").length;
  say(`${errors === 0 ? "OK" : counted(errors, "error")}, with ${counted(findings.length - errors, "warning")}.`);
  if (errors > 0) process.exitCode = 1;
}

/** So that `ordo check *.conf` works. Null for a file that is not a name server's. */
function nameServerWarnings(path: string, text: string): string[] | null {
  if (!basename(path).toLowerCase().startsWith("namesrv")) return null;
  const { warnings } = parseNameServerConf(path, text, { inactiveProducerTimeout: 0, tombstoneLifetime: 0 });
  return warnings.some((warning) => warning.includes(": unknown key ")) ? null : warnings;
}
