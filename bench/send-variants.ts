/** This module compares plain sends with sends to many queues, with dedup keys, over TLS and through the gateway. */
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { NodeInfo } from "ordomq";
import type { LoadGenerator } from "../packages/cli/src/bench/load.js";
import { QUEUES } from "./clusters/bench-cluster.js";
import { type MessageMaker, type OrdoMQ, withBrokerGroup } from "./clusters/ordomq.js";
import { KIB, ROUND_MS, sendFor, sendRound } from "./measures.js";
import { withDedupKey } from "./messages.js";
import { checkTarget, interleaved, show, showPair } from "./report.js";
import { type SenderProcess, type SenderResult, withSender } from "./sender-process.js";
import type { BenchOptions } from "./setup.js";

const GATEWAY_ROUND_MS = 2000;

interface Variant {
  readonly name: string;
  readonly queues?: number;
  readonly messageOf?: MessageMaker;
}

/** Returns the ratio of the variant's sends per second to the baseline's. Each round is on a new topic. */
function rateRatio(directory: string, rounds: number, baseline: string, variant: Variant): Promise<number> {
  return withBrokerGroup(join(directory, "variants"), {}, async (group) => {
    let topicCount = 0;
    const names = [baseline, variant.name] as const;
    const round = async (name: string): Promise<number> => {
      const { queues, messageOf }: Partial<Variant> = name === baseline ? {} : variant;
      const topic = await group.open(`sends${topicCount++}`, queues, messageOf);
      const { rate } = await sendRound(topic, 1024);
      await topic.close();
      return rate;
    };
    // A new process is slow until its code has been compiled, so the first round is not measured.
    await round(baseline);
    return showPair("Sends/s, 1,024 in flight", names, await interleaved(rounds, names, round));
  });
}

export async function manyQueues(directory: string, { rounds }: BenchOptions): Promise<void> {
  const ratio = await rateRatio(directory, rounds, `${QUEUES} queues`, { name: "1,000 queues", queues: 1000 });
  checkTarget("their ratio", ratio, "at least", 0.7);
}

export async function dedupKeys(directory: string, { rounds }: BenchOptions): Promise<void> {
  const variant = { name: "a dedupKey on every send", messageOf: withDedupKey };
  checkTarget("their ratio", await rateRatio(directory, rounds, "no dedupKey", variant), "at least", 0.5);
}

/** Two broker groups run side by side, and their rounds alternate. */
export function tls(directory: string, { rounds }: BenchOptions): Promise<void> {
  return withBrokerGroup(join(directory, "plain"), {}, (plain) =>
    withBrokerGroup(join(directory, "secured"), "secured", async (secured) => {
      const names = ["plaintext", "TLS"] as const;
      const topics = { plaintext: await plain.open("sends"), TLS: await secured.open("sends") };
      const measure = async (title: string, inFlight: number, read: (load: LoadGenerator) => number): Promise<void> => {
        for (const name of names) await sendFor(ROUND_MS / 2, topics[name], inFlight);
        const samples = await interleaved(Math.min(rounds, 3), names, async (name) =>
          read(await sendFor(ROUND_MS, topics[name], inFlight)),
        );
        show("their ratio", [showPair(title, names, samples)]);
      };
      await measure("Sends/s, 1,024 in flight", 1024, ({ rate }) => rate);
      await measure("p50 in ms, 1 in flight", 1, ({ latencies }) => latencies.percentiles.p50);
    }),
  );
}

const GATEWAY_PATHS = [
  "OrdoMQ's SDK",
  "RocketMQ's client, through the leader",
  "RocketMQ's client, through a follower",
] as const;

async function compareClients(
  { client }: OrdoMQ,
  sdk: SenderProcess,
  rocketMq: SenderProcess,
  rounds: number,
): Promise<void> {
  const nodes = await client.admin.clusterList();
  const isGateway = ({ address }: NodeInfo): boolean => address.endsWith(`:${rocketMq.gatewayPort}`);
  const [sdkPath, leaderPath, followerPath] = GATEWAY_PATHS;
  const round = async (path: string, inFlight: number): Promise<SenderResult> => {
    // RocketMQ's client stays with one broker, so the leadership moves to that broker or away from it.
    const leader = nodes.find((node) => isGateway(node) === (path !== followerPath));
    if (leader === undefined) throw new Error("RocketMQ's client sends through an unknown broker");
    await client.admin.transferLeader({ brokerName: leader.brokerName, nodeId: leader.nodeId });
    return (path === sdkPath ? sdk : rocketMq).sendDuring(inFlight, KIB, () => sleep(GATEWAY_ROUND_MS));
  };
  // These rounds warm the new processes up.
  for (const path of GATEWAY_PATHS) await round(path, 8);
  for (const [title, inFlight, field] of [
    ["Sends/s, 64 in flight", 64, "rate"],
    ["p50 in ms, 1 in flight", 1, "p50"],
  ] as const) {
    const samples = await interleaved(rounds, GATEWAY_PATHS, async (path) => (await round(path, inFlight))[field]);
    console.log(`\n${title}`);
    const baseline = show(sdkPath, samples(sdkPath));
    for (const path of [leaderPath, followerPath]) show("its ratio to the SDK", [show(path, samples(path)) / baseline]);
  }
}

/** Each client has a process of its own, since RocketMQ's cannot be shut down quickly and cleanly. */
export function gateway(directory: string, { rounds }: BenchOptions): Promise<void> {
  return withBrokerGroup(join(directory, "gateway"), {}, async (group) => {
    const topic = "sends";
    await group.client.admin.createTopic({ topic, queues: QUEUES, order: "strict" });
    await group.waitUntilInSync();
    const [broker] = await group.client.admin.clusterList();
    if (broker === undefined) throw new Error("no broker is registered");
    await withSender({ client: "sdk", address: group.cluster.nameServerAddresses.join(";"), topic }, (sdk) =>
      withSender({ client: "rocketmq", address: broker.address, topic }, (rocketMq) =>
        compareClients(group, sdk, rocketMq, Math.min(rounds, 3)),
      ),
    );
  });
}
