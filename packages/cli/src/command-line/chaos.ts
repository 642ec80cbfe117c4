/** This module declares `ordo chaos` and its flags. The jepsen-like-tests package runs the command. */
import {
  ALL_FAULTS,
  CHAOS_FAULTS,
  CHAOS_GROUPS,
  CHAOS_NODES,
  CHAOS_WORKLOAD_NAMES,
  type ChaosFaultName,
  type ChaosOptions,
  loadChaos,
  namesOf,
  workloadOf,
} from "@ordomq/jepsen-like-tests";
import { quoted } from "@ordomq/protocol";
import { loadBucket } from "@ordomq/server";
import { integerFlag } from "@ordomq/terminal";
import { splitList } from "@ordomq/transport";
import { type Command, InvalidArgumentError, Option } from "commander";
import { ORDO_PATH } from "../package-info.js";
import { durationOption } from "./shared-options.js";

const FAULT_NAMES = namesOf(CHAOS_FAULTS);

function parseFaults(text: string): ChaosFaultName[] {
  const names = splitList(text.replaceAll(",", ";"));
  const unknown = names.find((name) => !["all", "none", ...FAULT_NAMES].includes(name));
  if (unknown !== undefined || names.length === 0) {
    throw new InvalidArgumentError(
      `There is no fault ${quoted(unknown ?? "")}; there is all, none, ${FAULT_NAMES.join(", ")}.`,
    );
  }
  return FAULT_NAMES.filter((name) => names.includes(name) || (names.includes("all") && ALL_FAULTS.includes(name)));
}

function helpSection(title: string, entries: readonly (readonly [string, string])[]): string {
  return [`\n${title}:`, ...entries.map(([name, text]) => `  ${name.padEnd(17)}${text}`)].join("\n");
}

export function addChaosCommand(program: Command): void {
  const chaos = program
    .command("chaos")
    .description("run real broker groups under faults, on loopback, and check every guarantee")
    .option("--seed <n>", "chooses the faults and the sends (default: random)", integerFlag(0, 2 ** 31 - 1))
    .addOption(durationOption("how long the faults last, as 90s or 20m", 90))
    .option(
      "--nodes <n>",
      "nodes in each broker group (default: 3, or as many as --conf lists)",
      integerFlag(CHAOS_NODES.min, CHAOS_NODES.max),
    )
    .option(
      "--groups <n>",
      "broker groups that share the topic (default: 1, or 2 for resize, pipeline and conditional)",
      integerFlag(CHAOS_GROUPS.min, CHAOS_GROUPS.max),
    )
    .addOption(new Option("--workload <name>", "what is sent").choices(CHAOS_WORKLOAD_NAMES).default("ordered"))
    .option("--rate <n>", "sends a second (default: the workload's own)", integerFlag(1, 20_000))
    .option("--faults <names>", "separated by commas (default: all, or kill-each for rocketmq)", parseFaults)
    .option("--archive", "keep every message, while old segments move to archives within seconds")
    .option("--bucket <url>", "archive, to this bucket of an S3 server on loopback, like http://127.0.0.1:8333/chaos")
    .option("-c, --conf <file>", "a broker's conf file whose settings to try; its ports and stores are not touched")
    .option("--out <directory>", "for the history, the report and the logs (default: chaos-<time>)")
    .addHelpText(
      "after",
      helpSection(
        "Workloads",
        CHAOS_WORKLOAD_NAMES.map((name) => [name, workloadOf(name).description]),
      ),
    )
    .addHelpText("after", helpSection("Faults", Object.entries(CHAOS_FAULTS)))
    .addHelpText(
      "after",
      "\nIt exits with 0 on a pass, 1 on an anomaly or an error, and 2 when the run is inconclusive.",
    )
    .action(async (options: ChaosOptions) =>
      (await loadChaos()).chaos(options, ORDO_PATH, async (config) => (await loadBucket()).openBucket(config)),
    );

  chaos
    .command("check")
    .description("check a saved history")
    .argument("<file>", "a history.jsonl; - is standard input")
    .option("--report <file>", "also write the HTML report")
    .action(async (file: string, { report }: { report?: string }) => {
      await (await loadChaos()).checkHistory(file, report);
    });
}
