/** Implements the workload `resize`: every kind of ordered consumer and reader, on a topic that keeps changing. */
import type { PushConsumerOptions } from "@ordomq/client";
import { eventually, sleep } from "../../util/waiting.js";
import { valueOf } from "../bodies.js";
import { LONG_TIMEOUT_MS, RETRY_DELAY_MS } from "../features/features.js";
import { SupervisedClient } from "../features/supervised-client.js";
import { simulateWork } from "../receiver.js";
import { Audiences } from "./audiences.js";
import { KeyReader } from "./key-reader.js";
import { KeyTraffic } from "./key-traffic.js";
import type { Finish, KeyContext, KeyProgram } from "./key-workload.js";
import { KeyWriter } from "./key-writer.js";
import { receiveByPop } from "./pop-receiver.js";
import { resetGroup } from "./resets.js";
import { readStored } from "./stored.js";

const TOPIC = "resized";
const KEYS = 12;
const EVERY_MS = { churn: 1500, lag: 400, reset: 1000, read: 300 } as const;
const MAX_LAG_MS = 3000;
const LATE_MS = 2000;
/** The history of a reset consumer group grows with the square of their number. */
const MAX_RESETS = 8;
/** This many new keys reach each of eight queues, in all but one run of a billion. */
const MAX_PROBES = 200;

const PUSH_GROUPS = {
  "by-key": {},
  orderly: { orderly: true },
  reset: {},
  lagging: { prefetch: 4 },
  late: { orderly: true, from: "first" },
  replay: { from: "first" },
} as const satisfies Record<string, Partial<PushConsumerOptions>>;
const POP_GROUP = "pop";
const FOLLOWER = "follower";

export const resizeProgram: KeyProgram = {
  topics: [TOPIC],
  audiences: [...Object.keys(PUSH_GROUPS), POP_GROUP],
  resizeEveryMs: 400,
  start,
};

async function start(context: KeyContext): Promise<Finish> {
  const { env, loops, admin } = context;
  const { clock } = env.environment;
  const audiences = new Audiences(env);
  const traffic = await KeyTraffic.start(context, TOPIC, KEYS);
  await startConsumers(context, audiences);

  const reader = new KeyReader(env, await env.spawn().client, TOPIC);
  const stopFollowing = new AbortController();
  const following = follow(reader, audiences, stopFollowing.signal);
  loops.repeat(EVERY_MS.read, async () => {
    if (env.random() < 0.15) return reader.readTopic();
    const key = env.oneOf(traffic.keys);
    const messages = (await reader.readKey(key)) ?? [];
    return messages.length > 0 && reader.readKey(key, env.oneOf(messages).position);
  });

  return async (limitMs): Promise<void> => {
    await traffic.sendOnEveryKey();
    await probeEveryQueue(context);
    await consumerOf(context, audiences, "replay").start();
    const { length } = await readStored(admin, [TOPIC]);
    const counted = [...resizeProgram.audiences.filter((group) => group !== "reset"), FOLLOWER];
    const caughtUp = async (): Promise<boolean> =>
      counted.every((audience) => audiences.countOf(audience) >= length) &&
      (await admin.consumerProgress({ group: "reset" })).every(({ lag }) => lag === 0);
    await eventually(clock, limitMs, caughtUp);
    if (audiences.countOf(FOLLOWER) < length) env.recordNoProgress("readTopic did not follow the topic to its end");
    stopFollowing.abort();
    await following;
    for (const key of traffic.keys) await reader.readKey(key);
    await reader.readTopic();
  };
}

async function startConsumers(context: KeyContext, audiences: Audiences): Promise<void> {
  const { env, loops } = context;
  const live = Array.from({ length: 2 }, () => consumerOf(context, audiences, "by-key", "orderly", "reset"));
  const lagging = consumerOf(context, audiences, "lagging");
  await Promise.all([...live, lagging].map((consumer) => consumer.start()));
  for (const brokerName of [...env.brokerNames, env.oneOf(env.brokerNames)]) {
    const receiving = receiveByPop(context, audiences, { group: POP_GROUP, topic: TOPIC }, brokerName);
    receiving.catch(env.errorHandler("a POP receiver"));
  }
  loops.repeat(EVERY_MS.churn, () => env.oneOf(live).churn());
  loops.repeat(EVERY_MS.lag, () => lagging.churn(env.random() * MAX_LAG_MS));
  const late = sleep(env.environment.clock, LATE_MS * (1 + env.random()));
  loops.track(late.then(() => consumerOf(context, audiences, "late").start()));
  let resets = 0;
  loops.repeat(EVERY_MS.reset, async () => resets++ < MAX_RESETS && resetGroup(env, "reset", TOPIC));
}

/** Returns an application with one push consumer in each of these consumer groups. */
function consumerOf(
  { env }: KeyContext,
  audiences: Audiences,
  ...groups: (keyof typeof PUSH_GROUPS)[]
): SupervisedClient {
  const options = { topic: TOPIC, retryDelayMs: RETRY_DELAY_MS, deadlineMs: LONG_TIMEOUT_MS, onError: (): void => {} };
  return new SupervisedClient(env, (client, { environment }) =>
    Promise.all(
      groups.map((group) =>
        client.pushConsumer({ ...options, group, ...PUSH_GROUPS[group] }, async (message) => {
          await simulateWork(environment);
          const { position, epoch } = message;
          if (!audiences.consume(group, { value: valueOf(message), position, epoch })) throw new Error("as planned");
        }),
      ),
    ),
  );
}

/** Starts again from the first message each time that the reader gives up during a fault. */
async function follow(reader: KeyReader, audiences: Audiences, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) await reader.followTopic(signal, (message) => audiences.add(FOLLOWER, valueOf(message)));
}

/** Sends on new keys until every write queue of the topic has stored one. */
async function probeEveryQueue({ env, admin }: KeyContext): Promise<void> {
  const writer = new KeyWriter(env, (await env.spawn().client).producer(), TOPIC);
  const { shards } = await admin.topicRoute({ topic: TOPIC });
  const queues = shards.reduce((sum, shard) => sum + shard.queues, 0);
  const reached = new Set<string>();
  for (let probe = 0; reached.size < queues; probe++) {
    const receipt = probe < MAX_PROBES ? await writer.write(`new${probe}`) : null;
    if (receipt === null) return env.recordNoProgress(`only ${reached.size} of ${queues} write queues took a send`);
    reached.add(`${receipt.brokerName}/${receipt.queueId}`);
  }
}
