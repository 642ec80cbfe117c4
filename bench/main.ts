/** This script is the entry point of `npm run bench`. docs/performance.md describes the method. */
import { integerFlag } from "@ordomq/terminal";
import { Argument, Command } from "commander";
import { compareDrains, compareKills, compareSends, startComparedClusters } from "./comparison.js";
import { idle, otherOutages, saturation, scale } from "./ordomq-only.js";
import { beginBenchmark } from "./setup.js";

const COMPARED = { sends: compareSends, drains: compareDrains, kills: compareKills };
const ORDOMQ_ONLY = { outages: otherOutages, idle, scale, saturation };
const PARTS = Object.keys({ ...COMPARED, ...ORDOMQ_ONLY });

await new Command("bench")
  .addArgument(new Argument("[parts...]").choices(PARTS).default(PARTS, "all"))
  .option("--rounds <n>", "of each measure; twice as many kills", integerFlag(1, 100), 5)
  .action(async (parts: string[], { rounds }: { rounds: number }) => {
    const directory = beginBenchmark();
    const compared = Object.entries(COMPARED).filter(([part]) => parts.includes(part));
    if (compared.length > 0) {
      const clusters = await startComparedClusters(directory);
      for (const [, compare] of compared) await compare(clusters, rounds);
      await clusters.stop();
    }
    for (const [part, measure] of Object.entries(ORDOMQ_ONLY))
      if (parts.includes(part)) await measure(directory, rounds);
  })
  .parseAsync();
