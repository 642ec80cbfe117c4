/** Checks the archives' files in a stopped store against their manifests. */
import type { Finding, StoreLocation } from "@ordomq/commitlog";
import type { ArchiveManifest } from "@ordomq/protocol";
import {
  type ArchiveFile,
  ArchiveUnavailable,
  filesOf,
  indexFileOf,
  verifyFile,
} from "../storage/archive/archive-files.js";
import { ArchiveFolder } from "../storage/archive/archive-folder.js";
import type { TopicArchives } from "./log-archives.js";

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

/** Whether a store may leave an archive's data file to the bucket. */
export type MayLackData = (archive: ArchiveManifest) => boolean;

export const isUploaded: MayLackData = ({ uploadedTo }) => uploadedTo !== "";

/**
 * A backup relies only on the broker group's own folders, whose names begin with its id. A restored broker group inherits
 * uploads to an older one, whose objects may be gone.
 */
export function mayBackupLackData(groupId: string, withoutBucketData: boolean): MayLackData {
  return ({ uploadedTo }) => withoutBucketData && uploadedTo.split("/").at(-2)?.split(".")[0] === groupId;
}

export function neededFilesOf(archive: ArchiveManifest, mayLackData: MayLackData): ArchiveFile[] {
  return mayLackData(archive) ? [indexFileOf(archive)] : filesOf(archive);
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
  topics: readonly TopicArchives[],
  mayLackData: MayLackData,
): Promise<ArchivesReport> {
  const manifests = topics.flatMap(({ archives }) => archives);
  const folder = await ArchiveFolder.open(disk, logDirectory);
  const intactFiles: ArchiveFile[] = [];
  const onlyInBucket: ArchiveManifest[] = [];
  const findings: ArchiveFinding[] = [];
  for (const archive of manifests) {
    const needed = neededFilesOf(archive, mayLackData).map(({ name }) => name);
    for (const file of filesOf(archive)) {
      const problem = await problemOf(folder, file);
      const isInBucket = isUploaded(archive);
      if (problem === null) intactFiles.push(file);
      else if (!folder.names.has(file.name) && !needed.includes(file.name)) onlyInBucket.push(archive);
      else findings.push({ path: folder.pathOf(file.name), problem, local: false, isInBucket });
    }
  }
  return { manifests, intactFiles, onlyInBucket, findings };
}
