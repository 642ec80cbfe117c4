/** Reads the main topic back from every replica at the end of a run, and records what each one has. */
import type { Client, NodeInfo } from "@ordomq/client";
import { groupOfQueue, queueOf } from "../history/numbering.js";
import type { Membership } from "../nemesis/membership.js";
import { eventually } from "../util/waiting.js";
import { valueOf } from "../workloads/bodies.js";
import type { MarkerOffsets } from "../workloads/traffic.js";
import { TOPIC } from "../workloads/workloads.js";
import { type FinalPhaseContext, recordNoProgress } from "./context.js";

const VALUES_PER_EVENT = 1000;
const TRIES_PER_NODE = 4;

/**
 * Reads every replica of a broker group. The push consumer that reads them uses only the leader, so each node is made
 * the leader in turn.
 */
export async function readBackAll(
  context: FinalPhaseContext,
  membership: Membership,
  markers: MarkerOffsets,
): Promise<void> {
  const observer = await context.connect("observer");
  const unread = new Set(membership.nodes);
  try {
    for (let attempt = 1; attempt <= TRIES_PER_NODE * membership.nodes.length; attempt++) {
      const leader = await stableLeader(context, membership, observer);
      if (leader === null)
        return void recordNoProgress(context, "with every fault healed, the nodes did not agree on one leader");
      if (unread.has(leader.nodeId)) {
        const rows = (await observer.admin.topicStatus({ topic: TOPIC, deadlineMs: context.progressTimeoutMs })).filter(
          (row) => groupOfQueue(queueOf(row)) === membership.group,
        );
        const starts = rows.map((row) => ({ queue: queueOf(row), offset: row.minOffset }));
        const isKept = ([queue, marker]: [number, number]): boolean =>
          starts.some((start) => start.queue === queue && start.offset <= marker);
        const { ranges, complete } = await readTopic(
          context,
          `reader-${membership.group}-${attempt}`,
          new Map([...markers].filter(isKept)),
          () => context.progress.termOf(membership.group) > (leader.term ?? 0),
        );
        const stayed = (await stableLeader(context, membership, observer))?.term === leader.term;
        const source = complete && stayed ? leader.nodeId : `${leader.nodeId} or a successor (try ${attempt})`;
        for (const range of ranges) context.record({ type: "read", source, ...range });
        if (!stayed) continue;
        if (!complete) return void recordNoProgress(context, `${leader.nodeId} did not deliver the whole topic`);
        context.record({ type: "readBack", source, starts });
        for (const { minOffset: offset, maxOffset: end, bytes, ...row } of rows)
          context.record({ type: "size", source, queue: queueOf(row), offset, end, bytes });
        unread.delete(source);
      }
      const [next] = unread;
      if (next === undefined) return;
      await context.transferLeadership(membership, leader.nodeId, next);
    }
  } finally {
    await observer.close();
  }
}

async function stableLeader(
  { clock, progressTimeoutMs }: FinalPhaseContext,
  { nodes }: Membership,
  { admin }: Client,
): Promise<NodeInfo | null> {
  let leader: NodeInfo | undefined;
  const stable = await eventually(clock, progressTimeoutMs, async () => {
    const rows = (await admin.clusterList().catch(() => [])).filter(({ nodeId }) => nodes.includes(nodeId));
    leader = rows.find(({ role }) => role === "leader");
    return rows.filter(({ role, term }) => role === "follower" && term === leader?.term).length === nodes.length - 1;
  });
  return stable ? (leader ?? null) : null;
}

interface ReadRange {
  readonly queue: number;
  readonly offset: number;
  readonly values: (number | null)[];
  bodyBytes: number;
}

async function readTopic(
  context: FinalPhaseContext,
  group: string,
  markers: MarkerOffsets,
  leaderChanged: () => boolean,
): Promise<{ ranges: ReadRange[]; complete: boolean }> {
  const ranges: ReadRange[] = [];
  const open = new Map<number, ReadRange>();
  const awaited = new Set(markers.keys());
  let count = 0;
  const client = await context.connect(group);
  try {
    await client.pushConsumer({ group, topic: TOPIC, orderly: true, from: "first", onError: () => {} }, (message) => {
      const [queue, offset] = [queueOf(message), message.offset];
      // A send of unknown outcome can still be stored after the markers, between the reads of two replicas.
      if (!awaited.has(queue)) return;
      let range = open.get(queue);
      if (
        range === undefined ||
        range.offset + range.values.length !== offset ||
        range.values.length >= VALUES_PER_EVENT
      ) {
        range = { queue, offset, values: [], bodyBytes: 0 };
        ranges.push(range);
        open.set(queue, range);
      }
      range.values.push(valueOf(message));
      range.bodyBytes += message.body.length;
      count++;
      if (offset >= (markers.get(queue) ?? 0)) awaited.delete(queue);
    });
    const done = (): boolean => awaited.size === 0;
    for (let before = -1; before < count && !done() && !leaderChanged();) {
      before = count;
      await eventually(context.clock, context.progressTimeoutMs, () => done() || count > before);
    }
    return { ranges, complete: done() };
  } finally {
    await client.close().catch(() => {});
  }
}
