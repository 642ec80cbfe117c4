/** This module runs a three-node OrdoMQ broker group for the benchmarks. */
import { fileURLToPath } from "node:url";
import { LocalCluster, type LocalClusterOptions } from "@ordomq/local-cluster";
// The benchmarks use the built package, as applications do.
import { type Client, connect } from "ordomq";
import { versionOf } from "../report.js";
import { type BenchCluster, type BenchNode, type BenchTopic, eventually, KEYS, QUEUES } from "./bench-cluster.js";

const ORDO_PATH = fileURLToPath(new URL("../../dist/cli/src/main.js", import.meta.url));
const ORDER_KEYS = Array.from({ length: KEYS }, (_, i) => `key-${i}`);

export class OrdoMQ implements BenchCluster {
  readonly versions = `OrdoMQ ${versionOf("ordomq")}`;
  readonly cluster: LocalCluster;
  readonly client: Client;

  private constructor(cluster: LocalCluster, client: Client) {
    this.cluster = cluster;
    this.client = client;
  }

  static async start(
    directory: string,
    options: Pick<LocalClusterOptions, "settings" | "route"> = {},
  ): Promise<OrdoMQ> {
    const cluster = await LocalCluster.prepare({ directory, brokerName: "bench", ordoPath: ORDO_PATH, ...options });
    await cluster.start();
    return new OrdoMQ(cluster, await connect({ nameServers: cluster.nameServerAddresses }));
  }

  async open(topic: string, queues: number = QUEUES): Promise<BenchTopic> {
    const { client, cluster } = this;
    await client.admin.createTopic({ topic, queues, order: "strict" });
    const producer = client.producer({ order: "strict" });
    return {
      send: (n, body) => producer.send({ topic, orderKey: ORDER_KEYS[n % KEYS], body }),
      async drain(count: number): Promise<void> {
        let onDone: () => void;
        const done = new Promise<void>((resolve) => (onDone = resolve));
        const consumer = await client.pushConsumer(
          { group: topic, topic, orderly: true, from: "first" },
          () => --count === 0 && onDone(),
        );
        await done;
        await consumer.close();
      },
      async leader(): Promise<BenchNode> {
        const leader = await cluster.leader(client);
        return {
          signal: (signal) => leader.signal(signal),
          restart: () => leader.stop("SIGKILL").then(() => leader.start()),
        };
      },
      waitUntilInSync: () => this.waitUntilInSync(),
      close: () => producer.close(),
    };
  }

  async waitUntilInSync(): Promise<void> {
    await eventually(
      "the replicas are in sync",
      async () => {
        const nodes = await this.client.admin.brokerStatus();
        return (
          nodes.length === 3 &&
          new Set(nodes.map(({ status }) => status?.appliedIndex || NaN)).size === 1 &&
          nodes[0]?.status?.appliedIndex !== 0
        );
      },
      20,
    );
  }

  async stop(): Promise<void> {
    await this.client.close();
    await this.cluster.stop("SIGKILL");
  }
}
