/**
 * This script compares `lastMessage` on a large topic with that on a topic of a tenth of the messages and keys. Each has
 * a broker group of its own, and they take turns. docs/performance.md describes the method.
 */
import { randomBytes, randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { integerFlag } from "@ordomq/terminal";
import { Command } from "commander";
import { OrdoMQ } from "./clusters/ordomq.js";
import { KIB } from "./measures.js";
import { checkTarget, interleaved, median, show, showPair } from "./report.js";
import { beginBenchmark } from "./setup.js";

const TOPIC = "orders";
const IN_FLIGHT = 1024;
/** This many keys are written in turn until they have their messages. So the keys' last messages are of every age. */
const LIVE_KEYS = 1000;
const TARGETS = { time: 2, memory: 1.25 } as const;
const SIZES = ["a tenth", "the full size"] as const;

interface Options {
  readonly messages: number;
  readonly keys: number;
  readonly bodyBytes: number;
  readonly lookUps: number;
  readonly rounds: number;
}

interface Filled {
  readonly group: OrdoMQ;
  readonly keys: number;
  readonly perKey: number;
}

/** Picks a key's number. Numbers from `keys` on have no message. */
const KINDS: Readonly<Record<string, (keys: number) => number>> = {
  "any key": (keys) => randomInt(keys),
  "one of the oldest keys": () => randomInt(LIVE_KEYS),
  "an absent key": (keys) => keys + randomInt(keys),
};

async function fill(directory: string, { messages, keys: wanted, bodyBytes }: Options, share: number): Promise<Filled> {
  const keys = Math.ceil((share * wanted) / LIVE_KEYS) * LIVE_KEYS;
  const perKey = Math.ceil(messages / wanted);
  const group = await OrdoMQ.start(directory);
  const filler = randomBytes(bodyBytes);
  const opened = await group.open(TOPIC, undefined, (topic, n, body) => {
    const key = Math.floor(n / (perKey * LIVE_KEYS)) * LIVE_KEYS + (n % LIVE_KEYS);
    return { topic, orderKey: `order-${key}`, tag: String(Math.floor(n / LIVE_KEYS) % perKey), body };
  });
  const startMs = performance.now();
  let sent = 0;
  const loop = async (): Promise<void> => {
    while (sent < keys * perKey) await opened.send(sent++, filler);
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, loop));
  const rate = Math.round((1000 * sent) / (performance.now() - startMs));
  console.log(`Stored ${sent} messages of ${keys} keys, at ${rate} sends/s`);
  await opened.close();
  await group.waitUntilInSync();
  return { group, keys, perKey };
}

/** The median time of a call, in milliseconds. Each answer is checked. */
async function timeLookUps(
  { group, keys, perKey }: Filled,
  pick: (keys: number) => number,
  count: number,
): Promise<number> {
  const timesMs = [];
  while (timesMs.length < count) {
    const key = pick(keys);
    const startMs = performance.now();
    const last = await group.client.lastMessage({ topic: TOPIC, orderKey: `order-${key}` });
    timesMs.push(performance.now() - startMs);
    const isRight = key < keys ? last?.orderKey === `order-${key}` && last.tag === String(perKey - 1) : last === null;
    if (!isRight) throw new Error(`lastMessage of order-${key} gave ${last?.orderKey} number ${last?.tag}`);
  }
  return median(timesMs);
}

/** A field of the leader's /proc status, in megabytes. */
async function megabytesOf({ group }: Filled, field: "RssAnon" | "VmRSS"): Promise<number> {
  const { pid } = await group.cluster.leader(group.client);
  const kibibytes = new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
  return (Number(kibibytes) * KIB) / 1e6;
}

async function run(options: Options): Promise<void> {
  const directory = beginBenchmark();
  const filled = {
    [SIZES[0]]: await fill(join(directory, "small"), options, 0.1),
    [SIZES[1]]: await fill(join(directory, "large"), options, 1),
  };
  for (const [kind, pick] of Object.entries(KINDS)) {
    const samples = await interleaved(options.rounds, SIZES, (size) =>
      timeLookUps(filled[size], pick, options.lookUps),
    );
    checkTarget("ratio", showPair(`lastMessage of ${kind}, median ms`, SIZES, samples), "at most", TARGETS.time);
  }
  const own = await interleaved(1, SIZES, (size) => megabytesOf(filled[size], "RssAnon"));
  checkTarget("ratio", showPair("The leader's memory after the look-ups, MB", SIZES, own), "at most", TARGETS.memory);
  console.log("\nIts resident set, with its code and the index's mapped files, MB");
  for (const size of SIZES) show(size, [await megabytesOf(filled[size], "VmRSS")]);
  await Promise.all(SIZES.map((size) => filled[size].group.stop()));
}

await new Command("bench:key-history")
  .option("--messages <n>", "at the full size", integerFlag(10_000, 1_000_000_000), 10_000_000)
  .option("--keys <n>", "at the full size", integerFlag(10_000, 100_000_000), 1_000_000)
  .option("--body-bytes <n>", "of each message", integerFlag(0, 65_536), 100)
  .option("--look-ups <n>", "of each kind of key, in each round", integerFlag(1, 1_000_000), 500)
  .option("--rounds <n>", "of each measure", integerFlag(1, 100), 5)
  .action(run)
  .parseAsync();
