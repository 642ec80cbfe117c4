/** `ordo store recover` and `ordo store restore` start a new broker group from a surviving store or from a backup. */
import type { BrokerConfig, StoreSummary } from "@ordomq/broker";
import { parseBrokerConf, readServerConf } from "@ordomq/conf";
import { loadStoreTools } from "@ordomq/server";
import { CliError, pluralize, printLine } from "@ordomq/terminal";

export interface RecoverOptions {
  readonly configFile: string;
  readonly yes?: boolean;
}

const RECOVERY_WARNINGS = [
  "Whatever the broker group acknowledged after that is lost: messages, consumers' progress, and changes to topics.",
  "Entries that were never acknowledged count as stored. Of several nodes, use the one with the highest term, then the most entries.",
  "First stop the broker group's other nodes permanently. One that is still the leader would keep accepting sends.",
];

export async function recover({ configFile, yes }: RecoverOptions): Promise<void> {
  const config = await readConfig(configFile);
  const { recoverStore } = await loadStoreTools();
  await recoverStore(config, (summary) => {
    printSummary(summary);
    for (const line of ["", ...archiveWarnings(summary, config), ...RECOVERY_WARNINGS]) printLine(line);
    if (!yes) throw new CliError("nothing was done; add --yes to recover from this store");
  });
  printNextSteps(config);
}

export async function restore(backup: string, { configFile }: RecoverOptions): Promise<void> {
  const config = await readConfig(configFile);
  const { restoreBackup } = await loadStoreTools();
  printSummary(await restoreBackup(backup, config));
  printNextSteps(config);
}

async function readConfig(configFile: string): Promise<BrokerConfig> {
  const { config } = parseBrokerConf(...(await readServerConf(configFile)), { environment: process.env });
  if (config.mode !== "slave") return config;
  throw new CliError(
    `${configFile} is a slave's; to promote it, first set brokerId=0 and brokerRole=ASYNC_MASTER there`,
  );
}

function archiveWarnings({ archives }: StoreSummary, { archiveBucket }: BrokerConfig): string[] {
  const warnings = [];
  if (archives.findings.some(({ isInBucket }) => !isInBucket))
    warnings.push(
      "The store lacks archives, whose messages cannot be read. First copy those files from another node or a backup, or use another node.",
    );
  if (!archiveBucket && (archives.onlyInBucket.length > 0 || archives.findings.some(({ isInBucket }) => isInBucket)))
    warnings.push("Some archives are only in a bucket, and cannot be read until the conf sets archiveBucket.");
  return warnings;
}

function printSummary(summary: StoreSummary): void {
  const { lastIndex, lastTerm, lastWrittenAtMs, lostEntries, incomplete, archives } = summary;
  printLine(`Last entry    ${lastIndex}, of term ${lastTerm}`);
  printLine(`Last written  ${lastWrittenAtMs === null ? "never" : new Date(lastWrittenAtMs).toISOString()}`);
  if (lostEntries > 0) printLine(`Corrupt       ${pluralize(lostEntries, "later entry is", "later entries are")} lost`);
  if (incomplete) printLine("Incomplete    the store was being re-replicated, so it may hold only a prefix of the log");
  const { manifests, onlyInBucket, findings } = archives;
  const inBucket = onlyInBucket.length === 0 ? "" : `, of which ${onlyInBucket.length} need the bucket`;
  if (manifests.length > 0) printLine(`Archives      ${manifests.length}${inBucket}`);
  for (const { path, problem } of findings) printLine(`Corrupt       ${path} ${problem}`);
}

function printNextSteps({ brokerName, nodeId, mode }: BrokerConfig): void {
  printLine();
  printLine(`${nodeId} is now the only member of ${brokerName}. Start it.`);
  printLine(
    mode === "raft"
      ? "Then add each other node with `ordo admin addNode`, on an empty store."
      : "Its slaves must start on empty stores.",
  );
}
