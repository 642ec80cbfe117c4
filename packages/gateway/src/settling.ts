/** What a consumer says of the messages that it has received. */
import { BrokerDefinition, LIMITS, type Settlement } from "@ordomq/protocol";
import { type Account, invisibleMs, settle } from "./account.js";
import type { Caller } from "./caller.js";
import type { Context } from "./context.js";
import { type Handle, LOAN_KIND, parseHandle } from "./handle.js";
import {
  type AckMessageRequest,
  type AckMessageResponse,
  type ChangeInvisibleDurationRequest,
  type ChangeInvisibleDurationResponse,
  Code,
  type ForwardMessageToDeadLetterQueueRequest,
  type ForwardMessageToDeadLetterQueueResponse,
} from "./schema.js";
import { isExpected, OK, overall, Refusal, statusOf } from "./status.js";

type Subject = Pick<AckMessageRequest, "group" | "topic">;

export async function ackMessage(
  context: Context,
  caller: Caller,
  request: AckMessageRequest,
): Promise<AckMessageResponse> {
  const { length } = request.entries;
  if (length < 1 || length > LIMITS.loanMessages)
    throw new Refusal(Code.BAD_REQUEST, `a call acknowledges 1 to ${LIMITS.loanMessages} messages, not ${length}`);
  const entries = await Promise.all(
    request.entries.map(async ({ messageId, receiptHandle }) => {
      const status = await settleOne(context, caller, request, receiptHandle, {
        $case: "acknowledge",
        value: true,
      }).then(
        () => OK,
        (error: unknown) => (isExpected(error) ? statusOf(error) : Promise.reject(error)),
      );
      return { messageId, receiptHandle, status };
    }),
  );
  return { status: overall(entries), entries };
}

/** The handle stays the same, so that a repeat of this call does no harm. */
export async function changeInvisibleDuration(
  context: Context,
  caller: Caller,
  request: ChangeInvisibleDurationRequest,
): Promise<ChangeInvisibleDurationResponse> {
  const { receiptHandle, invisibleDuration } = request;
  await settleOne(context, caller, request, receiptHandle, {
    $case: "postponeMs",
    value: invisibleMs(invisibleDuration),
  });
  return { status: OK, receiptHandle };
}

/** A client repeats this until it hears OK, so that is the answer even if the loan has ended. */
export async function forwardToDeadLetters(
  context: Context,
  caller: Caller,
  request: ForwardMessageToDeadLetterQueueRequest,
): Promise<ForwardMessageToDeadLetterQueueResponse> {
  const handle = parseHandle(request.receiptHandle);
  await onBehalf(context, caller, request, handle, async ({ brokerName, group, topic }) => {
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

async function settleOne(
  context: Context,
  caller: Caller,
  subject: Subject,
  receiptHandle: string,
  how: Settlement["how"],
): Promise<void> {
  const handle = parseHandle(receiptHandle);
  const { loanId, message } = handle;
  const [honoured] = await onBehalf(context, caller, subject, handle, (account) =>
    settle(context.backend, account, [{ loanId, message, how }], caller.deadlineAtMs),
  );
  if (honoured === true) return;
  const problem = "the message's invisible time ran out and it has been delivered again, or its group was reset";
  throw new Refusal(Code.INVALID_RECEIPT_HANDLE, problem);
}

async function onBehalf<T>(
  { clients }: Context,
  caller: Caller,
  subject: Subject,
  { brokerName, loanId, message }: Handle,
  work: (account: Account) => Promise<T>,
): Promise<T> {
  const account = { brokerName, group: caller.group(subject.group), topic: caller.topic(subject.topic) };
  const result = await work(account);
  if (loanId.startsWith(LOAN_KIND.renewable)) clients.of(caller).renewals.onSettled(account, loanId, message);
  return result;
}
