/**
 * This script measures a broker group's memory with a million pending delayed messages, and how late they are
 * delivered. docs/performance.md describes the method.
 */
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "ordomq";
import { OrdoMQ } from "./clusters/ordomq.js";
import { peakMegabytes } from "./measures.js";
import { beginBenchmark } from "./setup.js";

const PENDING = 1_000_000;
const BODY = randomBytes(1024);
const HOUR_MS = 3_600_000;
const LIGHT_LOAD = { perSecond: 100, seconds: 30, longestDelayMs: 3000 } as const;
const TARGETS = { megabytes: 300, lateMs: 100 } as const;

async function fill(client: Client): Promise<void> {
  const producer = client.producer();
  let sent = 0;
  const loop = async (): Promise<void> => {
    while (sent++ < PENDING)
      await producer.send({ topic: "later", body: BODY, delayMs: HOUR_MS * (1 + 47 * Math.random()) });
  };
  await Promise.all(Array.from({ length: 1024 }, loop));
  await producer.close();
}

/** Returns how many milliseconds after its due time each message reached a handler, sorted. */
async function lateness(client: Client): Promise<number[]> {
  const { perSecond, seconds, longestDelayMs } = LIGHT_LOAD;
  const lateMs: number[] = [];
  const consumer = await client.pushConsumer({ group: "timers", topic: "later" }, ({ properties }) =>
    lateMs.push(Date.now() - Number(properties.dueAtMs)),
  );
  const producer = client.producer();
  const sends: Promise<unknown>[] = [];
  for (const startMs = performance.now(); sends.length < perSecond * seconds;) {
    await sleep(startMs + (sends.length * 1000) / perSecond - performance.now());
    const deliverAt = Date.now() + 500 + Math.round(Math.random() * (longestDelayMs - 500));
    sends.push(producer.send({ topic: "later", body: BODY, deliverAt, properties: { dueAtMs: String(deliverAt) } }));
  }
  await Promise.all(sends);
  while (lateMs.length < sends.length) await sleep(50);
  await Promise.all([consumer.close(), producer.close()]);
  return lateMs.toSorted((a, b) => a - b);
}

const group = await OrdoMQ.start(beginBenchmark());
const { cluster, client } = group;
await client.admin.createTopic({ topic: "later", queues: 8 });
let met = true;
const phase = async (label: string, work: () => Promise<string>): Promise<void> => {
  const result = work();
  const peak = await peakMegabytes(cluster, result);
  met &&= peak < TARGETS.megabytes;
  console.log(`${label.padEnd(36)}${peak.toFixed(0).padStart(5)} MB at most   ${await result}`);
};
const timers = async (): Promise<string> => {
  const lateMs = await lateness(client);
  const [least = NaN, p50, p99 = NaN, most] = [0, 0.5, 0.99, 1].map(
    (share) => lateMs[Math.round(share * (lateMs.length - 1))],
  );
  met &&= least >= 0 && p99 <= TARGETS.lateMs;
  return `ms late: least ${least}, p50 ${p50}, p99 ${p99}, most ${most}`;
};
await phase("timers, with none pending", timers);
await phase(`sending ${PENDING} delayed messages`, async () => {
  const startMs = performance.now();
  await fill(client);
  return `${Math.round((PENDING * 1000) / (performance.now() - startMs))} sends/s`;
});
await phase("timers, with those pending", timers);
const leader = await cluster.leader(client);
await leader.stop("SIGKILL");
await cluster.start([leader]);
await phase("the same after kill -9 of the leader", timers);
console.log(
  `\nTargets of under ${TARGETS.megabytes} MB, none early, and p99 within ${TARGETS.lateMs} ms: ${met ? "met" : "MISSED"}`,
);
if (!met) process.exitCode = 1;
await group.stop();
