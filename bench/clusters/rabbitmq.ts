/** This module runs a three-node RabbitMQ cluster with quorum queues for the benchmarks. */
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort } from "@ordomq/local-cluster";
import { type ChannelModel, type ConfirmChannel, connect } from "amqplib";
import { z } from "zod";
import { versionOf } from "../report.js";
import { type BenchCluster, type BenchNode, type BenchTopic, eventually, ExternalServer } from "./bench-cluster.js";

/** Debian's scripts in /usr/sbin would switch to another user, and to its store. */
const BIN = process.env.RABBITMQ_BIN ?? "/usr/lib/rabbitmq/bin";
const NAMES = ["n0@localhost", "n1@localhost", "n2@localhost"];
const PREFETCH = 2000;
const ACK_EVERY = 256;

const statusSchema = z.array(z.object({ "Node Name": z.string(), "Raft State": z.string() }));

export async function startRabbitMQ(directory: string): Promise<BenchCluster> {
  await mkdir(directory);
  await writeFile(join(directory, ".erlang.cookie"), randomUUID(), { mode: 0o400 });
  await writeFile(join(directory, "plugins"), "[].");
  const env = { HOME: directory, ERL_EPMD_ADDRESS: "127.0.0.1", ERL_EPMD_PORT: `${await freePort()}`, LANG: "C.UTF-8" };
  const mapper = new ExternalServer("epmd", [], join(directory, "epmd.log"), env);
  const servers: ExternalServer[] = [];
  const ports: number[] = [];
  const dial = async (i: number): Promise<ChannelModel> =>
    (await connect(`amqp://127.0.0.1:${ports[i]}`, { noDelay: true })).on("error", () => {});
  for (const [i, name] of NAMES.entries()) {
    const basePath = join(directory, `n${i}`);
    const conf = [
      `listeners.tcp.1 = 127.0.0.1:${(ports[i] = await freePort())}`,
      "distribution.listener.interface = 127.0.0.1",
      "cluster_formation.peer_discovery_backend = classic_config",
      ...NAMES.slice(0, i).map((seed, k) => `cluster_formation.classic_config.nodes.${k + 1} = ${seed}`),
    ];
    await writeFile(`${basePath}.conf`, `${conf.join("\n")}\n`);
    servers.push(
      new ExternalServer(join(BIN, "rabbitmq-server"), [], `${basePath}.log`, {
        ...env,
        RABBITMQ_NODENAME: name,
        RABBITMQ_CONFIG_FILE: `${basePath}.conf`,
        RABBITMQ_MNESIA_BASE: basePath,
        RABBITMQ_LOG_BASE: basePath,
        RABBITMQ_ENABLED_PLUGINS_FILE: join(directory, "plugins"),
        RABBITMQ_DIST_PORT: `${await freePort()}`,
        // Idle schedulers that spin would take the cores from those that work.
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: "+sbwt none +sbwtdcpu none +sbwtdio none",
      }),
    );
    await (await eventually("RabbitMQ listens", () => dial(i), 250)).close();
  }

  async function open(name: string): Promise<BenchTopic> {
    let at = 0;
    let connection = await dial(at);
    let channel: ConfirmChannel = await connection.createConfirmChannel();
    // The node on which the queue is declared becomes its leader, which saves each message one hop.
    await channel.assertQueue(name, { durable: true, arguments: { "x-queue-type": "quorum" } });
    const states = async (): Promise<string[]> => {
      const args = ["-n", NAMES[at] ?? "", "--formatter", "json", "quorum_status", name];
      const { stdout } = await promisify(execFile)(join(BIN, "rabbitmq-queues"), args, {
        env: { ...process.env, ...env },
      });
      const rows = statusSchema.parse(JSON.parse(stdout));
      return NAMES.map((node) => rows.find((row) => row["Node Name"] === node)?.["Raft State"] ?? "");
    };
    return {
      send: (_n, body) =>
        new Promise<void>(
          (resolve, reject) =>
            void channel.sendToQueue(name, body, { persistent: true }, (error: unknown) =>
              error ? reject(error) : resolve(),
            ),
        ),
      async drain(count: number): Promise<void> {
        const consumer = await connection.createChannel();
        await consumer.prefetch(PREFETCH);
        await new Promise<void>((resolve, reject) => {
          consumer
            .consume(name, (message) => {
              if (message !== null && --count >= 0 && count % ACK_EVERY === 0) consumer.ack(message, true);
              if (count === 0) resolve();
            })
            .catch(reject);
        });
        await consumer.close();
      },
      async subscribe(handle): Promise<() => Promise<unknown>> {
        const consumer = await connection.createChannel();
        await consumer.prefetch(PREFETCH);
        await consumer.consume(name, (message) => {
          if (message === null) return;
          handle(message.content);
          if (message.fields.deliveryTag % ACK_EVERY === 0) consumer.ack(message, true);
        });
        return () => consumer.close();
      },
      /** The client moves to a follower first, whose channel outlives the leader and sends again by itself. */
      async leader(): Promise<BenchNode> {
        const index = await eventually("the queue has a leader", async () => {
          const found = (await states()).indexOf("leader");
          return found >= 0 && found;
        });
        await connection.close();
        connection = await dial((at = (index + 1) % NAMES.length));
        channel = await connection.createConfirmChannel();
        return servers[index] ?? Promise.reject(new Error("no such server"));
      },
      async waitUntilInSync(): Promise<void> {
        for (const i of NAMES.keys()) await (await eventually("RabbitMQ listens", () => dial(i), 250)).close();
        await eventually("every replica runs", async () =>
          (await states()).every((state) => state === "leader" || state === "follower"),
        );
      },
      async close(): Promise<void> {
        await channel.deleteQueue(name);
        await connection.close();
      },
    };
  }

  const probe = await dial(0);
  const { version } = probe.connection.serverProperties;
  await probe.close();
  return {
    versions: `RabbitMQ ${version}, client amqplib ${versionOf("amqplib")}`,
    open,
    stop: () => Promise.all([...servers, mapper].map((server) => server.stop())).then(() => {}),
  };
}
