/** Lists the workloads that the flag `--workload` of both runners chooses from. */
import { type Feature, FEATURES } from "./features/features.js";

export const TOPIC = "chaos";
export const GROUP = "chaos";

export interface Workload {
  readonly description: string;
  readonly order: "strict" | "normal";
  readonly queues: number;
  /** The number of order keys, which all producers share. With none, messages spread over the queues. */
  readonly keys: number;
  readonly bodyBytes: readonly [min: number, max: number];
  /** The default number of sends per second in `ordo chaos`. */
  readonly rate: number;
  /** Whether it can run on two broker groups, and does so by default. */
  readonly twoGroups: "unsupported" | "optional" | "preferred";
  readonly feature?: Feature;
}

const TRAFFIC = {
  ordered: {
    description: "small un-awaited sends on 12 keys of a strict topic",
    order: "strict",
    queues: 4,
    keys: 12,
    bodyBytes: [40, 400],
    rate: 200,
    twoGroups: "optional",
  },
  large: {
    description: "bodies of up to 64 KiB on 3 keys of one strict queue",
    order: "strict",
    queues: 1,
    keys: 3,
    bodyBytes: [200, 65_536],
    rate: 40,
    twoGroups: "optional",
  },
  unordered: {
    description: "sends without a key, spread over a normal topic",
    order: "normal",
    queues: 3,
    keys: 0,
    bodyBytes: [40, 400],
    rate: 200,
    twoGroups: "optional",
  },
} as const satisfies Record<string, Workload>;

/** This workload needs real sockets, so the simulator does not have it. */
export const ROCKETMQ: Workload = {
  ...TRAFFIC.ordered,
  description: "FIFO sends and orderly push consumers of rocketmq-client-nodejs, which must be installed",
  // Its consumers wait for the commit of each ack before the next message of a message group.
  rate: 80,
  twoGroups: "unsupported",
};

export type WorkloadName = keyof typeof TRAFFIC | keyof typeof FEATURES;

export const WORKLOAD_NAMES: readonly WorkloadName[] = [...namesOf(TRAFFIC), ...namesOf(FEATURES)];

export type ChaosWorkloadName = WorkloadName | "rocketmq";

/** `pop` calls the nodes in process, so only the simulator has it. Real nodes get those calls from `rocketmq`. */
export const CHAOS_WORKLOAD_NAMES: readonly ChaosWorkloadName[] = [
  ...WORKLOAD_NAMES.filter((name) => name !== "pop"),
  "rocketmq",
];

/** A feature workload runs beside some ordered traffic, which shows whether the faults have an effect. */
export function workloadOf(name: ChaosWorkloadName): Workload {
  if (name === "rocketmq") return ROCKETMQ;
  if (name === "ordered" || name === "large" || name === "unordered") return TRAFFIC[name];
  const feature: Feature = FEATURES[name];
  const twoGroups = feature.keys === undefined ? "unsupported" : "preferred";
  return { ...TRAFFIC.ordered, description: feature.description, rate: 50, twoGroups, feature };
}

export function namesOf<Name extends string>(table: Readonly<Record<Name, unknown>>): Name[] {
  return Object.keys(table).filter((name): name is Name => name in table);
}
