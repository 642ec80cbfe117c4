import type { ArchiveBytes } from "./generated/ordomq/v1/archive.js";
import type { LogPage, ReadArchiveRequest, ReadLogRequest } from "./generated/ordomq/v1/operator.js";

/** What a backup reads from a running broker group. Each call goes to whichever node leads at that time. */
export interface BackupSource {
  readonly brokerName: string;
  readLog(request: Omit<ReadLogRequest, "header">): Promise<LogPage>;
  readArchive(request: Omit<ReadArchiveRequest, "header">): Promise<ArchiveBytes>;
}
