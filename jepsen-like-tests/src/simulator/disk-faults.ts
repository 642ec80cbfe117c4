/** Implements the simulator's disk faults: slow, failing and full disks, and corrupted or lost files. */
import { BLOCK_BYTES } from "@ordomq/commitlog";
import { between } from "../cuts.js";
import { byteToDamage, fileToDamage, minorityOf } from "../damage.js";
import { oneOf, type Random, shuffled, spread } from "../random.js";
import type { VirtualNode } from "../virtual/node.js";
import type { Undo } from "../virtual/wires.js";
import { type Fault, type Strike, strikeAt } from "./fault.js";
import type { Machine } from "./machine.js";

/** Corrupts a node's store. Returns a description, or null if there was nothing to corrupt. */
type Harm = (node: VirtualNode, random: Random) => string | null;

function toFile(harm: (node: VirtualNode, path: string, at: number, random: Random) => string): Harm {
  return (node, random): string | null => {
    const path = fileToDamage(random, [...node.disk.names.keys()], node.process.alive);
    const content = node.disk.names.get(path ?? "")?.content;
    if (path === null || content === undefined || content.length === 0) return null;
    const at = byteToDamage(random, content);
    return `${path} ${harm(node, path, at, random)}`;
  };
}

const flipBit = toFile(({ disk }, path, at, random) => {
  disk.damage(path, (bytes) => bytes.fill(bytes.readUInt8(at) ^ (1 << Math.floor(random() * 8)), at, at + 1));
  return `at byte ${at}`;
});

const truncate = toFile(({ disk }, path, at) => {
  disk.damage(path, (bytes) => bytes.subarray(0, at));
  return `to ${at} bytes`;
});

const loseBlock = toFile(({ disk }, path, at, random) => {
  const start = at - (at % BLOCK_BYTES);
  const unreadable = random() < 0.5;
  disk.damage(path, (bytes) => bytes.fill(0, start, Math.min(bytes.length, start + BLOCK_BYTES)));
  if (unreadable) disk.names.get(path)?.badBytes.add(at);
  return `${unreadable ? "is unreadable" : "is zeros"} from byte ${start}`;
});

const loseFile = toFile(({ disk }, path) => {
  disk.lose(path);
  return "is gone";
});

const wipe: Harm = (node) => {
  node.wipe();
  return "";
};

function damage(harm: Harm, whileRunning: number): Fault {
  return async ({ casualties }, target, random): Promise<Strike | null> => {
    if (!(await casualties.admit(target.name))) return null;
    const undo = random() < whileRunning ? [] : [target.takeDown(random() < 0.5 ? "kill" : "powerCut")];
    return {
      detail: `${target.name} ${harm(target.node, random) ?? "had nothing to damage"}`.trim(),
      victims: [target.name],
      undo,
    };
  };
}

function slowed(node: VirtualNode, ms: number): Undo {
  const slowness = { ms };
  node.slowSyncs.add(slowness);
  return (): void => void node.slowSyncs.delete(slowness);
}

export const DISK_FAULTS = {
  "slow-fsync": ({ machines }, target, random): Strike => {
    const ms = spread(random, 5, 500);
    if (random() < 0.5) return strikeAt(target, slowed(target.node, ms), `${ms} ms`);
    return { detail: `every node ${ms} ms`, victims: null, undo: machines.map(({ node }) => slowed(node, ms)) };
  },
  "hung-fsync": (_scene, target): Strike => strikeAt(target, slowed(target.node, Infinity)),
  "failed-fsync": (_scene, target): Strike => {
    target.node.disk.failSyncs = true;
    return strikeAt(target, () => (target.node.disk.failSyncs = false));
  },
  /** Other programs have filled a large disk, so it still counts as full when the node has freed what it can. */
  "full-disk": ({ machines }, target, random): Strike => {
    const fill = ({ node: { disk } }: Machine): Undo => {
      Object.assign(disk, { freeBytes: spread(random, 1, 200_000), foreignBytes: 2 ** 30 });
      return (): void => void Object.assign(disk, { freeBytes: Infinity, foreignBytes: 0 });
    };
    if (random() < 0.75) return strikeAt(target, fill(target));
    return { detail: "every node", victims: null, undo: machines.map(fill) };
  },
  /**
   * The disk does not show in advance which entries the node will discard after failed reads, so the node counts as
   * corrupted for the rest of the run.
   */
  "failed-reads": async ({ casualties }, target, random): Promise<Strike | null> => {
    if (!(await casualties.admit(target.name, Infinity))) return null;
    const percent = spread(random, 2, 100);
    target.badReads = true;
    target.node.disk.failsRead = (): boolean => 100 * random() < percent;
    // A running node seldom reads, so it is restarted.
    target.takeDown("kill")();
    return strikeAt(target, () => (target.node.disk.failsRead = null), `${percent}%`);
  },
  "bit-flip": damage(flipBit, 0.5),
  truncation: damage(truncate, 0.3),
  "lost-block": damage(loseBlock, 0.5),
  "lost-file": damage(loseFile, 0.3),
  wipe: damage(wipe, 0),
  "index-damage": (_scene, target, random): Strike | null => {
    const { pairs } = target.node.index;
    // The broker can notice a missing record only in the indexes of offsets and timers, and in the index point.
    const keys = [...pairs.keys()].filter((key) => "pqtw".includes(Buffer.from(key, "hex").toString("latin1", 0, 1)));
    if (keys.length === 0) return null;
    pairs.delete(oneOf(random, keys));
    return strikeAt(target, () => {});
  },
  /**
   * Writes reach a bare majority. Then that majority crashes, and one of its nodes restarts without the writes and
   * reconnects to the nodes that never had them. Together they are a majority, and must not elect a leader.
   */
  amnesia: (scene, _target, random): Strike => {
    const { cluster, casualties, machines } = scene;
    const leader = scene.leader(random);
    const followers = shuffled(
      random,
      machines.filter((machine) => machine !== leader),
    );
    const behind = followers.splice(0, minorityOf(machines.length)).map(({ name }) => name);
    const holders = [leader, ...followers];
    const forgetful = oneOf(random, holders);
    const undo = between(
      behind,
      holders.map(({ name }) => name),
    ).map(([from, to]) => cluster.block(from, to));
    let over = false;
    const turn = async (): Promise<void> => {
      if (over || !(await casualties.admit(forgetful.name))) return;
      const restart = forgetful.takeDown("kill");
      oneOf(random, [wipe, truncate, flipBit, loseBlock])(forgetful.node, random);
      const crashes = holders.filter((machine) => machine !== forgetful).map((machine) => machine.takeDown("kill"));
      for (const heal of undo.splice(0, undo.length, ...crashes)) heal();
      restart();
    };
    cluster.schedule(spread(random, 50, 500), () => void turn().catch((error: unknown) => cluster.fail(error)));
    const end = (): void => {
      over = true;
      for (const each of undo) each();
    };
    return { detail: `${forgetful.name} forgets what ${behind.join(" ")} never had`, victims: null, undo: [end] };
  },
} satisfies Record<string, Fault>;
