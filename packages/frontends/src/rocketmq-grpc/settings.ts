/** Answers the settings that a client sends on its telemetry stream. The client then uses the values in the answer. */
import { type GetGroupReply, RETRY_DEFAULTS } from "@ordomq/protocol";
import { consumePolicy, sendPolicy } from "./backoff.js";
import type { Caller } from "./caller.js";
import type { GatewayContext } from "./context.js";
import { filterOf } from "./filters.js";
import { largestBodyFor } from "./outgoing.js";
import { ClientType, Code, type Publishing, type RetryPolicy, type Settings, type Subscription } from "./schema.js";
import { StatusError } from "./status.js";
import { fromMs } from "./time.js";

const RECEIVE_BATCH = 32;
/** A push consumer's shutdown waits for its polls to end. */
const POLL_MS = 3000;
const GROUP_LOOK_UP_MS = 10_000;
/** The Java client waits 3 s for its settings. */
const OTHER_GROUPS_LOOK_UP_MS = 1000;
const LITE_TYPES: readonly (ClientType | undefined)[] = [
  ClientType.LITE_PUSH_CONSUMER,
  ClientType.LITE_SIMPLE_CONSUMER,
];
/** RocketMQ's default size, and a few of its default delays. */
const GENERIC = { maxBodySize: 4 * 1024 * 1024, delaysMs: [10_000, 30_000, 60_000, 600_000, 3_600_000] } as const;

type Answer = Pick<Settings, "pubSub" | "backoffPolicy">;

export async function answerSettings(context: GatewayContext, caller: Caller, settings: Settings): Promise<Settings> {
  const { clientType, pubSub } = settings;
  if (LITE_TYPES.includes(clientType) || clientType === ClientType.PULL_CONSUMER)
    throw new StatusError(
      Code.UNSUPPORTED,
      "OrdoMQ serves producers, push consumers and simple consumers, and no other",
    );
  if (pubSub === undefined)
    throw new StatusError(Code.UNRECOGNIZED_CLIENT_TYPE, "the client neither sends nor receives");
  const answer =
    pubSub.$case === "publishing"
      ? forProducer(context, caller, pubSub.value)
      : await forConsumer(context, caller, pubSub.value);
  return { ...settings, ...answer, metric: { on: false } };
}

/** Settings for a client that was refused, but cannot start without any. They tell it nothing about this cluster. */
export function genericSettings(client: Pick<Caller, "dialect" | "language">, settings: Settings): Settings {
  const { pubSub } = settings;
  const answer =
    pubSub?.$case === "subscription"
      ? consumerAnswer(pubSub.value, false, consumePolicy(client, RETRY_DEFAULTS.maxRetries, GENERIC.delaysMs))
      : producerAnswer(pubSub?.value.topics ?? [], GENERIC.maxBodySize, sendPolicy(client));
  return { ...settings, ...answer, metric: { on: false } };
}

function forProducer({ config, clients }: GatewayContext, caller: Caller, { topics }: Publishing): Answer {
  const client = clients.of(caller);
  for (const resource of topics) client.addPublishedTopic(caller.topic(resource), resource, false);
  return producerAnswer(topics, Math.min(config.maxBodyBytes, largestBodyFor(caller.dialect)), sendPolicy(caller));
}

/**
 * A push consumer that is told `fifo` handles one receive's messages in sequence, whatever their keys, and retries by
 * its own count. The Go client also continues past a failed message while it retries it. So the leaders keep order
 * themselves, topic by topic, by delivering one message of a key at a time. The client is told `fifo` only if some
 * broker group is not known to do that.
 */
async function forConsumer(context: GatewayContext, caller: Caller, subscription: Subscription): Promise<Answer> {
  const { config, clock, cluster } = context;
  for (const { expression } of subscription.subscriptions) filterOf(expression);
  const group = caller.group(subscription.group);
  const deadlineAtMs = clock.now() + GROUP_LOOK_UP_MS;
  const { orderly, maxRetries, onePerKey } = await cluster.ownBrokerGroup.getGroup({ group }, deadlineAtMs);
  const fifo = orderly && !(onePerKey && (await othersDeliverOnePerKey(context, caller, subscription)));
  const levels = config.delayLevelsMs.slice(Math.min(RETRY_DEFAULTS.firstRetryLevel, config.delayLevelsMs.length) - 1);
  const delaysMs = orderly ? [RETRY_DEFAULTS.orderlyRetryMs] : levels;
  return consumerAnswer(subscription, fifo, consumePolicy(caller, maxRetries, delaysMs));
}

/**
 * Asks the other broker groups that hold the consumer's topics. One that does not answer in time is assumed to run an
 * older release.
 */
async function othersDeliverOnePerKey(
  { clock, cluster }: GatewayContext,
  caller: Caller,
  subscription: Subscription,
): Promise<boolean> {
  const deadlineAtMs = clock.now() + OTHER_GROUPS_LOOK_UP_MS;
  const group = caller.group(subscription.group);
  const names = new Set(subscription.subscriptions.map(({ topic }) => caller.topic(topic)));
  const ask = async (): Promise<GetGroupReply[]> => {
    const others = new Set(
      (await Promise.all([...names].map((name) => cluster.brokerGroupsOf(name, deadlineAtMs)))).flat(),
    );
    others.delete(cluster.ownBrokerGroup);
    return Promise.all([...others].map((brokerGroup) => brokerGroup.getGroup({ group }, deadlineAtMs)));
  };
  return ask().then(
    (replies) => replies.every(({ onePerKey }) => onePerKey),
    () => false,
  );
}

/** The client is told not to validate message types. The gateway does, and answers with the protocol's status. */
function producerAnswer(topics: Publishing["topics"], maxBodySize: number, backoffPolicy: RetryPolicy): Answer {
  return { pubSub: { $case: "publishing", value: { topics, maxBodySize, validateMessageType: false } }, backoffPolicy };
}

function consumerAnswer(subscription: Subscription, fifo: boolean, backoffPolicy: RetryPolicy): Answer {
  const value = { ...subscription, fifo, receiveBatchSize: RECEIVE_BATCH, longPollingTimeout: fromMs(POLL_MS) };
  return { pubSub: { $case: "subscription", value }, backoffPolicy };
}
