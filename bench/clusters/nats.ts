/** This module runs a three-node NATS JetStream cluster for the benchmarks. */
import { execFileSync } from "node:child_process";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "@ordomq/local-cluster";
import { AckPolicy, connect, type ConsumerMessages, StorageType } from "nats";
import { versionOf } from "../report.js";
import {
  type BenchCluster,
  type BenchNode,
  type BenchTopic,
  eventually,
  ExternalServer,
  QUEUES,
} from "./bench-cluster.js";

const NAMES = ["n0", "n1", "n2"];
/** A publish to a dead leader gets no answer, so this bounds what a retry adds to an outage. */
const PUBLISH_TIMEOUT_MS = 500;
const WINDOW = 4096;
const ACK_EVERY = 256;

export async function startNats(directory: string): Promise<BenchCluster> {
  await mkdir(directory);
  const ports: { client: number; route: number }[] = [];
  for (const _ of NAMES) ports.push({ client: await freePort(), route: await freePort() });
  const routes = ports.map(({ route }) => `nats://127.0.0.1:${route}`).join(",");
  const servers = ports.map(({ client, route }, i) => {
    const own = [
      "--name",
      `n${i}`,
      "--addr",
      "127.0.0.1",
      "--port",
      `${client}`,
      "--store_dir",
      join(directory, `n${i}`),
    ];
    const cluster = ["--cluster_name", "bench", "--cluster", `nats://127.0.0.1:${route}`, "--routes", routes];
    return new ExternalServer("nats-server", ["--jetstream", ...own, ...cluster], join(directory, `n${i}.log`));
  });
  const addresses = ports.map(({ client }) => `127.0.0.1:${client}`);
  const admin = await eventually("NATS listens", () =>
    connect({ servers: addresses, maxReconnectAttempts: -1, reconnectTimeWait: 50 }),
  );
  const manager = await eventually("JetStream is up", () => admin.jetstreamManager());

  async function open(name: string): Promise<BenchTopic> {
    const subjects = Array.from({ length: QUEUES }, (_, i) => `${name}.${i}`);
    await eventually("the stream exists", () =>
      manager.streams.add({ name, subjects, num_replicas: 3, storage: StorageType.File }),
    );
    const leader = (): Promise<number> =>
      eventually("the stream has a leader", async () => {
        const index = NAMES.indexOf((await manager.streams.info(name)).cluster?.leader ?? "");
        return index >= 0 && index;
      });
    // Connecting to the stream's leader saves each message one hop.
    const first = await leader();
    const connection = await connect({
      servers: [addresses[first] ?? "", ...addresses],
      noRandomize: true,
      noAsyncTraces: true,
      reconnectTimeWait: 50,
      reconnectJitter: 0,
      maxReconnectAttempts: -1,
    });
    const stream = connection.jetstream({ timeout: PUBLISH_TIMEOUT_MS });
    const send = (n: number, body: Buffer, tries: number = 1000): Promise<unknown> =>
      stream
        .publish(subjects[n % QUEUES] ?? "", body)
        .catch((error: unknown) =>
          tries === 0 ? Promise.reject(error) : sleep(50).then(() => send(n, body, tries - 1)),
        );
    const consume = async (): Promise<ConsumerMessages> => {
      await manager.consumers.add(name, {
        durable_name: "drain",
        ack_policy: AckPolicy.All,
        max_ack_pending: 4 * WINDOW,
      });
      return (await connection.jetstream().consumers.get(name, "drain")).consume({ max_messages: WINDOW });
    };
    return {
      send: (n, body) => send(n, body),
      async drain(count: number): Promise<void> {
        for await (const message of await consume()) {
          if (--count === 0) return message.ackAck().then(() => {});
          if (count % ACK_EVERY === 0) message.ack();
        }
      },
      async subscribe(handle): Promise<() => Promise<unknown>> {
        const messages = await consume();
        const reading = (async (): Promise<void> => {
          for await (const message of messages) {
            handle(message.data);
            if (message.seq % ACK_EVERY === 0) message.ack();
          }
        })();
        return () => Promise.all([messages.close(), reading]);
      },
      leader: async (): Promise<BenchNode> => servers[await leader()] ?? Promise.reject(new Error("no such server")),
      async waitUntilInSync(): Promise<void> {
        await eventually("the replicas are current", async () =>
          (await manager.streams.info(name)).cluster?.replicas?.every(({ current, offline }) => current && !offline),
        );
      },
      async close(): Promise<void> {
        await connection.close();
        await eventually("the stream is deleted", () => manager.streams.delete(name));
      },
    };
  }

  return {
    versions: `${execFileSync("nats-server", ["--version"], { encoding: "utf8" }).trim()}, client nats ${versionOf("nats")}`,
    open,
    async stop(): Promise<void> {
      await admin.close();
      await Promise.all(servers.map((server) => server.stop()));
    },
  };
}
