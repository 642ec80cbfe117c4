/** Implements each fault of `ordo chaos` on real processes, proxies and files. */
import { rm } from "node:fs/promises";
import { CLIENTS } from "@ordomq/toolkit";
import { between, cutAround, type CUTS } from "../cuts.js";
import { oneOf, type Random, spread } from "../random.js";
import type { Roster } from "../roster.js";
import type { ChaosFaultName } from "./fault-names.js";
import { damageFile } from "./file-damage.js";
import type { Rig } from "./rig.js";
import type { Supervised, Undo } from "./supervised.js";

/** How long messages are kept in a run with the fault `behind`. */
export const KEEP_MS = 3000;
/** Time for a segment to fill, and for the leader to delete it. */
const PASSING_MS = 3000;

export interface Occasion {
  readonly rig: Rig;
  /** The membership of the target's broker group. */
  readonly roster: Roster;
  readonly random: Random;
  /** The node to inject the fault into. It is usually the leader. */
  readonly target: Supervised;
  readonly leader: string;
  /** Increases by one each time that this kind of fault is injected into this broker group. */
  readonly turn: number;
  readonly consumerTimeoutMs: number;
}

export interface Strike {
  readonly detail: string;
  readonly undo: readonly Undo[];
  /** How long the fault must last to have an effect, if that is longer than usual. */
  readonly forMs?: number;
}

/** Injects a fault. Returns null if the fault is not possible at the moment. */
type Fault = (occasion: Occasion) => Strike | null | Promise<Strike | null>;

async function takeDown(processes: readonly Supervised[], signal: "SIGTERM" | "SIGKILL"): Promise<Strike> {
  const undo = await Promise.all(processes.map((each) => each.takeDown(signal)));
  return { detail: processes.map(({ name }) => name).join(" "), undo };
}

function cut({ rig, roster, random }: Occasion, shape: keyof typeof CUTS, target: string): Strike {
  const { detail, links } = cutAround(shape, target, roster.nodes, random);
  return { detail, undo: links.map(([from, to]) => rig.proxies.block(from, to)) };
}

/** A membership change has no undo. It is retried until it is committed, under whatever faults follow. */
function begun(detail: string | null): Strike | null {
  return detail === null ? null : { detail, undo: [] };
}

export const FAULTS: Readonly<Record<ChaosFaultName, Fault>> = {
  kill: ({ target }) => takeDown([target], "SIGKILL"),
  "kill-each": ({ rig, roster: { nodes }, turn }) =>
    takeDown([rig.broker(nodes[turn % nodes.length] ?? "")], "SIGKILL"),
  "kill-all": ({ rig }) => takeDown(rig.brokers, "SIGKILL"),
  term: ({ target }) => takeDown([target], "SIGTERM"),
  pause: ({ target }) => ({ detail: target.name, undo: [target.freeze()] }),
  isolate: (occasion) => cut(occasion, "isolate", occasion.leader),
  halves: (occasion) => cut(occasion, "halves", occasion.target.name),
  bridge: (occasion) => cut(occasion, "bridge", occasion.target.name),
  ring: (occasion) => cut(occasion, "ring", occasion.target.name),
  "one-way": (occasion) => cut(occasion, "one-way", occasion.target.name),
  latency: ({ rig, target: { name }, random }) => {
    const ms = spread(random, 20, 500);
    const links = between([name], [...rig.nodes, CLIENTS]);
    return { detail: `${name} by ${ms} ms`, undo: links.map(([from, to]) => rig.proxies.delay(from, to, ms)) };
  },
  "lost-acks": ({ rig: { proxies }, leader }) => ({
    detail: leader,
    undo: [(): void => proxies.sever(leader, CLIENTS), proxies.block(leader, CLIENTS)],
  }),
  namesrv: ({ rig, random }) =>
    takeDown(random() < 0.7 ? rig.nameServers : [oneOf(random, rig.nameServers)], "SIGKILL"),
  "kill-consumer": ({ rig, random }) => takeDown([oneOf(random, rig.consumers)], "SIGKILL"),
  "pause-consumer": ({ rig, random, consumerTimeoutMs }) => {
    const consumer = oneOf(random, rig.consumers);
    return { detail: consumer.name, undo: [consumer.freeze()], forMs: consumerTimeoutMs * (0.8 + random()) };
  },
  damage: async ({ rig, roster, target, random }) => {
    const undo: Undo[] = [];
    if (!(await roster.casualties.admit(target.name))) return null;
    if (random() < 0.6) undo.push(await target.takeDown("SIGKILL"));
    const how = await damageFile(rig.locate(target.name).rootDirectory, target.running, random);
    return { detail: `${target.name}, ${target.running ? "running" : "killed"}: ${how}`, undo };
  },
  wipe: async ({ rig, roster, target }) => {
    if (!(await roster.casualties.admit(target.name))) return null;
    const strike = await takeDown([target], "SIGKILL");
    await rm(rig.locate(target.name).rootDirectory, { recursive: true });
    return strike;
  },
  behind: async ({ target }) => ({ ...(await takeDown([target], "SIGKILL")), forMs: KEEP_MS + PASSING_MS }),
  "add-node": ({ roster }) => begun(roster.add("voter")),
  "remove-node": ({ roster, target }) => begun(roster.remove(target.name)),
  "replace-node": ({ roster, target, random }) => begun(roster.replace(target.name, random() < 0.5)),
  transfer: ({ roster, leader, random }) => {
    const successor = oneOf(
      random,
      roster.nodes.filter((node) => node !== leader),
    );
    roster.transferLeader(successor);
    return begun(`${leader} to ${successor}`);
  },
};
