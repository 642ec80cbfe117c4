/**
 * Drives one run of `ordo chaos`: it starts the cluster and the workload, runs the nemesis, and then the final phase.
 */
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { BrokerConfig } from "@ordomq/broker";
import { type Client, connect } from "@ordomq/client";
import { systemClock as clock, systemRandomness as random } from "@ordomq/runtime";
import { GrpcNetwork } from "@ordomq/transport";
import type { FinalPhaseContext } from "../final-phase/context.js";
import { runFinalPhase } from "../final-phase/final-phase.js";
import type { RunProgress } from "../history/run-progress.js";
import type { Membership } from "../nemesis/membership.js";
import { seededRandom } from "../util/random.js";
import { isRegistered } from "../util/registration.js";
import { eventually, sleep } from "../util/waiting.js";
import { WorkloadEnv } from "../workloads/features/workload-env.js";
import { MetadataWorkload } from "../workloads/metadata-workload.js";
import { KEEP_ALL, recordRetention, type RetentionPlan, topicRetentionOf } from "../workloads/retention.js";
import { ProducerThread } from "../workloads/rocketmq/producer-thread.js";
import { FifoSender } from "../workloads/rocketmq/sender.js";
import { Sender } from "../workloads/sender.js";
import { type RunningFeature, startFeature } from "../workloads/start-feature.js";
import { Traffic } from "../workloads/traffic.js";
import { GROUP, TOPIC, type Workload } from "../workloads/workloads.js";
import type { ChaosCluster } from "./chaos-cluster.js";
import type { ChaosFaultName } from "./fault-names.js";
import { Nemesis } from "./nemesis.js";
import { remotingNetworkOf } from "./remoting-network.js";

/**
 * The deadline of p0 is longer than any fault. That of p1 expires during most faults, so that failed sends are tested
 * too.
 */
const DEADLINES_MS = { p0: 30_000, p1: 1000 } as const;
/** The same two producers for RocketMQ's client, which by default makes three attempts of 3 s. */
const ROCKETMQ_PRODUCERS = [{}, { requestTimeout: 1000, maxAttempts: 1 }] as const;
const BURST_SIZE = 3;
const NEW_TOPIC_EVERY_MS = 5000;
/**
 * Allows for two passes of the scrubber over a log of tiny entries, each of which counts for more than its size against
 * the scrubber's rate limit.
 */
const SCRUB_BYTES_PER_LOG_BYTE = 8;

export interface RunPlan {
  readonly seed: number;
  readonly workload: Workload;
  readonly rate: number;
  readonly faults: readonly ChaosFaultName[];
  /** Null if everything stays in the log. */
  readonly retention: RetentionPlan | null;
  readonly bucket: FinalPhaseContext["bucket"];
  /** The path of RocketMQ's client, if the traffic is to go through that. */
  readonly libraryPath: string | null;
  /** The settings that every broker has. */
  readonly config: BrokerConfig;
}

/** Starts the cluster's processes, and runs the workload under faults until the signal from `begin` aborts. */
export async function run(
  cluster: ChaosCluster,
  progress: RunProgress,
  plan: RunPlan,
  begin: () => AbortSignal,
): Promise<void> {
  const { seed, workload, rate, faults, retention, bucket, libraryPath, config } = plan;
  const { record, memberships, proxies } = cluster;
  const brokerNames = memberships.map(({ brokerName }) => brokerName);
  const progressTimeoutMs = 40_000 + 20 * config.electionTimeoutMs + config.consumerTimeoutMs;
  const open = (): Promise<Client> =>
    connect({ nameServers: cluster.nameServerAddresses, connectTimeoutMs: progressTimeoutMs });
  await Promise.all([...cluster.nameServers, ...cluster.brokers].map((server) => server.start()));
  const client = await open();
  cluster.admin = client.admin;
  const threads = libraryPath === null ? [] : producerThreads(cluster, libraryPath);
  const senders =
    libraryPath !== null
      ? threads.map((thread) => new FifoSender(thread, record))
      : Object.entries(DEADLINES_MS).map(
          ([name, deadlineMs]) => new Sender(name, client.producer({ deadlineMs }), record),
        );
  const traffic = new Traffic(
    { ...workload, queues: workload.queues * memberships.length },
    senders,
    clock,
    seededRandom(seed + 1),
  );
  const metadataWorkload = new MetadataWorkload(client, clock, record);
  const network = new GrpcNetwork();
  const env =
    workload.feature &&
    new WorkloadEnv(
      workload.feature,
      { clock, random, network },
      cluster.nameServerAddresses,
      brokerNames,
      record,
      retention,
    );
  let featureWorkload: RunningFeature | null = null;
  let stopWatching: (() => void) | null = null;
  try {
    await eventually(clock, progressTimeoutMs, () => isRegistered(client, cluster.nodes.length));
    await client.admin.createTopic({
      brokerNames,
      topic: TOPIC,
      queues: workload.queues,
      order: workload.order,
      ...topicRetentionOf(retention),
      deadlineMs: progressTimeoutMs,
    });
    if (libraryPath !== null) {
      record({ type: "rocketmq" });
      await client.admin.updateGroup({ group: GROUP, orderly: true, deadlineMs: progressTimeoutMs });
      for (const thread of threads) await thread.start();
    }
    await Promise.all(cluster.consumers.map((consumer) => consumer.start()));
    if (env !== undefined) featureWorkload = await startFeature(env, remotingNetworkOf(cluster));
    stopWatching = recordRetention(retention, TOPIC, client.admin, clock, record);
    traffic.start(rate, BURST_SIZE);
    metadataWorkload.start(NEW_TOPIC_EVERY_MS);
    const serves = async (): Promise<boolean> => (await traffic.sendMarkers(progressTimeoutMs)) !== null;
    await new Nemesis(cluster, progress, config, faults, seed).run(begin(), serves);
    traffic.stop();
    metadataWorkload.stop();
    featureWorkload?.stop();
    const restartAll = async (): Promise<void> => {
      await cluster.configure(KEEP_ALL);
      const restarts = await Promise.all(cluster.brokers.map((broker) => broker.takeDown("SIGKILL")));
      await Promise.all(restarts.map(async (restart) => restart()));
    };
    const transferLeadership = async ({ nodes }: Membership, leader: string, to: string): Promise<void> => {
      // A leader that stops transfers leadership to a follower that has answered its last heartbeats.
      const blocks = nodes.filter((node) => node !== to).map((node) => proxies.block(node, leader));
      await sleep(clock, 2.5 * config.heartbeatMs);
      const restart = await cluster.broker(leader).takeDown("SIGTERM");
      for (const heal of blocks) heal();
      await restart();
    };
    const scrubMs = await scrubTimeOf(cluster, config);
    await runFinalPhase({
      memberships,
      clock,
      record,
      progress,
      traffic,
      metadataWorkload,
      featureWorkload,
      retention,
      bucket,
      progressTimeoutMs,
      scrubMs,
      connect: open,
      restartAll,
      transferLeadership,
    });
  } finally {
    stopWatching?.();
    for (const membership of memberships) membership.close();
    traffic.stop();
    metadataWorkload.stop();
    featureWorkload?.close();
    env?.close();
    network.close();
    await Promise.all(threads.map((thread) => thread.close()));
    await client.close();
  }
}

function producerThreads(
  { accessPoints, directory: home, record }: ChaosCluster,
  libraryPath: string,
): ProducerThread[] {
  return ROCKETMQ_PRODUCERS.map((retryOptions, i) => {
    const options = { ...retryOptions, endpoints: accessPoints[i] ?? "" };
    return new ProducerThread(`p${i}`, { libraryPath, home, options }, record);
  });
}

async function scrubTimeOf(cluster: ChaosCluster, { scrubBytesPerSecond }: BrokerConfig): Promise<number | null> {
  if (scrubBytesPerSecond === 0) return null;
  let bytes = 0;
  for (const node of cluster.nodes) {
    const { logDirectory } = cluster.locate(node);
    const names = await readdir(logDirectory, { recursive: true }).catch(() => []);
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
