import { type DecideReply, type DecideRequest, OrdoError, quoted } from "@ordomq/protocol";
import type { HeldState } from "../indexes/held-index.js";
import type { Desk } from "../leader/desk.js";
import { claimOf, release } from "./release.js";

/** Commits or rolls back a transaction of any producer group. */
export async function decideTransaction(desk: Desk, request: DecideRequest): Promise<DecideReply> {
  const { tenure, reader, context } = desk;
  const { topic, messageId } = request;
  const state = await reader.withIndex(({ held }) => held.find(tenure.state.topics.get(topic)?.id ?? 0, messageId));
  const group = state?.held.transactionGroup;
  if (group === "") throw new OrdoError("INVALID_ARGUMENT", `message ${quoted(messageId)} is a delayed message`);
  const reply = await decide(desk, { ...request, transactionGroup: group ?? "" });
  if (state?.fate === "pending")
    context.log.info({ topic, messageId, group, fate: reply.fate }, "an administrator has decided a transaction");
  return reply;
}

/** Commits or rolls back a transaction, or cancels a delayed message. Answers with whichever decision came first. */
export function decide(desk: Desk, request: DecideRequest): Promise<DecideReply> {
  const { tenure, reader, claims } = desk;
  const { topic, messageId, transactionGroup } = request;
  const look = (): Promise<HeldState | null> =>
    reader.withIndex(async ({ held: index }) => {
      const state = await index.find(tenure.state.topics.get(topic)?.id ?? 0, messageId);
      if (state?.fate === "pending") await index.verifyTimers([state.held]);
      return state;
    });
  return claims.holding([claimOf(request)], async () => {
    let state = await look();
    if (state === null) {
      await tenure.catchUp();
      return { fate: undefined, queueId: 0, offset: 0 };
    }
    const { held } = state;
    if (held.transactionGroup !== transactionGroup || (request.release && transactionGroup === "")) {
      const kind =
        held.transactionGroup === "" ? "a delayed message" : `a transaction of group ${held.transactionGroup}`;
      throw new OrdoError("INVALID_ARGUMENT", `message ${quoted(messageId)} is ${kind}`);
    }
    if (state.fate === "pending") {
      await (request.release
        ? release(desk, [held])
        : tenure.commit({ $case: "discardHeld", value: { held: [held] } }));
      state = (await look()) ?? state;
    }
    await tenure.copied();
    return { fate: state.fate, queueId: held.queueId, offset: state.offset };
  });
}
