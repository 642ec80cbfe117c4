/**
 * Deletes a prefix of the log, behind a snapshot. The leader applies the expiring entries once more, to a scratch
 * state. That yields the snapshot and finds the pending scheduled messages, which the leader must first copy to the end
 * of the log.
 */
import { LIMITS, OrdoError, type ScheduledMessage } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { yieldToLoop } from "@ordomq/runtime";
import type { LeaderContext } from "../leader/leader-context.js";
import { notLeader } from "../leader/leadership.js";
import type { NodeServices } from "../leader/node-services.js";
import { discardOrphans, lockNameOf } from "../scheduled/release.js";
import { decodeEntry } from "../state/entry-data.js";
import type { StateEvent } from "../state/observer.js";
import { StateMachine } from "../state/state-machine.js";

const READ_BYTES = 1024 * 1024;

interface ScheduledRecord {
  readonly scheduled: ScheduledMessage;
  readonly record: Buffer;
}

export interface Truncation {
  /** The last entry to delete. */
  readonly through: LogIndex;
  /** Only measure the sizes. */
  readonly dryRun: boolean;
  /** Called as the truncation is applied, before any later entry is. */
  readonly onApplied: () => void;
}

/** Resolves with the size of the entries, and the size of the scheduled messages that were copied out of them. */
export async function truncatePrefix(
  leader: LeaderContext,
  node: Pick<NodeServices, "store" | "replica">,
  { through, dryRun, onApplied }: Truncation,
): Promise<{ bytes: number; keptBytes: number }> {
  const { context, leadership } = leader;
  const { snapshot } = node.store;
  const state = new StateMachine(context.config.brokerName, snapshot?.state ?? null);
  const sizes = { bytes: 0, keptBytes: 0 };
  let last = { index: snapshot?.index ?? 0, term: 0 };
  while (last.index < through) {
    const entries = await node.replica.read(last.index + 1, READ_BYTES, through);
    if (entries === null || leadership.ended) throw notLeader();
    // This node is still deleting what expired in the last step.
    if (entries.length === 0) return sizes;
    const scheduled: ScheduledRecord[] = [];
    const observe = (event: StateEvent): void => {
      if ((event.kind === "scheduled" || event.kind === "postponed") && event.record)
        scheduled.push({ scheduled: event.scheduled, record: event.record });
    };
    for (const { index, term, kind, data } of entries) {
      if (kind === "command") state.apply(index, decodeEntry(data), observe);
      sizes.bytes += data.length;
      last = { index, term };
    }
    sizes.keptBytes += await rewritePending(leader, scheduled, dryRun);
    await yieldToLoop(context.clock);
  }
  if (dryRun) return sizes;
  const checkpoint = state.save();
  if (checkpoint.length > LIMITS.bodyBytes) {
    throw new OrdoError(
      "LIMIT_EXCEEDED",
      `a checkpoint takes ${checkpoint.length} bytes, over the limit of ${LIMITS.bodyBytes}`,
    );
  }
  const topics = state.topics
    .all()
    .map(({ topic, id, queueEnds }) => ({ topic: topic?.name ?? "", topicId: id, offsets: queueEnds }));
  await leadership.commitThen({ $case: "truncatePrefix", value: { ...last, topics } }, onApplied, checkpoint);
  return sizes;
}

function locationOf({ entryIndex, position }: ScheduledMessage): string {
  return `${entryIndex}/${position}`;
}

/** Appends a copy of each message that is still pending at this location in the log, and returns their total size. */
function rewritePending(leader: LeaderContext, stored: readonly ScheduledRecord[], dryRun: boolean): Promise<number> {
  const { leadership, reader, locks } = leader;
  const records = new Map(stored.map((each) => [locationOf(each.scheduled), each]));
  return locks.runExclusive(
    stored.map(({ scheduled }) => lockNameOf(scheduled)),
    async () => {
      const timers = await reader.withIndex(async ({ scheduled: index }) => {
        // A message that has lost its timer would look decided, and would expire.
        await index.verifyTimers(stored.map(({ scheduled }) => scheduled));
        // A half message's timer moves with each check.
        const current = async ({ scheduled }: ScheduledRecord): Promise<ScheduledMessage> =>
          (scheduled.transactionGroup === "" ? null : await index.find(scheduled.topicId, scheduled.messageId))
            ?.scheduled ?? scheduled;
        return index.stillPending(await Promise.all(stored.map(current)));
      });
      const pending = await discardOrphans(
        leader,
        timers.filter((scheduled) => records.has(locationOf(scheduled))),
      );
      const scheduled = [...new Map(pending.map((each) => [locationOf(each), each])).values()];
      // An index that an older release wrote has no `storedAtMs`.
      for (const each of scheduled) each.storedAtMs ??= records.get(locationOf(each))?.scheduled.storedAtMs;
      const bytes = Buffer.concat(scheduled.flatMap((each) => records.get(locationOf(each))?.record ?? []));
      if (scheduled.length > 0 && !dryRun)
        await leadership.commit({ $case: "rewritePending", value: { scheduled } }, bytes);
      return bytes.length;
    },
  );
}
