/** A host's side of a topic's change: it checks that it can take the change, and reports what the coordinator needs. */
import {
  deadLetterTopic,
  type HostedTopic,
  isHostedBy,
  OrdoError,
  planTopic,
  type PrepareTopicReply,
  type PrepareTopicRequest,
  shardOf,
  type Topic,
} from "@ordomq/protocol";
import { checkSubscribedQueues, withCapacityLock } from "../leader/capacity.js";
import { mayHaveKeysInForce, versionsWithinWindow } from "../leader/dedup-keys.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { LogFormatGate } from "../leader/log-format-gate.js";
import { currentGeneration, oldestVersionOf } from "../state/generations.js";
import { unsettledLetters } from "../state/holds.js";
import { errorOf } from "../state/result.js";
import type { StateMachine } from "../state/state-machine.js";
import { refusalToHide, refusalToReorder } from "../state/topic-change.js";
import type { TopicExchange } from "./topic-exchange.js";
import { requireRetentionFormat } from "./topic-retention.js";
import { checkGenerationCapacity, checkTopicCapacity, validateSubscribers, validateTopic } from "./validate-topic.js";

/** How long a change waits for each step of the other hosts. The caller repeats a request that fails for that reason. */
export const HOSTS_TIMEOUT_MS = 5000;

export type PrepareRequest = Omit<PrepareTopicRequest, "header">;

/** A request whose two topics are validated. */
type Preparation = PrepareRequest & { readonly current: Topic; readonly wanted: Topic };

export interface HostParts {
  readonly leader: LeaderContext;
  readonly logFormat: LogFormatGate;
  readonly exchange: TopicExchange;
  readonly requireGroup: (group: string) => Promise<void>;
}

/** Throws if this broker group cannot take the change. The caller must have passed the read barrier. */
export async function prepareTopicChange(parts: HostParts, request: PrepareRequest): Promise<PrepareTopicReply> {
  const { leader, logFormat, exchange, requireGroup } = parts;
  const [current, wanted] = [validateTopic(request.current, null), validateTopic(request.change?.topic, null)];
  const preparation = { ...request, current, wanted };
  validateSubscribers(request.subscribers);
  await logFormat.require("adoptTopic");
  for (const topic of [wanted, current])
    await requireRetentionFormat(logFormat, topic, leader.context.config.brokerName);
  await fetchIfLost(parts, preparation);
  const awaited = await exchange.awaitHosts(current.name, HOSTS_TIMEOUT_MS / 2, request.gone);
  if (awaited.length > 0) throw stillChanging(current.name, awaited);
  for (const { group } of request.subscribers) await requireGroup(group);
  await withCapacityLock(leader, async () => {
    checkRoom(leader.leadership.state, preparation);
    if (!request.dryRun) await recordIfUnknown(leader, current);
  });
  const dedupVersion = await oldestVersionWithKeys(leader, current.name);
  const { state } = leader.leadership;
  const hosted = state.topics.get(current.name);
  const copy = exchange.copyOf(current.name);
  if (hosted === undefined)
    return { copy, generation: 0, usedQueues: 0, writtenQueues: 0, hasDedupKeys: false, hidesUnconsumed: undefined };
  if (request.change?.allowReorder !== true) {
    checkKeepsChosenQueues(hosted, wanted);
    checkKeepsOrder(state, hosted, wanted);
  }
  return { copy, ...reportOf(state, hosted, current.name, wanted, dedupVersion) };
}

export function stillChanging(topic: string, hosts: readonly string[]): OrdoError {
  const problem = `a change of topic ${topic} has yet to reach ${hosts.join(", ")}`;
  return new OrdoError("UNAVAILABLE", `${problem}; the brokers will complete it by themselves`);
}

/** A host that has lost the topic needs its earlier queue maps too, which only the other hosts have. */
async function fetchIfLost({ leader, exchange }: HostParts, { current, gone }: Preparation): Promise<void> {
  const { topics } = leader.leadership.state;
  if (topics.get(current.name) !== undefined || !isHostedBy(current, topics.brokerName)) return;
  if (topics.wasDeleted(current)) throw errorOf(topics.notFound(current.name));
  const shards = current.shards.filter(({ brokerName }) => !gone.includes(brokerName));
  await exchange.catchUp({ ...current, shards });
}

function checkRoom(state: StateMachine, { current, wanted, change, subscribers }: Preparation): void {
  checkTopicCapacity(state, wanted);
  if (wanted.queueMapId !== current.queueMapId && change?.force !== true) checkGenerationCapacity(state, current.name);
  const readQueues = shardOf(wanted, state.topics.brokerName)?.readQueues ?? 0;
  if (subscribers.length > 0) checkSubscribedQueues(state.subscriptions.weight, subscribers.length * (1 + readQueues));
}

/** Clients can hear of a new host before it has the change. If it knows the topic, it makes them wait. */
async function recordIfUnknown({ leadership }: LeaderContext, current: Topic): Promise<void> {
  const { topics } = leadership.state;
  const isDeleted = isHostedBy(current, topics.brokerName) && topics.wasDeleted(current);
  if (topics.get(current.name) === undefined && !isDeleted)
    await leadership.commit({ $case: "createTopic", value: current });
}

/** A classic client maps its keys to the list of queues by itself, so the brokers cannot tell which keys a change moves. */
function checkKeepsChosenQueues({ topic, orderedByQueue }: HostedTopic, wanted: Topic): void {
  if (orderedByQueue !== true || topic?.order !== "strict") return;
  if (planTopic(topic.name, topic.order, wanted.shards).queueMapId === topic.queueMapId) return;
  const problem = `classic RocketMQ clients send to strict topic ${topic.name} and choose their own queues, so other write queues would reorder their keys`;
  const remedy = "stop those producers, let the topic drain, and make the change with --allow-reorder (allowReorder)";
  throw new OrdoError("UNSAFE_CHANGE", `${problem}; ${remedy}`);
}

/** A strict topic may become normal only while none of its keys can have unconsumed messages. */
function checkKeepsOrder({ topics, subscriptions }: StateMachine, hosted: HostedTopic, wanted: Topic): void {
  const { topic } = hosted;
  if (topic?.order !== "strict" || wanted.order === "strict" || !isHostedBy(topic, topics.brokerName)) return;
  const refusal = refusalToReorder(hosted, topic, topics.brokerName, subscriptions.ofTopic(topic.name));
  if (refusal !== null) throw errorOf(refusal);
}

/** The oldest version under which this broker group may have stored a dedup key that is in force, or else Infinity. */
async function oldestVersionWithKeys(leader: LeaderContext, name: string): Promise<number> {
  const { brokerName, dedupWindowMs } = leader.context.config;
  const hosted = leader.leadership.state.topics.get(name);
  if (hosted === undefined) return Infinity;
  const oldest = versionsWithinWindow(leader, hosted, dedupWindowMs).find(({ shards }) =>
    shards.some((shard) => shard.brokerName === brokerName),
  );
  return oldest !== undefined && (await mayHaveKeysInForce(leader, hosted.id)) ? oldest.generation : Infinity;
}

/**
 * The number of queues that must stay readable for redrives, which need no original. A letter that has yet to be
 * redriven may be of any queue that has had a message. Settled letters do not count, since they are not redriven to a
 * queue that could be hidden.
 */
function queuesForRedrives(state: StateMachine, name: string, writtenQueues: number): number {
  let count = 0;
  for (const { group, queues } of state.subscriptions.ofTopic(name)) {
    const letters = state.topics.get(deadLetterTopic(group));
    if (letters !== undefined && !unsettledLetters(state, letters).empty) return writtenQueues;
    count = Math.max(count, 1 + queues.slice(0, writtenQueues).findLastIndex(({ pending }) => pending.size > 0));
  }
  return count;
}

function reportOf(
  state: StateMachine,
  hosted: HostedTopic,
  name: string,
  wanted: Topic,
  dedupVersion: number,
): Omit<PrepareTopicReply, "copy"> {
  const { topics, subscriptions, outbox } = state;
  const { queueStarts, queueEnds, queueScheduled } = hosted;
  const ends = queueEnds.slice(0, topics.shardOf(name)?.readQueues ?? 0);
  const neededVersion = Math.min(outbox.oldestSourceVersion(name), dedupVersion);
  const writtenQueues = 1 + ends.findLastIndex((end) => end > 0);
  const oldestVersion = Math.min(oldestVersionOf(hosted), neededVersion);
  const lastUsed = ends.findLastIndex((end, id) => end !== queueStarts[id] || queueScheduled[id] !== 0);
  const readQueues = shardOf(wanted, topics.brokerName)?.readQueues ?? 0;
  return {
    generation: currentGeneration(hosted).number,
    oldestVersion: oldestVersion === Infinity ? undefined : oldestVersion,
    // The new hosts of its keys wait for its outbox, and ask for its dedup keys, only while this broker group is a host.
    // One queue will do for that.
    usedQueues: Math.max(
      1 + lastUsed,
      neededVersion === Infinity ? 0 : 1,
      queuesForRedrives(state, name, writtenQueues),
    ),
    writtenQueues,
    hasDedupKeys: dedupVersion !== Infinity,
    hidesUnconsumed: refusalToHide(hosted, readQueues, topics.brokerName, subscriptions.ofTopic(name)) ?? undefined,
  };
}
