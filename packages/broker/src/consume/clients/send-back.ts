/** Turns a client's send-back into a failure of the original message, or into a dead letter. */
import { keyHashOf, LIMITS, OrdoError, RETRY_DEFAULTS, type SendBackRequest } from "@ordomq/protocol";
import { delayOfLevel } from "../../config.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import { SENT_BACK } from "../../state/client-commands.js";
import { type ClientView, isNewFailure, retryAt, tooManyRetries, viewOf } from "../../state/client-view.js";
import { attemptsOf } from "../../state/message-state.js";
import { MAX_WAITING } from "../../state/queue-consume-state.js";
import { errorOf } from "../../state/result.js";
import { mayNeedArchive, originIn, readMessage } from "../dispatch/read-message.js";
import { maxAttemptsOf } from "../dispatch/retry-limit.js";
import type { Fences } from "./fences.js";
import type { RetryCapacity } from "./retry-capacity.js";

/** The number of failures is stored in 32 bits, and clients show it as a signed number. */
export const MAX_FAILURES = 2 ** 31 - 2;
/** The work of one send-back, in the scheduler's units. */
const WORK = 100;

type Request = Omit<SendBackRequest, "header">;

interface Failure {
  readonly view: ClientView;
  readonly offset: number;
  /** This one included. */
  readonly failures: number;
}

export async function sendBack(
  leader: LeaderContext,
  fences: Fences,
  capacity: RetryCapacity,
  from: ClientView,
  request: Request,
): Promise<void> {
  const { leadership, reader, scheduler, context } = leader;
  const { group, offset: pulledAt, delayLevel, maxRetries } = request;
  if (pulledAt >= from.end)
    throw new OrdoError("MESSAGE_NOT_FOUND", `the queue ends at offset ${from.end}, and has no offset ${pulledAt}`);
  // Success would let the client commit past the message, so a stale call must fail.
  if (!fences.admitsSendBack(from, request.client?.connectionId ?? "", pulledAt))
    throw new OrdoError("QUEUE_LOST", `consumer group ${group} has been reset since the message was pulled`);
  const failure = failureOf(leader, from, request);
  if (failure === null || !isNewFailure(failure.view, failure.offset, failure.failures)) return;
  const { view, offset, failures } = failure;
  const { ref, queue } = view;
  const { topic, queueId } = ref;
  // Only a concurrent client sends messages back for a retry, so the limit is never that of an orderly one.
  const limit = maxAttemptsOf(leadership.state, { group, topic, options: { ordering: "concurrent" }, maxRetries }, 0);
  const isLast = limit < Infinity && (request.deadLetter || failures >= limit);
  if (!isLast && queue?.pending.has(offset) === false) {
    if (queue.pending.size >= MAX_WAITING) throw errorOf(tooManyRetries(ref));
    capacity.reserve();
  }
  await scheduler.turn("consume", group, WORK);
  const retry = await reader.lookupLimiter.run(async (beforeArchiveRead) => {
    if (mayNeedArchive(reader, topic, { queueId, offset })) beforeArchiveRead();
    const slice = await readMessage(reader, { group, topic, instance: "" }, { queueId, offset });
    if (isLast) {
      const origin = { topic, instance: "", queueId, attempts: failures, reason: SENT_BACK, ...originIn(slice) };
      const value = { group, origin, consumerId: "", epoch: 0, requestId: "", clientQueue: ref };
      // The look-up's slot stays taken, which bounds the records that wait for their commit.
      await leadership.commit({ $case: "deadLetter", value }, slice.records);
      return null;
    }
    const level = delayLevel > 0 ? delayLevel : RETRY_DEFAULTS.firstRetryLevel + failures - 1;
    const delayMs = Math.min(LIMITS.delayMs, delayOfLevel(level, context.config.delayLevelsMs));
    return { queue: ref, offset, failures, delayMs, keyHash: keyHashOf(slice.records, 0) };
  });
  if (retry !== null) await leadership.commit({ $case: "recordSendBack", value: retry });
}

/** Returns null for an entry of the retry queue that has been finished or sent back already. */
function failureOf({ leadership: { state } }: LeaderContext, from: ClientView, request: Request): Failure | null {
  const { group, offset, earlierFailures } = request;
  if (from.queue !== undefined) return { view: from, offset, failures: Math.min(MAX_FAILURES, earlierFailures + 1) };
  const retry = retryAt(state, group, offset);
  const view = retry && viewOf(state, { group, ...retry });
  if (retry === undefined || view === undefined) return null;
  return { view, offset: retry.offset, failures: attemptsOf(retry.queue.pending.get(retry.offset)) + 1 };
}
