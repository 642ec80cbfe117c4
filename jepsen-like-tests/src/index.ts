import type * as runner from "./chaos/chaos.js";

export type { ChaosOptions } from "./chaos/chaos.js";
export { CHAOS_FAULTS, CHAOS_GROUPS, CHAOS_NODES, type ChaosFaultName } from "./chaos/fault-names.js";
export { namesOf, WORKLOAD_NAMES, workloadOf } from "./workloads/workloads.js";

/** Every `ordo` command loads this file for its help, and a broker should carry no more than that. */
export function loadChaos(): Promise<typeof runner> {
  return import("./chaos/chaos.js");
}
