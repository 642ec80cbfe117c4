/** Checks a stopped node's store or a backup, with its archives, and changes nothing. */
import { readBackupState, type StoreLocation, type StoreReport, verifyStore, viewLog } from "@ordomq/commitlog";
import { isFinishedBackup, isUnfinishedCopy } from "./copy-ids.js";
import { archivesOfLog } from "./log-archives.js";
import { type ArchivesReport, checkArchives, isUploaded, mayBackupLackData } from "./stored-archives.js";

/** The findings of the archives are not among `findings`. In a backup, `validThrough` is no later than its end. */
export interface CheckedStore extends StoreReport {
  readonly archives: ArchivesReport;
}

const NO_ARCHIVES: ArchivesReport = { manifests: [], intactFiles: [], onlyInBucket: [], findings: [] };

export async function checkStore(location: StoreLocation): Promise<CheckedStore> {
  const report = await verifyStore(location);
  const { identity, findings } = report;
  if (isUnfinishedCopy(identity))
    findings.push({
      path: location.rootDirectory,
      problem: "is a backup or a restore that was cut short",
      local: false,
    });
  if (identity === null || isUnfinishedCopy(identity)) return { ...report, archives: NO_ARCHIVES };
  const backup = isFinishedBackup(identity) ? await readBackupState(location) : null;
  const validThrough = Math.min(report.validThrough, backup?.end.lastIndex ?? Infinity);
  if (backup !== null) {
    findings.push(...backup.findings);
    const end = Math.max(backup.end.lastIndex, backup.snapshot?.decidedAt ?? 0);
    if (validThrough < end && findings.every(({ local }) => local)) {
      const problem = `is valid only through entry ${validThrough}, but the backup ends at entry ${end}`;
      findings.push({ path: location.logDirectory, problem, local: false });
    }
    // An earlier state names archives that the backup has rightly dropped.
    if (validThrough < end || end === 0) return { ...report, validThrough, archives: NO_ARCHIVES };
  }
  const topics = await viewLog(location, identity, (log) => archivesOfLog(log, validThrough));
  const mayLackData = backup === null ? isUploaded : mayBackupLackData(backup.groupId, backup.end.withoutBucketData);
  return { ...report, validThrough, archives: await checkArchives(location, topics, mayLackData) };
}
