/** This module has the measurements that are taken in the same way on every broker. */
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { LocalCluster } from "@ordomq/local-cluster";
import { LoadGenerator } from "../packages/cli/src/bench/load.js";
import type { BenchTopic } from "./clusters/bench-cluster.js";

export const KIB = 1024;
export const ROUND_MS = 3000;
const OUTAGE_IN_FLIGHT = 64;

export function startLoad(topic: BenchTopic, inFlight: number, bytes: number = KIB, limit?: number): LoadGenerator {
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

/** Returns the largest resident set size among the running brokers. */
function megabytesOf({ brokers }: LocalCluster): number {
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
