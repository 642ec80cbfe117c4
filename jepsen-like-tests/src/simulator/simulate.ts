import { messageOf } from "@ordomq/protocol";
import { Drill } from "../exercises/drill.js";
import { Venue } from "../exercises/venue.js";
import { finish, requireProgress, type Stage } from "../finale.js";
import { type Event, headerOf, type History, recorder } from "../history/events.js";
import { Tally } from "../history/tally.js";
import { Cluster } from "../virtual/cluster.js";
import { eventually, sleep } from "../waiting.js";
import { Sender } from "../workloads/sender.js";
import { SideTopics } from "../workloads/side-topics.js";
import { Traffic } from "../workloads/traffic.js";
import { TOPIC, workloadOf } from "../workloads/workloads.js";
import { Nemesis } from "./nemesis.js";
import { Scene } from "./scene.js";
import type { Schedule } from "./schedule.js";

/** Far beyond any run that makes progress. */
const RUN_LIMIT_MS = 1_800_000;
const PATIENCE_MS = 40_000;
const RATE = { perSecond: 30, clump: 3 } as const;
/** Enough to fill a disk that is nearly full. */
const LIVENESS_SENDS = 60;
/** Two rests of the scrub, and its passes. */
const SCRUB_MS = 12_000;
const SIDE_TOPIC_EVERY_MS = 1500;
const WARM_UP_MS = 1100;

/** The same schedule gives the same history, to the last digit. `onLog` gets every line that a broker logs. */
export async function simulate(schedule: Schedule, onLog?: (line: string) => void): Promise<History> {
  const cluster = new Cluster(schedule.chance);
  const events: Event[] = [];
  const tally = new Tally();
  const record = recorder(
    () => cluster.nowMs,
    (event) => {
      events.push(event);
      tally.add(event);
      if (event.type === "trouble") stop();
    },
  );
  const stop = (): void => cluster.fail(null);
  cluster.startNameServer("ns0");
  const settings = { consumerSessionTimeoutMs: 2000, ...workloadOf(schedule.workload).exercise?.settings };
  for (const node of cluster.addGroup("sim", schedule.nodes, settings, (id) => id)) {
    node.slowSyncs.add({ ms: schedule.fsyncMs });
    if (onLog) node.logListeners.push((line) => onLog(`${cluster.nowMs.toFixed(1)} ${node.name} ${line.trim()}`));
  }
  const scene = new Scene(cluster, record);
  // Outside a simulation, this would end a broker or an application.
  const onUncaught = (error: unknown): void => cluster.fail(error);
  process.on("uncaughtException", onUncaught);
  await cluster.run(play(schedule, scene, tally), RUN_LIMIT_MS).catch((error: unknown) => {
    if (error === null) return;
    record({ type: "trouble", kind: "crash", detail: error instanceof Error ? (error.stack ?? "") : messageOf(error) });
  });
  process.off("uncaughtException", onUncaught);
  const header = headerOf({
    runner: "simulator",
    seed: schedule.chance,
    nodes: scene.nodes,
    workload: schedule.workload,
  });
  return { header, events };
}

async function play(schedule: Schedule, scene: Scene, tally: Tally): Promise<void> {
  const stage = await setUp(schedule, scene, tally);
  const { clock, traffic, sideTopics } = stage;
  const nemesis = new Nemesis(scene);
  traffic.start(RATE.perSecond, RATE.clump);
  sideTopics.start(SIDE_TOPIC_EVERY_MS);
  // What happens from here on is then the faults' doing.
  await sleep(clock, WARM_UP_MS);
  for (const step of schedule.steps) {
    await sleep(clock, step.afterMs);
    if ("send" in step) traffic.burst(step.send);
    else await nemesis.begin(step);
  }
  await sleep(clock, WARM_UP_MS);
  traffic.stop();
  sideTopics.stop();
  stage.drill?.stop();

  const majority = await nemesis.healMajority(schedule.parting);
  const when = `with ${majority.join(", ")} healed`;
  await requireProgress(stage, when);
  traffic.burst(LIVENESS_SENDS);
  await requireProgress(stage, when);
  nemesis.healAll();
  await finish(stage);
}

async function setUp(schedule: Schedule, scene: Scene, tally: Tally): Promise<Stage> {
  const { cluster, clock, record, casualties, nodes } = scene;
  const workload = workloadOf(schedule.workload);
  for (const machine of scene.machines) machine.revive();
  await eventually(clock, PATIENCE_MS, () => tally.leader !== null);
  const senders: Sender[] = [];
  for (const name of ["p0", "p1"]) {
    const process = cluster.spawn(name);
    const client = await scene.connect(process);
    await client.admin.createTopic({ topic: TOPIC, queues: workload.queues, order: workload.order });
    scene.producers.push(process);
    senders.push(new Sender(name, client.producer({ deadlineMs: name === "p0" ? schedule.deadlineMs : 3000 }), record));
  }
  await Promise.all([scene.startConsumer(), scene.startConsumer()]);
  let drill: Drill | null = null;
  if (workload.exercise !== undefined) {
    const process = cluster.spawn("app");
    scene.producers.push(process);
    drill = await Drill.start(new Venue(workload.exercise, process.environment, cluster.nameServerAddresses, record));
  }
  return {
    nodes,
    clock,
    record,
    tally,
    casualties,
    drill,
    traffic: new Traffic(workload, senders, clock, cluster.random),
    sideTopics: new SideTopics(await scene.connect(cluster.spawn("admin")), clock, record),
    patienceMs: PATIENCE_MS,
    scrubMs: SCRUB_MS,
    connect: (name) => scene.connect(cluster.spawn(name)),
    restartAll: (): Promise<void> => {
      for (const restart of scene.machines.map((machine) => machine.takeDown("kill"))) restart();
      return Promise.resolve();
    },
    handOver: async (leader, to): Promise<void> => {
      const cuts = nodes.filter((node) => node !== to).map((node) => cluster.block(node, leader));
      await sleep(clock, 250);
      const { node } = scene.machine(leader);
      const restart = scene.machine(leader).takeDown("stop");
      await eventually(clock, PATIENCE_MS, () => !node.process.alive);
      for (const heal of cuts) heal();
      restart();
    },
  };
}
