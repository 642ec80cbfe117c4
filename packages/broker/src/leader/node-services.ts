import type { CommitLog } from "@ordomq/commitlog";
import type { ArchiveReplica } from "../replication/archives/archive-replica.js";
import type { DiskMonitor } from "../replication/disk-monitor.js";
import type { Peers } from "../replication/peers/peers.js";
import type { Replica } from "../replication/replica.js";
import type { SlidingWindowLimit } from "../replication/sliding-window-limit.js";

/** The parts of a node that a leader uses, and that outlive each leadership. */
export interface NodeServices {
  readonly store: CommitLog;
  readonly replica: Replica;
  readonly peers: Peers;
  readonly disk: DiskMonitor;
  readonly archives: ArchiveReplica;
  /** Limits the transfers of leadership that are not urgent. */
  readonly transferLimit: SlidingWindowLimit;
}
