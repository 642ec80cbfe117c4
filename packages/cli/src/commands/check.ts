import { basename } from "node:path";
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
  for (const path of new Set(paths)) {
    try {
      const [, text] = await confOf(path);
      if (isNameServerConf(path, text)) {
        say(`${path}: a name server`);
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
      findings.push(...warnings.map((message) => ({ level: "warning" as const, message })));
    } catch (error) {
      if (!(error instanceof CliError)) throw error;
      findings.push({ level: "error", message: error.message });
    }
  }
  findings.push(...checkTogether(files));
  for (const { level, message } of findings) say(`${level}: ${message}`);
  const errors = findings.filter(({ level }) => level === "error").length;
  say(`${errors === 0 ? "OK" : counted(errors, "error")}, with ${counted(findings.length - errors, "warning")}.`);
  if (errors > 0) process.exitCode = 1;
}

/** So that `ordo check *.conf` works. */
function isNameServerConf(path: string, text: string): boolean {
  if (!basename(path).toLowerCase().startsWith("namesrv")) return false;
  return parseNameServerConf(path, text, { inactiveProducerTimeout: 0, tombstoneLifetime: 0 }).warnings.length === 0;
}
