/** This module runs a three-node OrdoMQ broker group for the benchmarks. */
import { execFile } from "node:child_process";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseEnv, promisify } from "node:util";
import { LocalCluster, type LocalClusterOptions } from "@ordomq/local-cluster";
// The benchmarks use the built package, as applications do.
import { type Client, connect, type OutgoingMessage } from "ordomq";
import { z } from "zod";
import { versionOf } from "../report.js";
import { type BenchCluster, type BenchNode, type BenchTopic, eventually, orderKeyOf, QUEUES } from "./bench-cluster.js";

const ORDO_PATH = fileURLToPath(new URL("../../dist/cli/src/main.js", import.meta.url));
const LOG_TAIL_LINES = 20;

const adminSchema = z.object({ ORDO_ACCESS_KEY: z.string(), ORDO_SECRET_KEY: z.string() });

/** Makes message number `n` of a load. */
export type MessageMaker = (topic: string, n: number, body: Buffer) => OutgoingMessage;

const plainMessage: MessageMaker = (topic, n, body) => ({ topic, orderKey: orderKeyOf(n), body });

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

  /** Starts a broker group that `ordo secure` has given TLS and access control, on every connection. */
  static async startSecured(directory: string): Promise<OrdoMQ> {
    const cluster = await LocalCluster.prepare({ directory, brokerName: "bench", ordoPath: ORDO_PATH });
    const confPaths = [...cluster.nameServers, ...cluster.brokers].map(({ confPath }) => confPath);
    await promisify(execFile)(process.execPath, [ORDO_PATH, "secure", ...confPaths]);
    await cluster.start();
    const secret = (name: string): Promise<string> => readFile(join(directory, "operator-secrets", name), "utf8");
    const admin = adminSchema.parse(parseEnv(await secret("admin.env")));
    const client = await connect({
      nameServers: cluster.nameServerAddresses,
      accessKey: admin.ORDO_ACCESS_KEY,
      secretKey: admin.ORDO_SECRET_KEY,
      tls: { ca: await secret("ca.pem") },
    });
    return new OrdoMQ(cluster, client);
  }

  async open(topic: string, queues: number = QUEUES, messageOf: MessageMaker = plainMessage): Promise<BenchTopic> {
    const { client, cluster } = this;
    await client.admin.createTopic({ topic, queues, order: "strict" });
    const producer = client.producer({ order: "strict" });
    let drains = 0;
    return {
      send: (n, body) => producer.send(messageOf(topic, n, body)),
      async drain(count: number): Promise<void> {
        let onDone: () => void;
        const done = new Promise<void>((resolve) => (onDone = resolve));
        const consumer = await client.pushConsumer(
          { group: `${topic}-${drains++}`, topic, orderly: true, from: "first" },
          () => --count === 0 && onDone(),
        );
        await done;
        await consumer.close();
      },
      async subscribe(handle): Promise<() => Promise<unknown>> {
        const consumer = await client.pushConsumer({ group: topic, topic, orderly: true }, ({ body }) => handle(body));
        return () => consumer.close();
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
        // A node that has applied nothing, or has not joined yet, has not seen the first election.
        const applied = (await this.client.admin.brokerStatus()).map(({ status }) => status?.appliedIndex ?? 0);
        return applied.length === 3 && applied.every((index) => index > 0 && index === applied[0]);
      },
      20,
    );
  }

  /** Returns the highest Raft term among the nodes. Each election raises it. */
  async term(): Promise<number> {
    const terms = (await this.client.admin.clusterList()).flatMap(({ term }) => term ?? []);
    if (terms.length === 0) throw new Error("no node reports its term");
    return Math.max(...terms);
  }

  /** Counts the elections after `term`. If there were any, it prints the end of each broker's log, which says why. */
  async electionsSince(term: number): Promise<number> {
    const elections = (await this.term()) - term;
    for (const { logPath } of elections > 0 ? this.cluster.brokers : [])
      console.log((await readFile(logPath, "utf8")).split("\n").slice(-LOG_TAIL_LINES).join("\n"));
    return elections;
  }

  async stop(): Promise<void> {
    await this.client.close().finally(() => this.cluster.stop("SIGKILL"));
  }
}

/** Runs `use` on a new broker group, and then stops that and deletes its folder. */
export async function withBrokerGroup<T>(
  directory: string,
  options: Parameters<typeof OrdoMQ.start>[1] | "secured",
  use: (group: OrdoMQ) => Promise<T>,
): Promise<T> {
  const group = await (options === "secured" ? OrdoMQ.startSecured(directory) : OrdoMQ.start(directory, options));
  try {
    return await use(group);
  } finally {
    await group.stop();
    await rm(directory, { recursive: true });
  }
}
