/** This module has the measurements that are taken in the same way on every broker. */
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { LocalCluster, ServerProcess } from "@ordomq/local-cluster";
import { LoadGenerator } from "../packages/cli/src/bench/load.js";
import type { BenchTopic } from "./clusters/bench-cluster.js";

export const KIB = 1024;
export const ROUND_MS = 3000;
const WARM_UP_MS = 500;
const OUTAGE_IN_FLIGHT = 64;
/** The length of the clock tick in which /proc reports processor time. */
const TICK_MS = 10;

/** The number of messages in a backlog that is drained. */
export const BACKLOG = 150_000;

export function startLoad(
  topic: Pick<BenchTopic, "send">,
  inFlight: number,
  bytes: number = KIB,
  limit?: number,
): LoadGenerator {
  const body = randomBytes(bytes);
  return new LoadGenerator((n) => topic.send(n, body), { inFlight }, limit);
}

export async function finished(load: LoadGenerator, when: Promise<unknown> = load.done): Promise<LoadGenerator> {
  await Promise.race([when, load.done]);
  await load.stop();
  if (load.firstFailure !== null) throw new Error(`a send failed: ${load.firstFailure}`);
  return load;
}

export function sendFor(ms: number, topic: BenchTopic, inFlight: number, bytes: number = KIB): Promise<LoadGenerator> {
  return finished(startLoad(topic, inFlight, bytes), sleep(ms));
}

/** Warms up, and then sends for one round. */
export async function sendRound(topic: BenchTopic, inFlight: number, bytes: number = KIB): Promise<LoadGenerator> {
  await sendFor(WARM_UP_MS, topic, inFlight, bytes);
  return sendFor(ROUND_MS, topic, inFlight, bytes);
}

/** Returns the messages per second at which a new consumer group drains the topic's `count` messages. */
export async function drainRate(topic: BenchTopic, count: number): Promise<number> {
  const startedAtMs = performance.now();
  await topic.drain(count);
  return (count * 1000) / (performance.now() - startedAtMs);
}

/** Sends `count` messages at full speed, and returns the rate at which they are then drained. */
export async function fillAndDrain(topic: BenchTopic, count: number = BACKLOG): Promise<number> {
  await finished(startLoad(topic, 1024, KIB, count));
  return drainRate(topic, count);
}

/**
 * Returns the longest gap between two acknowledgements, from the fault until sends that began well after it are
 * acknowledged.
 */
export async function outageMs(topic: BenchTopic, injectFault: () => void): Promise<number> {
  const load = startLoad(topic, OUTAGE_IN_FLIGHT);
  await sleep(700 + 300 * Math.random());
  load.longestGapMs = 0;
  injectFault();
  for (const faultAtMs = performance.now(); load.lastDueAtMs < faultAtMs + 500 && load.failed === 0;) await sleep(20);
  return (await finished(load, Promise.resolve())).longestGapMs;
}

/** Returns the processor time that a server has used since it started. */
export function processorMs({ pid }: ServerProcess): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ").slice(11, 13) ?? [];
  return (Number(user) + Number(system)) * TICK_MS;
}

/**
 * Returns the largest resident set size that any broker has had since it started. The kernel records it, so no peak is
 * missed while this process is too busy to take samples.
 */
export function highWaterMegabytes({ brokers }: LocalCluster): number {
  const sizes = brokers.map(({ pid }) => /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]);
  return (Math.max(...sizes.map(Number)) * KIB) / 1e6;
}

/** Returns the largest resident set size among the running brokers. */
export function megabytesOf({ brokers }: LocalCluster): number {
  const pids = brokers.flatMap(({ pid }) => pid ?? []).join();
  const kibibytes = execFileSync("ps", ["-o", "rss=", "-p", pids], { encoding: "utf8" }).trim().split(/\s+/);
  return (Math.max(...kibibytes.map(Number)) * 1024) / 1e6;
}

/** Returns the peak of `megabytesOf` during the work, sampled every second. */
export async function peakMegabytes(cluster: LocalCluster, work: Promise<unknown>): Promise<number> {
  let peak = 0;
  const sampler = setInterval(() => (peak = Math.max(peak, megabytesOf(cluster))), 1000);
  await work.finally(() => clearInterval(sampler));
  return Math.max(peak, megabytesOf(cluster));
}
