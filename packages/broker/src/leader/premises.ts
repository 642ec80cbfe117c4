import type { CommitLog } from "@ordomq/commitlog";
import type { Peers } from "../peers/peers.js";
import type { DiskWatch } from "../replica/disk-watch.js";
import type { Replica } from "../replica/replica.js";

/** The parts of a node that outlast its tenures, as far as a leader needs them. */
export interface Premises {
  readonly store: CommitLog;
  readonly replica: Replica;
  readonly peers: Peers;
  readonly disk: DiskWatch;
}
