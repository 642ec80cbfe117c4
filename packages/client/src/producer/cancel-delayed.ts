import { invalid, OrdoError, quoted } from "@ordomq/protocol";
import { type Cluster, decideOnAnyBrokerGroup, withWriteOutcome } from "@ordomq/routing";
import type { Receipt } from "../receipt.js";
import { isNonEmptyString } from "./outgoing-message.js";

/** Implements `producer.cancel`. Given only a message id, it asks every broker group of the topic. */
export function cancelDelayed(
  cluster: Cluster,
  topic: string,
  message: string | Pick<Receipt, "messageId" | "brokerName">,
  deadlineMs: number,
): Promise<void> {
  return withWriteOutcome(async () => {
    const { messageId, brokerName } =
      typeof message === "string" ? { messageId: message, brokerName: undefined } : { ...message };
    if (!isNonEmptyString(messageId)) throw invalid(`cancel takes a receipt or a message id, not ${quoted(message)}`);
    const request = { topic, messageId, transactionGroup: "", release: false };
    const outcome = await decideOnAnyBrokerGroup(cluster, request, cluster.clock.now() + deadlineMs, brokerName);
    if (outcome === "discarded") return;
    if (outcome === "released")
      throw new OrdoError("ALREADY_DECIDED", `message ${messageId} is in its queue already`, { messageId });
    throw new OrdoError("MESSAGE_NOT_FOUND", `topic ${topic} has no delayed message ${quoted(messageId)}`, {
      messageId,
    });
  });
}
