/** Handles AckMessage, ChangeInvisibleDuration and ForwardMessageToDeadLetterQueue, which act on in-flight messages. */
import { type InFlightUpdate, LIMITS } from "@ordomq/protocol";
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
import { invisibleMsOf, type SubscriptionRef, updateInFlight } from "./subscription-ref.js";

type GroupAndTopic = Pick<AckMessageRequest, "group" | "topic">;

const HANDLE_EXPIRED: Status = {
  code: Code.INVALID_RECEIPT_HANDLE,
  message:
    "the message's invisible time ran out and it has been delivered again, or an earlier message of its message " +
    "group is not acknowledged, or its consumer group was reset",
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
  const { brokerName, receiptId, message } = handle;
  const subscription = subscriptionOf(caller, request, brokerName);
  const { group, topic } = subscription;
  const attempts = Math.max(0, request.deliveryAttempt);
  const brokerGroup = await context.cluster.brokerGroup(brokerName);
  await brokerGroup.deadLetterInFlight({ group, topic, receiptId, message, attempts }, caller.deadlineAtMs);
  updateRenewals(context, caller, subscription, [handle]);
  return { status: OK };
}

/** Applies one update to each handle, with one call to each broker group. */
async function updateEach(
  context: GatewayContext,
  caller: Caller,
  request: GroupAndTopic,
  receiptHandles: readonly string[],
  action: InFlightUpdate["action"],
): Promise<Status[]> {
  const statuses = receiptHandles.map(() => HANDLE_EXPIRED);
  const byBrokerGroup = new Map<string, (ReceiptHandle & { readonly position: number })[]>();
  for (const [position, text] of receiptHandles.entries()) {
    try {
      const handle = { ...parseHandle(text), position };
      byBrokerGroup.set(handle.brokerName, [...(byBrokerGroup.get(handle.brokerName) ?? []), handle]);
    } catch (error) {
      statuses[position] = statusOf(error);
    }
  }
  for (const [brokerName, handles] of byBrokerGroup) {
    const updates = handles.map(({ receiptId, message }) => ({ receiptId, message, action }));
    try {
      const subscription = subscriptionOf(caller, request, brokerName);
      const options = { backoff: handles.every(isRenewable) };
      const accepted = await updateInFlight(context.cluster, subscription, updates, caller.deadlineAtMs, options);
      updateRenewals(context, caller, subscription, handles);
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

function subscriptionOf(caller: Caller, { group, topic }: GroupAndTopic, brokerName: string): SubscriptionRef {
  return { brokerName, group: caller.group(group), topic: caller.topic(topic) };
}

/** Records that the push consumer is done with these messages, so they need no more renewal. */
function updateRenewals(
  { clients }: GatewayContext,
  caller: Caller,
  subscription: SubscriptionRef,
  handles: readonly ReceiptHandle[],
): void {
  for (const { receiptId, message } of handles.filter(isRenewable))
    clients.of(caller).renewals.onAckOrChange(subscription, receiptId, message);
}
