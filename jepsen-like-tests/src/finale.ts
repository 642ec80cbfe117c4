/**
 * Runs the final phase of both runners. With every fault healed, it requires progress, verifies every store, and reads
 * the topic back from each replica.
 */
import type { Client, NodeInfo } from "@ordomq/client";
import type { Clock } from "@ordomq/protocol";
import type { Drill } from "./exercises/drill.js";
import type { Recorder } from "./history/events.js";
import type { Tally } from "./history/tally.js";
import { groupOfQueue, queueOf } from "./numbering.js";
import type { Roster } from "./roster.js";
import { eventually, sleep } from "./waiting.js";
import { valueOf } from "./workloads/bodies.js";
import type { SideTopics } from "./workloads/side-topics.js";
import type { Marks, Traffic } from "./workloads/traffic.js";
import { TOPIC } from "./workloads/workloads.js";

const VALUES_PER_EVENT = 1000;
const TRIES_PER_NODE = 4;
const REVIEW_EVERY_MS = 500;

export interface Stage {
  readonly rosters: readonly Roster[];
  readonly clock: Clock;
  readonly record: Recorder;
  readonly tally: Tally;
  readonly traffic: Traffic;
  readonly sideTopics: SideTopics;
  readonly drill: Drill | null;
  /** How long a broker group may go without progress. */
  readonly patienceMs: number;
  /** How long the scrubber may need to find corruption, or null if it is switched off. */
  readonly scrubMs: number | null;
  connect(name: string): Promise<Client>;
  /** Restarts every node with retention off, so that each replica is read from the same first offset. */
  restartAll(): Promise<void>;
  /** Restarts the leader, so that `to` is very likely to take over. */
  handOver(roster: Roster, leader: string, to: string): Promise<void>;
}

/** Requires that every send has finished, and that each queue stores and delivers a new message. */
export async function requireProgress(stage: Stage, when: string): Promise<Marks | null> {
  const { clock, traffic, tally, patienceMs } = stage;
  if (!(await eventually(clock, patienceMs, () => traffic.settled)))
    return stalled(stage, `${when}, sends stayed unsettled`);
  const marks = await traffic.mark(patienceMs);
  if (marks === null) return stalled(stage, `${when}, not every queue took a send`);
  if (!(await eventually(clock, patienceMs, () => tally.hasDelivered(marks)))) {
    stalled(stage, `${when}, the consumers did not catch up`);
  }
  return marks;
}

/** Runs the final phase. Every fault must have ended, and the traffic must have stopped. */
export async function finish(stage: Stage): Promise<void> {
  for (const roster of stage.rosters) {
    if (!(await roster.settle(stage.patienceMs)))
      return void stalled(stage, "with every fault ended, a change of members did not complete");
  }
  const marks = await requireProgress(stage, "with every fault ended");
  if (marks === null) return;
  for (const roster of stage.rosters) await requireRepair(stage, roster);
  await stage.sideTopics.audit(stage.patienceMs);
  await stage.drill?.audit(stage.patienceMs);
  stage.drill?.close();
  stage.record({ type: "readingBegins" });
  // Without a restart the nodes would answer from memory.
  await stage.restartAll();
  for (const roster of stage.rosters) await readBackAll(stage, roster, marks);
  stage.record({ type: "end" });
}

async function requireRepair(
  { clock, record, scrubMs, patienceMs }: Stage,
  { nodes, casualties }: Roster,
): Promise<void> {
  const excused = scrubMs === null ? await casualties.review() : [];
  const deadlineAtMs = clock.now() + (scrubMs ?? 0) + patienceMs;
  for (const node of nodes.filter((each) => !excused.includes(each))) {
    let problem = await casualties.problemOf(node);
    for (; problem !== null && clock.now() < deadlineAtMs; problem = await casualties.problemOf(node)) {
      await sleep(clock, REVIEW_EVERY_MS);
    }
    if (problem !== null) record({ type: "trouble", kind: "not repaired", detail: `${node}: ${problem}` });
  }
}

/** Only a leader serves a push consumer, so each node is made the leader in turn. */
async function readBackAll(stage: Stage, roster: Roster, marks: Marks): Promise<void> {
  const observer = await stage.connect("observer");
  const unread = new Set(roster.nodes);
  try {
    for (let attempt = 1; attempt <= TRIES_PER_NODE * roster.nodes.length; attempt++) {
      const leader = await steadyLeader(stage, roster, observer);
      if (leader === null)
        return void stalled(stage, "with every fault ended, not every node came to follow one leader");
      if (unread.has(leader.nodeId)) {
        const starts = (await observer.admin.topicStatus({ topic: TOPIC, deadlineMs: stage.patienceMs }))
          .map((row) => ({ queue: queueOf(row), offset: row.minOffset }))
          .filter(({ queue }) => groupOfQueue(queue) === roster.group);
        const isKept = ([queue, mark]: [number, number]): boolean =>
          starts.some((start) => start.queue === queue && start.offset <= mark);
        const { runs, whole } = await readTopic(
          stage,
          `reader-${roster.group}-${attempt}`,
          new Map([...marks].filter(isKept)),
          () => stage.tally.termOf(roster.group) > (leader.term ?? 0),
        );
        const stayed = (await steadyLeader(stage, roster, observer))?.term === leader.term;
        const source = whole && stayed ? leader.nodeId : `${leader.nodeId} or a successor (try ${attempt})`;
        for (const run of runs) stage.record({ type: "read", source, ...run });
        if (!stayed) continue;
        if (!whole) return void stalled(stage, `${leader.nodeId} did not deliver the whole topic`);
        stage.record({ type: "readBack", source, starts });
        unread.delete(source);
      }
      const [next] = unread;
      if (next === undefined) return;
      await stage.handOver(roster, leader.nodeId, next);
    }
  } finally {
    await observer.close();
  }
}

async function steadyLeader(
  { clock, patienceMs }: Stage,
  { nodes }: Roster,
  { admin }: Client,
): Promise<NodeInfo | null> {
  let leader: NodeInfo | undefined;
  const steady = await eventually(clock, patienceMs, async () => {
    const rows = (await admin.clusterList().catch(() => [])).filter(({ nodeId }) => nodes.includes(nodeId));
    leader = rows.find(({ role }) => role === "leader");
    return rows.filter(({ role, term }) => role === "follower" && term === leader?.term).length === nodes.length - 1;
  });
  return steady ? (leader ?? null) : null;
}

interface Run {
  readonly queue: number;
  readonly offset: number;
  readonly values: (number | null)[];
}

async function readTopic(
  stage: Stage,
  group: string,
  marks: Marks,
  pointless: () => boolean,
): Promise<{ runs: Run[]; whole: boolean }> {
  const runs: Run[] = [];
  const open = new Map<number, Run>();
  const awaited = new Set(marks.keys());
  let count = 0;
  const client = await stage.connect(group);
  try {
    await client.pushConsumer({ group, topic: TOPIC, orderly: true, from: "first", onError: () => {} }, (message) => {
      const [queue, offset] = [queueOf(message), message.offset];
      // A send of unknown outcome can still be stored after the markers, between the reads of two replicas.
      if (!awaited.has(queue)) return;
      let run = open.get(queue);
      if (run === undefined || run.offset + run.values.length !== offset || run.values.length >= VALUES_PER_EVENT) {
        run = { queue, offset, values: [] };
        runs.push(run);
        open.set(queue, run);
      }
      run.values.push(valueOf(message));
      count++;
      if (offset >= (marks.get(queue) ?? 0)) awaited.delete(queue);
    });
    const done = (): boolean => awaited.size === 0;
    for (let before = -1; before < count && !done() && !pointless();) {
      before = count;
      await eventually(stage.clock, stage.patienceMs, () => done() || count > before);
    }
    return { runs, whole: done() };
  } finally {
    await client.close().catch(() => {});
  }
}

function stalled({ record, patienceMs }: Stage, what: string): null {
  record({ type: "trouble", kind: "no progress", detail: `${what} within ${patienceMs / 1000} s` });
  return null;
}
