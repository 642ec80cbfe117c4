/**
 * Runs the final phase of both runners. With every fault healed, it requires progress, verifies every store, and reads
 * the topic back from each replica.
 */
import type { Client, NodeInfo } from "@ordomq/client";
import type { Clock } from "@ordomq/runtime";
import type { Recorder } from "../history/events.js";
import { groupOfQueue, queueOf } from "../history/numbering.js";
import type { RunProgress } from "../history/run-progress.js";
import type { Membership } from "../nemesis/membership.js";
import { eventually, sleep } from "../util/waiting.js";
import { valueOf } from "../workloads/bodies.js";
import type { FeatureWorkload } from "../workloads/features/feature-workload.js";
import type { MetadataWorkload } from "../workloads/metadata-workload.js";
import type { MarkerOffsets, Traffic } from "../workloads/traffic.js";
import { TOPIC } from "../workloads/workloads.js";

const VALUES_PER_EVENT = 1000;
const TRIES_PER_NODE = 4;
const VERIFY_EVERY_MS = 500;

export interface FinalPhaseContext {
  readonly memberships: readonly Membership[];
  readonly clock: Clock;
  readonly record: Recorder;
  readonly progress: RunProgress;
  readonly traffic: Traffic;
  readonly metadataWorkload: MetadataWorkload;
  readonly featureWorkload: FeatureWorkload | null;
  /** How long a broker group may go without progress. */
  readonly progressTimeoutMs: number;
  /** How long the scrubber may need to find corruption, or null if it is switched off. */
  readonly scrubMs: number | null;
  connect(name: string): Promise<Client>;
  /** Restarts every node with retention off, so that each replica is read from the same first offset. */
  restartAll(): Promise<void>;
  /** Restarts the leader, so that `to` is very likely to take over. */
  transferLeadership(membership: Membership, leader: string, to: string): Promise<void>;
}

/** Requires that every send has finished, and that each queue stores and delivers a new message. */
export async function requireProgress(context: FinalPhaseContext, when: string): Promise<MarkerOffsets | null> {
  const { clock, traffic, progress, progressTimeoutMs } = context;
  if (!(await eventually(clock, progressTimeoutMs, () => traffic.settled)))
    return recordNoProgress(context, `${when}, sends stayed unsettled`);
  const markers = await traffic.sendMarkers(progressTimeoutMs);
  if (markers === null) return recordNoProgress(context, `${when}, not every queue took a send`);
  if (!(await eventually(clock, progressTimeoutMs, () => progress.hasDelivered(markers)))) {
    recordNoProgress(context, `${when}, the consumers did not catch up`);
  }
  return markers;
}

/** Runs the final phase. Every fault must have ended, and the traffic must have stopped. */
export async function runFinalPhase(context: FinalPhaseContext): Promise<void> {
  for (const membership of context.memberships) {
    if (!(await membership.finishChanges(context.progressTimeoutMs)))
      return void recordNoProgress(context, "with every fault ended, a change of members did not complete");
  }
  const markers = await requireProgress(context, "with every fault ended");
  if (markers === null) return;
  for (const membership of context.memberships) await requireRepair(context, membership);
  await context.metadataWorkload.audit(context.progressTimeoutMs);
  await context.featureWorkload?.audit(context.progressTimeoutMs);
  context.featureWorkload?.close();
  context.record({ type: "readingBegins" });
  // Without a restart the nodes would answer from memory.
  await context.restartAll();
  for (const membership of context.memberships) await readBackAll(context, membership, markers);
  context.record({ type: "end" });
}

async function requireRepair(
  { clock, record, scrubMs, progressTimeoutMs }: FinalPhaseContext,
  { nodes, corruptedNodes }: Membership,
): Promise<void> {
  const exempt = scrubMs === null ? await corruptedNodes.refresh() : [];
  const deadlineAtMs = clock.now() + (scrubMs ?? 0) + progressTimeoutMs;
  for (const node of nodes.filter((each) => !exempt.includes(each))) {
    let problem = await corruptedNodes.problemOf(node);
    for (; problem !== null && clock.now() < deadlineAtMs; problem = await corruptedNodes.problemOf(node)) {
      await sleep(clock, VERIFY_EVERY_MS);
    }
    if (problem !== null) record({ type: "trouble", kind: "not repaired", detail: `${node}: ${problem}` });
  }
}

/** Only a leader serves a push consumer, so each node is made the leader in turn. */
async function readBackAll(context: FinalPhaseContext, membership: Membership, markers: MarkerOffsets): Promise<void> {
  const observer = await context.connect("observer");
  const unread = new Set(membership.nodes);
  try {
    for (let attempt = 1; attempt <= TRIES_PER_NODE * membership.nodes.length; attempt++) {
      const leader = await stableLeader(context, membership, observer);
      if (leader === null)
        return void recordNoProgress(context, "with every fault ended, not every node came to follow one leader");
      if (unread.has(leader.nodeId)) {
        const starts = (await observer.admin.topicStatus({ topic: TOPIC, deadlineMs: context.progressTimeoutMs }))
          .map((row) => ({ queue: queueOf(row), offset: row.minOffset }))
          .filter(({ queue }) => groupOfQueue(queue) === membership.group);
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
        range = { queue, offset, values: [] };
        ranges.push(range);
        open.set(queue, range);
      }
      range.values.push(valueOf(message));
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

function recordNoProgress({ record, progressTimeoutMs }: FinalPhaseContext, what: string): null {
  record({ type: "trouble", kind: "no progress", detail: `${what} within ${progressTimeoutMs / 1000} s` });
  return null;
}
