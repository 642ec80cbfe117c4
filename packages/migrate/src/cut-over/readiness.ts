/** Says what keeps a migration from its cut-over. */
import type { Clock } from "@ordomq/runtime";
import { mapConcurrently } from "../concurrently.js";
import type { Follower } from "../copy/follower.js";
import { takesSends } from "../plan/survey.js";
import { connectedConsumers } from "../source/broker-state.js";
import { pendingWorkOf } from "../source/pending-work.js";
import type { SourceCluster } from "../source/source-cluster.js";

/** RocketMQ's clients ask for their routes, and send their heartbeats, every 30 seconds. */
const CLOSED_FOR_MS = 35_000;

export interface ReadinessOptions {
  /** Cuts over although RocketMQ has open transactions or timers, which are then lost. */
  readonly leavePending?: boolean | undefined;
  /** How long RocketMQ must have been closed to sends, and without consumers. */
  readonly closedForMs?: number | undefined;
}

/**
 * A quiet topic proves nothing, since an idle producer may send at any time. Closing RocketMQ only takes its queues out
 * of the routes: except in an ordered topic, it goes on storing the sends of a producer that has an older route. A new
 * master likewise knows no consumer until that one's next heartbeat. So RocketMQ must stay unused for a while.
 */
export class Readiness {
  readonly #source: SourceCluster;
  readonly #clock: Clock;
  readonly #options: ReadinessOptions;
  #closedAtMs: number | null = null;

  constructor(source: SourceCluster, clock: Clock, options: ReadinessOptions) {
    this.#source = source;
    this.#clock = clock;
    this.#options = options;
  }

  async reasonsToWait(follower: Follower): Promise<string[]> {
    const { leavePending = false, closedForMs = CLOSED_FOR_MS } = this.#options;
    const reasons = await usesOf(this.#source, follower);
    this.#closedAtMs = reasons.length > 0 ? null : (this.#closedAtMs ?? this.#clock.now());
    if (this.#closedAtMs !== null && this.#clock.now() - this.#closedAtMs < closedForMs)
      reasons.push(`RocketMQ's clients get ${closedForMs / 1000} s to learn that it is closed`);
    for (const name of follower.newTopics) reasons.push(`topic ${name} is new`);
    return [...new Set([...reasons, ...(await unfinishedWorkOf(this.#source, follower, leavePending))])];
  }
}

async function usesOf(source: SourceCluster, { survey, topics }: Follower): Promise<string[]> {
  const names = new Set(topics.keys());
  const surveyed = [...survey.topics.values()].filter(({ name }) => names.has(name));
  const open = new Set(surveyed.flatMap(({ copies }) => copies.filter(takesSends).map(({ broker }) => broker.name)));
  const reasons = [...open].map((name) => `${name} takes sends`);
  const groups = survey.groupsOf(names);
  for (const broker of survey.brokers) {
    const modes = await mapConcurrently(groups, 8, (group) => connectedConsumers(source, broker.name, group));
    for (const group of groups.filter((_, i) => modes[i] !== null))
      reasons.push(`consumer group ${group} is connected`);
  }
  return reasons;
}

async function unfinishedWorkOf(
  source: SourceCluster,
  { survey, topics }: Follower,
  leavePending: boolean,
): Promise<string[]> {
  const names = new Set(topics.keys());
  const groups = survey.groupsOf(names);
  const reasons: string[] = [];
  for (const broker of survey.brokers) {
    if (!leavePending) reasons.push(...(await pendingWorkOf(source, broker, names)));
    // OrdoMQ hashes message groups in its own way, so a new message could overtake an unread one in another queue.
    for (const { group, topic, offsets } of broker.progress) {
      const queues = survey.topics.get(topic)?.fifo === true ? (topics.get(topic)?.queues ?? []) : [];
      const own = queues.filter((queue) => queue.source.brokerName === broker.name);
      if (
        own.length > 0 &&
        groups.includes(group) &&
        own.some(({ source: { queueId }, bounds }) => Math.max(bounds.start, offsets.get(queueId) ?? 0) < bounds.end)
      )
        reasons.push(`consumer group ${group} has not drained the FIFO topic ${topic}`);
    }
  }
  return reasons;
}
