/** Handles AckMessage, ChangeInvisibleDuration and ForwardMessageToDeadLetterQueue, which act on in-flight messages. */
import { BrokerDefinition, type InFlightUpdate, LIMITS } from "@ordomq/protocol";
import type { Caller } from "./caller.js";
import type { GatewayContext } from "./context.js";
import { isRenewable, parseHandle, type ReceiptHandle } from "./receipt-handle.js";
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
import { isExpected, OK, overallStatus, StatusError, statusOf } from "./status.js";
import { invisibleMsOf, settle, type SubscriptionRef } from "./subscription-ref.js";

type Subject = Pick<AckMessageRequest, "group" | "topic">;

const HANDLE_EXPIRED: Status = {
  code: Code.INVALID_RECEIPT_HANDLE,
  message:
    "the message's invisible time ran out and it has been delivered again, or an earlier message of its message group " +
    "is not acknowledged, or its consumer group was reset",
};

export async function ackMessage(
  context: GatewayContext,
  caller: Caller,
  request: AckMessageRequest,
): Promise<AckMessageResponse> {
  const { length } = request.entries;
  if (length < 1 || length > LIMITS.popMessages)
    throw new StatusError(Code.BAD_REQUEST, `a call acknowledges 1 to ${LIMITS.popMessages} messages, not ${length}`);
  const handles = request.entries.map(({ receiptHandle }) => receiptHandle);
  const statuses = await updateEach(context, caller, request, handles, { $case: "acknowledge", value: true });
  const entries = request.entries.map(({ messageId, receiptHandle }, i) => ({
    messageId,
    receiptHandle,
    status: statuses[i],
  }));
  return { status: overallStatus(entries), entries };
}

/** The handle stays the same, so that a repeat of this call does no harm. */
export async function changeInvisibleDuration(
  context: GatewayContext,
  caller: Caller,
  request: ChangeInvisibleDurationRequest,
): Promise<ChangeInvisibleDurationResponse> {
  const { receiptHandle, invisibleDuration } = request;
  const action = { $case: "postponeMs", value: invisibleMsOf(invisibleDuration) } as const;
  const [status] = await updateEach(context, caller, request, [receiptHandle], action);
  return { status, receiptHandle };
}

/**
 * A client repeats this call until it gets OK. So OK is the answer even if the message is not in flight any more, or
 * the consumer group has no retry limit and keeps the message.
 */
export async function forwardToDeadLetters(
  context: GatewayContext,
  caller: Caller,
  request: ForwardMessageToDeadLetterQueueRequest,
): Promise<ForwardMessageToDeadLetterQueueResponse> {
  const handle = parseHandle(request.receiptHandle);
  await withRenewalUpdate(
    context,
    caller,
    request,
    handle.brokerName,
    [handle],
    async ({ brokerName, group, topic }) => {
      const brokers = await context.backend.group(brokerName);
      const attempts = Math.max(0, request.deliveryAttempt);
      const deadLetter = {
        header: brokers.header,
        group,
        topic,
        receiptId: handle.receiptId,
        message: handle.message,
        attempts,
      };
      await brokers.call(BrokerDefinition.methods.bury, deadLetter, caller.deadlineAtMs);
    },
  );
  return { status: OK };
}

/** Applies one update to each handle, with one call to each broker group. */
async function updateEach(
  context: GatewayContext,
  caller: Caller,
  subject: Subject,
  receiptHandles: readonly string[],
  action: InFlightUpdate["action"],
): Promise<Status[]> {
  const statuses = receiptHandles.map(() => HANDLE_EXPIRED);
  const byGroup = new Map<string, (ReceiptHandle & { readonly position: number })[]>();
  for (const [position, text] of receiptHandles.entries()) {
    try {
      const handle = { ...parseHandle(text), position };
      byGroup.set(handle.brokerName, [...(byGroup.get(handle.brokerName) ?? []), handle]);
    } catch (error) {
      statuses[position] = statusOf(error);
    }
  }
  for (const [brokerName, handles] of byGroup) {
    const updates = handles.map(({ receiptId, message }) => ({ receiptId, message, action }));
    try {
      const accepted = await withRenewalUpdate(context, caller, subject, brokerName, handles, (subscription) =>
        settle(context.backend, subscription, updates, caller.deadlineAtMs, { backoff: handles.every(isRenewable) }),
      );
      for (const [i, handle] of handles.entries()) {
        // Python's push consumer keeps a message whose handle is refused in its cache, and stops when that is full.
        if (accepted[i] === true || (caller.language === "PYTHON" && isRenewable(handle)))
          statuses[handle.position] = OK;
      }
    } catch (error) {
      if (!isExpected(error)) throw error;
      for (const { position } of handles) statuses[position] = statusOf(error);
    }
  }
  return statuses;
}

async function withRenewalUpdate<T>(
  { clients }: GatewayContext,
  caller: Caller,
  subject: Subject,
  brokerName: string,
  handles: readonly ReceiptHandle[],
  work: (subscription: SubscriptionRef) => Promise<T>,
): Promise<T> {
  const subscription = { brokerName, group: caller.group(subject.group), topic: caller.topic(subject.topic) };
  const result = await work(subscription);
  for (const { receiptId, message } of handles.filter(isRenewable))
    clients.of(caller).renewals.onAckOrChange(subscription, receiptId, message);
  return result;
}
