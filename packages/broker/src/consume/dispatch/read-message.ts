/** Reads a message for a subscription. A redriven message whose original has expired is read from its dead letter. */
import { deadLetterTopic, type Origin, type QueueOffset } from "@ordomq/protocol";
import type { SubscriptionName } from "../../state/subscriptions.js";
import type { MessageSlice } from "../../storage/batch-reader.js";
import { type MessageReader, nullIfDeleted } from "../../storage/message-reader.js";

/** Throws as `MessageReader.message` does. */
export async function readMessage(
  reader: MessageReader,
  name: SubscriptionName,
  { queueId, offset }: QueueOffset,
): Promise<MessageSlice> {
  const queue = reader.queue(name.topic, queueId);
  const letter = reader.state.subscriptions.queues(name)[queueId]?.letters.get(offset);
  if (letter === undefined) return reader.message(queue, offset);
  const original = await reader.message(queue, offset).catch(nullIfDeleted);
  if (original !== null) return original;
  const { origin, ...slice } = await reader.message(reader.queue(deadLetterTopic(name.group), 0), letter);
  const generation = origin?.generation ?? reader.state.topics.generationOf(name.topic, queueId, offset);
  const storedAtMs = origin?.storedAtMs ?? slice.storedAtMs;
  return { ...slice, firstOffset: offset, generation, storedAtMs, origin: undefined };
}

/** The part of a dead letter's origin that the message itself gives. */
export function originIn({
  firstOffset,
  generation,
  storedAtMs,
}: MessageSlice): Pick<Origin, "offset" | "generation" | "storedAtMs"> {
  return { offset: firstOffset, generation, storedAtMs };
}

/** Whether a read at this offset may need an archive, and so may take seconds, or fail while the leadership goes on. */
export function mayNeedArchive(reader: MessageReader, topic: string, { queueId, offset }: QueueOffset): boolean {
  const { queueStarts = [], queueLogStarts = [] } = reader.state.topics.get(topic) ?? {};
  return offset < Math.max(queueStarts[queueId] ?? 0, queueLogStarts[queueId] ?? 0);
}
