/** Defines what the final phase needs from a runner, so that it works on real processes and in the simulator alike. */
import type { ObjectStore } from "@ordomq/broker";
import type { Client } from "@ordomq/client";
import type { Clock } from "@ordomq/runtime";
import type { Recorder } from "../history/events.js";
import type { RunProgress } from "../history/run-progress.js";
import type { Membership } from "../nemesis/membership.js";
import type { MetadataWorkload } from "../workloads/metadata-workload.js";
import type { RetentionPlan } from "../workloads/retention.js";
import type { RunningFeature } from "../workloads/start-feature.js";
import type { Traffic } from "../workloads/traffic.js";

export interface FinalPhaseContext {
  readonly memberships: readonly Membership[];
  readonly clock: Clock;
  readonly record: Recorder;
  readonly progress: RunProgress;
  readonly traffic: Traffic;
  readonly metadataWorkload: MetadataWorkload;
  readonly featureWorkload: RunningFeature | null;
  readonly retention: RetentionPlan | null;
  /** The runner's own way to the brokers' bucket, and the value of their `archiveBucket`. */
  readonly bucket: { readonly store: ObjectStore; readonly url: string } | null;
  /** How long a broker group may go without progress. */
  readonly progressTimeoutMs: number;
  /** How long the scrubber may need to find corruption, or null if it is switched off. */
  readonly scrubMs: number | null;
  connect(name: string): Promise<Client>;
  /** Restarts every node with retention off, so that each replica is read from the same first offset. */
  restartAll(): Promise<void>;
  /** Restarts the leader, so that `to` is very likely to take over. */
  transferLeadership(membership: Membership, leader: string, to: string): Promise<void>;
}

export function recordNoProgress({ record, progressTimeoutMs }: FinalPhaseContext, what: string): null {
  record({ type: "trouble", kind: "no progress", detail: `${what} within ${progressTimeoutMs / 1000} s` });
  return null;
}
