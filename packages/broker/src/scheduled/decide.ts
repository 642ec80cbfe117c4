/** Commits or rolls back a transaction, or cancels a delayed message. The first decision about a message is final. */
import { type DecideReply, type DecideRequest, invalid, quoted } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { ScheduledState } from "../storage/indexes/scheduled-index.js";
import { find } from "../storage/lookups.js";
import { lockNameOf, release } from "./release.js";

type Decision = Omit<DecideRequest, "header">;

/** Decides for a producer, which may cancel a delayed message or decide a transaction of its own producer group. */
export function decide(leader: LeaderContext, decision: Decision): Promise<DecideReply> {
  return decideOnce(leader, decision, ({ scheduled: { transactionGroup: group } }) => {
    if (group === decision.transactionGroup && !(decision.release && group === "")) return;
    const kind = group === "" ? "a delayed message" : `a transaction of producer group ${group}`;
    throw invalid(`message ${quoted(decision.messageId)} is ${kind}`);
  });
}

/** Decides for an administrator, who may decide a transaction of any producer group. */
export async function decideTransaction(leader: LeaderContext, decision: Decision): Promise<DecideReply> {
  const { topic, messageId } = decision;
  let decidedFor: string | undefined;
  const reply = await decideOnce(leader, decision, ({ scheduled, outcome }) => {
    if (scheduled.transactionGroup === "") throw invalid(`message ${quoted(messageId)} is a delayed message`);
    if (outcome === "pending") decidedFor = scheduled.transactionGroup;
  });
  const details = { topic, messageId, group: decidedFor, outcome: reply.outcome };
  if (decidedFor !== undefined) leader.context.log.info(details, "an administrator has decided a transaction");
  return reply;
}

/**
 * Retention keeps a decision only for a while, but a released message may live on in an archive for much longer. Its
 * producer must not be told that there is no such message.
 */
async function archivedRelease({ reader }: LeaderContext, { topic, messageId }: Decision): Promise<DecideReply | null> {
  if ((reader.state.topics.get(topic)?.archives.length ?? 0) === 0) return null;
  const by = { $case: "messageId", value: messageId } as const;
  const [found] = (await find(reader, { topic, by, fromMs: 0, toMs: 0, maxMessages: 1, fromReplica: false })).found;
  if (found?.delivery === undefined) return null;
  const { queueId, delivery } = found;
  // A message that is still in the log, and has no decision there, was never scheduled.
  if (delivery.firstOffset >= reader.logStartOf(reader.queue(topic, queueId))) return null;
  return { outcome: "released", queueId, offset: delivery.firstOffset, generation: delivery.generation };
}

/** `validate` throws if the caller may not decide the message that was found. */
function decideOnce(
  leader: LeaderContext,
  decision: Decision,
  validate: (state: ScheduledState) => void,
): Promise<DecideReply> {
  const { leadership, reader, locks } = leader;
  const lookUp = (): Promise<ScheduledState | null> =>
    reader.withIndex(async ({ scheduled: index }) => {
      const state = await index.find(leadership.state.topics.get(decision.topic)?.id ?? 0, decision.messageId);
      if (state?.outcome === "pending") await index.verifyTimers([state.scheduled]);
      return state;
    });
  return locks.runExclusive([lockNameOf(decision)], async (): Promise<DecideReply> => {
    let state = await lookUp();
    if (state === null) {
      // A deposed leader must not say that there is no such message.
      await leadership.readBarrier();
      return (await archivedRelease(leader, decision)) ?? { outcome: undefined, queueId: 0, offset: 0, generation: 0 };
    }
    validate(state);
    const { scheduled } = state;
    if (state.outcome === "pending") {
      await (decision.release
        ? release(leader, [scheduled])
        : leadership.commit({ $case: "discardScheduled", value: { scheduled: [scheduled] } }));
      state = (await lookUp()) ?? state;
    }
    await leadership.slaveAcked();
    const [{ outcome, offset }, { topic, queueId }] = [state, scheduled];
    return { outcome, queueId, offset, generation: leadership.state.topics.generationOf(topic, queueId, offset) };
  });
}
