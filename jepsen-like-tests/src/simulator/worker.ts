/** This program is a worker of a sweep. It runs each seed that its parent sends, and answers with the outcome. */
import type { WorkloadName } from "../workloads/workloads.js";
import { outcomeOf } from "./sweep.js";

process.on("message", ({ seed, workload }: { seed: number; workload?: WorkloadName }) => {
  void outcomeOf(seed, workload).then((outcome) => process.send?.(outcome));
});
