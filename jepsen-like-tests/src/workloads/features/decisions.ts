/** Records decisions on scheduled messages, for the producers and the admin operations of a feature workload. */
import { OrdoError } from "@ordomq/client";
import type { WorkloadEnv } from "./workload-env.js";

/** Records a commit, a rollback or a cancellation, and whether it came first and so took effect. */
export async function recordDecision(
  { record, topicRetention }: WorkloadEnv,
  value: number,
  release: boolean,
  deciding: Promise<unknown>,
): Promise<void> {
  record({ type: "decide", value, release });
  const wonDespite = (error: unknown): boolean => {
    const code = error instanceof OrdoError ? error.code : null;
    if (code === "ALREADY_DECIDED") return false;
    // A discarded message is forgotten once its entry has left the log. The checkers then demand that it is in no queue.
    if (code === "MESSAGE_NOT_FOUND" && topicRetention.retentionMs === "forever") return !release;
    throw error;
  };
  record({ type: "decided", value, release, won: await deciding.then(() => true, wonDespite) });
}
