/** Implements the simulator's disk faults: slow, failing and full disks, and corrupted or lost files. */
import { BLOCK_BYTES } from "@ordomq/commitlog";
import { byteToCorrupt, fileToCorrupt, minorityOf } from "../nemesis/corruption.js";
import { between } from "../nemesis/partitions.js";
import { logUniform, oneOf, type Random, shuffled } from "../util/random.js";
import type { Undo } from "../virtual/network.js";
import type { VirtualNode } from "../virtual/node.js";
import { type ActiveFault, type Fault, faultOn } from "./fault.js";
import { lostTail } from "./lost-tail.js";
import type { Machine } from "./machine.js";

/** Corrupts a node's store. Returns a description, or null if there was nothing to corrupt. */
type Corruption = (node: VirtualNode, random: Random) => string | null;

/** Damages a file at or around a byte, and returns a description. */
type FileDamage = (node: VirtualNode, path: string, at: number, random: Random) => string;

export const FILE_DAMAGE = {
  flipBit: ({ disk }, path, at, random): string => {
    disk.corrupt(path, (bytes) => bytes.fill(bytes.readUInt8(at) ^ (1 << Math.floor(random() * 8)), at, at + 1));
    return `at byte ${at}`;
  },
  truncate: ({ disk }, path, at): string => {
    disk.corrupt(path, (bytes) => bytes.subarray(0, at));
    return `to ${at} bytes`;
  },
  loseBlock: ({ disk }, path, at, random): string => {
    const start = at - (at % BLOCK_BYTES);
    const unreadable = random() < 0.5;
    disk.corrupt(path, (bytes) => bytes.fill(0, start, Math.min(bytes.length, start + BLOCK_BYTES)));
    if (unreadable) disk.names.get(path)?.badBytes.add(at);
    return `${unreadable ? "is unreadable" : "is zeros"} from byte ${start}`;
  },
  loseFile: ({ disk }, path): string => {
    disk.lose(path);
    return "is gone";
  },
} satisfies Record<string, FileDamage>;

function anyFileOf(node: VirtualNode, random: Random): string | null {
  return fileToCorrupt(random, [...node.disk.names.keys()], node.process.alive);
}

export function toFile(damage: FileDamage, choose: typeof anyFileOf = anyFileOf): Corruption {
  return (node, random): string | null => {
    const path = choose(node, random);
    const content = node.disk.names.get(path ?? "")?.content;
    if (path === null || content === undefined || content.length === 0) return null;
    const at = byteToCorrupt(random, content);
    return `${path} ${damage(node, path, at, random)}`;
  };
}

const flipBit = toFile(FILE_DAMAGE.flipBit);
const truncate = toFile(FILE_DAMAGE.truncate);
const loseBlock = toFile(FILE_DAMAGE.loseBlock);
const loseFile = toFile(FILE_DAMAGE.loseFile);

const wipe: Corruption = (node) => {
  node.wipe();
  return "";
};

export function corruptionFault(corrupt: Corruption, whileRunning: number): Fault {
  return async ({ corruptedNodes }, target, random): Promise<ActiveFault | null> => {
    if (!(await corruptedNodes.tryAdd(target.name))) return null;
    const undo = random() < whileRunning ? [] : [target.takeDown(random() < 0.5 ? "kill" : "powerCut")];
    return {
      detail: `${target.name} ${corrupt(target.node, random) ?? "had nothing to damage"}`.trim(),
      affectedNodes: [target.name],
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
  "slow-fsync": ({ machines }, target, random): ActiveFault => {
    const ms = logUniform(random, 5, 500);
    if (random() < 0.5) return faultOn(target, slowed(target.node, ms), `${ms} ms`);
    return { detail: `every node ${ms} ms`, affectedNodes: null, undo: machines.map(({ node }) => slowed(node, ms)) };
  },
  "hung-fsync": (_brokerGroup, target): ActiveFault => faultOn(target, slowed(target.node, Infinity)),
  "failed-fsync": (_brokerGroup, target): ActiveFault => {
    target.node.disk.failSyncs = true;
    return faultOn(target, () => (target.node.disk.failSyncs = false));
  },
  /**
   * Other programs have filled a large disk, so it still counts as full after the node has freed all the space that it
   * can.
   */
  "full-disk": ({ machines }, target, random): ActiveFault => {
    const fill = ({ node: { disk } }: Machine): Undo => {
      Object.assign(disk, { freeBytes: logUniform(random, 1, 200_000), foreignBytes: 2 ** 30 });
      return (): void => void Object.assign(disk, { freeBytes: Infinity, foreignBytes: 0 });
    };
    if (random() < 0.75) return faultOn(target, fill(target));
    return { detail: "every node", affectedNodes: null, undo: machines.map(fill) };
  },
  /**
   * The disk does not show in advance which entries the node will discard after failed reads, so the node counts as
   * corrupted for the rest of the run.
   */
  "failed-reads": async ({ corruptedNodes }, target, random): Promise<ActiveFault | null> => {
    if (!(await corruptedNodes.tryAdd(target.name, Infinity))) return null;
    const percent = logUniform(random, 2, 100);
    target.badReads = true;
    target.node.disk.failsRead = (): boolean => 100 * random() < percent;
    // A running node seldom reads, so it is restarted.
    target.takeDown("kill")();
    return faultOn(target, () => (target.node.disk.failsRead = null), `${percent}%`);
  },
  "bit-flip": corruptionFault(flipBit, 0.5),
  truncation: corruptionFault(truncate, 0.3),
  "lost-block": corruptionFault(loseBlock, 0.5),
  "lost-file": corruptionFault(loseFile, 0.3),
  wipe: corruptionFault(wipe, 0),
  "lost-tail": lostTail,
  "index-damage": (_brokerGroup, target, random): ActiveFault | null => {
    const { pairs } = target.node.index;
    // The broker can notice a missing record only in the indexes of offsets and timers, and in the record of how far
    // the log has been indexed.
    const keys = [...pairs.keys()].filter((key) => "pqtw".includes(Buffer.from(key, "hex").toString("latin1", 0, 1)));
    if (keys.length === 0) return null;
    pairs.delete(oneOf(random, keys));
    return faultOn(target, () => {});
  },
  /**
   * Writes reach a bare majority. Then that majority crashes, and one of its nodes restarts without the writes and
   * reconnects to the nodes that never had them. Together they are a majority, and must not elect a leader.
   */
  amnesia: (brokerGroup, _target, random): ActiveFault => {
    const { cluster, corruptedNodes, machines } = brokerGroup;
    const leader = brokerGroup.leader(random);
    const followers = shuffled(
      random,
      machines.filter((machine) => machine !== leader),
    );
    const behind = followers.splice(0, minorityOf(machines.length)).map(({ name }) => name);
    const upToDate = [leader, ...followers];
    const victim = oneOf(random, upToDate);
    const undo = between(
      behind,
      upToDate.map(({ name }) => name),
    ).map(([from, to]) => cluster.block(from, to));
    let over = false;
    const crashAndForget = async (): Promise<void> => {
      if (over || !(await corruptedNodes.tryAdd(victim.name))) return;
      const restart = victim.takeDown("kill");
      oneOf(random, [wipe, truncate, flipBit, loseBlock])(victim.node, random);
      const crashes = upToDate.filter((machine) => machine !== victim).map((machine) => machine.takeDown("kill"));
      for (const heal of undo.splice(0, undo.length, ...crashes)) heal();
      restart();
    };
    cluster.schedule(
      logUniform(random, 50, 500),
      () => void crashAndForget().catch((error: unknown) => cluster.fail(error)),
    );
    const end = (): void => {
      over = true;
      for (const each of undo) each();
    };
    return { detail: `${victim.name} forgets what ${behind.join(" ")} never had`, affectedNodes: null, undo: [end] };
  },
} satisfies Record<string, Fault>;
