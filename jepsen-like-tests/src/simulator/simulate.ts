/**
 * Runs one schedule on a virtual cluster: set-up, faults, a liveness phase with only a majority healed, and the final
 * phase.
 */
import { messageOf } from "@ordomq/protocol";
import type { FinalPhaseContext } from "../final-phase/context.js";
import { requireProgress, runFinalPhase } from "../final-phase/final-phase.js";
import { type Event, headerOf, type History, recorder } from "../history/events.js";
import { RunProgress } from "../history/run-progress.js";
import { eventually, sleep } from "../util/waiting.js";
import { isRegistered } from "../util/registration.js";
import { Cluster } from "../virtual/cluster.js";
import { WorkloadEnv } from "../workloads/features/workload-env.js";
import { MetadataWorkload } from "../workloads/metadata-workload.js";
import { KEEP_ALL, recordRetention, retentionSettings, topicRetentionOf } from "../workloads/retention.js";
import { Sender } from "../workloads/sender.js";
import { type RunningFeature, startFeature } from "../workloads/start-feature.js";
import { Traffic } from "../workloads/traffic.js";
import { TOPIC, type Workload, workloadOf } from "../workloads/workloads.js";
import { Nemesis } from "./nemesis.js";
import { remotingNetworkOf } from "./remoting-network.js";
import { BUCKET_URL, retentionPlanOf, type Schedule } from "./schedule.js";
import { Simulation } from "./simulation.js";

/** This limit of virtual time is far beyond any run that makes progress. */
const RUN_LIMIT_MS = 1_800_000;
const PROGRESS_TIMEOUT_MS = 40_000;
const RATE = { perSecond: 30, burstSize: 3 } as const;
/** These sends are enough to fill a disk that is nearly full. */
const LIVENESS_SENDS = 60;
/** Allows for two pauses of the scrubber, and its passes. */
const SCRUB_MS = 12_000;
/** A node measures its disk twice a second, so it can refuse sends for a moment after the disk has room again. */
const DISK_POLL_MS = 1000;
const NEW_TOPIC_EVERY_MS = 1500;
const WARM_UP_MS = 1100;
/** Bodies of these sizes fill a segment about every second. */
const EXPIRING_BODY_BYTES = [200, 8000] as const;

function trafficOf(schedule: Schedule): Workload {
  const workload = workloadOf(schedule.workload);
  const small = schedule.keepMs !== null && workload.bodyBytes[1] < EXPIRING_BODY_BYTES[1];
  return small ? { ...workload, bodyBytes: EXPIRING_BODY_BYTES } : workload;
}

/** Returns the history, which is exactly the same for the same schedule. `onLog` gets every line that a broker logs. */
export async function simulate(schedule: Schedule, onLog?: (line: string) => void): Promise<History> {
  const cluster = new Cluster(schedule.chance);
  const events: Event[] = [];
  const progress = new RunProgress();
  const record = recorder(
    () => cluster.nowMs,
    (event) => {
      events.push(event);
      progress.add(event);
      if (event.type === "trouble") stop();
    },
  );
  const stop = (): void => cluster.fail(null);
  cluster.startNameServer("ns0");
  const settings = {
    consumerSessionTimeoutMs: 2000,
    ...retentionSettings(retentionPlanOf(schedule)),
    ...workloadOf(schedule.workload).feature?.settings,
  };
  const groups = workloadOf(schedule.workload).twoGroups === "unsupported" ? 1 : schedule.groups;
  const simulation = new Simulation(cluster, record, groups, {
    nodes: schedule.nodes,
    settings,
    mayHaveArchives: schedule.keepMs !== null,
    configureNode: (node): void => {
      node.slowSyncs.add({ ms: schedule.fsyncMs });
      if (onLog) node.logListeners.push((line) => onLog(`${cluster.nowMs.toFixed(1)} ${node.name} ${line.trim()}`));
    },
  });
  const initialMembers = simulation.nodes;
  // Outside a simulation, an uncaught exception would end a broker or an application.
  const onUncaught = (error: unknown): void => cluster.fail(error);
  process.on("uncaughtException", onUncaught);
  await cluster.run(runSchedule(schedule, simulation, progress), RUN_LIMIT_MS).catch((error: unknown) => {
    if (error === null) return;
    record({ type: "trouble", kind: "crash", detail: error instanceof Error ? (error.stack ?? "") : messageOf(error) });
  });
  process.off("uncaughtException", onUncaught);
  const header = headerOf({
    runner: "simulator",
    seed: schedule.chance,
    nodes: initialMembers,
    workload: schedule.workload,
  });
  return { header, events };
}

async function runSchedule(schedule: Schedule, simulation: Simulation, progress: RunProgress): Promise<void> {
  const context = await setUp(schedule, simulation, progress);
  const { clock, traffic, metadataWorkload } = context;
  const nemesis = new Nemesis(simulation);
  traffic.start(RATE.perSecond, RATE.burstSize);
  metadataWorkload.start(NEW_TOPIC_EVERY_MS);
  // These fill the first segment, so that the faults meet archives from the start.
  if (context.retention?.mode === "forever") traffic.burst(LIVENESS_SENDS / 2);
  // After the warm-up, any election or delay is the effect of a fault.
  await sleep(clock, WARM_UP_MS);
  for (const step of schedule.steps) {
    await sleep(clock, step.afterMs);
    if ("send" in step) traffic.burst(step.send);
    else await nemesis.begin(step);
  }
  await sleep(clock, WARM_UP_MS);
  traffic.stop();
  metadataWorkload.stop();
  context.featureWorkload?.stop();

  const healed = await nemesis.healMajorities(schedule.parting);
  const when = `with ${healed.join(", ")} healed`;
  await requireProgress(context, when);
  traffic.burst(LIVENESS_SENDS);
  await requireProgress(context, when);
  nemesis.healAll();
  if (schedule.parting === "full-disk" || schedule.steps.some((step) => "fault" in step && step.fault === "full-disk"))
    await sleep(clock, DISK_POLL_MS);
  await runFinalPhase(context);
}

async function setUp(schedule: Schedule, simulation: Simulation, progress: RunProgress): Promise<FinalPhaseContext> {
  const { cluster, clock, record } = simulation;
  const memberships = simulation.brokerGroups.map(({ membership }) => membership);
  const brokerNames = memberships.map(({ brokerName }) => brokerName);
  const workload = trafficOf(schedule);
  const retention = retentionPlanOf(schedule);
  for (const machine of simulation.machines) machine.ensureRunning();
  await eventually(clock, PROGRESS_TIMEOUT_MS, () => progress.leaders.size === memberships.length);
  const senders: Sender[] = [];
  for (const name of ["p0", "p1"]) {
    const process = cluster.spawn(name);
    const client = await simulation.connect(process);
    await eventually(clock, PROGRESS_TIMEOUT_MS, () => isRegistered(client, simulation.nodes.length));
    const { queues, order } = workload;
    await client.admin.createTopic({ brokerNames, topic: TOPIC, queues, order, ...topicRetentionOf(retention) });
    simulation.producers.push(process);
    senders.push(new Sender(name, client.producer({ deadlineMs: name === "p0" ? schedule.deadlineMs : 3000 }), record));
  }
  await Promise.all([simulation.startConsumer(), simulation.startConsumer()]);
  let featureWorkload: RunningFeature | null = null;
  if (workload.feature !== undefined) {
    const process = cluster.spawn("app");
    simulation.producers.push(process);
    featureWorkload = await startFeature(
      new WorkloadEnv(
        workload.feature,
        process.environment,
        cluster.nameServerAddresses,
        brokerNames,
        record,
        retention,
        () => simulation.machines.map(({ node }) => node),
      ),
      remotingNetworkOf(simulation, process),
    );
  }
  const admin = cluster.spawn("admin");
  const client = await simulation.connect(admin);
  recordRetention(retention, TOPIC, client.admin, clock, record);
  return {
    memberships,
    clock,
    record,
    progress,
    featureWorkload,
    retention,
    bucket: retention?.bucket ? { store: cluster.bucket.clientOf(admin), url: BUCKET_URL } : null,
    traffic: new Traffic({ ...workload, queues: workload.queues * memberships.length }, senders, clock, cluster.random),
    metadataWorkload: new MetadataWorkload(client, clock, record),
    progressTimeoutMs: PROGRESS_TIMEOUT_MS,
    scrubMs: SCRUB_MS,
    connect: (name) => simulation.connect(cluster.spawn(name)),
    restartAll: (): Promise<void> => {
      for (const { settings } of cluster.nodes) Object.assign(settings, KEEP_ALL);
      for (const restart of simulation.machines.map((machine) => machine.takeDown("kill"))) restart();
      return Promise.resolve();
    },
    transferLeadership: async ({ group, nodes }, leader, to): Promise<void> => {
      const blocks = nodes.filter((node) => node !== to).map((node) => cluster.block(node, leader));
      await sleep(clock, 250);
      const machine = simulation.brokerGroup(group).machine(leader);
      const restart = machine.takeDown("stop");
      await eventually(clock, PROGRESS_TIMEOUT_MS, () => !machine.node.process.alive);
      for (const heal of blocks) heal();
      restart();
    },
  };
}
