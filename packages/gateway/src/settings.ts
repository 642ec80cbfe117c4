/** The answer to a client's settings, by which it then works. */
import { BrokerDefinition, RETRY_DEFAULTS, systemClock } from "@ordomq/protocol";
import type { Caller } from "./caller.js";
import type { Context } from "./context.js";
import { filterOf } from "./filters.js";
import { largestBodyFor } from "./outgoing.js";
import { ClientType, Code, type Publishing, type RetryPolicy, type Settings, type Subscription } from "./schema.js";
import { Refusal } from "./status.js";
import { fromMs } from "./time.js";

const SEND_ATTEMPTS = 3;
const SEND_BACKOFF_MS = { first: 10, longest: 1000 } as const;
const RECEIVE_BATCH = 32;
/** A push consumer's shutdown waits for its polls to end. */
const POLL_MS = 3000;
const GROUP_LOOK_UP_MS = 10_000;
const MAX_INT32 = 2 ** 31 - 1;
const LITE_TYPES: readonly (ClientType | undefined)[] = [
  ClientType.LITE_PUSH_CONSUMER,
  ClientType.LITE_SIMPLE_CONSUMER,
];

type Answer = Pick<Settings, "pubSub" | "backoffPolicy">;

export async function answerSettings(context: Context, caller: Caller, settings: Settings): Promise<Settings> {
  const { clientType, pubSub } = settings;
  if (LITE_TYPES.includes(clientType) || clientType === ClientType.PULL_CONSUMER)
    throw new Refusal(Code.UNSUPPORTED, "OrdoMQ serves producers, push consumers and simple consumers, and no other");
  if (pubSub === undefined) throw new Refusal(Code.UNRECOGNIZED_CLIENT_TYPE, "the client neither sends nor receives");
  const answer =
    pubSub.$case === "publishing"
      ? forProducer(context, caller, pubSub.value)
      : await forConsumer(context, caller, pubSub.value);
  return { ...settings, ...answer, metric: { on: false } };
}

/** The type of a message is left to the gateway to check, which answers with the protocol's status. */
function forProducer({ config, clients }: Context, caller: Caller, { topics }: Publishing): Answer {
  const client = clients.of(caller);
  for (const resource of topics) client.publishes(caller.topic(resource), resource, false);
  const maxBodySize = Math.min(config.maxBodyBytes, largestBodyFor(caller.dialect));
  return {
    pubSub: { $case: "publishing", value: { topics, maxBodySize, validateMessageType: false } },
    backoffPolicy: policy(caller, SEND_ATTEMPTS, SEND_BACKOFF_MS.first, SEND_BACKOFF_MS.longest, 2),
  };
}

async function forConsumer({ config, backend }: Context, caller: Caller, subscription: Subscription): Promise<Answer> {
  for (const { expression } of subscription.subscriptions) filterOf(expression);
  const { home } = backend;
  const request = { greeting: home.greeting, group: caller.group(subscription.group) };
  const deadlineAtMs = systemClock.now() + GROUP_LOOK_UP_MS;
  const { orderly, maxRetries } = await home.call(BrokerDefinition.methods.getGroup, request, deadlineAtMs);
  // The Node client knows no list of delays, so the delay levels are followed by a curve from the first to the last.
  const levels = config.delayLevelsMs.slice(Math.min(RETRY_DEFAULTS.firstRetryLevel, config.delayLevelsMs.length) - 1);
  const [firstMs = 0, lastMs = firstMs] = orderly ? [RETRY_DEFAULTS.orderlyRetryMs] : [levels[0], levels.at(-1)];
  const multiplier = firstMs > 0 && lastMs > firstMs ? (lastMs / firstMs) ** (1 / (levels.length - 1)) : 1;
  const value = {
    ...subscription,
    fifo: orderly,
    receiveBatchSize: RECEIVE_BATCH,
    longPollingTimeout: fromMs(POLL_MS),
  };
  return {
    pubSub: { $case: "subscription", value },
    backoffPolicy: policy(caller, Math.min(MAX_INT32, maxRetries + 1), firstMs, Math.max(firstMs, lastMs), multiplier),
  };
}

/** The Node client takes the seconds of a delay for milliseconds. */
function policy(
  { dialect }: Caller,
  maxAttempts: number,
  firstMs: number,
  mostMs: number,
  multiplier: number,
): RetryPolicy {
  const [initial, max] = [firstMs, mostMs].map((ms) => fromMs(dialect === "node" ? ms * 1000 : ms));
  return { maxAttempts, strategy: { $case: "exponentialBackoff", value: { initial, max, multiplier } } };
}
