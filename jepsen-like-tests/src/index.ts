import type * as runner from "./chaos/chaos.js";

export type { ChaosOptions } from "./chaos/chaos.js";
export { ALL_FAULTS, CHAOS_FAULTS, CHAOS_GROUPS, CHAOS_NODES, type ChaosFaultName } from "./chaos/fault-names.js";
export { CHAOS_WORKLOAD_NAMES, namesOf, workloadOf } from "./workloads/workloads.js";

/** Every `ordo` command loads this file for its help, and a broker should carry no more than that. */
export function loadChaos(): Promise<typeof runner> {
  return import("./chaos/chaos.js");
}
