/**
 * Implements `ordo chaos`, which runs real processes under faults and checks their history, and `ordo chaos check`,
 * which checks a saved history.
 */
import { randomInt } from "node:crypto";
import { mkdir, readdir, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { portableSettings, readConfText } from "@ordomq/conf";
import { cannotWrite, CliError, pluralize, printLine, printNote, stopRequested } from "@ordomq/terminal";
import { check } from "../checkers/check.js";
import { type Event, headerOf } from "../history/events.js";
import { HistoryWriter, readHistory } from "../history/file.js";
import { nodeNamed } from "../history/numbering.js";
import { RunProgress } from "../history/run-progress.js";
import { reportVerdict } from "../report/verdict.js";
import { type RetentionPlan, retentionSettings } from "../workloads/retention.js";
import { findLibrary } from "../workloads/rocketmq/library.js";
import { type ChaosWorkloadName, workloadOf } from "../workloads/workloads.js";
import { ChaosBucket, type OpenBucket } from "./chaos-bucket.js";
import { ChaosCluster } from "./chaos-cluster.js";
import { ALL_FAULTS, BUCKET_FAULTS, CHAOS_NODES, type ChaosFaultName, ROCKETMQ_FAULTS } from "./fault-names.js";
import { KEEP_MS } from "./faults.js";
import { run } from "./run.js";

/** The checkers keep about 500 bytes for each observation of a message: its send, delivery and read from each node. */
const MAX_OBSERVATIONS = 3_000_000;
const COLLECT_EVERY_MS = 50;
const STATUS_EVERY_MS = 10_000;
/** The settings when no conf file is given. They let segments fill, and sessions time out, within a short run. */
const SHORT_RUN_SETTINGS = "mappedFileSizeCommitLog=1048576\nconsumerSessionTimeoutMs=3000";

export interface ChaosOptions {
  readonly seed?: number;
  /** In seconds. */
  readonly duration: number;
  readonly groups?: number;
  readonly nodes?: number;
  readonly workload: ChaosWorkloadName;
  readonly rate?: number;
  readonly faults?: readonly ChaosFaultName[];
  readonly archive?: boolean;
  /** The URL of a bucket on an S3 server. */
  readonly bucket?: string;
  readonly conf?: string;
  readonly out?: string;
}

export async function chaos(options: ChaosOptions, ordoPath: string, openBucket: OpenBucket): Promise<void> {
  const bucket = options.bucket === undefined ? null : await ChaosBucket.open(options.bucket, openBucket);
  try {
    await runAndCheck(options, ordoPath, bucket);
  } finally {
    bucket?.store.close();
  }
}

async function runAndCheck(options: ChaosOptions, ordoPath: string, bucket: ChaosBucket | null): Promise<void> {
  const { seed = randomInt(1_000_000), duration, conf } = options;
  const workload = workloadOf(options.workload);
  const groups = options.groups ?? (workload.twoGroups === "preferred" ? 2 : 1);
  if (workload.twoGroups === "unsupported" && groups > 1)
    throw new CliError(`the workload ${options.workload} runs on one broker group; leave out --groups`);
  const libraryPath = options.workload === "rocketmq" ? findLibrary() : null;
  const faults = faultsOf(options);
  const mode = archives(options) ? "forever" : "held";
  const retention: RetentionPlan | null =
    mode === "forever" || faults.includes("behind")
      ? { keepMs: KEEP_MS, mode, bucket: bucket && { archiveBucket: bucket.url } }
      : null;
  const rate = options.rate ?? workload.rate;
  const { settings, config, members, warnings } = portableSettings(
    conf ?? "the default settings",
    conf === undefined ? SHORT_RUN_SETTINGS : await readConfText(conf),
  );
  const nodes = options.nodes ?? Math.min(CHAOS_NODES.max, Math.max(CHAOS_NODES.min, members));
  const maxMessages = Math.floor(MAX_OBSERVATIONS / (nodes + 2));
  if (rate * duration > maxMessages) {
    throw new CliError(
      `a run on ${nodes} nodes can check ${pluralize(maxMessages, "message")}; lower --duration or --rate (${rate} a second)`,
    );
  }
  const out = resolve(options.out ?? `chaos-${new Date().toISOString().slice(0, 19).replaceAll(":", "")}`);
  await mkdir(out, { recursive: true }).catch((cause: unknown) => Promise.reject(cannotWrite(out, cause)));
  if ((await readdir(out)).length > 0) throw new CliError(`${out} is not empty; give --out a new directory`);

  for (const warning of warnings) printNote(warning);
  printLine(
    `Seed ${seed}: ${groups > 1 ? `${groups} broker groups of ` : ""}${nodes} nodes, workload ${options.workload} at ${rate} a second, ${pluralize(faults.length, "kind")} of fault, ${duration} s`,
  );
  if (bucket !== null) printLine(`Archives: in ${bucket.url}`);
  else if (mode === "forever")
    printLine("Archives: on the nodes' disks only; this run has no bucket, which --bucket would give it");
  const settingPairs = Object.entries(settings).map(([key, value]) => `${key}=${value}`);
  if (conf !== undefined) printLine(`Settings: ${settingPairs.join(" ") || "the defaults"}`);
  const historyPath = join(out, "history.jsonl");
  const ids = Array.from({ length: groups * nodes }, (_, i) => nodeNamed(Math.floor(i / nodes), i % nodes));
  const writer = new HistoryWriter(
    historyPath,
    headerOf({ runner: "ordo chaos", seed, nodes: ids, workload: options.workload }),
  );
  const progress = new RunProgress();
  const stop = new AbortController();
  let shownAtMs = 0;
  const show = (what: string): void => {
    shownAtMs = cluster.nowMs;
    const { acked, failed } = progress;
    const terms = cluster.memberships.map(({ group }) => progress.termOf(group)).join("/");
    const state = `${String(acked).padStart(7)} acked ${String(failed).padStart(5)} failed  term ${terms.padEnd(3)}`;
    printNote(`${(shownAtMs / 1000).toFixed(0).padStart(5)} s ${state} ${what}`.trimEnd());
  };
  const cluster = new ChaosCluster(
    {
      directory: join(out, "processes"),
      ordoPath,
      groups,
      nodes,
      libraryPath,
      mayHaveArchives: retention !== null,
      bucketPort: bucket?.port ?? null,
      settings: { ...settings, ...retentionSettings(retention), ...workload.feature?.settings },
    },
    (event: Event) => {
      writer.add(event);
      progress.add(event);
      if (event.type === "fault") show(`${event.kind}: ${event.detail}`);
      else if (event.type === "member") show(`${event.node} has been ${event.change}`);
      else if (event.type === "checkpoint") show(`${event.node} has installed a snapshot`);
      else if (event.type === "readingBegins") show("final phase: reading each replica back");
      else if (event.type === "readBack") show(`${event.source} has been read`);
      else if (event.type === "trouble") show(`${event.kind.toUpperCase()}: ${event.detail}`);
      if (event.type === "trouble") stop.abort();
    },
  );
  void stopRequested().then(() => {
    printNote("Healing the faults early, and checking the history so far. Press Ctrl-C again to quit.");
    if (!stop.signal.aborted) cluster.record({ type: "interrupted" });
    stop.abort();
    for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, quit);
  });
  process.once("SIGHUP", quit).once("exit", () => cluster.processes.forEach((each) => each.killNow()));
  const collector = setInterval(() => {
    cluster.collect();
    writer.flush();
    if (cluster.nowMs - shownAtMs >= STATUS_EVERY_MS) show("");
  }, COLLECT_EVERY_MS);
  try {
    await cluster.prepare();
    await run(cluster, progress, { seed, workload, rate, faults, retention, bucket, libraryPath, config }, () => {
      setTimeout(() => stop.abort(), duration * 1000).unref();
      return stop.signal;
    });
  } finally {
    clearInterval(collector);
    await cluster.stop();
    writer.close();
  }
  printLine(`History   ${historyPath}`);
  const verdict = await checkHistory(historyPath, join(out, "report.html"));
  if (verdict === "fail") return;
  for (const store of cluster.stores) await rm(store, { recursive: true, force: true });
  await bucket?.empty();
}

function archives({ archive, bucket, workload }: ChaosOptions): boolean {
  return archive === true || bucket !== undefined || workloadOf(workload).feature?.backlogs === true;
}

/** Returns the flag without which the fault cannot occur, if that flag is missing. */
function flagMissingFor(fault: ChaosFaultName, options: ChaosOptions): string | null {
  if (BUCKET_FAULTS.includes(fault)) return options.bucket === undefined ? "--bucket" : null;
  return fault === "damage-archive" && !archives(options) ? "--archive" : null;
}

function faultsOf(options: ChaosOptions): readonly ChaosFaultName[] {
  const { workload, faults } = options;
  const all = ALL_FAULTS.every((name) => faults?.includes(name) ?? true);
  const impossible = all ? undefined : faults?.find((name) => flagMissingFor(name, options) !== null);
  if (impossible !== undefined)
    throw new CliError(`the fault ${impossible} needs ${flagMissingFor(impossible, options)}`);
  const possible = (faults ?? ALL_FAULTS).filter((name) => flagMissingFor(name, options) === null);
  if (workload !== "rocketmq") {
    // A feature workload is checked against every message that it stored, so its messages must not expire.
    return possible.filter(
      (name) => name !== "behind" || archives(options) || workloadOf(workload).feature === undefined,
    );
  }
  if (faults === undefined) return ["kill-each"];
  const supported = possible.filter((name) => ROCKETMQ_FAULTS.includes(name));
  if (all || supported.length === faults.length) return supported;
  throw new CliError(`the workload rocketmq takes only these faults: ${ROCKETMQ_FAULTS.join(", ")}`);
}

/** Exits through `process.exit`, since a signal's default action would skip the exit handlers. */
function quit(): void {
  process.exit(1);
}

export async function checkHistory(path: string, reportPath: string | undefined): Promise<string> {
  if (reportPath !== undefined && resolve(reportPath) === resolve(path)) {
    throw new CliError("the report would overwrite the history; give it another name");
  }
  const history = await readHistory(path);
  const result = check(history);
  await reportVerdict(history.header, result, reportPath);
  return result.verdict;
}
