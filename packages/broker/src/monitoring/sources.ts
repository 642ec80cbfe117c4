/** Declares what the monitoring folder reads from a node, so that the folder does not depend on `Broker`. */
import type { ArchiveManifest, DiskUsage, MemberReport, NodeReport, NodeStatus } from "@ordomq/protocol";
import type { BacklogOnDisk } from "../leader/disk-guard.js";
import type { Leadership } from "../leader/leadership.js";
import type { NodeContext } from "../node-context.js";
import type { BrokerStats } from "../stats.js";
import type { MessageReader } from "../storage/message-reader.js";

/** What every node reports about itself. */
export interface MonitoredNode {
  readonly halted: boolean;
  readonly stopping: boolean;
  readonly cutOff: boolean;
  readonly notReadyReason: string | null;
  readonly status: NodeStatus;
  readonly report: NodeReport;
  readonly disk: DiskUsage;
  readonly stats: BrokerStats;
  readonly archives: { readonly missingFiles: number };
  /** Null unless the node is serving as leader. */
  readonly monitoredLeader: MonitoredLeader | null;
}

/** What one consumer group has yet to finish with in one topic. Its unsettled dead letters count as a topic. */
export interface BacklogSize extends BacklogOnDisk {
  readonly bytes: number;
  /** The topic's age or size limit would have expired some of it by now. */
  readonly isPastRetention: boolean;
}

/** What a serving leader reports about its broker group. */
export interface MonitoredLeader {
  readonly context: NodeContext;
  readonly leadership: Pick<Leadership, "state" | "ended" | "wallMs">;
  readonly reader: Pick<MessageReader, "state" | "queue" | "startOf" | "endOf" | "batchAt">;
  /** True on a SYNC_MASTER that can reach no slave. */
  readonly lacksSlave: boolean;
  readonly commitIndex: number;
  readonly disk: DiskUsage;
  readonly backlogSizes: {
    readonly measured: readonly BacklogSize[];
    readonly unmeasured: number;
    refresh(): Promise<void>;
  };
  /** Null without a bucket. */
  readonly uploader: {
    readonly waiting: readonly { readonly archive: ArchiveManifest }[];
    readonly lostObjects: number;
  } | null;
  members(): readonly MemberReport[];
  /** Returns the topic of each connected consumer of the consumer group. */
  consumerTopics(group: string): readonly string[];
  /**
   * Yields the half messages that no transaction check will decide, because their checks are used up or no producer can
   * answer. It scans at most about `maxTimers` timers for each of the two reasons.
   */
  undecidedTransactions(maxTimers: number): AsyncIterable<{ readonly dueAtMs: number }>;
}
