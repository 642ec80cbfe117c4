/** Starts the feature workload of a run, for both runners. */
import type { KeyWorkloadName } from "../history/key-events.js";
import { BacklogWorkload } from "./backlogs/backlog-workload.js";
import { FeatureWorkload } from "./features/feature-workload.js";
import type { WorkloadEnv } from "./features/workload-env.js";
import { conditionalProgram } from "./keys/conditional.js";
import { type KeyProgram, KeyWorkload } from "./keys/key-workload.js";
import { pipelineProgram } from "./keys/pipeline.js";
import { resizeProgram } from "./keys/resize.js";
import type { RemotingNetwork } from "./remoting/forwarder.js";
import { RemotingWorkload } from "./remoting/remoting-workload.js";

export type RunningFeature = Pick<FeatureWorkload, "stop" | "audit" | "close">;

const KEY_PROGRAMS: Readonly<Record<KeyWorkloadName, KeyProgram>> = {
  resize: resizeProgram,
  pipeline: pipelineProgram,
  conditional: conditionalProgram,
};

/** Creates the workload's topics and starts its clients. Call it before the first fault. */
export function startFeature(env: WorkloadEnv, network: RemotingNetwork): Promise<RunningFeature> {
  const { keys, backlogs, remoting } = env.feature;
  if (remoting) return RemotingWorkload.start(env, network);
  if (backlogs) return BacklogWorkload.start(env);
  return keys === undefined ? FeatureWorkload.start(env) : KeyWorkload.start(env, keys, KEY_PROGRAMS[keys]);
}
