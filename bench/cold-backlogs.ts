/** This module drains backlogs of single-message batches after a restart, and a fresh backlog of large batches. */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { type BenchTopic, orderKeyOf } from "./clusters/bench-cluster.js";
import { type OrdoMQ, withBrokerGroup } from "./clusters/ordomq.js";
import { BACKLOG, drainRate, fillAndDrain, KIB } from "./measures.js";
import { checkTarget, interleaved, show } from "./report.js";
import type { BenchOptions } from "./setup.js";

const SPREAD = { queues: 1000, messages: 100_000 } as const;
const LONE = { producers: 32, messages: 40_000 } as const;

/** Each wave has one send for each queue, and is acknowledged before the next begins, so a batch has one message. */
async function fillSpread(group: OrdoMQ, body: Buffer): Promise<BenchTopic> {
  const spread = await group.open("spread", SPREAD.queues, (topic, queueId) => ({ topic, queueId, body }));
  for (let sent = 0; sent < SPREAD.messages; sent += SPREAD.queues)
    await Promise.all(Array.from({ length: SPREAD.queues }, (_, queueId) => spread.send(queueId, body)));
  await spread.close();
  return spread;
}

/** Each producer has one send in flight, so a batch has one message. */
async function fillLone(group: OrdoMQ, body: Buffer): Promise<BenchTopic> {
  const topic = "lone";
  const lone = await group.open(topic);
  let sent = 0;
  const produce = async (): Promise<void> => {
    const producer = group.client.producer({ order: "strict" });
    while (sent < LONE.messages) await producer.send({ topic, orderKey: orderKeyOf(sent++), body });
    await producer.close();
  };
  await Promise.all(Array.from({ length: LONE.producers }, produce));
  await lone.close();
  return lone;
}

/** Afterwards no broker holds a message or an index record in its own memory. The kernel's page cache still does. */
async function restart(group: OrdoMQ): Promise<void> {
  for (const broker of group.cluster.brokers) await broker.stop("SIGTERM");
  await group.cluster.start(group.cluster.brokers);
  await group.waitUntilInSync();
}

export function coldBacklogs(directory: string, { rounds }: BenchOptions): Promise<void> {
  console.log("\nMessages/s drained from a backlog, in order, with acks");
  return withBrokerGroup(join(directory, "cold"), {}, async (group) => {
    const body = randomBytes(KIB);
    const spread = await fillSpread(group, body);
    const lone = await fillLone(group, body);
    let topicCount = 0;
    const drainFresh = async (count: number): Promise<number> => {
      const topic = await group.open(`warm${topicCount++}`);
      return fillAndDrain(topic, count).finally(() => topic.close());
    };
    const samples = await interleaved(Math.min(rounds, 3), ["all"], async () => {
      await restart(group);
      // This has the new processes compile their code, and reads nothing of the cold backlogs.
      await drainFresh(BACKLOG / 3);
      return {
        spread: await drainRate(spread, SPREAD.messages),
        lone: await drainRate(lone, LONE.messages),
        warm: await drainFresh(BACKLOG),
      };
    });
    const rate = (label: string, backlog: "spread" | "lone" | "warm"): number =>
      show(
        label,
        samples("all").map((round) => round[backlog]),
      );
    const warm = rate("warm, large batches", "warm");
    checkTarget("its ratio to warm", rate("cold, single messages in 1,000 queues", "spread") / warm, "at least", 0.3);
    checkTarget("its ratio to warm", rate("cold, lone sends in 8 queues", "lone") / warm, "at least", 0.3);
  });
}
