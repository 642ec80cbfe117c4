import { giveWay, type Held, LIMITS, OrdoError } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { claimOf, withoutOrphans } from "../held/release.js";
import type { Office } from "../leader/office.js";
import { notLeader } from "../leader/tenure.js";
import { decodeCommand } from "../state/command.js";
import type { StateEvent } from "../state/observer.js";
import { StateMachine } from "../state/state-machine.js";

const READ_BYTES = 1024 * 1024;

interface HeldRecord {
  readonly held: Held;
  readonly record: Buffer;
}

/**
 * Has the entries through this one expire. It applies them once more, to a state of its own, which gives the checkpoint
 * for the new start, and shows each held message that must first be moved out of them. A dry run only
 * finds the sizes.
 */
export async function moveStart(
  office: Office,
  through: LogIndex,
  dryRun: boolean = false,
): Promise<{ bytes: number; keptBytes: number }> {
  const { context, tenure, dispatcher, premises } = office;
  const { start } = premises.store;
  const state = new StateMachine(context.config.brokerName, start?.state ?? null);
  const sizes = { bytes: 0, keptBytes: 0 };
  let last = { index: start?.index ?? 0, term: 0 };
  while (last.index < through) {
    const entries = await premises.replica.read(last.index + 1, READ_BYTES, through);
    if (entries === null || tenure.ended) throw notLeader();
    // This node was still letting go of what expired in the last step.
    if (entries.length === 0) return sizes;
    const held: HeldRecord[] = [];
    const observe = (event: StateEvent): void => {
      if ((event.kind === "held" || event.kind === "postponed") && event.record)
        held.push({ held: event.held, record: event.record });
    };
    for (const { index, term, kind, data } of entries) {
      if (kind === "command") state.apply(index, decodeCommand(data), observe);
      sizes.bytes += data.length;
      last = { index, term };
    }
    sizes.keptBytes += await holdAgain(office, held, dryRun);
    await giveWay(context.clock);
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
  await tenure.commitThen(
    { $case: "moveStart", value: { ...last, topics } },
    () => dispatcher.reconsider(),
    checkpoint,
  );
  return sizes;
}

function placeOf({ entryIndex, position }: Held): string {
  return `${entryIndex}/${position}`;
}

/** Appends those again that are still pending in these very entries, and returns their size. */
function holdAgain(office: Office, stored: readonly HeldRecord[], dryRun: boolean): Promise<number> {
  const { tenure, reader, claims } = office;
  const records = new Map(stored.map((each) => [placeOf(each.held), each]));
  return claims.holding(
    stored.map(({ held }) => claimOf(held)),
    async () => {
      const timers = await reader.withIndex(async ({ held: index }) => {
        // One that has lost its timer would be taken for decided, and expire.
        await index.verifyTimers(stored.map(({ held }) => held));
        // A half message's timer moves with each check.
        const asItIsNow = async ({ held }: HeldRecord): Promise<Held> =>
          (held.transactionGroup === "" ? null : await index.find(held.topicId, held.messageId))?.held ?? held;
        return index.stillPending(await Promise.all(stored.map(asItIsNow)));
      });
      const pending = await withoutOrphans(
        office,
        timers.filter((held) => records.has(placeOf(held))),
      );
      const held = [...new Map(pending.map((each) => [placeOf(each), each])).values()];
      // An index that an older release wrote lacks the time.
      for (const each of held) each.storedAtMs ??= records.get(placeOf(each))?.held.storedAtMs;
      const bytes = Buffer.concat(held.flatMap((each) => records.get(placeOf(each))?.record ?? []));
      if (held.length > 0 && !dryRun) await tenure.commit({ $case: "holdAgain", value: { held } }, bytes);
      return bytes.length;
    },
  );
}
