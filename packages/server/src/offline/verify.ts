/** This module checks the store of a stopped node for corruption, and works out how the store can be repaired. */
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { isUnfinishedCopy } from "@ordomq/broker";
import { lastKnownMembers, lockDirectory, nodeDisk, type StoreReport, verifyStore } from "@ordomq/commitlog";
import { CliError, errnoCode } from "@ordomq/terminal";

export type Diagnosis =
  | { readonly kind: "valid" | "validButRecovering" | "unfinishedCopy" | "repairsItself" | "needsBackup" }
  | {
      readonly kind: "needsLeader";
      /** A starting node skips the entries that a segment index covers, so these files hide the corruption from it. */
      readonly segmentIndexes: readonly string[];
    };

export async function verifyStoppedStore(
  directory: string,
  commitLogDirectory: string = join(directory, "commitlog"),
): Promise<{ report: StoreReport; diagnosis: Diagnosis }> {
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
  const report = await verifyStore({ disk: nodeDisk, rootDirectory, logDirectory }).finally(() => lock.release());
  if (isUnfinishedCopy(report.identity))
    report.findings.push({ path: rootDirectory, problem: "is a backup or a restore that was cut short", local: false });
  return { report, diagnosis: diagnose(report) };
}

export function diagnose({ identity, hardState, findings }: StoreReport): Diagnosis {
  if (isUnfinishedCopy(identity)) return { kind: "unfinishedCopy" };
  if (findings.length === 0)
    return { kind: hardState?.recovering === true || hardState?.repairTarget ? "validButRecovering" : "valid" };
  if (findings.every(({ local }) => local)) return { kind: "repairsItself" };
  const voters = identity === null ? [] : lastKnownMembers(identity).filter(({ role }) => role === "voter");
  if (voters.length === 1 && voters[0]?.id === identity?.nodeId) return { kind: "needsBackup" };
  const indexes = findings.flatMap(({ path }) => (path.endsWith(".log") ? path.replace(/log$/, "map") : []));
  return { kind: "needsLeader", segmentIndexes: indexes.filter((path) => existsSync(path)) };
}

function namesIn(directory: string): Promise<string[]> {
  return readdir(directory).catch((cause: unknown) => {
    const problem = { ENOENT: "there is no such directory", ENOTDIR: "it is not a directory" }[errnoCode(cause)];
    throw problem === undefined ? cause : new CliError(`cannot read ${directory}: ${problem}`);
  });
}
