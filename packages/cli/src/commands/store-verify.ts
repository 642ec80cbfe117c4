import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { isUnfinishedCopy } from "@ordomq/broker";
import { lockDirectory, nodeDisk, type StoreReport, verifyStore } from "@ordomq/commitlog";
import { CliError, errnoCode, pluralize, printLine } from "@ordomq/terminal";

export interface VerifyOptions {
  readonly commitlog?: string;
  readonly json?: boolean;
}

export async function verify(directory: string, { commitlog, json }: VerifyOptions): Promise<void> {
  const rootDirectory = resolve(directory);
  const logDirectory = resolve(commitlog ?? join(directory, "commitlog"));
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
  if (json) process.stdout.write(`${JSON.stringify(report, null, 2)}\n`);
  else describe(report);
  if (report.findings.length > 0) process.exitCode = 1;
}

function namesIn(directory: string): Promise<string[]> {
  return readdir(directory).catch((cause: unknown) => {
    const problem = { ENOENT: "there is no such directory", ENOTDIR: "it is not a directory" }[errnoCode(cause)];
    throw problem === undefined ? cause : new CliError(`cannot read ${directory}: ${problem}`);
  });
}

function describe({ identity, hardState, validThrough, findings }: StoreReport): void {
  if (identity !== null) printLine(`Store    node ${identity.nodeId} of group ${identity.groupName}`);
  if (hardState !== null) printLine(`Term     ${hardState.term}`);
  printLine(`Log      ${pluralize(validThrough, "sound entry", "sound entries")}`);
  for (const { path, problem } of findings) printLine(`Damaged  ${path} ${problem}`);
  if (isUnfinishedCopy(identity)) {
    printLine("It holds only a beginning of the log. Delete it, and make the copy again.");
  } else if (findings.some(({ local }) => !local)) {
    const unreplicated = identity?.clusterIdentity?.initialMembers.length === 1;
    printLine(
      unreplicated ? "No replica can refill it; restore it from a copy." : "Start the node, and the leader refills it.",
    );
    // A start checks only the entries that a segment's map does not cover.
    const maps = findings.flatMap(({ path }) => (path.endsWith(".log") ? path.replace(/log$/, "map") : []));
    for (const map of maps.filter((path) => !unreplicated && existsSync(path))) {
      printLine(`Delete ${map} first, or that may wait until a read or the scrub meets the damage.`);
    }
  } else if (findings.length > 0) {
    printLine("Start the node, and it mends this from its own files.");
  } else if (hardState?.recovering === true || hardState?.repairTarget) {
    printLine("OK: nothing is damaged. The node was being refilled, and goes on with that when it starts.");
  } else {
    printLine("OK: nothing is damaged.");
  }
}
