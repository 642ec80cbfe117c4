/** Implements the simulator's attack on entries that are committed before any durable watermark covers them. */
import { frameHeader, readIdentities, viewLog } from "@ordomq/commitlog";
import type { Timer } from "@ordomq/runtime";
import { minorityOf } from "../nemesis/corruption.js";
import { between } from "../nemesis/partitions.js";
import { logUniform, type Random, shuffled } from "../util/random.js";
import type { Undo } from "../virtual/network.js";
import type { VirtualNode } from "../virtual/node.js";
import type { ActiveFault } from "./fault.js";
import type { Machine } from "./machine.js";
import type { SimulatedBrokerGroup } from "./simulated-broker-group.js";

/** The power is cut after this long even if no send has been acknowledged. */
const MAX_WAIT_MS = 500;

/** Destroys the first entry past the node's watermark. At its next start, the node takes that for a torn write. */
async function destroyTail({ disk, location }: VirtualNode): Promise<void> {
  const { identity } = await readIdentities(location);
  if (identity === null) return;
  const entry = await viewLog(location, identity, async ({ durableWatermark, snapshot, last, read }) => {
    const index = Math.max(durableWatermark, snapshot?.index ?? 0) + 1;
    return index <= last.index ? read(index) : undefined;
  });
  if (entry === undefined) return;
  for (const [path, { content }] of disk.names) {
    const at = path.endsWith(".log") ? content.indexOf(frameHeader(entry)) : -1;
    if (at >= 0) disk.corrupt(path, (bytes) => bytes.fill(bytes.readUInt8(at) ^ 1, at, at + 1));
  }
}

function stallWatermark({ node }: Machine): Undo {
  node.voteFileStalls++;
  return (): void => void (node.voteFileStalls -= 1);
}

/**
 * The watermarks of a minority, or of every node, fall behind. In half of the runs, another minority is also cut off.
 * Just after a send is acknowledged, the first minority or every node loses power, and that minority loses its entries
 * past the watermark without knowing it. It restarts while the leader is away, and with it every other node that the
 * election can do without, so the nodes with the worst logs must decide it.
 */
export function lostTail(brokerGroup: SimulatedBrokerGroup, _target: Machine, random: Random): ActiveFault {
  const { cluster, corruptedNodes, machines, nodes } = brokerGroup;
  const minority = minorityOf(machines.length);
  const leader = brokerGroup.leader(random);
  const followers = shuffled(
    random,
    machines.filter((machine) => machine !== leader),
  );
  const behind = followers.splice(0, random() < 0.5 ? minority : 0).map(({ name }) => name);
  const upToDate = shuffled(random, [leader, ...followers]);
  const victims = upToDate.slice(0, minority);
  const away = upToDate.slice(minority).toSorted((a, b) => Number(b === leader) - Number(a === leader));
  const partition = (side: readonly string[]): Undo[] =>
    between(
      side,
      nodes.filter((name) => !side.includes(name)),
    ).map(([from, to]) => cluster.block(from, to));
  let undo = [...partition(behind), ...(random() < 0.7 ? victims : machines).map(stallWatermark)];

  const strike = async (): Promise<void> => {
    const corrupted: Machine[] = [];
    for (const victim of victims) if (await corruptedNodes.tryAdd(victim.name)) corrupted.push(victim);
    const restarts = (random() < 0.5 ? victims : machines).map((machine) => machine.takeDown("powerCut"));
    for (const { node } of corrupted) await destroyTail(node);
    const healed = undo;
    undo = away
      .slice(0, minority)
      .flatMap((machine) => (random() < 0.5 ? [machine.takeDown("kill")] : partition([machine.name])));
    for (const each of [...healed, ...restarts]) each();
  };
  const strikeAfter = (ms: number): Timer =>
    cluster.schedule(ms, () => {
      trigger.cancel();
      strike().catch((error: unknown) => cluster.fail(error));
    });
  let timer = strikeAfter(MAX_WAIT_MS);
  const trigger = brokerGroup.trigger("acknowledged", () => {
    trigger.cancel();
    timer.cancel();
    timer = strikeAfter(logUniform(random, 1, 50) - 1);
  });
  const end = (): void => {
    trigger.cancel();
    timer.cancel();
    for (const each of undo) each();
  };
  const detail = `${victims.map(({ name }) => name).join(" ")} may lose what no watermark covers`;
  return { detail, affectedNodes: null, undo: [end] };
}
