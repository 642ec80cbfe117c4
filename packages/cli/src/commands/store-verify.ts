/** `ordo store verify` checks a stopped node's store, and prints each corrupt file with the remedy. */
import type { CheckedStore } from "@ordomq/broker";
import { toStoredIdentity } from "@ordomq/commitlog";
import { loadStoreTools } from "@ordomq/server";
import { pluralize, printLine } from "@ordomq/terminal";

export interface VerifyOptions {
  readonly commitlog?: string;
  readonly json?: boolean;
}

const ADVICE = {
  valid: "OK: nothing is corrupt.",
  validButRecovering: "OK: nothing is corrupt. The store was being re-replicated, which resumes when the node starts.",
  unfinishedCopy: "The copy is not whole. Run the backup again, or delete a restored store and restore again.",
  unfinishedRecovery: "A recovery or a restore was cut short. Complete it with `ordo store recover --yes`.",
  damagedBackup: "Run `ordo admin backup` into this directory again, and it fetches the damaged parts.",
  archivesFromMembers: "Start the node, and it copies these archives from the other members once it finds the damage.",
  archivesFromBucket: "Start the node, and it gets these archives from the bucket once it finds the damage.",
  archivesFromBackup:
    "No replica can repair these archives. Copy the files of the same names from a backup, or restore a backup.",
  repairsItself: "Start the node, and it repairs this from its own files.",
  needsBackup: "No replica can repair the store; restore it from a copy.",
  needsLeader: "Start the node, and the leader repairs its store.",
} as const;

export async function verify(directory: string, { commitlog, json }: VerifyOptions): Promise<void> {
  const { verifyStoppedStore } = await loadStoreTools();
  const { report, diagnosis } = await verifyStoppedStore(directory, commitlog);
  const { identity, hardState, validThrough, archives } = report;
  const findings = findingsOf(report);
  if (findings.length > 0 || diagnosis.kind === "unfinishedRecovery") process.exitCode = 1;
  if (json) return void process.stdout.write(`${JSON.stringify(toJson(report), null, 2)}\n`);

  if (identity !== null) printLine(`Store    node ${identity.nodeId} of broker group ${identity.groupName}`);
  if (hardState !== null) printLine(`Term     ${hardState.term}`);
  printLine(`Log      ${pluralize(validThrough, "valid entry", "valid entries")}`);
  if (archives.manifests.length > 0) printLine(`Archives ${describeArchives(archives)}`);
  for (const { path, problem } of findings) printLine(`Corrupt  ${path} ${problem}`);
  printLine(ADVICE[diagnosis.kind]);
  for (const path of diagnosis.kind === "needsLeader" ? diagnosis.segmentIndexes : [])
    printLine(`Delete ${path} first, or the repair may wait until a read or the scrub finds the corruption.`);
}

function describeArchives({ manifests, intactFiles, onlyInBucket }: CheckedStore["archives"]): string {
  const stored = `${manifests.length}, with ${pluralize(intactFiles.length, "valid file", "valid files")}`;
  if (onlyInBucket.length === 0) return stored;
  return `${stored}; ${pluralize(onlyInBucket.length, "data file is", "data files are")} in the bucket, and not checked`;
}

function findingsOf({ findings, archives }: CheckedStore): CheckedStore["findings"] {
  return [...findings, ...archives.findings.map(({ path, problem, local }) => ({ path, problem, local }))];
}

/** Scripts depend on these JSON keys, so `owed` and `soundThrough` differ from the field names in the code. */
function toJson(report: CheckedStore): object {
  const { identity, hardState, validThrough, archives } = report;
  return {
    identity: identity && toStoredIdentity(identity),
    hardState: hardState && {
      term: hardState.term,
      vote: hardState.vote,
      recovering: hardState.recovering,
      owed: hardState.repairTarget,
    },
    soundThrough: validThrough,
    archives: { count: archives.manifests.length, onlyInBucket: archives.onlyInBucket.length },
    findings: findingsOf(report),
  };
}
