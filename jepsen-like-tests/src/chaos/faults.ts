/** Implements each fault of `ordo chaos` on real processes, proxies and files. */
import { rm } from "node:fs/promises";
import { CLIENTS } from "@ordomq/local-cluster";
import type { Membership } from "../nemesis/membership.js";
import { between, partitionAround, type PARTITIONS } from "../nemesis/partitions.js";
import { StoredArchives } from "../nemesis/stored-archives.js";
import { logUniform, oneOf, type Random } from "../util/random.js";
import { BUCKET, type ChaosCluster } from "./chaos-cluster.js";
import type { ChaosFaultName } from "./fault-names.js";
import { corruptAnyFile, corruptFileAt } from "./file-corruption.js";
import type { SupervisedProcess, Undo } from "./supervised-process.js";

/** When a segment leaves the log, in a run with archives or with the fault `behind`. */
export const KEEP_MS = 3000;
/** The time that a segment needs to fill up and be deleted by the leader. */
const DELETION_MS = 3000;

export interface FaultContext {
  readonly cluster: ChaosCluster;
  /** The membership of the target's broker group. */
  readonly membership: Membership;
  readonly random: Random;
  /** The node to inject the fault into. It is usually the leader. */
  readonly target: SupervisedProcess;
  readonly leader: string;
  /** Increases by one each time that this kind of fault is injected into this broker group. */
  readonly turn: number;
  readonly consumerTimeoutMs: number;
}

export interface ActiveFault {
  readonly detail: string;
  readonly undo: readonly Undo[];
  /** How long the fault must last to have an effect, if that is longer than usual. */
  readonly durationMs?: number;
}

/** Injects a fault. Returns null if the fault is not possible at the moment. */
type Fault = (context: FaultContext) => ActiveFault | null | Promise<ActiveFault | null>;

async function takeDown(processes: readonly SupervisedProcess[], signal: "SIGTERM" | "SIGKILL"): Promise<ActiveFault> {
  const undo = await Promise.all(processes.map((each) => each.takeDown(signal)));
  return { detail: processes.map(({ name }) => name).join(" "), undo };
}

function partition(
  { cluster, membership, random }: FaultContext,
  shape: keyof typeof PARTITIONS,
  target: string,
): ActiveFault {
  const { detail, links } = partitionAround(shape, target, membership.nodes, random);
  return { detail, undo: links.map(([from, to]) => cluster.proxies.block(from, to)) };
}

/** `corrupt` is given the folder of the target's store, and returns a description of what it did. */
async function damage(
  { cluster, membership, target, random }: FaultContext,
  corrupt: (store: string) => Promise<string>,
): Promise<ActiveFault | null> {
  if (!(await membership.corruptedNodes.tryAdd(target.name))) return null;
  const undo = random() < 0.6 ? [await target.takeDown("SIGKILL")] : [];
  const how = await corrupt(cluster.locate(target.name).rootDirectory);
  return { detail: `${target.name}, ${target.running ? "running" : "killed"}: ${how}`, undo };
}

/** A membership change has no undo. It is retried until it is committed, under whatever faults follow. */
function membershipChange(detail: string | null): ActiveFault | null {
  return detail === null ? null : { detail, undo: [] };
}

export const FAULTS: Readonly<Record<ChaosFaultName, Fault>> = {
  kill: ({ target }) => takeDown([target], "SIGKILL"),
  "kill-each": ({ cluster, membership: { nodes }, turn }) =>
    takeDown([cluster.broker(nodes[turn % nodes.length] ?? "")], "SIGKILL"),
  "kill-all": ({ cluster }) => takeDown(cluster.brokers, "SIGKILL"),
  term: ({ target }) => takeDown([target], "SIGTERM"),
  pause: ({ target }) => ({ detail: target.name, undo: [target.freeze()] }),
  isolate: (context) => partition(context, "isolate", context.leader),
  halves: (context) => partition(context, "halves", context.target.name),
  bridge: (context) => partition(context, "bridge", context.target.name),
  ring: (context) => partition(context, "ring", context.target.name),
  "one-way": (context) => partition(context, "one-way", context.target.name),
  latency: ({ cluster, target: { name }, random }) => {
    const ms = logUniform(random, 20, 500);
    const links = between([name], [...cluster.nodes, CLIENTS]);
    return { detail: `${name} by ${ms} ms`, undo: links.map(([from, to]) => cluster.proxies.delay(from, to, ms)) };
  },
  "lost-acks": ({ cluster: { proxies }, leader }) => ({
    detail: leader,
    undo: [(): void => proxies.sever(leader, CLIENTS), proxies.block(leader, CLIENTS)],
  }),
  namesrv: ({ cluster, random }) =>
    takeDown(random() < 0.7 ? cluster.nameServers : [oneOf(random, cluster.nameServers)], "SIGKILL"),
  "kill-consumer": ({ cluster, random }) => takeDown([oneOf(random, cluster.consumers)], "SIGKILL"),
  "pause-consumer": ({ cluster, random, consumerTimeoutMs }) => {
    const consumer = oneOf(random, cluster.consumers);
    return { detail: consumer.name, undo: [consumer.freeze()], durationMs: consumerTimeoutMs * (0.8 + random()) };
  },
  damage: (context) => damage(context, (store) => corruptAnyFile(store, context.target.running, context.random)),
  "damage-archive": (context) =>
    damage(context, async (store) => {
      const { cluster, target, random } = context;
      const { files = [] } = (await StoredArchives.of(cluster.locate(target.name)).catch(() => null)) ?? {};
      return files.length === 0 ? "had no archive to damage" : corruptFileAt(store, oneOf(random, files).path, random);
    }),
  "bucket-down": ({ cluster: { proxies }, random }) =>
    random() < 0.5
      ? { detail: "it refuses connections", undo: [proxies.refuse(BUCKET.callers, BUCKET.name)] }
      : { detail: "it does not answer", undo: [proxies.block(BUCKET.name, BUCKET.callers)] },
  "bucket-slow": ({ cluster: { proxies }, random }) => {
    const ms = logUniform(random, 50, 3000);
    return { detail: `by ${ms} ms`, undo: [proxies.delay(BUCKET.name, BUCKET.callers, ms)] };
  },
  "bucket-corrupt": ({ cluster: { proxies }, random }) =>
    random() < 0.5
      ? { detail: "in reads", undo: [proxies.corrupt(BUCKET.name, BUCKET.callers)] }
      : { detail: "in uploads", undo: [proxies.corrupt(BUCKET.callers, BUCKET.name)] },
  wipe: async ({ cluster, membership, target }) => {
    if (!(await membership.corruptedNodes.tryAdd(target.name))) return null;
    const fault = await takeDown([target], "SIGKILL");
    await rm(cluster.locate(target.name).rootDirectory, { recursive: true });
    return fault;
  },
  behind: async ({ target }) => ({ ...(await takeDown([target], "SIGKILL")), durationMs: KEEP_MS + DELETION_MS }),
  "add-node": ({ membership }) => membershipChange(membership.add("voter")),
  "remove-node": ({ membership, target }) => membershipChange(membership.remove(target.name)),
  "replace-node": ({ membership, target, random }) => membershipChange(membership.replace(target.name, random() < 0.5)),
  transfer: ({ membership, leader, random }) => {
    const successor = oneOf(
      random,
      membership.nodes.filter((node) => node !== leader),
    );
    membership.transferLeader(successor);
    return membershipChange(`${leader} to ${successor}`);
  },
};
