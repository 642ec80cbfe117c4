/** How both runners end: progress is required, then every store is verified and read back. */
import type { Client, NodeInfo } from "@ordomq/client";
import type { Clock } from "@ordomq/protocol";
import type { Casualties } from "./damage.js";
import type { Drill } from "./exercises/drill.js";
import type { Recorder } from "./history/events.js";
import type { Tally } from "./history/tally.js";
import { eventually, sleep } from "./waiting.js";
import { valueOf } from "./workloads/bodies.js";
import type { SideTopics } from "./workloads/side-topics.js";
import type { Marks, Traffic } from "./workloads/traffic.js";
import { TOPIC } from "./workloads/workloads.js";

const VALUES_PER_EVENT = 1000;
const TRIES_PER_NODE = 4;
const REVIEW_EVERY_MS = 500;

export interface Stage {
  readonly nodes: readonly string[];
  readonly clock: Clock;
  readonly record: Recorder;
  readonly tally: Tally;
  readonly traffic: Traffic;
  readonly sideTopics: SideTopics;
  readonly drill: Drill | null;
  readonly casualties: Casualties;
  /** How long the group may go without progress. */
  readonly patienceMs: number;
  /** How long the scrub may need to find damage. Null when it is switched off. */
  readonly scrubMs: number | null;
  connect(name: string): Promise<Client>;
  restartAll(): Promise<void>;
  /** Restarts the leader, so that `to` is very likely to take over. */
  handOver(leader: string, to: string): Promise<void>;
}

/** Requires that sends are settled, new ones stored on every queue, and those delivered. */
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

/** Call once every fault has ended and the traffic has stopped. */
export async function finish(stage: Stage): Promise<void> {
  const marks = await requireProgress(stage, "with every fault ended");
  if (marks === null) return;
  await requireRepair(stage);
  await stage.sideTopics.audit(stage.patienceMs);
  await stage.drill?.audit(stage.patienceMs);
  stage.drill?.close();
  await readBackAll(stage, marks);
  stage.record({ type: "end" });
}

async function requireRepair({ nodes, clock, record, casualties, scrubMs, patienceMs }: Stage): Promise<void> {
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

/** Only a leader serves reads, so each node is made the leader in turn. */
async function readBackAll(stage: Stage, marks: Marks): Promise<void> {
  stage.record({ type: "readingBegins" });
  // Or they would answer from memory.
  await stage.restartAll();
  const observer = await stage.connect("observer");
  const unread = new Set(stage.nodes);
  try {
    for (let attempt = 1; attempt <= TRIES_PER_NODE * stage.nodes.length; attempt++) {
      const leader = await steadyLeader(stage, observer);
      if (leader === null)
        return void stalled(stage, "with every fault ended, not every node came to follow one leader");
      if (unread.has(leader.nodeId)) {
        const { runs, whole } = await readTopic(
          stage,
          `reader-${attempt}`,
          marks,
          () => (stage.tally.leader?.term ?? 0) > (leader.term ?? 0),
        );
        const stayed = (await steadyLeader(stage, observer))?.term === leader.term;
        const source = whole && stayed ? leader.nodeId : `${leader.nodeId} or a successor (try ${attempt})`;
        for (const run of runs) stage.record({ type: "read", source, ...run });
        if (!stayed) continue;
        if (!whole) return void stalled(stage, `${leader.nodeId} did not deliver the whole topic`);
        stage.record({ type: "readBack", source });
        unread.delete(source);
      }
      const [next] = unread;
      if (next === undefined) return;
      await stage.handOver(leader.nodeId, next);
    }
  } finally {
    await observer.close();
  }
}

async function steadyLeader({ clock, nodes, patienceMs }: Stage, { admin }: Client): Promise<NodeInfo | null> {
  let leader: NodeInfo | undefined;
  const steady = await eventually(clock, patienceMs, async () => {
    const rows = await admin.clusterList().catch(() => []);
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
      const { queueId: queue, offset } = message;
      // A send of unknown fate can still be stored after the marks, between one replica's reading and the next.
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
