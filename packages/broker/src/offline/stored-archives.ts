/** Finds out which archives a stopped store needs, and checks its files against their manifests. */
import type { Finding, LogView, StoreLocation } from "@ordomq/commitlog";
import type { ArchiveManifest } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { decodeEntry } from "../state/entry-data.js";
import { StateMachine } from "../state/state-machine.js";
import {
  type ArchiveFile,
  ArchiveUnavailable,
  filesOf,
  indexFileOf,
  verifyFile,
} from "../storage/archive/archive-files.js";
import { ArchiveFolder } from "../storage/archive/archive-folder.js";

export interface ArchiveFinding extends Finding {
  readonly isInBucket: boolean;
}

export interface ArchivesReport {
  /** The archives that the state names. */
  readonly manifests: readonly ArchiveManifest[];
  readonly intactFiles: readonly ArchiveFile[];
  /** The archives whose data files are only in a bucket. */
  readonly onlyInBucket: readonly ArchiveManifest[];
  readonly findings: readonly ArchiveFinding[];
}

/** Replays the log through `lastIndex`, and returns the archives that the state names then. */
export async function archivesAt(log: LogView, lastIndex: LogIndex): Promise<ArchiveManifest[]> {
  const found = await log.loadCheckpoint();
  const start = found !== null && found.point.index <= lastIndex ? { ...found.point, ...found } : log.snapshot;
  const state = new StateMachine(log.identity.groupName, start?.state ?? null);
  for await (const entries of log.pages((start?.index ?? 0) + 1, lastIndex))
    for (const { index, kind, data } of entries)
      if (kind === "command") state.apply(index, decodeEntry(data), () => {});
  return state.topics.all().flatMap(({ archives }) => archives);
}

/** The files that a store must have of an archive. Only a self-contained backup needs what is in a bucket. */
export function neededFilesOf(archive: ArchiveManifest, isSelfContained: boolean): ArchiveFile[] {
  return isSelfContained || archive.uploadedTo === "" ? filesOf(archive) : [indexFileOf(archive)];
}

/** Returns what is wrong with the file, or null. */
export async function problemOf(folder: ArchiveFolder, file: ArchiveFile): Promise<string | null> {
  if (!folder.names.has(file.name)) return "is missing";
  try {
    await verifyFile(file, (position, length) => folder.read(file.name, position, length));
    return null;
  } catch (error) {
    if (!(error instanceof ArchiveUnavailable)) throw error;
    return error.message.replace(`${file.name} `, "");
  }
}

export async function checkArchives(
  { disk, logDirectory }: StoreLocation,
  manifests: readonly ArchiveManifest[],
  isSelfContained: boolean,
): Promise<ArchivesReport> {
  const folder = await ArchiveFolder.open(disk, logDirectory);
  const intactFiles: ArchiveFile[] = [];
  const onlyInBucket: ArchiveManifest[] = [];
  const findings: ArchiveFinding[] = [];
  for (const archive of manifests) {
    const needed = neededFilesOf(archive, isSelfContained).map(({ name }) => name);
    for (const file of filesOf(archive)) {
      const problem = await problemOf(folder, file);
      const isInBucket = archive.uploadedTo !== "";
      if (problem === null) intactFiles.push(file);
      else if (!folder.names.has(file.name) && !needed.includes(file.name)) onlyInBucket.push(archive);
      else findings.push({ path: folder.pathOf(file.name), problem, local: false, isInBucket });
    }
  }
  return { manifests, intactFiles, onlyInBucket, findings };
}
