/** This script is the entry point of `npm run bench`. docs/performance.md describes the method. */
import { integerFlag } from "@ordomq/terminal";
import { Argument, Command, Option } from "commander";
import { archives } from "./archives.js";
import { bystander, FLOOD_NAMES } from "./bystander.js";
import { coldBacklogs } from "./cold-backlogs.js";
import { compareDrains, compareKills, compareLatencies, compareSends, startComparedClusters } from "./comparison.js";
import { manyConsumerGroups } from "./consumer-groups.js";
import { idle, otherOutages, saturation, scale } from "./ordomq-only.js";
import { relay } from "./relay.js";
import { dedupKeys, gateway, manyQueues, tls } from "./send-variants.js";
import { beginBenchmark, type BenchOptions } from "./setup.js";
import { manyTopics } from "./topics.js";

const COMPARED = { sends: compareSends, latency: compareLatencies, drains: compareDrains, kills: compareKills };
const ORDOMQ_ONLY = {
  queues: manyQueues,
  dedup: dedupKeys,
  relay,
  archives,
  tls,
  gateway,
  groups: manyConsumerGroups,
  bystander,
  cold: coldBacklogs,
  topics: manyTopics,
  outages: otherOutages,
  idle,
  scale,
  saturation,
};
const PARTS = Object.keys({ ...COMPARED, ...ORDOMQ_ONLY });

/** A part that fails counts as a missed target, and the other parts still run. */
function reportFailure(part: string, error: unknown): void {
  console.error(`The part "${part}" FAILED:`, error);
  process.exitCode = 1;
}

await new Command("bench")
  .addArgument(new Argument("[parts...]").choices(PARTS).default(PARTS, "all"))
  .option(
    "--rounds <n>",
    "of each measure; twice as many kills, and at most 3 of the slow ones",
    integerFlag(1, 100),
    5,
  )
  .option("--groups <n>", "consumer groups that get the burst", integerFlag(10, 10_000), 1000)
  .option("--groups-seconds <n>", "the longest wait for the burst to be delivered", integerFlag(1, 3600), 120)
  .addOption(new Option("--floods <names...>", "beside the bystander").choices(FLOOD_NAMES).default(FLOOD_NAMES, "all"))
  .option("--flood-seconds <n>", "the length of each flood of sends", integerFlag(1, 600), 10)
  .option("--topics <n>", "that exist when the last ones are created", integerFlag(500, 9000), 5000)
  .option("--saturation-seconds <n>", "the length of the saturation part", integerFlag(1, 86_400), 600)
  .action(async (parts: string[], options: BenchOptions) => {
    const directory = beginBenchmark();
    const compared = Object.entries(COMPARED).filter(([part]) => parts.includes(part));
    if (compared.length > 0) {
      const clusters = await startComparedClusters(directory);
      for (const [part, compare] of compared)
        await compare(clusters, options.rounds).catch((error: unknown) => reportFailure(part, error));
      await clusters.stop();
    }
    for (const [part, measure] of Object.entries(ORDOMQ_ONLY))
      if (parts.includes(part)) await measure(directory, options).catch((error: unknown) => reportFailure(part, error));
  })
  .parseAsync();
// A part that failed may have left a client open.
process.exit();
