/** One run of `ordo migrate`: it plans, copies and follows, and cuts over if it is asked to. */
import { Client } from "@ordomq/client";
import { invalid, OrdoError, toOrdoError } from "@ordomq/protocol";
import { closeCluster, openCluster } from "@ordomq/routing";
import { every } from "@ordomq/runtime";
import type { Environment } from "@ordomq/transport";
import type { MigrationContext } from "./copy/context.js";
import { Follower } from "./copy/follower.js";
import { Translator } from "./copy/translator.js";
import { completeCut, prepareCut, type Summary } from "./cut-over/cut-over.js";
import { Readiness, type ReadinessOptions } from "./cut-over/readiness.js";
import { describePlan, type Plan } from "./plan/describe-plan.js";
import { type Selection, Survey } from "./plan/survey.js";
import { SourceCluster, type SourceOptions } from "./source/source-cluster.js";
import { Journal } from "./target/journal.js";
import type { TopicEntry } from "./target/journal-entries.js";
import { TargetCluster } from "./target/target-cluster.js";
import { checkStillClosed, checkUnchanged, entryOf, type Sides } from "./target/target-topics.js";

const ROUND_EVERY_MS = 1000;
const PROGRESS_EVERY_MS = 2000;

export interface MigrationOptions extends Selection, ReadinessOptions {
  readonly source: SourceOptions;
  /** OrdoMQ's name servers. */
  readonly nameServers: readonly string[];
  /** It is needed only if those know several clusters. */
  readonly cluster?: string | undefined;
  /** "plan" writes nothing, and "follow" goes on until it is stopped. */
  readonly mode: "plan" | "follow" | "cut over";
  /** Each has the form `topic/brokerName/queueId/offset`. */
  readonly skipMessages?: readonly string[] | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface Progress {
  readonly copied: number;
  readonly backlog: number;
  readonly compared: number;
  /** What the cut-over waits for. It is null until the copy has caught up, and empty once the cut-over has begun. */
  readonly waitingFor: readonly string[] | null;
}

export interface MigrationListener {
  onPlan(plan: Plan): void;
  onProgress(progress: Progress): void;
  onWarning(text: string): void;
}

/** Resolves with the summary of a cut-over, or else with null. It closes the environment's network. */
export async function migrate(
  environment: Environment,
  options: MigrationOptions,
  listener: MigrationListener,
): Promise<Summary | null> {
  const { clock } = environment;
  const client = await Client.open({ nameServers: options.nameServers }, environment);
  const target = new TargetCluster(openCluster(environment, options.nameServers), client.admin);
  const source = new SourceCluster(clock, options.source, (problem) =>
    listener.onWarning(`waiting for RocketMQ: ${problem}`),
  );
  let journal: Journal | undefined;
  const close = (): void => {
    source.close();
    journal?.close();
    closeCluster(target.routing);
  };
  options.signal?.addEventListener("abort", close);
  try {
    options.signal?.throwIfAborted();
    await source.refresh();
    journal = await Journal.read(target, options.cluster);
    return await run({ source, target, journal }, options, listener);
  } catch (error) {
    if (options.signal?.aborted === true) return null;
    if (toOrdoError(error).code !== "SESSION_EXPIRED") throw error;
    throw new OrdoError("SESSION_EXPIRED", "another run of ordo migrate has taken over", { cause: error });
  } finally {
    options.signal?.removeEventListener("abort", close);
    close();
    await client.close();
  }
}

async function run(sides: Sides, options: MigrationOptions, listener: MigrationListener): Promise<Summary | null> {
  const { source, target, journal } = sides;
  const { survey, plan } = await makePlan(sides, options);
  listener.onPlan(plan);
  if (plan.obstacles.length > 0) throw invalid(`the migration cannot start: ${plan.obstacles[0]}`);
  if (options.mode === "plan" || (plan.topics.length === 0 && plan.finished.length > 0)) return null;
  await journal.takeOver();
  const maxBodyBytes = Math.min(...journal.hosts.map((host) => journal.sessionOn(host).maxBodyBytes));
  const context: MigrationContext = {
    source,
    target,
    journal,
    clock: target.routing.clock,
    translator: new Translator(maxBodyBytes, options.skipMessages ?? []),
    warn: (text) => listener.onWarning(text),
  };
  if (journal.unfinished !== null) {
    const summary = await completeCut(context, journal.unfinished.cut, journal.unfinished.delayed);
    // Topics that were deleted to be copied again, or that the cut did not have, need a run of their own.
    const rest = (await makePlan(sides, options)).plan.topics.map(({ name }) => name);
    if (rest.length === 0) return summary;
    listener.onWarning(`an earlier cut-over is now complete, but for these topics: ${rest.join(", ")}`);
  }
  return follow(context, new Follower(context, options, survey), options, listener);
}

async function makePlan(sides: Sides, selection: Selection): Promise<{ survey: Survey; plan: Plan }> {
  const { source, target, journal } = sides;
  for (const { name, creationId, shards } of journal.topics.values()) {
    if (journal.finished.has(creationId) || shards.every(({ brokerName }) => source.brokerNames.includes(brokerName)))
      continue;
    if ((await target.topic(name))?.creationId === creationId)
      for (const { brokerName } of shards) source.expectBrokerGroup(brokerName);
  }
  const survey = await Survey.take(source, selection);
  const [obstacles, finished, entries]: [string[], string[], TopicEntry[]] = [survey.obstacles(), [], []];
  for (const surveyed of survey.topics.values()) {
    try {
      const entry = await entryOf(sides, surveyed);
      checkStillClosed(journal, entry, surveyed);
      if (journal.finished.has(entry.creationId)) {
        finished.push(entry.name);
        continue;
      }
      checkUnchanged(entry, surveyed);
      entries.push(entry);
    } catch (error) {
      if (!(error instanceof OrdoError) || error.code !== "TOPIC_CONFLICT") throw error;
      obstacles.push(error.message);
    }
  }
  return { survey, plan: { ...(await describePlan(source, survey, entries)), finished, obstacles } };
}

async function follow(
  context: MigrationContext,
  follower: Follower,
  options: MigrationOptions,
  listener: MigrationListener,
): Promise<Summary> {
  const { source, target, journal, clock } = context;
  let waitingFor: readonly string[] | null = null;
  const readiness = new Readiness(source, clock, options);
  const isReady = async (): Promise<boolean> => (waitingFor = await readiness.reasonsToWait(follower)).length === 0;
  const reporter = every(clock, PROGRESS_EVERY_MS, () => listener.onProgress({ ...countsOf(follower), waitingFor }));
  try {
    for (; ; await target.routing.lifetime.sleep(ROUND_EVERY_MS)) {
      await follower.copy();
      if (options.mode !== "cut over") continue;
      await follower.compare();
      if (!(await isReady())) continue;
      const cut = await prepareCut(context, follower);
      // A failover on RocketMQ may have brought a master that takes sends.
      await follower.takeSurvey();
      if (!(await isReady())) continue;
      await journal.write({ kind: "cut", cut });
      return await completeCut(context, cut, null);
    }
  } finally {
    reporter.cancel();
  }
}

function countsOf({ topics }: Follower): Omit<Progress, "waitingFor"> {
  const counts = { copied: 0, backlog: 0, compared: 0 };
  for (const { queues, comparison } of topics.values()) {
    counts.compared += comparison.target.count;
    for (const { count, backlog } of queues)
      [counts.copied, counts.backlog] = [counts.copied + count, counts.backlog + backlog];
  }
  return counts;
}
