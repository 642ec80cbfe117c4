/** This module checks the store of a stopped node for corruption, and works out how the store can be repaired. */
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import {
  type CheckedStore,
  checkStore,
  isFinishedBackup,
  isUnfinishedCopy,
  isUnfinishedRecovery,
} from "@ordomq/broker";
import { lastKnownMembers, lockDirectory, nodeDisk } from "@ordomq/commitlog";
import { CliError, errnoCode } from "@ordomq/terminal";

export type Diagnosis =
  | { readonly kind: "valid" | "validButRecovering" | "repairsItself" | "needsBackup" }
  | { readonly kind: "unfinishedCopy" | "unfinishedRecovery" | "damagedBackup" }
  | { readonly kind: "archivesFromMembers" | "archivesFromBucket" | "archivesFromBackup" }
  | {
      readonly kind: "needsLeader";
      /** A starting node skips the entries that a segment index covers, so these files hide the corruption from it. */
      readonly segmentIndexes: readonly string[];
    };

export async function verifyStoppedStore(
  directory: string,
  commitLogDirectory: string = join(directory, "commitlog"),
): Promise<{ report: CheckedStore; diagnosis: Diagnosis }> {
  const rootDirectory = resolve(directory);
  const logDirectory = resolve(commitLogDirectory);
  const names = [...(await namesIn(rootDirectory)), ...(existsSync(logDirectory) ? await namesIn(logDirectory) : [])];
  if (!names.some((name) => /^(ordo\.(identity|owner|vote)|\d{20}\.log)$/.test(name))) {
    throw new CliError(`${rootDirectory} holds no OrdoMQ store; give the node's storePathRootDir`);
  }
  if (!existsSync(logDirectory)) {
    throw new CliError(`the log's directory ${logDirectory} is missing; if it is elsewhere, name it with --commitlog`);
  }
  const lock = await lockDirectory(rootDirectory);
  const report = await checkStore({ disk: nodeDisk, rootDirectory, logDirectory }).finally(() => lock.release());
  return { report, diagnosis: diagnose(report) };
}

export function diagnose({ identity, hardState, findings, archives }: CheckedStore): Diagnosis {
  if (isUnfinishedCopy(identity)) return { kind: "unfinishedCopy" };
  if (isUnfinishedRecovery(identity)) return { kind: "unfinishedRecovery" };
  if (findings.length + archives.findings.length === 0)
    return { kind: hardState?.recovering === true || hardState?.repairTarget ? "validButRecovering" : "valid" };
  if (isFinishedBackup(identity)) return { kind: "damagedBackup" };
  const isLogValid = findings.every(({ local }) => local);
  if (isLogValid && archives.findings.length === 0) return { kind: "repairsItself" };
  if (isLogValid && archives.findings.every(({ isInBucket }) => isInBucket)) return { kind: "archivesFromBucket" };
  const voters = identity === null ? [] : lastKnownMembers(identity).filter(({ role }) => role === "voter");
  if (voters.length === 1 && voters[0]?.id === identity?.nodeId)
    return { kind: isLogValid ? "archivesFromBackup" : "needsBackup" };
  if (isLogValid) return { kind: "archivesFromMembers" };
  const indexes = findings.flatMap(({ path }) => (path.endsWith(".log") ? path.replace(/log$/, "map") : []));
  return { kind: "needsLeader", segmentIndexes: indexes.filter((path) => existsSync(path)) };
}

function namesIn(directory: string): Promise<string[]> {
  return readdir(directory).catch((cause: unknown) => {
    const problem = { ENOENT: "there is no such directory", ENOTDIR: "it is not a directory" }[errnoCode(cause)];
    throw problem === undefined ? cause : new CliError(`cannot read ${directory}: ${problem}`);
  });
}
