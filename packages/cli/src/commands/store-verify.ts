/** `ordo store verify` checks a stopped node's store, and prints each corrupt file with the remedy. */
import { type StoreReport, toStoredIdentity } from "@ordomq/commitlog";
import { loadStoreTools } from "@ordomq/server";
import { pluralize, printLine } from "@ordomq/terminal";

export interface VerifyOptions {
  readonly commitlog?: string;
  readonly json?: boolean;
}

const ADVICE = {
  valid: "OK: nothing is corrupt.",
  validButRecovering: "OK: nothing is corrupt. The store was being re-replicated, which resumes when the node starts.",
  unfinishedCopy: "The copy holds only a prefix of the log. Delete it, and make the copy again.",
  repairsItself: "Start the node, and it repairs this from its own files.",
  needsBackup: "No replica can repair the store; restore it from a copy.",
  needsLeader: "Start the node, and the leader repairs its store.",
} as const;

export async function verify(directory: string, { commitlog, json }: VerifyOptions): Promise<void> {
  const { verifyStoppedStore } = await loadStoreTools();
  const { report, diagnosis } = await verifyStoppedStore(directory, commitlog);
  const { identity, hardState, validThrough, findings } = report;
  if (findings.length > 0) process.exitCode = 1;
  if (json) return void process.stdout.write(`${JSON.stringify(toJson(report), null, 2)}\n`);

  if (identity !== null) printLine(`Store    node ${identity.nodeId} of broker group ${identity.groupName}`);
  if (hardState !== null) printLine(`Term     ${hardState.term}`);
  printLine(`Log      ${pluralize(validThrough, "valid entry", "valid entries")}`);
  for (const { path, problem } of findings) printLine(`Corrupt  ${path} ${problem}`);
  printLine(ADVICE[diagnosis.kind]);
  for (const path of diagnosis.kind === "needsLeader" ? diagnosis.segmentIndexes : [])
    printLine(`Delete ${path} first, or the repair may wait until a read or the scrub finds the corruption.`);
}

/** Scripts depend on these JSON keys, so `owed` and `soundThrough` differ from the field names in the code. */
function toJson({ identity, hardState, validThrough, findings }: StoreReport): object {
  return {
    identity: identity && toStoredIdentity(identity),
    hardState: hardState && {
      term: hardState.term,
      vote: hardState.vote,
      recovering: hardState.recovering,
      owed: hardState.repairTarget,
    },
    soundThrough: validThrough,
    findings,
  };
}
