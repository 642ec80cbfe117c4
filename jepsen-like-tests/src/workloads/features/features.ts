/**
 * Lists the feature workloads. Each tests one feature of the messaging model on topics of its own, beside the main
 * traffic of a run.
 */
import type { PullConsumerOptions, PushConsumerOptions } from "@ordomq/client";
import type { KeyWorkloadName } from "../../history/key-events.js";
import { BROKER_MS, STABLE_ADDRESS } from "../classic-settings.js";

export const TOPICS = ["exercise-a", "exercise-b"] as const;
export const QUEUES_PER_TOPIC = 2;
export const GROUP = "exercise";
export const RETRY_DELAY_MS = 100;
/** Longer than any fault lasts. */
export const LONG_TIMEOUT_MS = 600_000;

/** Describes one feature workload. */
export interface Feature {
  readonly description: string;
  /** Makes it a key workload, which has clients of its own. Of the fields below, it uses only `settings`. */
  readonly keys?: KeyWorkloadName;
  /** Makes it the workload `backlogs`, which has clients of its own too. */
  readonly backlogs?: true;
  /** Makes it the workload `remoting`, whose clients behave as RocketMQ's classic ones. */
  readonly remoting?: true;
  readonly sends?: "keyed" | "delayed" | "transactions" | "dedup" | "batches" | "repeats";
  /** The topics are strict, and the consumers set neither `orderly` nor `from`. They join once there are messages. */
  readonly defaults?: true;
  readonly push?: Partial<PushConsumerOptions> & { readonly batchSize?: number };
  readonly pull?: Partial<PullConsumerOptions>;
  /** The clients use no SDK. They send and receive through the forwarding API of the nodes. */
  readonly pop?: true;
  readonly filtered?: true;
  /** How many times every fifth message fails before it succeeds. With Infinity, every 25th message always fails. */
  readonly failures?: number;
  /** The admin operation that is repeated throughout the run. */
  readonly adminOp?: "redrive" | "dead-letter" | "reset" | "look-up" | "decide";
  /** Settings for every broker. */
  readonly settings?: Readonly<Record<string, string | number>>;
}

export const FEATURES = {
  concurrent: {
    description: "concurrent batch handlers that fail, on two topics",
    push: { batchSize: 4, prefetch: 16 },
    failures: 2,
  },
  "by-key": {
    description: "orderly by key, with keys that fail",
    sends: "keyed",
    push: { orderly: "key", prefetch: 8 },
    failures: 2,
  },
  defaults: {
    description: "consumers that set nothing on strict topics, and senders that retry failed sends with dedup keys",
    sends: "repeats",
    defaults: true,
    failures: 2,
  },
  "dead-letters": {
    description: "retries up to a limit, dead letters, and redriving",
    push: { maxRetries: 2 },
    failures: 3,
    adminOp: "redrive",
  },
  blocked: {
    description: "orderly queues that block until an administrator dead-letters a message",
    push: { orderly: true },
    failures: Infinity,
    adminOp: "dead-letter",
  },
  pull: {
    description: "pull consumers on followers that ack, nack, extend and let leases expire",
    pull: { readFrom: "follower" },
    failures: 2,
    settings: { slaveReadEnable: "true" },
  },
  broadcast: {
    description: "named instances that each get everything",
    push: { broadcast: true, orderly: true },
    failures: 1,
  },
  filters: { description: "a tag filter on one topic and SQL on another", push: { orderly: true }, filtered: true },
  resets: { description: "a consumer group that is reset by time while it runs", adminOp: "reset" },
  delayed: { description: "delayed messages, some cancelled as they come due", sends: "delayed" },
  transactions: {
    description: "transactions that are decided, left to a check, or both at once",
    sends: "transactions",
    settings: { transactionTimeOut: 400, transactionCheckInterval: 400, transactionCheckMax: 10_000 },
  },
  undecided: {
    description: "transactions that outlast their checks, until an administrator decides them",
    sends: "transactions",
    adminOp: "decide",
    settings: { transactionTimeOut: 200, transactionCheckInterval: 200, transactionCheckMax: 2 },
  },
  dedup: { description: "producers that crash and send everything again, with dedup keys", sends: "dedup" },
  batches: { description: "atomic batches to chosen queues, some of which repeat a dedup key", sends: "batches" },
  "look-ups": { description: "look-ups by id, key, offset and time", adminOp: "look-up" },
  pop: {
    description: "sends and POP receives through the forwarding API of random nodes, on strict topics",
    defaults: true,
    pop: true,
  },
  backlogs: {
    description: "topics that expire by age and size, while consumer groups are stopped or stuck and dead letters wait",
    backlogs: true,
  },
  remoting: {
    description: "clients that behave as RocketMQ's Java client, through a stable address",
    remoting: true,
    settings: {
      stableAddress: STABLE_ADDRESS,
      lockMaxLiveTime: BROKER_MS.lock,
      channelExpiredTimeout: BROKER_MS.member,
      messageDelayLevel: "1s",
      transactionTimeOut: 400,
      transactionCheckInterval: 400,
      transactionCheckMax: 10_000,
    },
  },
  resize: {
    description: "ordered consumers, replays and readers of a topic that is resized again and again",
    keys: "resize",
  },
  pipeline: {
    description: "two stages that emit, with consumers that fail and topics that are resized",
    keys: "pipeline",
  },
  conditional: {
    description: "writers that race with expectedPosition on a topic that is resized",
    keys: "conditional",
  },
} as const satisfies Record<string, Feature>;

export function orderingOf({ push, defaults }: Feature): "key" | "queue" | "none" {
  if (defaults || push?.orderly === "key") return "key";
  return push?.orderly ? "queue" : "none";
}

/** A history numbers the queues of a feature workload across its topics. */
export function queueNumberOf({ topic, queueId }: { readonly topic: string; readonly queueId: number }): number {
  return TOPICS.findIndex((each) => each === topic) * QUEUES_PER_TOPIC + queueId;
}

export function queueNumbered(queue: number): { topic: string; queueId: number } {
  return { topic: TOPICS[Math.floor(queue / QUEUES_PER_TOPIC)] ?? "", queueId: queue % QUEUES_PER_TOPIC };
}

/** A look-up key that neighbouring messages share, though they go to different queues. */
export function sharedKeyOf(value: number): string {
  return `near${Math.floor(value / 8)}`;
}

/** Whether the filters of the workload `filters` must pass this message. */
export function isWanted(value: number): boolean {
  return value % 3 !== 0;
}

export const FILTERED_TOPICS = [
  { topic: TOPICS[0], tags: "t1 || t2" },
  { topic: TOPICS[1], sql: "rest BETWEEN 1 AND 2 AND TAGS IS NOT NULL" },
];
