/** Records decisions on scheduled messages, for the producers and the admin operations of a feature workload. */
import { OrdoError } from "@ordomq/client";
import type { WorkloadEnv } from "./workload-env.js";

/** Records a commit, a rollback or a cancellation, and whether it came first and so took effect. */
export async function recordDecision(
  { record }: WorkloadEnv,
  value: number,
  release: boolean,
  deciding: Promise<unknown>,
): Promise<void> {
  record({ type: "decide", value, release });
  record({ type: "decided", value, release, won: await deciding.then(() => true, wonDespite) });
}

function wonDespite(error: unknown): boolean {
  if (error instanceof OrdoError && error.code === "ALREADY_DECIDED") return false;
  throw error;
}
