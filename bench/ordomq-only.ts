/** This module has the benchmarks that measure only OrdoMQ: outages, idle cost, scaling and saturation. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Proxies } from "../jepsen-like-tests/src/chaos/proxies.js";
import { withBrokerGroup } from "./clusters/ordomq.js";
import { outageAfter } from "./comparison.js";
import { finished, KIB, outageMs, peakMegabytes, processorMs, ROUND_MS, sendFor, startLoad } from "./measures.js";
import { checkTarget, interleaved, show } from "./report.js";
import type { BenchOptions } from "./setup.js";

const IDLE_MS = 20_000;

export async function otherOutages(directory: string, { rounds }: BenchOptions): Promise<void> {
  console.log("\nOutage of OrdoMQ in ms");
  await withBrokerGroup(join(directory, "signals"), {}, async (group) => {
    const topic = await group.open("outages");
    const samples = await interleaved(rounds, ["SIGTERM", "SIGSTOP"], (signal) => outageAfter(signal, topic));
    checkTarget("its median", show("SIGTERM of the leader", samples("SIGTERM")), "at most", 150);
    checkTarget("its median", show("frozen leader", samples("SIGSTOP")), "at most", 1500);
  });
  const proxies = new Proxies();
  await withBrokerGroup(
    join(directory, "cuts"),
    { route: (from, to, port) => proxies.add(from, to, port) },
    async (group) => {
      const topic = await group.open("outages");
      const samples = await interleaved(rounds, ["cut"], async () => {
        const { name } = await group.cluster.leader(group.client);
        const others = group.cluster.brokers.filter((other) => other.name !== name);
        const unblocks: (() => void)[] = [];
        const ms = await outageMs(topic, () =>
          unblocks.push(
            ...others.flatMap((other) => [proxies.block(name, other.name), proxies.block(other.name, name)]),
          ),
        );
        for (const unblock of unblocks) unblock();
        await topic.waitUntilInSync();
        return ms;
      });
      checkTarget("its median", show("leader cut off from its followers", samples("cut")), "at most", 1500);
    },
  );
  proxies.close();
}

/** This benchmark reads /proc, so it needs Linux. */
export function idle(directory: string): Promise<void> {
  console.log("\nAn idle broker group");
  return withBrokerGroup(join(directory, "idle"), {}, async (group) => {
    await sendFor(ROUND_MS, await group.open("idle"), 1024);
    await sleep(IDLE_MS / 2);
    const usedMs = (): number[] => group.cluster.brokers.map(processorMs);
    const before = usedMs();
    await sleep(IDLE_MS);
    checkTarget(
      "% of a core, on the busiest node",
      (100 * Math.max(...usedMs().map((ms, i) => ms - (before[i] ?? 0)))) / IDLE_MS,
      "at most",
      1.5,
    );
  });
}

export async function scale(directory: string, { rounds }: BenchOptions): Promise<void> {
  await compareSizes(directory, rounds, "1 and 10 million stored messages", [
    { messages: 1e6, queues: 8 },
    { messages: 1e7, queues: 8 },
  ]);
  await compareSizes(directory, rounds, "100 and 1,000 queues", [
    { messages: 3e5, queues: 100 },
    { messages: 3e5, queues: 1000 },
  ]);
}

interface Size {
  readonly messages: number;
  readonly queues: number;
}

function ratio(label: string, samples: (size: "small" | "large") => number[]): number {
  const smaller = show(`${label}, the smaller`, samples("small"));
  return show(`${label}, the larger`, samples("large")) / smaller;
}

/** Two broker groups run side by side, and their rounds alternate. */
function compareSizes(directory: string, rounds: number, title: string, sizes: readonly [Size, Size]): Promise<void> {
  console.log(`\n${title}`);
  return withBrokerGroup(join(directory, "small"), {}, (small) =>
    withBrokerGroup(join(directory, "large"), {}, async (large) => {
      const groups = { small, large };
      const topics = {
        large: await large.open("sized", sizes[1].queues),
        small: await small.open("sized", sizes[0].queues),
      };
      await finished(startLoad(topics.large, 1024, KIB, sizes[1].messages));
      await finished(startLoad(topics.small, 1024, KIB, sizes[0].messages));
      const loaded = await interleaved(rounds, ["small", "large"], async (size) => {
        const round = sendFor(ROUND_MS, topics[size], 1024);
        return { megabytes: await peakMegabytes(groups[size].cluster, round), rate: (await round).rate };
      });
      const restarts = await interleaved(rounds, ["small", "large"], async (size) => {
        const { cluster, client } = groups[size];
        // These sends give each restart a different stretch of log to replay after its checkpoint.
        await sendFor(ROUND_MS / 2, topics[size], 1024);
        const leader = await cluster.leader(client);
        const follower = cluster.brokers.find((node) => node !== leader);
        await follower?.stop("SIGKILL");
        const startedAtMs = performance.now();
        await follower?.start();
        await groups[size].waitUntilInSync();
        return performance.now() - startedAtMs;
      });
      checkTarget(
        "their ratio",
        ratio("sends/s", (size) => loaded(size).map(({ rate }) => rate)),
        "at least",
        0.8,
      );
      checkTarget(
        "their ratio",
        ratio("MB", (size) => loaded(size).map(({ megabytes }) => megabytes)),
        "at most",
        1.3,
      );
      checkTarget("their ratio", ratio("ms to restart after kill -9", restarts), "at most", 1.3);
    }),
  );
}

/** Retention keeps one minute of messages, since ten minutes would take some 100 GB. That adds to the leader's work. */
export function saturation(directory: string, { saturationSeconds }: BenchOptions): Promise<void> {
  console.log(`\n${saturationSeconds} s at saturation`);
  return withBrokerGroup(
    join(directory, "saturated"),
    { settings: { fileReservedTime: 0.017, deleteWhen: "*" } },
    async (group) => {
      const topic = await group.open("saturated");
      const term = await group.term();
      const run = sendFor(saturationSeconds * 1000, topic, 1024);
      checkTarget("MB, the largest broker at its peak", await peakMegabytes(group.cluster, run), "at most", 200);
      show("sends/s", [(await run).rate]);
      show("p99.9 in ms", [(await run).latencies.percentiles.p999]);
      checkTarget("elections", await group.electionsSince(term), "at most", 0);
    },
  );
}
