/** The rules for emitted messages, which the SDK checks first and the leader checks again. */
import { invalid, OrdoError } from "./errors.js";
import type { EmitOptions } from "./generated/ordomq/v1/broker.js";
import type { Topic } from "./generated/ordomq/v1/common.js";
import { bodyTooLarge, LIMITS } from "./limits.js";
import { FIELD, fieldOf, recordBodyBytes } from "./record.js";

/** Throws if one handler call may not emit this much. */
export function checkEmitSize(messages: number, bytes: number): void {
  if (messages > LIMITS.emitMessages)
    throw new OrdoError("LIMIT_EXCEEDED", `at most ${LIMITS.emitMessages} messages can be emitted with one ack`);
  if (bytes <= LIMITS.emitBytes) return;
  const problem = `the messages that are emitted with one ack take ${bytes} bytes, over the limit of ${LIMITS.emitBytes}`;
  throw new OrdoError("MESSAGE_TOO_LARGE", problem);
}

/** Throws if a send of this record to the topic would be refused for its size, or for leaving its key's order. */
export function checkEmitted(
  topic: Topic,
  maxBodyBytes: number,
  record: Buffer,
  options: Omit<EmitOptions, "position"> | undefined,
): void {
  const bodyBytes = recordBodyBytes(record, 0);
  if (bodyBytes > maxBodyBytes) throw bodyTooLarge(bodyBytes, maxBodyBytes);
  if (options === undefined || topic.order !== "strict" || fieldOf(record, 0, FIELD.orderKey) === null) return;
  const what = options.queueId === undefined ? "a delay" : "a queueId";
  throw invalid(
    `topic ${topic.name} is strictly ordered, and ${what} would take a message out of its orderKey's order`,
  );
}
