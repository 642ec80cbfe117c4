import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Admin } from "@ordomq/client";
import { formatConf } from "../conf/conf-file.js";
import { CliError } from "../terminal.js";
import { freePort } from "./free-ports.js";
import { poll } from "./poll.js";
import { ServerProcess } from "./server-process.js";

const LEADER_TIMEOUT_MS = 60_000;

/** The name under which `route` is asked about every client. */
export const CLIENTS = "clients";

export interface LocalClusterOptions {
  readonly directory: string;
  readonly brokerName: string;
  /** One name server for each. 0 picks a free port. */
  readonly nameServerPorts?: readonly number[];
  readonly nodes?: number;
  /** More keys for every broker's conf file. */
  readonly settings?: Readonly<Record<string, string | number | boolean>>;
  /** The compiled `ordo` command. */
  readonly ordoPath: string;
  /** Gives the loopback port by which one party is to reach a port of another, such as that of a proxy. */
  readonly route?: (from: string, to: string, port: number) => Promise<number>;
}

/** Name servers and one broker group as real processes, from conf files, on free loopback ports. */
export class LocalCluster {
  readonly nameServers: ServerProcess[] = [];
  readonly brokers: ServerProcess[] = [];
  readonly nameServerAddresses: string[] = [];
  readonly #brokerName: string;
  #stopped = false;

  private constructor(brokerName: string) {
    this.#brokerName = brokerName;
  }

  /** Writes the conf files, and starts nothing. */
  static async prepare(options: LocalClusterOptions): Promise<LocalCluster> {
    const {
      brokerName,
      nameServerPorts = [0],
      nodes = 3,
      ordoPath,
      route = (_from, _to, port): Promise<number> => Promise.resolve(port),
    } = options;
    const directory = resolve(options.directory);
    const cluster = new LocalCluster(brokerName);
    const prepare = async (
      name: string,
      command: "namesrv" | "broker",
      stem: string,
      conf: object,
    ): Promise<ServerProcess> => {
      const server = new ServerProcess(name, join(directory, stem), [
        ordoPath,
        command,
        "-c",
        join(directory, `${stem}.conf`),
      ]);
      await writeFile(server.confPath, formatConf({ bindAddress: "127.0.0.1", ...conf }));
      return server;
    };
    await mkdir(directory, { recursive: true });
    const ports = { nameServers: new Map<string, number>(), peers: new Map<string, number>() };
    const addresses = (from: string, targets: ReadonlyMap<string, number>): Promise<string[]> =>
      Promise.all(
        [...targets].map(async ([to, port]) => `127.0.0.1:${from === to ? port : await route(from, to, port)}`),
      );
    for (const [i, wanted] of nameServerPorts.entries()) {
      const listenPort = wanted || (await freePort());
      ports.nameServers.set(`namesrv-${i}`, listenPort);
      cluster.nameServers.push(
        await prepare("the name server", "namesrv", `namesrv-${i}`, {
          listenPort,
          httpPort: wanted ? "" : await freePort(),
        }),
      );
    }
    cluster.nameServerAddresses.push(...(await addresses(CLIENTS, ports.nameServers)));
    for (let i = 0; i < nodes; i++) ports.peers.set(`n${i}`, await freePort());
    for (const id of ports.peers.keys()) {
      const listenPort = await freePort();
      const advertisedPort = await route(CLIENTS, id, listenPort);
      const conf = {
        brokerName,
        listenPort,
        ...(advertisedPort === listenPort ? {} : { advertisedPort }),
        namesrvAddr: (await addresses(id, ports.nameServers)).join(";"),
        storePathRootDir: join(directory, `store-${id}`),
        enableDLegerCommitLog: true,
        dLegerGroup: brokerName,
        dLegerPeers: (await addresses(id, ports.peers)).map((address, i) => `n${i}-${address}`).join(";"),
        dLegerSelfId: id,
        // A developer's disk is often fuller than a server's should be.
        diskSpaceWarningLevelRatio: 99,
        ...options.settings,
      };
      cluster.brokers.push(await prepare(id, "broker", `broker-${id}`, conf));
    }
    return cluster;
  }

  /** Starts the given servers, or all. Call `stop` even if this fails. */
  async start(servers: readonly ServerProcess[] = [...this.nameServers, ...this.brokers]): Promise<void> {
    if (this.#stopped) throw new CliError("the cluster has been stopped");
    await Promise.all(servers.map((server) => server.start()));
  }

  /** Waits until a running node says that it leads. */
  async leader(client: { readonly admin: Pick<Admin, "clusterList"> }): Promise<ServerProcess> {
    const leader = await poll(LEADER_TIMEOUT_MS, async () => {
      const leaders = (await client.admin.clusterList()).filter(
        ({ brokerName, role }) => brokerName === this.#brokerName && role === "leader",
      );
      return this.brokers.find(
        ({ name, pid }) => leaders.length === 1 && leaders[0]?.nodeId === name && pid !== undefined,
      );
    });
    if (leader !== undefined) return leader;
    throw new CliError(`the group elected no leader; see ${this.brokers.map(({ logPath }) => logPath).join(", ")}`);
  }

  /** One at a time, so that a leader never waits to hand over to a node that is stopping too. */
  async stop(signal: "SIGTERM" | "SIGKILL"): Promise<void> {
    this.#stopped = true;
    for (const server of [...this.brokers, ...this.nameServers]) await server.stop(signal);
  }
}
