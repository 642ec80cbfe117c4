/** Defines a schedule, which determines a whole simulated run. fast-check generates and shrinks schedules. */
import * as fc from "fast-check";
import { z } from "zod";
import { FEATURES } from "../workloads/features/features.js";
import { RETENTION_MODES, type RetentionPlan } from "../workloads/retention.js";
import { namesOf, WORKLOAD_NAMES, type WorkloadName, workloadOf } from "../workloads/workloads.js";
import { ARCHIVE_FAULTS, BUCKET_FAULTS } from "./archive-faults.js";
import { BROKER_GROUP_FAULTS } from "./broker-group-faults.js";
import { DISK_FAULTS } from "./disk-faults.js";
import { MEMBER_FAULTS } from "./member-faults.js";
import { NETWORK_FAULTS } from "./network-faults.js";
import { PROCESS_FAULTS } from "./process-faults.js";
import { TRIGGER_POINTS } from "./simulated-broker-group.js";

const GENERAL_FAULTS = {
  ...PROCESS_FAULTS,
  ...NETWORK_FAULTS,
  ...DISK_FAULTS,
  ...MEMBER_FAULTS,
  ...BROKER_GROUP_FAULTS,
};

export const FAULTS = { ...GENERAL_FAULTS, ...ARCHIVE_FAULTS, ...BUCKET_FAULTS };
export const BUCKET_URL = "s3://simulated/archives";

const FAULT_NAMES = namesOf(FAULTS);
const TARGETS = ["leader", "any", ...TRIGGER_POINTS] as const;
/** The faults that a majority must be able to work around for as long as they last. */
const PERMANENT_FAULTS = [
  "crash",
  "pause",
  "isolate",
  "one-way",
  "bridge",
  "halves",
  "hung-fsync",
  "failed-fsync",
  "full-disk",
  "wipe",
] as const;

/** The share of a workload's seeds that run two broker groups. */
const TWO_GROUPS_PERCENT = { unsupported: 0, optional: 15, preferred: 80 } as const;

/** A run that keeps everything must archive soon, or its faults would be over before it has an archive. */
const MAX_ARCHIVING_KEEP_MS = 1000;
const MAX_STEPS = 24;

const ms = z.int().min(0).max(60_000);

const stepSchema = z.union([
  z.strictObject({ afterMs: ms, send: z.int().min(1).max(10_000) }),
  /**
   * The fault hits the broker group `group`. If `aim` is a trigger point, the fault waits for it and hits the node that
   * reached it. `lot` seeds the fault.
   */
  z.strictObject({
    afterMs: ms,
    fault: z.enum(FAULT_NAMES),
    group: z.literal([0, 1]).default(0),
    aim: z.enum(TARGETS),
    forMs: ms,
    lot: z.int(),
  }),
]);

export const scheduleSchema = z.strictObject({
  version: z.literal(1),
  /** Seeds every delay, torn sector and id. */
  chance: z.int(),
  /** The number of broker groups. A workload that runs on only one ignores it. */
  groups: z.literal([1, 2]).default(1),
  /** The number of nodes in each broker group. */
  nodes: z.union([z.literal(3), z.literal(5)]),
  workload: z.literal(WORKLOAD_NAMES),
  fsyncMs: ms,
  deadlineMs: ms.min(1),
  /** The brokers' retention time, after which a segment leaves the log. With null, the next two have no effect. */
  keepMs: ms.nullable().default(null),
  /** A feature workload always has `forever`, since it is checked against every message that it stored. */
  retention: z.enum(RETENTION_MODES).default("held"),
  /** Whether the archives go to a bucket. */
  bucket: z.boolean().default(false),
  steps: z.array(stepSchema).max(1000),
  /**
   * The fault that lasts throughout the liveness phase. It hits the leader if a healthy majority remains without it.
   */
  parting: z.enum(PERMANENT_FAULTS).nullable(),
});

export type Schedule = z.infer<typeof scheduleSchema>;
export type Step = z.infer<typeof stepSchema>;
export type FaultStep = Extract<Step, { fault: string }>;

const afterMs = fc.oneof(fc.nat(30), fc.nat(900));
const faultSeed = fc.noShrink(fc.nat(9999));

const step: fc.Arbitrary<Step> = fc.oneof(
  { weight: 1, arbitrary: fc.record({ afterMs, send: fc.integer({ min: 1, max: 60 }) }) },
  {
    weight: 6,
    arbitrary: fc.record({
      afterMs,
      fault: fc.constantFrom(
        ...namesOf(GENERAL_FAULTS),
        ...namesOf(MEMBER_FAULTS),
        "lost-tail",
        "lost-tail",
        "split-groups",
        "slow-calls",
        "slow-calls",
      ),
      group: fc.constantFrom(0, 1),
      aim: fc.constantFrom("leader", "any", ...TARGETS.filter((target) => target !== "copied")),
      forMs: fc.oneof(fc.nat(100), fc.nat(2000), fc.nat(5000)),
      lot: faultSeed,
    }),
  },
);

/** A step for runs with archives. It goes before the step with the number `before`, or else last. */
const archiveStep = fc.record({
  before: fc.nat(MAX_STEPS),
  afterMs,
  fault: fc.oneof(
    fc.constantFrom("archive-damage", "archive-damage", "archive-damage", "lost-archiver", "lost-archiver"),
    fc.constantFrom(...namesOf(BUCKET_FAULTS), "bucket-wrong-reads", "bucket-wrong-puts"),
    fc.constantFrom("archive-damage", "crash", "blackout", "wipe", "leader-churn", "isolate", "pause"),
  ),
  group: fc.constantFrom(0, 1),
  aim: fc.constantFrom("leader", "leader", "any", "copied", "copied"),
  forMs: fc.oneof(fc.nat(2000), fc.nat(5000)),
  lot: faultSeed,
});

const choices = fc.record({
  version: fc.constant(1),
  chance: fc.noShrink(fc.nat()),
  groupsPercentile: fc.nat(99),
  nodes: fc.constantFrom(3, 3, 5),
  workload: fc.oneof(
    fc.constantFrom("ordered", "ordered", "ordered", "ordered", "unordered", "large"),
    fc.constantFrom(...namesOf(FEATURES), "backlogs"),
  ),
  fsyncMs: fc.constantFrom(0, 1, 5, 30),
  deadlineMs: fc.constantFrom(30_000, 1500, 400),
  steps: fc.array(step, { maxLength: MAX_STEPS, size: "max" }),
  parting: fc.option(fc.constantFrom(...PERMANENT_FAULTS), { freq: 1000 }),
  keepMs: fc.constantFrom(null, 300, 1000, 2500),
  retention: fc.constantFrom("waived", "waived", "held", "forever", "forever"),
  bucket: fc.boolean(),
  archiveSteps: fc.array(archiveStep, { maxLength: 8, size: "max" }),
});

type Retention = Pick<Schedule, "keepMs" | "retention" | "bucket">;

/** Fits what a seed has chosen to its workload. */
function retentionFor(workload: WorkloadName, { keepMs, retention, bucket }: Retention): Retention {
  const { feature } = workloadOf(workload);
  if (feature?.backlogs !== true && (keepMs === null || (feature !== undefined && retention === "waived")))
    return { keepMs: null, retention: "held", bucket: false };
  if (feature === undefined && retention !== "forever")
    return { keepMs, retention, bucket: bucket && retention === "held" };
  return { keepMs: Math.min(keepMs ?? Infinity, MAX_ARCHIVING_KEEP_MS), retention: "forever", bucket };
}

export function retentionPlanOf({ workload, keepMs, retention, bucket }: Schedule): RetentionPlan | null {
  if (keepMs === null) return null;
  const mode = workloadOf(workload).feature === undefined ? retention : "forever";
  return { keepMs, mode, bucket: bucket ? { archiveBucket: BUCKET_URL } : null };
}

/** Replaces some of what a seed chooses. */
export interface Chosen {
  readonly workload?: WorkloadName | undefined;
  /** Every run keeps its history in archives. */
  readonly archive?: boolean | undefined;
}

export function schedulesOf(chosen: Chosen = {}): fc.Arbitrary<Schedule> {
  return choices.map(({ groupsPercentile, archiveSteps, ...schedule }) => {
    const workload = chosen.workload ?? schedule.workload;
    const twoGroups = groupsPercentile >= 100 - TWO_GROUPS_PERCENT[workloadOf(workload).twoGroups];
    const retention = retentionFor(
      workload,
      chosen.archive ? { ...schedule, keepMs: schedule.keepMs ?? 300, retention: "forever" } : schedule,
    );
    const steps = [...schedule.steps];
    const archives = retention.keepMs !== null && retention.retention !== "waived";
    for (const { before, ...added } of archives ? archiveSteps : [])
      if (retention.bucket || !(added.fault in BUCKET_FAULTS)) steps.splice(before, 0, added);
    // Ten nodes would cost much time, and show nothing that one broker group of five does not.
    return { ...schedule, ...retention, workload, steps, ...(twoGroups ? { groups: 2, nodes: 3 } : { groups: 1 }) };
  });
}

/** Without `unbiased`, fast-check would favour small values in a first run, and every seed here is a first run. */
export function parametersOf(seed: number): { seed: number; numRuns: number; unbiased: boolean } {
  return { seed, numRuns: 1, unbiased: true };
}

export function scheduleOf(seed: number, chosen?: Chosen): Schedule {
  const [schedule] = fc.sample(schedulesOf(chosen), parametersOf(seed));
  if (schedule === undefined) throw new Error(`seed ${seed} gave no schedule`);
  return schedule;
}
