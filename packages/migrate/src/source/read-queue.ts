/** Reads a stretch of one of RocketMQ's queues, with pulls that commit nothing and create no consumer group. */
import { messageOf, OrdoError } from "@ordomq/protocol";
import { decodeStoredMessages, integerField, REQUEST, RESPONSE, type StoredMessage } from "@ordomq/rocketmq";
import { boundsOfQueue, describeQueue, type SourceQueue } from "./broker-state.js";
import { READER_GROUP } from "./names.js";
import type { Call, SourceCluster } from "./source-cluster.js";

/** By default, RocketMQ answers a pull with at most this many messages, and with fewer if they are large or on disk. */
const PULL_MESSAGES = 32;
const PULLS_AT_ONCE = 8;
/** The pull carries its own filter, so it needs no heartbeat. The bits that commit and that wait stay off. */
const WITH_FILTER = 4;

interface Pulled {
  readonly from: number;
  readonly next: number;
  readonly messages: readonly StoredMessage[];
}

/** Yields the messages from `from` up to `to` in order, a few hundred at a time, but for those that have expired. */
export async function* readQueue(
  source: SourceCluster,
  queue: SourceQueue,
  from: number,
  to: number,
): AsyncGenerator<StoredMessage[], void> {
  let next = from;
  /** How far apart the pulls begin, which is what the last ones returned. */
  let stride = 1;
  let checkedOn: Call | null = null;
  const pullSome = async (call: Call): Promise<Pulled[]> => {
    // RocketMQ 4 stores an event for each pull that is out of range, and a new master may have other bounds.
    if (checkedOn !== call) {
      const { start, end } = await boundsOfQueue(call, queue);
      if (end < to) throw new OrdoError("UNAVAILABLE", `${describeQueue(queue)} has gone back from ${to} to ${end}`);
      next = Math.max(next, start);
    }
    checkedOn = null;
    const starts = Array.from({ length: Math.min(PULLS_AT_ONCE, stride) }, (_, i) => next + i * stride);
    const pulls = await Promise.all(starts.filter((at) => at < to).map((at) => pull(call, queue, at, to)));
    checkedOn = call;
    return pulls;
  };
  while (next < to) {
    const messages: StoredMessage[] = [];
    const pulls = await source.onMaster(queue.brokerName, pullSome);
    stride = PULL_MESSAGES;
    for (const pulled of pulls) {
      stride = Math.min(stride, pulled.next - pulled.from);
      if (pulled.from > next) break;
      for (const message of pulled.messages)
        if (message.queueOffset >= next && message.queueOffset < to) messages.push(message);
      next = Math.max(next, pulled.next);
    }
    if (messages.length > 0) yield messages;
  }
}

async function pull(call: Call, queue: SourceQueue, from: number, to: number): Promise<Pulled> {
  const fields = {
    consumerGroup: READER_GROUP,
    topic: queue.topic,
    queueId: queue.queueId,
    queueOffset: from,
    maxMsgNums: Math.min(PULL_MESSAGES, to - from),
    sysFlag: WITH_FILTER,
    commitOffset: 0,
    suspendTimeoutMillis: 0,
    subscription: "*",
    expressionType: "TAG",
    subVersion: 0,
  };
  const { pullNotFound, pullRetryImmediately, pullOffsetMoved } = RESPONSE;
  const reply = await call(REQUEST.pullMessage, fields, [pullNotFound, pullRetryImmediately, pullOffsetMoved]);
  const next = integerField(reply, "nextBeginOffset");
  const place = `offset ${from} of ${describeQueue(queue)}`;
  // Any other reply comes from a broker that is not the master, or that is deleting these messages.
  if (reply.code !== RESPONSE.success || next <= from)
    throw new OrdoError("UNAVAILABLE", `a pull at ${place} has got code ${reply.code} (${reply.remark})`);
  try {
    return { from, next, messages: decodeStoredMessages(reply.body) };
  } catch (error) {
    throw new OrdoError("INVALID_ARGUMENT", `the messages from ${place} cannot be read: ${messageOf(error)}`);
  }
}
