/** This program is `npm run simulate`. It runs many seeds in worker processes, or replays one seed or schedule. */
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { messageOf } from "@ordomq/protocol";
import { cannotRead, CliError, integerFlag, pluralize, printLine, printNote } from "@ordomq/terminal";
import { Command, Option } from "commander";
import { z } from "zod";
import { check } from "../checkers/check.js";
import { HistoryWriter } from "../history/file.js";
import { reportVerdict } from "../report/verdict.js";
import { WORKLOAD_NAMES } from "../workloads/workloads.js";
import { type Chosen, type Schedule, scheduleOf, scheduleSchema } from "./schedule.js";
import { SeedWorker } from "./seed-worker.js";
import { passes, shrink } from "./shrink.js";
import { simulate } from "./simulate.js";
import { digestOf, SweepSummary } from "./sweep.js";

interface Options extends Chosen {
  readonly seed?: number;
  readonly schedule?: string;
  readonly seeds: number;
  readonly from: number;
  readonly jobs: number;
  /** In seconds. */
  readonly timeout: number;
  readonly out: string;
  readonly shrink?: boolean;
  readonly logs?: boolean;
  readonly bail?: boolean;
}

const MAX_SEED = 2 ** 31 - 1;
const PROGRESS_EVERY = 500;

async function replay(name: string, schedule: Schedule, { out, logs }: Options): Promise<void> {
  const history = await simulate(schedule, logs ? printNote : undefined);
  const stem = join(out, name);
  await mkdir(out, { recursive: true });
  await writeFile(`${stem}.schedule.json`, `${JSON.stringify(schedule, null, 2)}\n`);
  const writer = new HistoryWriter(`${stem}.jsonl`, history.header);
  for (const event of history.events) writer.add(event);
  writer.close();
  printLine(`Schedule  ${stem}.schedule.json`);
  printLine(`History   ${stem}.jsonl (SHA-256 of its events ${digestOf(history)})`);
  await reportVerdict(history.header, check(history), `${stem}.html`);
}

async function readSchedule(path: string): Promise<Schedule> {
  const text = await readFile(path, "utf8").catch((cause: unknown) => Promise.reject(cannotRead(path, cause)));
  try {
    return scheduleSchema.parse(JSON.parse(text.trim()));
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error).replaceAll(/\s+/g, " ") : messageOf(error);
    throw new CliError(`${path} is not a schedule: ${problem}`);
  }
}

async function sweep({ from, seeds, jobs, timeout, bail, workload, archive }: Options): Promise<void> {
  const summary = new SweepSummary();
  let next = from;
  const work = async (): Promise<void> => {
    const worker = new SeedWorker(timeout);
    while (next < from + seeds) {
      const seed = next++;
      const outcome = await worker.run(seed, { workload, archive }).catch((error: unknown) => {
        next = Infinity;
        throw error;
      });
      summary.add(outcome);
      if (bail && outcome.verdict === "fail") next = Infinity;
      if (outcome.verdict !== "pass") printLine(`seed ${seed}: ${outcome.verdict}: ${outcome.reasons.join("; ")}`);
      if (summary.runs % PROGRESS_EVERY === 0) printNote(`${pluralize(summary.runs, "seed")} done`);
    }
    worker.close();
  };
  await Promise.all(Array.from({ length: Math.min(jobs, seeds) }, work));
  for (const line of summary.lines()) printLine(line);
  if (summary.failed > 0)
    printLine(
      `To replay and shrink one: npm run simulate -- --seed N --shrink${workload ? ` --workload ${workload}` : ""}${archive ? " --archive" : ""}`,
    );
  process.exitCode = summary.exitCode;
}

async function main(options: Options): Promise<void> {
  const { seed, schedule } = options;
  if (schedule !== undefined) return replay("replay", await readSchedule(schedule), options);
  if (seed === undefined) return sweep(options);
  const smaller = options.shrink ? await shrink(seed, passes, options) : null;
  return replay(`seed-${seed}${smaller ? "-shrunk" : ""}`, smaller ?? scheduleOf(seed, options), options);
}

await new Command("npm run simulate --")
  .description("Runs whole clusters on a virtual clock, network and disk, under schedules of faults, and checks them")
  .option("--seeds <n>", "how many seeds to run", integerFlag(1, 100_000_000), 200)
  .option("--from <seed>", "the first of them", integerFlag(0, MAX_SEED), 1)
  .option("--jobs <n>", "processes to run them in", integerFlag(1, 256), availableParallelism())
  .option("--timeout <seconds>", "a seed of a sweep fails if it takes this much real time", integerFlag(1, 86_400), 60)
  .addOption(
    new Option("--workload <name>", "use this workload, whatever the seed chooses")
      .choices(WORKLOAD_NAMES)
      .conflicts("schedule"),
  )
  .addOption(new Option("--archive", "keep the history of every run in archives").conflicts("schedule"))
  .option("--bail", "stop at the first failure")
  .addOption(
    new Option("--seed <n>", "replay this seed, and write its history and report")
      .argParser(integerFlag(0, MAX_SEED))
      .conflicts(["seeds", "from"]),
  )
  .option("--shrink", "if that seed fails, first look for a smaller schedule that fails too")
  .addOption(
    new Option("--schedule <file>", "replay a saved or edited schedule").conflicts(["seed", "seeds", "from", "shrink"]),
  )
  .option("--logs", "print the brokers' logs during a replay")
  .option("--out <directory>", "where a replay's files go", "data/simulations")
  .action(main)
  .parseAsync()
  .catch((error: unknown) => {
    if (!(error instanceof CliError)) throw error;
    printNote(`simulate: ${error.message}`);
    process.exitCode = 1;
  });
