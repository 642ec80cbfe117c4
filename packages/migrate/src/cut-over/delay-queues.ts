/**
 * RocketMQ goes on releasing delayed messages and retries while it is closed to sends. This module draws a line through
 * its delay queues, so that each of their messages is copied once: either from its topic, or as a pending one.
 */
import { createHash } from "node:crypto";
import { type StoredMessage, SYS_FLAG } from "@ordomq/rocketmq";
import { sleep } from "@ordomq/runtime";
import { mapConcurrently } from "../concurrently.js";
import type { MigrationContext } from "../copy/context.js";
import { type Follower, QUEUES_AT_ONCE } from "../copy/follower.js";
import { boundsOfQueue, boundsOfTopic, type SourceQueue } from "../source/broker-state.js";
import { SYSTEM_TOPIC } from "../source/names.js";
import { isCopiedDelayQueue } from "../source/pending-work.js";
import { readQueue } from "../source/read-queue.js";
import type { SourceCluster } from "../source/source-cluster.js";
import type { Cut } from "../target/journal-entries.js";

/** RocketMQ shows a stored message in its queue, and moves a delay queue's offset past it, a moment later. */
const SETTLE_MS = 1000;

export type DelayLine = Pick<Cut, "delayQueues" | "released">;

export interface PendingPage {
  readonly queue: SourceQueue;
  readonly delayMs: number;
  readonly messages: readonly StoredMessage[];
}

/** Makes the follower's last round of copying, and returns the line that fits it. */
export async function copyLastRound({ source, clock }: MigrationContext, follower: Follower): Promise<DelayLine> {
  const before = await follower.takeSurvey();
  await follower.readBounds();
  const startedAt = new Map(follower.queues.map((queue) => [queue, queue.bounds.end]));
  const letterStarts = new Map<string, number>();
  for (const queue of before.deadLetterQueues)
    letterStarts.set(
      JSON.stringify(queue),
      (await source.onMaster(queue.brokerName, (call) => boundsOfQueue(call, queue))).end,
    );
  await sleep(clock, SETTLE_MS);
  const { brokers } = await follower.takeSurvey();
  await sleep(clock, SETTLE_MS);
  await follower.takeSurvey();
  const letterEnds = await follower.copy();
  const delayQueues: Cut["delayQueues"] = [];
  for (const broker of brokers) {
    const bounds = await boundsOfTopic(source, broker.name, SYSTEM_TOPIC.delayed, broker.delayQueues.length);
    for (const [queueId, { delayMs, next }] of broker.delayQueues.entries()) {
      const from = before.brokers.find(({ name }) => name === broker.name)?.delayQueues[queueId]?.next ?? next;
      const end = bounds[queueId]?.end ?? 0;
      if (isCopiedDelayQueue(broker, queueId))
        delayQueues.push({
          brokerName: broker.name,
          queueId,
          delayMs,
          from: Math.min(from, next),
          firstPending: Math.max(from, next),
          end,
        });
    }
  }
  const stretches = [
    ...follower.queues.map((each) => ({ queue: each.source, from: startedAt.get(each) ?? 0, end: each.next })),
    ...letterEnds.map(({ queue, end }) => ({ queue, from: letterStarts.get(JSON.stringify(queue)) ?? 0, end })),
  ];
  const released: string[] = [];
  await mapConcurrently(stretches, QUEUES_AT_ONCE, async ({ queue, from, end }) => {
    for await (const messages of readQueue(source, queue, from, end))
      for (const message of messages.filter(wasDelayed)) released.push(fingerprintOf(queue.brokerName, message));
  });
  return { delayQueues, released };
}

/** Yields the messages beyond the line, one delay queue after another. */
export async function* readPending(
  source: SourceCluster,
  { delayQueues, released }: DelayLine,
): AsyncGenerator<PendingPage, void> {
  const copied = new Map<string, number>();
  for (const fingerprint of released) copied.set(fingerprint, (copied.get(fingerprint) ?? 0) + 1);
  const takeCopied = (fingerprint: string): boolean => {
    const count = copied.get(fingerprint) ?? 0;
    if (count > 1) copied.set(fingerprint, count - 1);
    else copied.delete(fingerprint);
    return count > 0;
  };
  for (const { brokerName, queueId, delayMs, from, firstPending, end } of delayQueues) {
    const queue = { brokerName, topic: SYSTEM_TOPIC.delayed, queueId };
    for await (const page of readQueue(source, queue, from, end)) {
      const uncopied = page.filter((message) => copied.size === 0 || !takeCopied(fingerprintOf(brokerName, message)));
      yield { queue, delayMs, messages: uncopied.filter(({ queueOffset }) => queueOffset >= firstPending) };
    }
  }
}

/** A committed transaction names its real topic too. */
export function wasDelayed({ properties, sysFlag }: StoredMessage): boolean {
  return properties.has("REAL_TOPIC") && (sysFlag & SYS_FLAG.rolledBack) === 0;
}

/** It is the same before and after the release. An id alone would not do, since a message need not have one of its own. */
function fingerprintOf(brokerName: string, { properties, bornAtMs, bornHost, body }: StoredMessage): string {
  const named = ["REAL_TOPIC", "REAL_QID", "UNIQ_KEY"].map((name) => properties.get(name));
  const hash = createHash("sha256").update(JSON.stringify([brokerName, bornAtMs, bornHost.port, ...named]));
  return hash.update(body).digest("base64").slice(0, 16);
}
