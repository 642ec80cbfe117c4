import { type DecideReply, type DecideRequest, OrdoError, quoted } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import type { ScheduledState } from "../storage/indexes/scheduled-index.js";
import { lockNameOf, release } from "./release.js";

/** Commits or rolls back a transaction of any producer group. */
export async function decideTransaction(leader: LeaderContext, request: DecideRequest): Promise<DecideReply> {
  const { leadership, reader, context } = leader;
  const { topic, messageId } = request;
  const state = await reader.withIndex(({ scheduled }) =>
    scheduled.find(leadership.state.topics.get(topic)?.id ?? 0, messageId),
  );
  const group = state?.scheduled.transactionGroup;
  if (group === "") throw new OrdoError("INVALID_ARGUMENT", `message ${quoted(messageId)} is a delayed message`);
  const reply = await decide(leader, { ...request, transactionGroup: group ?? "" });
  if (state?.outcome === "pending")
    context.log.info({ topic, messageId, group, fate: reply.outcome }, "an administrator has decided a transaction");
  return reply;
}

/** Commits or rolls back a transaction, or cancels a delayed message. Answers with whichever decision came first. */
export function decide(leader: LeaderContext, request: DecideRequest): Promise<DecideReply> {
  const { leadership, reader, locks } = leader;
  const { topic, messageId, transactionGroup } = request;
  const look = (): Promise<ScheduledState | null> =>
    reader.withIndex(async ({ scheduled: index }) => {
      const state = await index.find(leadership.state.topics.get(topic)?.id ?? 0, messageId);
      if (state?.outcome === "pending") await index.verifyTimers([state.scheduled]);
      return state;
    });
  return locks.runExclusive([lockNameOf(request)], async () => {
    let state = await look();
    if (state === null) {
      await leadership.readBarrier();
      return { outcome: undefined, queueId: 0, offset: 0 };
    }
    const { scheduled } = state;
    if (scheduled.transactionGroup !== transactionGroup || (request.release && transactionGroup === "")) {
      const kind =
        scheduled.transactionGroup === ""
          ? "a delayed message"
          : `a transaction of group ${scheduled.transactionGroup}`;
      throw new OrdoError("INVALID_ARGUMENT", `message ${quoted(messageId)} is ${kind}`);
    }
    if (state.outcome === "pending") {
      await (request.release
        ? release(leader, [scheduled])
        : leadership.commit({ $case: "discardScheduled", value: { scheduled: [scheduled] } }));
      state = (await look()) ?? state;
    }
    await leadership.slaveAcked();
    return { outcome: state.outcome, queueId: scheduled.queueId, offset: state.offset };
  });
}
