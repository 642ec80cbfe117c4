/** Serves the two ways in which a consumer returns a message that has failed. Neither stores a copy. */
import { invalid, OrdoError, quoted, RETRY_DEFAULTS, type SendBackRequest } from "@ordomq/protocol";
import { integerField, offsetIdOf, type Reply, REQUEST, textField } from "@ordomq/rocketmq";
import type { Call, Service } from "../../handler.js";
import type { RemotingContext } from "../context.js";
import { HOLD_MS } from "./deadlines.js";
import { ORIGIN_PROPERTY, parseOrigin } from "./message-origin.js";
import { retryGroupOf, retryTopic, toJoin, toRead } from "./names.js";
import { refOf } from "./sessions.js";

const MAX_INT32 = 2 ** 31 - 1;

type Place = Pick<SendBackRequest, "topic" | "queueId" | "offset">;
type Failure = Pick<SendBackRequest, "earlierFailures" | "delayLevel" | "deadLetter" | "maxRetries">;

export interface RetrySend {
  readonly topic: string;
  readonly properties: ReadonlyMap<string, string>;
  readonly reconsumeTimes: number;
  /** It is absent or negative if the client has not said. */
  readonly maxReconsumeTimes: number | undefined;
}

export function sendBackHandlers(context: RemotingContext): Service["handlers"] {
  return {
    [REQUEST.consumerSendMessageBack]: {
      permissions: (request) => [toJoin(textField(request, "group"))],
      serve: (call) => sendBack(context, call),
      // Go takes any reply for success, and commits past the message. After a timeout it keeps the message.
      misreadsErrors: ({ language }) => language === "GO",
    },
  };
}

/**
 * Serves a plain send to a retry topic. A client makes one when its send-back has failed, and an orderly consumer makes
 * one to give a message up.
 */
export async function sendToRetryTopic(context: RemotingContext, call: Call, send: RetrySend): Promise<Reply> {
  const { clock, cluster, config, messages } = context;
  const [group, client, deadlineAtMs] = [
    retryGroupOf(send.topic) ?? "",
    refOf(context, context.clients.of(call)),
    clock.now() + HOLD_MS,
  ];
  call.principal.check([toJoin(group)]);
  const origin = parseOrigin(send.properties.get(ORIGIN_PROPERTY) ?? "");
  if (origin === null)
    throw invalid(
      `${send.topic} takes only a message that its consumer group has received, with its ${ORIGIN_PROPERTY}`,
    );
  const { brokerName, topic, queueId, offset, physicalOffset } = origin;
  if (topic !== "") call.principal.check([toRead(topic)]);
  const expected =
    topic === ""
      ? messages.offsetsOf({ name: send.topic }).of(queueId, offset)
      : (await messages.of(topic, deadlineAtMs)).physicalOffsetOf(queueId, offset);
  if (physicalOffset !== expected)
    throw new OrdoError(
      "MESSAGE_NOT_FOUND",
      "the message is of a deleted topic, or of another consumer group's retries",
    );
  const host = brokerName === config.brokerName ? cluster.ownBrokerGroup : await cluster.brokerGroup(brokerName);
  await host.sendBack({ group, topic, queueId, offset, client, ...failureOf(send) }, deadlineAtMs);
  return { fields: { msgId: offsetIdOf(await messages.storeHost(), physicalOffset), queueId: 0, queueOffset: 0 } };
}

/**
 * A client sends the number of failures with this one, and a delay level of 3 plus the number without it. Only the
 * orderly consumer of Java 4 sends the number without it, which its delay level therefore gives away.
 */
function failureOf({ properties, reconsumeTimes, maxReconsumeTimes = -1 }: RetrySend): Failure {
  const delayLevel = countOf(Number.parseInt(properties.get("DELAY") ?? "", 10)) ?? 0;
  const countsThisOne = delayLevel !== RETRY_DEFAULTS.firstRetryLevel + reconsumeTimes;
  const earlierFailures = countOf(reconsumeTimes - Number(countsThisOne)) ?? 0;
  const maxRetries = countOf(maxReconsumeTimes);
  return { earlierFailures, delayLevel, deadLetter: earlierFailures >= (maxRetries ?? Infinity), maxRetries };
}

async function sendBack(context: RemotingContext, call: Call): Promise<Reply> {
  const { clock, cluster } = context;
  const { request, principal } = call;
  const [group, client, deadlineAtMs] = [
    textField(request, "group"),
    refOf(context, context.clients.of(call)),
    clock.now() + HOLD_MS,
  ];
  const delayLevel = integerField(request, "delayLevel", 0);
  const failure = {
    earlierFailures: 0,
    delayLevel: countOf(delayLevel) ?? 0,
    deadLetter: delayLevel < 0,
    maxRetries: countOf(integerField(request, "maxReconsumeTimes", -1)),
  };
  const named = textField(request, "originTopic", "");
  const place = await placeOf(context, group, named, integerField(request, "offset"), deadlineAtMs);
  if (place.topic !== "") principal.check([toRead(place.topic)]);
  await cluster.ownBrokerGroup.sendBack({ group, ...place, client, ...failure }, deadlineAtMs);
  return {};
}

/** The topic that the client names only shortens the search, since an application can change it or its namespace. */
async function placeOf(
  { cluster, messages }: RemotingContext,
  group: string,
  named: string,
  physicalOffset: number,
  deadlineAtMs: number,
): Promise<Place> {
  const retryQueue = { topic: "", queueId: 0 };
  const retryOffset = messages.offsetsOf({ name: retryTopic(group) }).offsetIn(0, physicalOffset);
  if (retryOffset !== null) {
    const { end } = await cluster.ownBrokerGroup.getOffset({ group, ...retryQueue }, deadlineAtMs);
    if (retryOffset < end) return { ...retryQueue, offset: retryOffset };
  }
  const likely = /^[%|\w-]{1,127}$/.test(named) ? [named] : [];
  const found =
    (await messages.resolve(physicalOffset, deadlineAtMs, likely)) ??
    (await messages.resolve(physicalOffset, deadlineAtMs));
  if (found !== null) return { topic: found.topic, queueId: found.queueId, offset: found.offset };
  throw new OrdoError("MESSAGE_NOT_FOUND", `no message of ${quoted(named)} has the physical offset ${physicalOffset}`);
}

function countOf(value: number): number | undefined {
  return value >= 0 ? Math.min(value, MAX_INT32) : undefined;
}
