/** `ordo bench` puts load on a running cluster, and prints throughput and latency. */
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client, Message } from "@ordomq/client";
import { OrdoError } from "@ordomq/protocol";
import { systemRandomness } from "@ordomq/runtime";
import { CliError, pluralize, printLine, printNote, stopRequested } from "@ordomq/terminal";
import { LatencyHistogram, LoadGenerator, type Percentiles } from "../bench/load.js";
import { type ClientOptions, withClient } from "./with-client.js";

/** The run fails if the consumer receives nothing for this long while stored messages are outstanding. */
const CONSUME_IDLE_TIMEOUT_MS = 30_000;
const QUEUES = 8;

export type BenchMode = "produce" | "consume" | "end-to-end";

export interface BenchOptions extends ClientOptions {
  readonly topic: string;
  readonly size: number;
  readonly keys: number;
  readonly inFlight: number;
  readonly rate?: number;
  /** The duration is in seconds. */
  readonly duration: number;
  readonly json?: boolean;
}

interface Throughput {
  readonly count: number;
  readonly perSecond: number;
  readonly latencyMs?: Percentiles;
}

interface Result {
  acknowledged?: Throughput;
  consumed?: Throughput;
}

export async function bench(mode: BenchMode, options: BenchOptions): Promise<void> {
  const interrupted = stopRequested();
  const ended = Promise.race([interrupted, sleep(options.duration * 1000, null, { ref: false })]);
  const result = await withClient(options, (client) =>
    mode === "consume" ? drain(client, options, ended) : send(client, mode, options, ended),
  );
  if (options.json) return printLine(JSON.stringify({ mode, ...result }));
  for (const [label, figures] of [
    ["Acknowledged", result.acknowledged],
    ["Consumed", result.consumed],
  ] as const) {
    if (figures === undefined) continue;
    printLine(
      `${label.padEnd(14)}${pluralize(figures.count, "message")}, ${Math.round(figures.perSecond).toLocaleString("en-US")} a second`,
    );
    if (figures.latencyMs !== undefined) printLine(`  latency     ${describe(figures.latencyMs)}`);
  }
}

async function send(client: Client, mode: BenchMode, options: BenchOptions, ended: Promise<unknown>): Promise<Result> {
  const { topic, size, keys, rate, inFlight } = options;
  await client.admin.topicRoute({ topic }).catch((error: unknown) => {
    if (!(error instanceof OrdoError) || error.code !== "TOPIC_NOT_FOUND") throw error;
    return client.admin.createTopic({ topic, queues: QUEUES, order: "strict" });
  });
  const body = randomBytes(size);
  const tag = `bench-${systemRandomness.id()}`;
  const arrivals = new LatencyHistogram();
  const run = async (): Promise<Result> => {
    const producer = client.producer();
    const orderKeys = Array.from({ length: keys }, (_, i) => `key-${i}`);
    const load = new LoadGenerator(
      (n, dueAtMs) => {
        body.writeDoubleLE(dueAtMs);
        return producer.send({ topic, orderKey: orderKeys[n % keys], tag: mode === "produce" ? undefined : tag, body });
      },
      rate === undefined ? { inFlight } : { rate },
    );
    const startedAtMs = performance.now();
    await withProgress(
      load.latencies,
      Promise.race([ended, load.done]).then(() => load.stop()),
    );
    if (load.firstFailure !== null)
      throw new CliError(`${pluralize(load.failed, "send")} failed: ${load.firstFailure}`);
    const acknowledged = { count: load.latencies.count, perSecond: load.rate, latencyMs: load.latencies.percentiles };
    if (mode === "produce") return { acknowledged };
    await waitForCount(
      () => arrivals.count,
      acknowledged.count,
      () => false,
    );
    return {
      acknowledged,
      consumed: { ...throughputOf(arrivals.count, startedAtMs), latencyMs: arrivals.percentiles },
    };
  };
  if (mode === "produce") return run();
  const onMessage = (message: Message): void => {
    if (message.tag === tag) arrivals.record(performance.now() - message.body.readDoubleLE());
  };
  return withConsumer(client, topic, "last", onMessage, run);
}

/** Consumes the messages that the topic holds when the command starts. */
async function drain(client: Client, { topic }: BenchOptions, ended: Promise<unknown>): Promise<Result> {
  const backlog = (await client.admin.topicStatus({ topic })).reduce(
    (sum, queue) => sum + queue.maxOffset - queue.minOffset,
    0,
  );
  if (backlog === 0) throw new CliError(`topic ${topic} is empty; fill it with \`ordo bench produce\``);
  const state = { count: 0, over: false };
  void ended.then(() => (state.over = true));
  const startedAtMs = performance.now();
  return withConsumer(
    client,
    topic,
    "first",
    () => state.count++,
    async (close) => {
      await withProgress(
        state,
        waitForCount(
          () => state.count,
          backlog,
          () => state.over,
        ).then(close),
      );
      return { consumed: throughputOf(state.count, startedAtMs) };
    },
  );
}

/** Runs an orderly consumer in a new consumer group, and deletes the consumer group afterwards. */
async function withConsumer(
  client: Client,
  topic: string,
  from: "first" | "last",
  onMessage: (message: Message) => unknown,
  run: (close: () => Promise<void>) => Promise<Result>,
): Promise<Result> {
  const group = `ordo-bench-${systemRandomness.id()}`;
  await client.admin.updateGroup({ group });
  const consumer = await client.pushConsumer({ group, topic, from, orderly: true }, onMessage);
  const cleanUp = (): Promise<unknown> =>
    consumer.close().then(() => client.admin.deleteGroup({ group, removeOffsets: true }));
  return run(() => consumer.close()).finally(() =>
    cleanUp().catch(() => printNote(`Could not delete the consumer group ${group}.`)),
  );
}

async function waitForCount(count: () => number, total: number, isOver: () => boolean): Promise<void> {
  for (let last = { count: 0, atMs: performance.now() }; count() < total && !isOver(); await sleep(1)) {
    if (count() > last.count) last = { count: count(), atMs: performance.now() };
    if (performance.now() - last.atMs > CONSUME_IDLE_TIMEOUT_MS)
      throw new CliError(`only ${count()} of ${pluralize(total, "message")} have arrived`);
  }
}

function throughputOf(count: number, startedAtMs: number): Throughput {
  return { count, perSecond: (count * 1000) / (performance.now() - startedAtMs) };
}

async function withProgress(
  progress: { readonly count: number; readonly percentiles?: Percentiles },
  work: Promise<unknown>,
): Promise<void> {
  const startedAtMs = performance.now();
  let last = { count: 0, atMs: startedAtMs };
  const timer = setInterval(() => {
    const { perSecond } = throughputOf(progress.count - last.count, last.atMs);
    last = { count: progress.count, atMs: performance.now() };
    const seconds = `${Math.round((last.atMs - startedAtMs) / 1000)}s`;
    printNote(
      `${seconds.padStart(5)} ${Math.round(perSecond).toLocaleString("en-US").padStart(9)}/s${progress.percentiles ? `   so far ${describe(progress.percentiles)}` : ""}`,
    );
  }, 1000);
  await work.finally(() => clearInterval(timer));
}

function describe({ p50, p90, p99, p999, max }: Percentiles): string {
  return `${Object.entries({ p50, p90, p99, "p99.9": p999, max })
    .map(([name, ms]) => `${name} ${ms.toFixed(2)}`)
    .join(", ")} ms`;
}
