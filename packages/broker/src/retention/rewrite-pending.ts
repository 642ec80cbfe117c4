/** Copies the pending scheduled messages out of entries that are about to be deleted, to the end of the log. */
import type { ScheduledMessage } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { discardOrphans, lockNameOf } from "../scheduled/release.js";

export interface ScheduledRecord {
  readonly scheduled: ScheduledMessage;
  readonly record: Buffer;
}

function locationOf({ entryIndex, position }: ScheduledMessage): string {
  return `${entryIndex}/${position}`;
}

/** Appends a copy of each message that is still pending at this location in the log, and returns their total size. */
export function rewritePending(
  leader: LeaderContext,
  stored: readonly ScheduledRecord[],
  dryRun: boolean,
): Promise<number> {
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
