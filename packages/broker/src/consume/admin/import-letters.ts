/** Lets a migration add the dead letters that it has copied from another system. */
import {
  asBuffer,
  checkBatch,
  checkName,
  deadLetterTopic,
  type DeadLetterReply,
  type ImportLettersRequest,
  invalid,
  LIMITS,
} from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { LogFormatGate } from "../../leader/log-format-gate.js";
import { IMPORTED_LETTERS_FORMAT } from "../../state/import-letter.js";
import { isOutboxSession } from "../../state/producers.js";
import { errorOf } from "../../state/result.js";

export async function importDeadLetters(
  { leadership, context }: LeaderContext,
  logFormat: LogFormatGate,
  { group, sessionId, firstSequence, letters }: Omit<ImportLettersRequest, "header">,
): Promise<DeadLetterReply> {
  checkName("group", group);
  checkName("request id", sessionId);
  if (isOutboxSession(sessionId)) throw invalid("only the brokers use the session of an outbox");
  if (letters.length > LIMITS.unresolvedBatches || !Number.isSafeInteger(firstSequence + letters.length))
    throw invalid(`a request has at most ${LIMITS.unresolvedBatches} dead letters, with numbers under 2^53`);
  await logFormat.requireFormat(IMPORTED_LETTERS_FORMAT, "importing dead letters");
  const { topics } = leadership.state;
  const commands = letters.map(({ origin, record }, i) => {
    checkBatch(asBuffer(record), 1, context.config.maxBodyBytes);
    const { topic = "", queueId = 0, offset = 0, attempts = 0, reason = "" } = origin ?? {};
    if (topic !== "") checkName("topic", topic);
    // A redrive reopens the offset, which must therefore exist.
    if (queueId !== LIMITS.queuesPerShard && offset >= (topics.endsOf(topic)[queueId] ?? 0))
      throw invalid(
        `a letter for ${deadLetterTopic(group)} names offset ${offset} of queue ${queueId}, which does not exist`,
      );
    const value = {
      group,
      origin: { topic, instance: "", queueId, offset, attempts, reason: reason.slice(0, LIMITS.reasonLength) },
      consumerId: "",
      epoch: 0,
      requestId: "",
      imported: { sessionId, firstSequence: firstSequence + i, resolvedBelow: firstSequence },
    };
    return { value, record };
  });
  const results = await Promise.all(
    commands.map(({ value, record }) =>
      leadership.commitThen({ $case: "deadLetter", value }, (result) => result, record),
    ),
  );
  for (const result of results) if (result.kind === "refused") throw errorOf(result);
  return {};
}
