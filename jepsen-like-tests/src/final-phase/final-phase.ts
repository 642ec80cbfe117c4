/**
 * Runs the final phase of both runners. With every fault healed, it requires progress, verifies every store, and reads
 * the topic back from each replica.
 */
import type { Membership } from "../nemesis/membership.js";
import { eventually, sleep } from "../util/waiting.js";
import type { MarkerOffsets } from "../workloads/traffic.js";
import { auditArchives } from "./archive-audit.js";
import { type FinalPhaseContext, recordNoProgress } from "./context.js";
import { readBackAll } from "./read-back.js";

const VERIFY_EVERY_MS = 500;

/** Requires that every send has finished, and that each queue stores and delivers a new message. */
export async function requireProgress(context: FinalPhaseContext, when: string): Promise<MarkerOffsets | null> {
  const { clock, traffic, progress, progressTimeoutMs } = context;
  if (!(await eventually(clock, progressTimeoutMs, () => traffic.idle)))
    return recordNoProgress(context, `${when}, not every send ended`);
  const markers = await traffic.sendMarkers(progressTimeoutMs);
  if (markers === null) return recordNoProgress(context, `${when}, not every queue stored a new message`);
  if (!(await eventually(clock, progressTimeoutMs, () => progress.hasDelivered(markers)))) {
    recordNoProgress(context, `${when}, the consumers did not catch up`);
  }
  return markers;
}

/** Runs the final phase. Every fault must have ended, and the traffic must have stopped. */
export async function runFinalPhase(context: FinalPhaseContext): Promise<void> {
  for (const membership of context.memberships) {
    if (!(await membership.finishChanges(context.progressTimeoutMs)))
      return void recordNoProgress(context, "with every fault healed, a membership change did not complete");
  }
  const markers = await requireProgress(context, "with every fault healed");
  if (markers === null) return;
  for (const membership of context.memberships) await requireRepair(context, membership);
  await Promise.all(context.memberships.map((membership) => auditArchives(context, membership)));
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
