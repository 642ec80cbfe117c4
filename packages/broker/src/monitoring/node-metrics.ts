/** Builds the metrics that every broker node reports about itself. */
import { counter, gauge, type Labels, type MetricFamily } from "@ordomq/metrics";
import type { MonitoredNode } from "./sources.js";

const ROLES = ["leader", "follower", "candidate", "learner"] as const;

export function nodeMetrics({ report, status, stats, disk, archives }: MonitoredNode, labels: Labels): MetricFamily[] {
  const one = (name: string, help: string, value: number | boolean): MetricFamily =>
    gauge(name, help, [[labels, value]]);
  return [
    one("ordomq_serving", "1 on the leader, once it serves clients", status.serving),
    one("ordomq_raft_term", "The node's term", status.term),
    gauge(
      "ordomq_raft_role",
      "1 for the role that the node has",
      ROLES.map((role) => [{ ...labels, role }, role === status.role]),
    ),
    counter("ordomq_raft_elections_total", "New terms in which the node has seen a leader", [
      [labels, stats.elections],
    ]),
    one("ordomq_raft_commit_index", "The last entry that the node knows to be committed", status.commitIndex),
    one("ordomq_raft_applied_index", "The last entry that the node has applied", report.appliedIndex),
    counter(
      "ordomq_repairs_total",
      "Repairs that the node has begun",
      Object.entries(stats.repairs).map(([part, count]) => [{ ...labels, part }, count]),
    ),
    one("ordomq_log_bytes", "The size of the node's log", report.logBytes),
    one("ordomq_disk_used_ratio", "Used share of the fuller of the store's disks", disk.usedPercent / 100),
    one("ordomq_disk_free_bytes", "The least free space on the store's disks", disk.freeBytes),
    one(
      "ordomq_archive_missing_files",
      "Files of archives that the node lacks or has found damaged",
      archives.missingFiles,
    ),
    one("ordomq_disk_full", "1 while the disk is over diskSpaceWarningLevelRatio", disk.full),
  ];
}
