/** Copies recent decisions about scheduled messages out of entries that are about to be deleted, to the end of the log. */
import type { KeptDecision, ScheduledMessage } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { isWithinWindow, windowStartOf } from "../leader/dedup-keys.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { StateEvent } from "../state/observer.js";
import { chunksToKeep } from "./chunks-to-keep.js";

/**
 * A decision lasts for this long, or for the dedup window if that is shorter. Every delayed message ends in one, so a
 * whole day of them could take far more of the disk than a topic with a short retention does.
 */
const DECISION_WINDOW_MS = 3_600_000;
/** About what a decision takes in an entry besides its names. */
const DECISION_OVERHEAD_BYTES = 56;

/** A decision as a log entry has it. */
export type LoggedDecision = Extract<StateEvent, { kind: "decided" }> & { readonly entryIndex: LogIndex };

/**
 * Appends a copy of each recent decision that the index still has at its entry, and returns their total size. It needs
 * no lock, since a decision is final, and its message's id cannot be used again while its entry is in the log.
 */
export async function keepDecisions(
  leader: LeaderContext,
  logged: readonly LoggedDecision[],
  dryRun: boolean,
): Promise<number> {
  const { context, leadership, reader } = leader;
  const windowMs = Math.min(DECISION_WINDOW_MS, context.config.dedupWindowMs);
  const recent = logged
    .filter((decision) => isWithinWindow(leader, decision, windowMs))
    .map((decision) => ({ ...decision, topic: decision.scheduled.topic, topicId: decision.scheduled.topicId }));
  let keptBytes = 0;
  for await (const some of chunksToKeep(leader, recent, sizeOf)) {
    const states = await reader.withIndex((index) =>
      Promise.all(some.map(({ topicId, scheduled }) => index.scheduled.find(topicId, scheduled.messageId))),
    );
    // A trim that was cut short has copied some already, and those copies must not be doubled.
    const kept = some.filter(({ entryIndex }, i) => states[i]?.decidedIn === entryIndex);
    const decisions = kept.map((each): KeptDecision => ({
      scheduled: each.scheduled,
      offset: each.offset ?? undefined,
      timeMs: windowStartOf(leader, each),
    }));
    if (decisions.length > 0 && !dryRun) await leadership.commit({ $case: "keepDecisions", value: { decisions } });
    for (const decision of kept) keptBytes += sizeOf(decision);
  }
  return keptBytes;
}

function sizeOf({ scheduled }: { readonly scheduled: ScheduledMessage }): number {
  const { topic, messageId, transactionGroup } = scheduled;
  return topic.length + messageId.length + transactionGroup.length + DECISION_OVERHEAD_BYTES;
}
