/** Sums up the members' disks, as far as retention goes by them. */
import type { DiskUsage } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { MemberReports } from "../leader/member-reports.js";

export interface DiskPressure {
  /** It is an hour of `deleteWhen`, or the disks are too full to wait for one. */
  readonly isDeletingTime: boolean;
  readonly isUrgent: boolean;
  readonly isForced: boolean;
  /** How much retention may write before it has freed anything. */
  readonly spareBytes: number;
}

export function diskPressureOf({ context, leadership }: LeaderContext, members: MemberReports): DiskPressure {
  const { hours, urgentPercent, forcedPercent } = context.config.retention;
  const disks = members().flatMap(({ reachable, disk }) => (reachable && disk) || []);
  const usedPercent = Math.max(0, ...disks.map((disk) => disk.usedPercent));
  const isForced = usedPercent >= forcedPercent;
  const isUrgent = isForced || usedPercent >= urgentPercent;
  const isDeletingTime = isUrgent || hours.includes(new Date(leadership.wallMs).getHours());
  return { isDeletingTime, isUrgent, isForced, spareBytes: spareBytesOf(disks) };
}

/**
 * Half the free space of the fullest disk. The leader stops replicating to nodes whose disks are nearly full, so those
 * are ignored, unless every disk is nearly full.
 */
function spareBytesOf(disks: readonly DiskUsage[]): number {
  const replicated = disks.every(({ critical }) => critical) ? disks : disks.filter(({ critical }) => !critical);
  return Math.min(...replicated.map(({ freeBytes }) => freeBytes)) / 2;
}
