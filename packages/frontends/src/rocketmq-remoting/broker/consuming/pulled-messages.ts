/** Translates what the leader has answered to a pull into the body of the client's reply. */
import type { Principal } from "@ordomq/auth";
import { asBuffer, OrdoError, type PullReply, splitRecords } from "@ordomq/protocol";
import { encodeStoredMessage, FRAME_LIMITS } from "@ordomq/rocketmq";
import type { RemotingContext } from "../context.js";
import type { OutgoingMessage, TopicMessages } from "../messages/topic-messages.js";
import { formatOrigin, ORIGIN_PROPERTY } from "./message-origin.js";
import { type GroupQueue, retryTopic, toRead } from "./names.js";

/** The rest of a frame is for its header. */
const MAX_BODY_BYTES = FRAME_LIMITS.bytes - 4096;
/** Java 4 drops a message whose topic has a longer name. */
const MAX_TOPIC_LENGTH = 127;

export interface PulledMessages {
  readonly body: Buffer[];
  readonly nextOffset: number;
}

/** A message at an offset of the queue that was pulled. Translating it throws if the client cannot have it. */
type Item = readonly [offset: number, translate: () => OutgoingMessage];

/**
 * The body ends before a message that the client may not or cannot read. If that is the first, this throws, so that the
 * client never passes over it.
 */
export async function pulledMessages(
  context: RemotingContext,
  principal: Principal,
  queue: GroupQueue,
  reply: PullReply,
  deadlineAtMs: number,
): Promise<PulledMessages> {
  const items = await (queue.topic === ""
    ? retriesOf(context, principal, queue, reply, deadlineAtMs)
    : deliveriesOf(context, queue, reply, deadlineAtMs));
  const { brokerName } = context.config;
  const { topic, queueId } = queue;
  const body: Buffer[] = [];
  let bytes = 0;
  for (const [offset, translate] of items) {
    try {
      const message = translate();
      const { physicalOffset } = message;
      message.properties.set(ORIGIN_PROPERTY, formatOrigin({ brokerName, topic, queueId, offset, physicalOffset }));
      const chunks = encodeStoredMessage(message);
      for (const chunk of chunks) bytes += chunk.length;
      if (bytes > MAX_BODY_BYTES && body.length > 0) return { body, nextOffset: offset };
      body.push(...chunks);
    } catch (error) {
      if (body.length === 0) throw error;
      return { body, nextOffset: offset };
    }
  }
  return { body, nextOffset: reply.nextOffset };
}

async function deliveriesOf(
  context: RemotingContext,
  { topic, queueId }: GroupQueue,
  { deliveries }: PullReply,
  deadlineAtMs: number,
): Promise<Item[]> {
  const messages = await context.messages.of(topic, deadlineAtMs);
  const items: Item[] = [];
  for (const { firstOffset, storedAtMs, records, origin } of deliveries) {
    // A dead letter outlives its topic.
    const source = origin && (await context.messages.of(origin.topic, deadlineAtMs).catch(undefinedIfDeleted));
    for (const [index, record] of splitRecords(asBuffer(records)).entries()) {
      const offset = firstOffset + index;
      const translate = (): OutgoingMessage => {
        const message = messages.toStored(record, { queueId, offset, storedAtMs });
        if (origin === undefined) return message;
        return asFailed(message, origin.topic, source?.offsetIdOf(origin.queueId, origin.offset), origin.attempts);
      };
      items.push([offset, translate]);
    }
  }
  return items;
}

async function retriesOf(
  context: RemotingContext,
  principal: Principal,
  { group }: GroupQueue,
  { retries }: PullReply,
  deadlineAtMs: number,
): Promise<Item[]> {
  const name = retryTopic(group);
  const offsets = context.messages.offsetsOf({ name });
  const sources = new Map<string, TopicMessages>();
  const items: Item[] = [];
  for (const { retryOffset, topic, queueId, delivery } of retries) {
    if (delivery === undefined) continue;
    const source = sources.get(topic) ?? (await context.messages.of(topic, deadlineAtMs));
    sources.set(topic, source);
    const { firstOffset: offset, storedAtMs, records, attempt } = delivery;
    const translate = (): OutgoingMessage => {
      principal.check([toRead(topic)]);
      const original = source.toStored(asBuffer(records), { queueId, offset, storedAtMs });
      const place = { topic: name, queueId: 0, queueOffset: retryOffset, physicalOffset: offsets.of(0, retryOffset) };
      return asFailed({ ...original, ...place }, topic, source.offsetIdOf(queueId, offset), Math.max(0, attempt - 1));
    };
    items.push([retryOffset, translate]);
  }
  return items;
}

/** A client shows its listener a retry under the topic in `RETRY_TOPIC`. */
function asFailed(
  message: OutgoingMessage,
  topic: string,
  offsetId: string | undefined,
  failures: number,
): OutgoingMessage {
  message.properties.set("RETRY_TOPIC", topic);
  if (offsetId !== undefined) message.properties.set("ORIGIN_MESSAGE_ID", offsetId);
  return {
    ...message,
    topic: message.topic.length > MAX_TOPIC_LENGTH ? topic : message.topic,
    reconsumeTimes: Math.min(failures, 2 ** 31 - 1),
  };
}

function undefinedIfDeleted(error: unknown): undefined {
  if (error instanceof OrdoError && error.code === "TOPIC_NOT_FOUND") return undefined;
  throw error;
}
