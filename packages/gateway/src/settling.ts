/** Handles AckMessage, ChangeInvisibleDuration and ForwardMessageToDeadLetterQueue, which act on in-flight messages. */
import { BrokerDefinition, LIMITS, type Settlement } from "@ordomq/protocol";
import { type Account, invisibleMs, settle } from "./account.js";
import type { Caller } from "./caller.js";
import type { Context } from "./context.js";
import { type Handle, isRenewable, parseHandle } from "./handle.js";
import {
  type AckMessageRequest,
  type AckMessageResponse,
  type ChangeInvisibleDurationRequest,
  type ChangeInvisibleDurationResponse,
  Code,
  type ForwardMessageToDeadLetterQueueRequest,
  type ForwardMessageToDeadLetterQueueResponse,
  type Status,
} from "./schema.js";
import { isExpected, OK, overall, Refusal, statusOf } from "./status.js";

type Subject = Pick<AckMessageRequest, "group" | "topic">;

const LAPSED: Status = {
  code: Code.INVALID_RECEIPT_HANDLE,
  message:
    "the message's invisible time ran out and it has been delivered again, or an earlier message of its message group " +
    "is not acknowledged, or its consumer group was reset",
};

export async function ackMessage(
  context: Context,
  caller: Caller,
  request: AckMessageRequest,
): Promise<AckMessageResponse> {
  const { length } = request.entries;
  if (length < 1 || length > LIMITS.loanMessages)
    throw new Refusal(Code.BAD_REQUEST, `a call acknowledges 1 to ${LIMITS.loanMessages} messages, not ${length}`);
  const handles = request.entries.map(({ receiptHandle }) => receiptHandle);
  const statuses = await settleEach(context, caller, request, handles, { $case: "acknowledge", value: true });
  const entries = request.entries.map(({ messageId, receiptHandle }, i) => ({
    messageId,
    receiptHandle,
    status: statuses[i],
  }));
  return { status: overall(entries), entries };
}

/** The handle stays the same, so that a repeat of this call does no harm. */
export async function changeInvisibleDuration(
  context: Context,
  caller: Caller,
  request: ChangeInvisibleDurationRequest,
): Promise<ChangeInvisibleDurationResponse> {
  const { receiptHandle, invisibleDuration } = request;
  const how = { $case: "postponeMs", value: invisibleMs(invisibleDuration) } as const;
  const [status] = await settleEach(context, caller, request, [receiptHandle], how);
  return { status, receiptHandle };
}

/**
 * A client repeats this call until it gets OK. So OK is the answer even if the message is not in flight any more, or
 * the consumer group has no retry limit and keeps the message.
 */
export async function forwardToDeadLetters(
  context: Context,
  caller: Caller,
  request: ForwardMessageToDeadLetterQueueRequest,
): Promise<ForwardMessageToDeadLetterQueueResponse> {
  const handle = parseHandle(request.receiptHandle);
  await onBehalf(context, caller, request, handle.brokerName, [handle], async ({ brokerName, group, topic }) => {
    const brokers = await context.backend.group(brokerName);
    const attempts = Math.max(0, request.deliveryAttempt);
    const burial = {
      greeting: brokers.greeting,
      group,
      topic,
      loanId: handle.loanId,
      message: handle.message,
      attempts,
    };
    await brokers.call(BrokerDefinition.methods.bury, burial, caller.deadlineAtMs);
  });
  return { status: OK };
}

/** Applies one update to each handle, with one call to each broker group. */
async function settleEach(
  context: Context,
  caller: Caller,
  subject: Subject,
  receiptHandles: readonly string[],
  how: Settlement["how"],
): Promise<Status[]> {
  const statuses = receiptHandles.map(() => LAPSED);
  const byGroup = new Map<string, (Handle & { readonly position: number })[]>();
  for (const [position, text] of receiptHandles.entries()) {
    try {
      const handle = { ...parseHandle(text), position };
      byGroup.set(handle.brokerName, [...(byGroup.get(handle.brokerName) ?? []), handle]);
    } catch (error) {
      statuses[position] = statusOf(error);
    }
  }
  for (const [brokerName, handles] of byGroup) {
    const settlements = handles.map(({ loanId, message }) => ({ loanId, message, how }));
    try {
      const honoured = await onBehalf(context, caller, subject, brokerName, handles, (account) =>
        settle(context.backend, account, settlements, caller.deadlineAtMs, { backoff: handles.every(isRenewable) }),
      );
      for (const [i, handle] of handles.entries()) {
        // Python's push consumer keeps a message whose handle is refused in its cache, and stops when that is full.
        if (honoured[i] === true || (caller.language === "PYTHON" && isRenewable(handle)))
          statuses[handle.position] = OK;
      }
    } catch (error) {
      if (!isExpected(error)) throw error;
      for (const { position } of handles) statuses[position] = statusOf(error);
    }
  }
  return statuses;
}

async function onBehalf<T>(
  { clients }: Context,
  caller: Caller,
  subject: Subject,
  brokerName: string,
  handles: readonly Handle[],
  work: (account: Account) => Promise<T>,
): Promise<T> {
  const account = { brokerName, group: caller.group(subject.group), topic: caller.topic(subject.topic) };
  const result = await work(account);
  for (const { loanId, message } of handles.filter(isRenewable))
    clients.of(caller).renewals.onSettled(account, loanId, message);
  return result;
}
