/**
 * Names the faults of `ordo chaos`. The names are kept apart from the code of the faults, so that the command line can
 * list them without loading the runner.
 */
import { namesOf } from "../workloads/workloads.js";

/** The description of each fault, for `ordo chaos --help`. */
export const CHAOS_FAULTS = {
  kill: "kill -9 of a node",
  "kill-each": "kill -9 of each node in turn; not included in all",
  "kill-all": "kill -9 of every node at once",
  term: "SIGTERM to a node",
  pause: "SIGSTOP to a node",
  isolate: "the leader is partitioned from its peers",
  halves: "a minority is partitioned from the majority",
  bridge: "two sides are partitioned, and one node reaches both",
  ring: "each node hears from a different majority",
  "one-way": "a node's links to some peers work in one direction only",
  latency: "a node's links are delayed by 20 to 500 ms",
  "lost-acks": "the leader's answers to clients are blocked, and then their connections are reset",
  namesrv: "kill -9 of one name server, or both",
  "kill-consumer": "kill -9 of a consumer",
  "pause-consumer": "SIGSTOP to a consumer, often for longer than its session timeout",
  damage: "a file of a store has a bit flipped or a block zeroed, or is truncated or deleted",
  wipe: "a node restarts with an empty store",
  behind: "a node stays down until it needs a snapshot; with this fault, acknowledged messages expire after 3 s",
  "damage-archive": "like damage, to a file of an archive; needs --archive",
  "bucket-down": "the bucket refuses connections, or does not answer; needs --bucket",
  "bucket-slow": "the bucket's answers are delayed by 50 to 3,000 ms; needs --bucket",
  "bucket-corrupt": "bytes change on their way to or from the bucket; needs --bucket",
  "add-node": "a new node joins the broker group",
  "remove-node": "a node is removed, if three voters remain",
  "replace-node": "a new node joins, and then an old one is removed",
  transfer: "leadership is transferred",
} as const;

export type ChaosFaultName = keyof typeof CHAOS_FAULTS;

/** Leaves out `kill-each`, which adds nothing to `kill` when it is mixed with other faults. */
export const ALL_FAULTS: readonly ChaosFaultName[] = namesOf(CHAOS_FAULTS).filter((name) => name !== "kill-each");

/**
 * The faults that RocketMQ's Node client can survive. It never refreshes its first route, keeps using a node that has
 * gone silent, and is not told of expired messages.
 */
export const ROCKETMQ_FAULTS: readonly ChaosFaultName[] = [
  "kill",
  "kill-each",
  "kill-all",
  "term",
  "namesrv",
  "kill-consumer",
  "wipe",
  "transfer",
];

export const BUCKET_FAULTS: readonly ChaosFaultName[] = ["bucket-down", "bucket-slow", "bucket-corrupt"];

export const CHAOS_NODES = { min: 3, max: 7 } as const;
export const CHAOS_GROUPS = { min: 1, max: 2 } as const;
