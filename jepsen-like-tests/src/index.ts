/** Exports what the command `ordo chaos` needs. */
import type * as runner from "./chaos/chaos.js";

export type { ChaosOptions } from "./chaos/chaos.js";
export { ALL_FAULTS, CHAOS_FAULTS, CHAOS_GROUPS, CHAOS_NODES, type ChaosFaultName } from "./chaos/fault-names.js";
export { CHAOS_WORKLOAD_NAMES, namesOf, workloadOf } from "./workloads/workloads.js";

/**
 * Loads the runner on demand. Every `ordo` command imports this file for the help text, and a broker should not have to
 * load the runner too.
 */
export function loadChaos(): Promise<typeof runner> {
  return import("./chaos/chaos.js");
}
