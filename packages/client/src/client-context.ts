import type { Cluster } from "@ordomq/routing";
import type { TimeSlicer } from "./time-slicer.js";

/** What the producers and consumers of one client share: its routing state, and its share of the event loop. */
export interface ClientContext extends Cluster {
  readonly timeSlicer: TimeSlicer;
}
