/** Implements the simulator's faults of archives and of their bucket. */
import { ArchiveRange } from "@ordomq/protocol";
import { TRIMMED } from "../history/broker-log.js";
import { StoredArchives } from "../nemesis/stored-archives.js";
import { logUniform, oneOf, type Random } from "../util/random.js";
import type { BucketFault } from "../virtual/memory-bucket.js";
import { corruptionFault, FILE_DAMAGE, toFile } from "./disk-faults.js";
import type { ActiveFault, Fault } from "./fault.js";

/** Half of these faults strike every call, so that some readers get through the others only by retrying. */
function bucketFault(faultOf: (random: Random) => BucketFault): Fault {
  return ({ cluster: { bucket } }, _target, random): ActiveFault => {
    const fault = { ...faultOf(random), chance: random() < 0.5 ? 1 : 0.3 };
    bucket.faults.add(fault);
    const detail = `${fault.kind}${fault.ms === undefined ? "" : ` by ${fault.ms} ms`}, ${100 * fault.chance}% of calls`;
    return { detail, affectedNodes: null, undo: [(): void => void bucket.faults.delete(fault)] };
  };
}

export const BUCKET_FAULTS = {
  "bucket-down": bucketFault((random) => ({ kind: random() < 0.7 ? "down" : "hang" })),
  "bucket-slow": bucketFault((random) => ({ kind: "slow", ms: logUniform(random, 50, 3000) })),
  "bucket-wrong-reads": bucketFault(() => ({ kind: "wrongReads" })),
  "bucket-wrong-puts": bucketFault(() => ({ kind: "wrongPuts" })),
  "bucket-late-writes": bucketFault((random) => ({ kind: "lateEffect", ms: logUniform(random, 50, 3000) })),
} satisfies Record<string, Fault>;

export const ARCHIVE_FAULTS = {
  /** Only a file that the node's log lists is damaged, since only that keeps the node counted as corrupted. */
  "archive-damage": async (brokerGroup, target, random, simulation): Promise<ActiveFault | null> => {
    const { files = [] } = (await StoredArchives.of(target.node.location).catch(() => null)) ?? {};
    if (files.length === 0) return null;
    const { path } = oneOf(random, files);
    const damage = toFile(oneOf(random, Object.values(FILE_DAMAGE)), () => path);
    return corruptionFault(damage, 0.6)(brokerGroup, target, random, simulation);
  },
  /**
   * Copies of archives arrive late, and the next leader that trims its log is wiped at once. The messages then survive
   * only if it has waited for the copies. Half of the time, the other nodes lose power at that moment too.
   */
  "lost-archiver": (brokerGroup, _target, random): ActiveFault => {
    const { cluster, corruptedNodes, machines, nodes } = brokerGroup;
    const delayMs = logUniform(random, 20, 400);
    const undo = [
      cluster.tamper(({ from, codec }) => (codec === ArchiveRange && nodes.includes(from) ? [delayMs] : null)),
    ];
    const end = (): void => {
      for (const each of undo.splice(0)) each();
    };
    for (const machine of machines) {
      const strike = async (): Promise<void> => {
        if (undo.length === 0) return;
        end();
        if (!(await corruptedNodes.tryAdd(machine.name))) return;
        const restarts = (random() < 0.5 ? machines : [machine]).map((each) => each.takeDown("powerCut"));
        machine.node.wipe();
        for (const restart of restarts) restart();
      };
      const { logListeners } = machine.node;
      const listener = (line: string): void => {
        if (line.includes(TRIMMED))
          cluster.schedule(0, () => void strike().catch((error: unknown) => cluster.fail(error)));
      };
      logListeners.push(listener);
      undo.push(() => void logListeners.splice(logListeners.indexOf(listener), 1));
    }
    return {
      detail: `copies take ${delayMs} ms, and the next leader to trim is wiped`,
      affectedNodes: null,
      undo: [end],
    };
  },
} satisfies Record<string, Fault>;
