import type { WorkloadName } from "../src/workloads/workloads.js";

/** A fault to plant in the product's source: the text `right` is replaced with `wrong`. */
export interface Bug {
  readonly name: string;
  /** From the repository's packages folder. */
  readonly file: string;
  /** Must stand in the file exactly once. */
  readonly right: string;
  readonly wrong: string;
  /** The workload that can show it, if it needs a particular one. */
  readonly workload?: WorkloadName;
  /** Only a run that keeps its history in archives can show it. */
  readonly archive?: true;
}
