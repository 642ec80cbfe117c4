import type { CommitLog } from "@ordomq/commitlog";
import type { Peers } from "../peers/peers.js";
import type { DiskMonitor } from "../replica/disk-watch.js";
import type { Replica } from "../replica/replica.js";

/** The parts of a node that outlast its tenures, as far as a leader needs them. */
export interface NodeServices {
  readonly store: CommitLog;
  readonly replica: Replica;
  readonly peers: Peers;
  readonly disk: DiskMonitor;
}
