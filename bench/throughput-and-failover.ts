/** Measures acknowledged sends and the outage of a failover on a real 3-node group. docs/performance.md has the method. */
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { LocalCluster } from "@ordomq/toolkit";
import type { Client } from "ordomq";
import { withGroup } from "./group.js";

const BODY = randomBytes(1024);
const KEYS = Array.from({ length: 1000 }, (_, i) => `key-${i}`);
const ROUNDS = 5;
const ROUND_MS = 3000;
const TARGETS = { sendsPerSecond: 20_000, outageMs: 1500 } as const;

/** Keeps `inFlight` sends going until `stop`. `onAck` gets the time at which each acknowledged send began. */
function load(
  client: Client,
  topic: string,
  inFlight: number,
  onAck: (beganAtMs: number) => void,
): { stop(): Promise<void> } {
  const producer = client.producer({ order: "strict" });
  const state = { running: true, sent: 0 };
  const loops = Array.from({ length: inFlight }, async () => {
    while (state.running) {
      const beganAtMs = performance.now();
      await producer.send({ topic, orderKey: KEYS[state.sent++ % KEYS.length], body: BODY });
      onAck(beganAtMs);
    }
  });
  return {
    async stop(): Promise<void> {
      state.running = false;
      await Promise.all(loops);
      await producer.close();
    },
  };
}

async function sendRate(client: Client, inFlight: number): Promise<number> {
  let acks = 0;
  const running = load(client, "sends", inFlight, () => acks++);
  const startedAtMs = performance.now();
  await sleep(ROUND_MS);
  const rate = (acks * 1000) / (performance.now() - startedAtMs);
  await running.stop();
  return rate;
}

async function drainRate(client: Client, group: string, backlog: number): Promise<number> {
  let received = 0;
  const startedAtMs = performance.now();
  const consumer = await client.pushConsumer(
    { group, topic: "backlog", orderly: true, from: "first" },
    () => received++,
  );
  const drained = (): boolean => received >= backlog;
  while (!drained()) await sleep(5);
  await consumer.close();
  return (received * 1000) / (performance.now() - startedAtMs);
}

/** The longest time without an acknowledgement once the leader has got the signal, at full load. */
async function outage(
  cluster: LocalCluster,
  client: Client,
  signal: "SIGKILL" | "SIGTERM" | "SIGSTOP",
): Promise<number> {
  const leader = await cluster.leader(client);
  const gap = { lastAckMs: Infinity, longestMs: 0, signalledAtMs: Infinity, recovered: false };
  const running = load(client, "sends", 1024, (beganAtMs) => {
    const nowMs = performance.now();
    if (nowMs > gap.signalledAtMs) gap.longestMs = Math.max(gap.longestMs, nowMs - gap.lastAckMs);
    gap.lastAckMs = nowMs;
    gap.recovered = beganAtMs > gap.signalledAtMs + 500;
  });
  await sleep(1000);
  gap.signalledAtMs = performance.now();
  leader.signal(signal);
  while (!gap.recovered) await sleep(20);
  await running.stop();
  await leader.stop("SIGKILL");
  await cluster.start([leader]);
  while (new Set((await client.admin.clusterList()).map(({ commitIndex }) => commitIndex)).size > 1) await sleep(50);
  return gap.longestMs;
}

async function measure(label: string, once: (round: number) => Promise<number>): Promise<number> {
  const results: number[] = [];
  for (let round = 0; round < ROUNDS; round++) results.push(Math.round(await once(round)));
  results.sort((a, b) => a - b);
  const median = results[Math.floor(ROUNDS / 2)] ?? NaN;
  console.log(`${label.padEnd(44)}${String(median).padStart(8)}   (${results[0]} to ${results.at(-1)})`);
  return median;
}

async function run(cluster: LocalCluster, client: Client): Promise<boolean> {
  for (const topic of ["sends", "backlog"]) await client.admin.createTopic({ topic, queues: 8, order: "strict" });
  console.log(`Median and range of ${ROUNDS} rounds\n`);
  // This also warms the processes up.
  let backlog = 0;
  const filling = load(client, "backlog", 1024, () => backlog++);
  await sleep(ROUND_MS);
  await filling.stop();

  const rate = await measure("acknowledged sends/s, 1024 in flight", () => sendRate(client, 1024));
  await measure("acknowledged sends/s, 64 in flight", () => sendRate(client, 64));
  await measure("acknowledged sends/s, 1 in flight", () => sendRate(client, 1));
  await measure("messages/s drained, orderly, with acks", (round) => drainRate(client, `drain-${round}`, backlog));
  const outageMs = await measure("outage in ms, kill -9 of the leader", () => outage(cluster, client, "SIGKILL"));
  await measure("outage in ms, SIGTERM of the leader", () => outage(cluster, client, "SIGTERM"));
  await measure("outage in ms, frozen leader", () => outage(cluster, client, "SIGSTOP"));
  const met = rate >= TARGETS.sendsPerSecond && outageMs < TARGETS.outageMs;
  console.log(
    `\nTargets of ${TARGETS.sendsPerSecond} sends/s and under ${TARGETS.outageMs} ms after kill -9: ${met ? "met" : "MISSED"}`,
  );
  return met;
}

await withGroup(run);
