import type { CommitLog } from "@ordomq/commitlog";
import type { DiskMonitor } from "../replication/disk-monitor.js";
import type { Peers } from "../replication/peers/peers.js";
import type { Replica } from "../replication/replica.js";

/** The parts of a node that outlast its tenures, as far as a leader needs them. */
export interface NodeServices {
  readonly store: CommitLog;
  readonly replica: Replica;
  readonly peers: Peers;
  readonly disk: DiskMonitor;
}
