/** Cancels a delayed message by the handle that the reply to its send had. */
import { invalid, PENDING_NUMBERS, quoted } from "@ordomq/protocol";
import { type Command, recordIdOf, RemotingError, type Reply, RESPONSE, textField } from "@ordomq/rocketmq";
import type { RemotingContext } from "../context.js";

const RECALL_TIMEOUT_MS = 2800;

interface DelayedMessage {
  readonly topic: string;
  readonly brokerName: string;
  readonly messageId: string;
  readonly pendingNumber: number;
}

/** Java reads the broker group from the handle, so it has RocketMQ's form. The number stands where that has a time. */
export function recallHandleOf({ topic, brokerName, messageId, pendingNumber }: DelayedMessage): string {
  return Buffer.from(`v1 ${topic} ${brokerName} ${pendingNumber} ${messageId}`).toString("base64url");
}

export async function recall({ clock, cluster }: RemotingContext, request: Command): Promise<Reply> {
  const topic = textField(request, "topic");
  const handle = Buffer.from(textField(request, "recallHandle"), "base64url").toString();
  const [, handleTopic, number, msgId = ""] = /^v1 (\S+) \S+ (\d+) (.+)$/s.exec(handle) ?? [];
  if (handleTopic !== topic || Number(number) >= PENDING_NUMBERS)
    throw invalid(`the recall handle is not one that a send to topic ${quoted(topic)} has got`);
  const decision = { topic, messageId: recordIdOf(msgId, Number(number)), transactionGroup: "", release: false };
  const outcome = await cluster.decide(decision, clock.now() + RECALL_TIMEOUT_MS);
  if (outcome === "discarded") return { fields: { msgId } };
  const problem = outcome === undefined ? `is no delayed message of topic ${topic}` : "is in its queue already";
  throw new RemotingError(RESPONSE.systemError, `message ${quoted(msgId)} ${problem}`);
}
