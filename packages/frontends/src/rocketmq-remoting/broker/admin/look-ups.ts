/** Serves the look-ups of messages: by key, by id and by physical offset. */
import { type FindCursor, invalid, LIMITS } from "@ordomq/protocol";
import {
  type Command,
  FRAME_LIMITS,
  integerField,
  RemotingError,
  type Reply,
  REQUEST,
  RESPONSE,
  textField,
} from "@ordomq/rocketmq";
import { retryGroupOf, toRead } from "../consuming/names.js";
import { pulledMessages } from "../consuming/pulled-messages.js";
import type { RemotingContext } from "../context.js";
import type { ResolvedMessage } from "../messages/messages.js";
import { type AdminCall, type AdminHandlers, TIMEOUT_MS, topicOf } from "./calls.js";

/** A reply ends before the message that would take it past this, unless that is its first. */
const REPLY_BYTES = FRAME_LIMITS.bytes / 2;

export const LOOK_UP_HANDLERS: AdminHandlers = {
  [REQUEST.queryMessage]: { permissions: (request) => [toRead(topicOf(request))], serve: queryMessages },
  [REQUEST.viewMessageById]: {
    permissions: () => [],
    serve: async (context, call) => ({ body: await messageAt(context, call, integerField(call.request, "offset")) }),
  },
};

/** The stored form of the message. Throws unless the caller may read its topic. */
export async function messageAt(context: RemotingContext, call: AdminCall, physicalOffset: number): Promise<Buffer[]> {
  const found = await context.messages.resolve(physicalOffset, call.deadlineAtMs);
  if (found === null) throw new RemotingError(RESPONSE.systemError, "no stored message has that offset id");
  call.principal.check([toRead(found.topic)]);
  return encode(context, call, found);
}

/** A delayed or half message is found once it has entered its queue, since it has no offset before. */
async function queryMessages(context: RemotingContext, call: AdminCall): Promise<Reply> {
  const { cluster, clock } = context;
  const { request } = call;
  const [topic, value] = [topicOf(request), textField(request, "key")];
  const most = Math.min(integerField(request, "maxNum"), LIMITS.foundMessages);
  if (most < 1) throw invalid("maxNum must be at least 1");
  if (retryGroupOf(topic) !== null) throw nothingFound();
  // Clients wait three times as long for this call as for others.
  const deadlineAtMs = call.deadlineAtMs + 2 * TIMEOUT_MS;
  const query = {
    topic,
    by: { $case: request.fields.get("_UNIQUE_KEY_QUERY") === "true" ? "messageId" : "key", value },
    fromMs: timeField(request, "beginTimestamp"),
    toMs: timeField(request, "endTimestamp"),
    fromReplica: false,
  } as const;
  const encoded: Buffer[][] = [];
  let bytes = 0;
  let cursor: FindCursor | undefined;
  do {
    const page = await cluster.ownBrokerGroup.find(
      { ...query, maxMessages: most - encoded.length, cursor },
      deadlineAtMs,
    );
    for (const { outcome, queueId, delivery } of page.found) {
      if (outcome !== "released" || delivery === undefined) continue;
      const chunks = await encode(context, { ...call, deadlineAtMs }, { topic, queueId, delivery });
      bytes += chunks.reduce((sum, chunk) => sum + chunk.length, 0);
      if (bytes <= REPLY_BYTES || encoded.length === 0) encoded.push(chunks);
    }
    cursor = page.next;
  } while (cursor !== undefined && encoded.length < most && bytes < REPLY_BYTES);
  if (encoded.length === 0) throw nothingFound();
  // Clients require both fields. The index is never behind, and there is no commit log for the second to point into.
  const fields = { indexLastUpdateTimestamp: Math.floor(clock.wallNow()), indexLastUpdatePhyoffset: 0 };
  return { fields, body: encoded.flat() };
}

/** The message as a pull gives it, so a dead letter names its original. */
async function encode(
  context: RemotingContext,
  { principal, deadlineAtMs }: AdminCall,
  { topic, queueId, delivery }: Omit<ResolvedMessage, "offset">,
): Promise<Buffer[]> {
  const reply = { deliveries: [delivery], retries: [], outcome: "pulled" as const, nextOffset: 0, start: 0, end: 0 };
  return (await pulledMessages(context, principal, { group: "", topic, queueId }, reply, deadlineAtMs)).body;
}

function timeField(request: Command, name: string): number {
  return Math.max(0, Math.min(integerField(request, name), LIMITS.timeMs));
}

function nothingFound(): RemotingError {
  return new RemotingError(RESPONSE.queryNotFound, "no stored message has that key");
}
