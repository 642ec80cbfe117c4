/** This module measures what archiving costs: sends, the drain of a backlog, and memory and restarts as history grows. */
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { type BenchTopic, eventually } from "./clusters/bench-cluster.js";
import { OrdoMQ } from "./clusters/ordomq.js";
import { drainRate, finished, KIB, megabytesOf, startLoad } from "./measures.js";
import { checkTarget, interleaved, show, showPair } from "./report.js";
import type { BenchOptions } from "./setup.js";

const SEGMENT_BYTES = 32 * KIB * KIB;
const ROUND_MESSAGES = 250_000;
const HISTORY = { messages: 500_000, bytes: 100, factor: 10 } as const;
const IN_LOG = { mappedFileSizeCommitLog: SEGMENT_BYTES };
/** Each segment is archived as soon as it is complete. */
const ARCHIVING = { ...IN_LOG, fileReservedTime: 0.00001, deleteWhen: "*", cleanResourceInterval: 100 };
const PLACES = ["in the log", "archived"] as const;
const SIZES = ["a tenth of the history", "all of it"] as const;

async function openKept(group: OrdoMQ, name: string): Promise<BenchTopic> {
  const topic = await group.open(name);
  await group.client.admin.updateTopic({ topic: name, retentionMs: "forever" });
  return topic;
}

async function untilArchived({ client }: OrdoMQ): Promise<void> {
  const isTrimmed = async (): Promise<boolean> =>
    (await client.admin.brokerStatus()).every(({ status }) => (status?.logBytes ?? Infinity) < 1.1 * SEGMENT_BYTES);
  await eventually("every complete segment is archived", isTrimmed, 20);
}

async function withPair<Name extends string>(
  directory: string,
  settings: Readonly<Record<Name, Readonly<Record<string, string | number>>>>,
  names: readonly Name[],
  use: (groupOf: (name: Name) => OrdoMQ) => Promise<void>,
): Promise<void> {
  const groups = new Map<Name, OrdoMQ>();
  const groupOf = (name: Name): OrdoMQ => {
    const group = groups.get(name);
    if (group === undefined) throw new Error(`the broker group "${name}" has not started`);
    return group;
  };
  try {
    for (const [i, name] of names.entries())
      groups.set(name, await OrdoMQ.start(join(directory, String(i)), { settings: settings[name] }));
    await use(groupOf);
  } finally {
    for (const group of groups.values()) await group.stop();
    await rm(directory, { recursive: true });
  }
}

function sendsAndDrains(directory: string, rounds: number): Promise<void> {
  return withPair(directory, { "in the log": IN_LOG, archived: ARCHIVING }, PLACES, async (groupOf) => {
    const samples = await interleaved(rounds + 1, PLACES, async (place, round) => {
      const group = groupOf(place);
      const topic = await openKept(group, `orders${round}`);
      const startedAtMs = performance.now();
      const { rate: sends } = await finished(startLoad(topic, 1024, KIB, ROUND_MESSAGES));
      if (place === "archived") await untilArchived(group);
      const settled = (1000 * ROUND_MESSAGES) / (performance.now() - startedAtMs);
      const drain = await drainRate(topic, ROUND_MESSAGES);
      await topic.close();
      return { sends, settled, drain };
    });
    // A new process is slow until its code has been compiled, so the first round does not count.
    const ratioOf = (title: string, measure: "sends" | "settled" | "drain"): number =>
      showPair(title, PLACES, (place) =>
        samples(place)
          .slice(1)
          .map((round) => round[measure]),
      );
    checkTarget("their ratio", ratioOf("Sends/s, 1 KiB, 1,024 in flight", "sends"), "at least", 0.8);
    show("their ratio", [ratioOf("The same, counted until the last segment is archived", "settled")]);
    checkTarget("their ratio", ratioOf("Messages/s drained from a backlog", "drain"), "at least", 0.5);
  });
}

function longHistory(directory: string, rounds: number): Promise<void> {
  return withPair(directory, { [SIZES[0]]: ARCHIVING, [SIZES[1]]: ARCHIVING }, SIZES, async (groupOf) => {
    for (const size of SIZES) {
      const topic = await openKept(groupOf(size), "history");
      await finished(
        startLoad(topic, 1024, HISTORY.bytes, HISTORY.messages * (size === SIZES[0] ? 1 : HISTORY.factor)),
      );
      await topic.close();
      await untilArchived(groupOf(size));
    }
    const samples = await interleaved(rounds, SIZES, async (size) => {
      const { cluster, client } = groupOf(size);
      await Promise.all(cluster.brokers.map((broker) => broker.stop("SIGTERM")));
      const startedAtMs = performance.now();
      await cluster.start(cluster.brokers);
      await groupOf(size).waitUntilInSync();
      const restartMs = performance.now() - startedAtMs;
      // Both look into every archive.
      await client.lastMessage({ topic: "history", orderKey: "absent" });
      await client.admin.findMessages({ topic: "history", key: "absent" });
      return { restartMs, megabytes: megabytesOf(cluster) };
    });
    const ratioOf = (title: string, measure: "restartMs" | "megabytes"): number =>
      showPair(title, SIZES, (size) => samples(size).map((round) => round[measure]));
    checkTarget("their ratio", ratioOf("Restart of all three brokers, ms", "restartMs"), "at most", 1.3);
    checkTarget(
      "their ratio",
      ratioOf("The largest broker's resident set after that, MB", "megabytes"),
      "at most",
      1.3,
    );
  });
}

export async function archives(directory: string, { rounds }: BenchOptions): Promise<void> {
  await sendsAndDrains(join(directory, "archiving"), rounds);
  await longHistory(join(directory, "history"), rounds);
}
