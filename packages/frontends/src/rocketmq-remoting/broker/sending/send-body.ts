/** Finds the messages in the body of a send. */
import { invalid, LIMITS, OrdoError } from "@ordomq/protocol";
import { decodeProperties, type IncomingMessage } from "@ordomq/rocketmq";
import type { SendRequest } from "./send-request.js";

/** The clients' own producers of traces have groups that begin like this, whatever the topic of the traces. */
const TRACE_PRODUCER = "_INNER_TRACE_PRODUCER";
/** The clients send about 128,000 bytes of traces at a time. Dividing megabytes would stall the node for seconds. */
const MAX_DIVIDED_BYTES = 256 * 1024;

export type SentMessage = Pick<IncomingMessage, "properties" | "body" | "flag">;

function isTrace({ producerGroup }: SendRequest): boolean {
  return producerGroup.startsWith(TRACE_PRODUCER);
}

/** The body must be uncompressed. */
export function messagesOf(send: SendRequest, body: Buffer): SentMessage[] {
  if (send.isBatch) return batchOf(body);
  const message = { properties: send.properties, body, flag: send.flag };
  return isTrace(send) && body.length <= MAX_DIVIDED_BYTES ? tracesOf(message) : [message];
}

/** Each message has its size, two unused numbers, its flag, its body and its properties. */
function batchOf(bytes: Buffer): SentMessage[] {
  const messages: SentMessage[] = [];
  let at = 0;
  const skip = (length: number): number => {
    if ((at += length) > bytes.length) throw invalid(`message ${messages.length} of the batch is cut short`);
    return at - length;
  };
  const sized = (lengthBytes: number): Buffer =>
    bytes.subarray(skip(bytes.readUIntBE(skip(lengthBytes), lengthBytes)), at);
  while (at < bytes.length) {
    if (messages.length >= LIMITS.classicBatchMessages)
      throw new OrdoError("MESSAGE_TOO_LARGE", `a batch has at most ${LIMITS.classicBatchMessages} messages`);
    const flag = bytes.readInt32BE(skip(16) + 12);
    messages.push({ flag, body: sized(4), properties: decodeProperties(sized(2).toString()) });
  }
  if (messages.length === 0) throw invalid("the batch has no messages");
  return messages;
}

/**
 * A client packs hundreds of traces into one message, with the ids and keys of all the traced messages as its keys. Only
 * so many keys of a message are indexed, so the traces are divided among messages that each have few enough.
 */
function tracesOf(message: SentMessage): SentMessage[] {
  const allKeys = new Set(message.properties.get("KEYS")?.split(" "));
  if (allKeys.size <= LIMITS.keys) return [message];
  const parts: { text: string; keys: Set<string> }[] = [];
  for (const trace of message.body.toString().split(/(?<=\cB)/)) {
    const keys = trace.split(/[\cA\cB ,]/).filter((word) => word !== "" && allKeys.has(word));
    const last = parts.at(-1);
    if (last === undefined || last.keys.size + keys.length > LIMITS.keys) {
      parts.push({ text: trace, keys: new Set(keys) });
    } else {
      last.text += trace;
      for (const key of keys) last.keys.add(key);
    }
  }
  return parts.map(({ text, keys }) => ({
    flag: message.flag,
    body: Buffer.from(text),
    properties: new Map([["KEYS", [...keys].join(" ")]]),
  }));
}
