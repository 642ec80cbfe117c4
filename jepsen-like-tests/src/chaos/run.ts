/**
 * Drives one run of `ordo chaos`: it starts the cluster and the workload, runs the nemesis, and then the final phase.
 */
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { BrokerConfig } from "@ordomq/broker";
import { type Client, connect } from "@ordomq/client";
import { GrpcNetwork, systemClock as clock, systemRandomness as random } from "@ordomq/protocol";
import { Drill } from "../exercises/drill.js";
import { Venue } from "../exercises/venue.js";
import { finish } from "../finale.js";
import type { Tally } from "../history/tally.js";
import { seededRandom } from "../random.js";
import { KEEP_ALL, watchStarts } from "../retention.js";
import { ProducerThread } from "../rocketmq/producer-thread.js";
import { FifoSender } from "../rocketmq/sender.js";
import type { Roster } from "../roster.js";
import { eventually, sleep } from "../waiting.js";
import { Sender } from "../workloads/sender.js";
import { SideTopics } from "../workloads/side-topics.js";
import { Traffic } from "../workloads/traffic.js";
import { GROUP, TOPIC, type Workload } from "../workloads/workloads.js";
import type { ChaosFaultName } from "./fault-names.js";
import { Nemesis } from "./nemesis.js";
import type { Rig } from "./rig.js";

/** One producer outlasts any fault, and the other times out during most, so that failed sends are tested too. */
const DEADLINES_MS = { p0: 30_000, p1: 1000 } as const;
/** The same two producers for RocketMQ's client, which by default makes three attempts of 3 s. */
const ROCKETMQ_PRODUCERS = [{}, { requestTimeout: 1000, maxAttempts: 1 }] as const;
const CLUMP = 3;
const SIDE_TOPIC_EVERY_MS = 5000;
/** Allows for two passes of the scrubber over a log of tiny entries, each of which costs it more than its size. */
const SCRUB_BYTES_PER_LOG_BYTE = 8;

export interface Plan {
  readonly seed: number;
  readonly workload: Workload;
  readonly rate: number;
  readonly faults: readonly ChaosFaultName[];
  /** The retention time, or null if nothing expires. */
  readonly keepMs: number | null;
  /** The path of RocketMQ's client, if the traffic is to go through that. */
  readonly libraryPath: string | null;
  /** The settings that every broker has. */
  readonly config: BrokerConfig;
}

/** Starts the cluster's processes, and runs the workload under faults until the signal from `begin` aborts. */
export async function run(rig: Rig, tally: Tally, plan: Plan, begin: () => AbortSignal): Promise<void> {
  const { seed, workload, rate, faults, keepMs, libraryPath, config } = plan;
  const { record, rosters, proxies } = rig;
  const patienceMs = 40_000 + 20 * config.electionTimeoutMs + config.consumerTimeoutMs;
  const open = (): Promise<Client> => connect({ nameServers: rig.nameServerAddresses, connectTimeoutMs: patienceMs });
  await Promise.all([...rig.nameServers, ...rig.brokers].map((server) => server.start()));
  const client = await open();
  rig.admin = client.admin;
  const threads = libraryPath === null ? [] : producerThreads(rig, libraryPath);
  const senders =
    libraryPath !== null
      ? threads.map((thread) => new FifoSender(thread, record))
      : Object.entries(DEADLINES_MS).map(
          ([name, deadlineMs]) => new Sender(name, client.producer({ deadlineMs }), record),
        );
  const traffic = new Traffic(
    { ...workload, queues: workload.queues * rosters.length },
    senders,
    clock,
    seededRandom(seed + 1),
  );
  const sideTopics = new SideTopics(client, clock, record);
  const network = new GrpcNetwork();
  const venue =
    workload.exercise && new Venue(workload.exercise, { clock, random, network }, rig.nameServerAddresses, record);
  let drill: Drill | null = null;
  let stopWatching: (() => void) | null = null;
  try {
    const registered = async (): Promise<boolean> =>
      (await client.admin.clusterList().catch(() => [])).length === rig.nodes.length;
    await eventually(clock, patienceMs, registered);
    await client.admin.createTopic({
      brokerNames: rosters.map(({ brokerName }) => brokerName),
      topic: TOPIC,
      queues: workload.queues,
      order: workload.order,
      deadlineMs: patienceMs,
    });
    if (libraryPath !== null) {
      record({ type: "rocketmq" });
      await client.admin.updateGroup({ group: GROUP, orderly: true, deadlineMs: patienceMs });
      for (const thread of threads) await thread.start();
    }
    await Promise.all(rig.consumers.map((consumer) => consumer.start()));
    if (venue !== undefined) drill = await Drill.start(venue);
    if (keepMs !== null) stopWatching = watchStarts(client.admin, clock, record, keepMs);
    traffic.start(rate, CLUMP);
    sideTopics.start(SIDE_TOPIC_EVERY_MS);
    const serves = async (): Promise<boolean> => (await traffic.mark(patienceMs)) !== null;
    await new Nemesis(rig, tally, config, faults, seed).run(begin(), serves);
    traffic.stop();
    sideTopics.stop();
    drill?.stop();
    const restartAll = async (): Promise<void> => {
      await rig.configure(KEEP_ALL);
      const restarts = await Promise.all(rig.brokers.map((broker) => broker.takeDown("SIGKILL")));
      await Promise.all(restarts.map(async (restart) => restart()));
    };
    const handOver = async ({ nodes }: Roster, leader: string, to: string): Promise<void> => {
      // A leader that stops transfers leadership to a follower that has answered its last heartbeats.
      const cuts = nodes.filter((node) => node !== to).map((node) => proxies.block(node, leader));
      await sleep(clock, 2.5 * config.heartbeatMs);
      const restart = await rig.broker(leader).takeDown("SIGTERM");
      for (const heal of cuts) heal();
      await restart();
    };
    const scrubMs = await scrubTimeOf(rig, config);
    await finish({
      rosters,
      clock,
      record,
      tally,
      traffic,
      sideTopics,
      drill,
      patienceMs,
      scrubMs,
      connect: open,
      restartAll,
      handOver,
    });
  } finally {
    stopWatching?.();
    for (const roster of rosters) roster.close();
    traffic.stop();
    sideTopics.stop();
    drill?.stop();
    venue?.close();
    network.close();
    await Promise.all(threads.map((thread) => thread.close()));
    await client.close();
  }
}

function producerThreads({ accessPoints, directory: home, record }: Rig, libraryPath: string): ProducerThread[] {
  return ROCKETMQ_PRODUCERS.map((patience, i) => {
    const options = { ...patience, endpoints: accessPoints[i] ?? "" };
    return new ProducerThread(`p${i}`, { libraryPath, home, options }, record);
  });
}

async function scrubTimeOf(rig: Rig, { scrubBytesPerSecond }: BrokerConfig): Promise<number | null> {
  if (scrubBytesPerSecond === 0) return null;
  let bytes = 0;
  for (const node of rig.nodes) {
    const { logDirectory } = rig.locate(node);
    const names = await readdir(logDirectory).catch(() => []);
    const sizes = await Promise.all(
      names.map((name) =>
        stat(join(logDirectory, name)).then(
          ({ size }) => size,
          () => 0,
        ),
      ),
    );
    bytes = Math.max(
      bytes,
      sizes.reduce((sum, size) => sum + size, 0),
    );
  }
  return (1000 * SCRUB_BYTES_PER_LOG_BYTE * bytes) / scrubBytesPerSecond;
}
