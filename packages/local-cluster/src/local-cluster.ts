/** This module writes the conf files of a cluster on loopback, and starts and stops its server processes. */
import { mkdir, rename, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Admin } from "@ordomq/client";
import { formatConf } from "@ordomq/conf";
import { CliError } from "@ordomq/terminal";
import { freePort } from "./free-ports.js";
import { poll } from "./poll.js";
import { ServerProcess } from "./server-process.js";

const LEADER_TIMEOUT_MS = 60_000;

/** The `from` argument of the `route` option when the caller is a client. All clients share this name. */
export const CLIENTS = "clients";

export interface LocalClusterOptions {
  readonly directory: string;
  readonly brokerName: string;
  /** The cluster has one name server for each port. Port 0 picks a free one. */
  readonly nameServerPorts?: readonly number[];
  readonly nodes?: number;
  /** These keys are added to every broker's conf file. */
  readonly settings?: Readonly<Record<string, string | number | boolean>>;
  /** These keys are added to every name server's conf file. */
  readonly nameServerSettings?: LocalClusterOptions["settings"];
  /** Each broker also listens on its VIP port. */
  readonly vipPorts?: boolean;
  /** The path of the compiled `ordo` command. */
  readonly ordoPath: string;
  /** Returns the loopback port that `from` must dial to reach `port` of `to`. Fault tests use it to insert a proxy. */
  readonly route?: (from: string, to: string, port: number) => Promise<number>;
}

interface PlannedNode {
  readonly server: ServerProcess;
  readonly brokerName: string;
  readonly listenPort: number;
  readonly httpPort: number;
  readonly peerPort: number;
  readonly joins: boolean;
}

/**
 * Runs name servers and broker groups as child processes on free loopback ports, from conf files that it writes. `ordo
 * dev`, `ordo demo`, `ordo chaos`, the benchmarks and the tests use it.
 */
export class LocalCluster {
  readonly nameServers: ServerProcess[] = [];
  readonly brokers: ServerProcess[] = [];
  readonly nameServerAddresses: string[] = [];
  readonly #options: LocalClusterOptions;
  readonly #nameServerPorts = new Map<string, number>();
  readonly #nodes = new Map<string, PlannedNode>();
  readonly #routes = new Map<string, Promise<number>>();
  #settings: LocalClusterOptions["settings"];
  #stopped = false;

  private constructor(options: LocalClusterOptions) {
    this.#options = { ...options, directory: resolve(options.directory) };
    this.#settings = options.settings;
  }

  /** Writes the conf files of the name servers and of one broker group, and starts nothing. */
  static async prepare(options: LocalClusterOptions): Promise<LocalCluster> {
    const { brokerName, nameServerPorts = [0], nodes = 3 } = options;
    const cluster = new LocalCluster(options);
    await mkdir(options.directory, { recursive: true });
    for (const [i, requestedPort] of nameServerPorts.entries()) {
      const listenPort = requestedPort || (await freePort());
      const server = cluster.#serverOf("the name server", "namesrv", `namesrv-${i}`);
      await writeConf(server, {
        listenPort,
        httpPort: requestedPort ? "" : await freePort(),
        ...options.nameServerSettings,
      });
      cluster.#nameServerPorts.set(`namesrv-${i}`, listenPort);
      cluster.nameServers.push(server);
    }
    cluster.nameServerAddresses.push(...(await cluster.#nameServersOf(CLIENTS)));
    await cluster.addGroup(
      brokerName,
      Array.from({ length: nodes }, (_, i) => `n${i}`),
    );
    return cluster;
  }

  /** Writes the conf files of one more broker group. Node ids must be unique across broker groups. */
  async addGroup(brokerName: string, ids: readonly string[]): Promise<ServerProcess[]> {
    const servers: ServerProcess[] = [];
    for (const id of ids) servers.push((await this.#plan(brokerName, id, false)).server);
    await this.#writeConfs(brokerName);
    return servers;
  }

  /**
   * Writes the conf file of a joining node, and adds the node to the conf files of its broker group. Pass the returned
   * `address` to `admin.addNode`.
   */
  async addNode(brokerName: string, id: string): Promise<{ server: ServerProcess; address: string }> {
    const { server, peerPort } = await this.#plan(brokerName, id, true);
    await this.#writeConfs(brokerName);
    return { server, address: `127.0.0.1:${peerPort}` };
  }

  /** Removes a node from the conf files of its broker group. */
  async unlist(id: string): Promise<void> {
    const node = this.#nodes.get(id);
    this.#nodes.delete(id);
    if (node !== undefined) await this.#writeConfs(node.brokerName);
  }

  /** Changes conf keys for every broker. Each broker picks them up at its next start. */
  async configure(settings: LocalClusterOptions["settings"]): Promise<void> {
    this.#settings = { ...this.#settings, ...settings };
    for (const brokerName of new Set([...this.#nodes.values()].map((node) => node.brokerName)))
      await this.#writeConfs(brokerName);
  }

  /** Starts the given servers, or all. Call `stop` even if this fails. */
  async start(servers: readonly ServerProcess[] = [...this.nameServers, ...this.brokers]): Promise<void> {
    if (this.#stopped) throw new CliError("the cluster has been stopped");
    await Promise.all(servers.map((server) => server.start()));
  }

  /** Waits until a running node of the first broker group reports that it is the leader. */
  async leader(client: { readonly admin: Pick<Admin, "clusterList"> }): Promise<ServerProcess> {
    const leader = await poll(LEADER_TIMEOUT_MS, async () => {
      const leaders = (await client.admin.clusterList()).filter(
        ({ brokerName, role }) => brokerName === this.#options.brokerName && role === "leader",
      );
      return this.brokers.find(
        ({ name, pid }) => leaders.length === 1 && leaders[0]?.nodeId === name && pid !== undefined,
      );
    });
    if (leader !== undefined) return leader;
    throw new CliError(
      `the broker group elected no leader; see ${this.brokers.map(({ logPath }) => logPath).join(", ")}`,
    );
  }

  /**
   * Stops the servers one at a time, so that a leader never waits to transfer leadership to a node that is also
   * stopping.
   */
  async stop(signal: "SIGTERM" | "SIGKILL"): Promise<void> {
    this.#stopped = true;
    for (const server of [...this.brokers, ...this.nameServers]) await server.stop(signal);
  }

  #serverOf(name: string, command: "namesrv" | "broker", baseName: string): ServerProcess {
    const path = join(this.#options.directory, baseName);
    return new ServerProcess(name, path, [this.#options.ordoPath, command, "-c", `${path}.conf`]);
  }

  async #plan(brokerName: string, id: string, joins: boolean): Promise<PlannedNode> {
    const server = this.#serverOf(id, "broker", `broker-${id}`);
    const listenPort = await freePort(this.#options.vipPorts);
    const node = { server, brokerName, joins, listenPort, httpPort: listenPort + 1, peerPort: await freePort() };
    this.#nodes.set(id, node);
    this.brokers.push(server);
    return node;
  }

  async #writeConfs(brokerName: string): Promise<void> {
    const members = [...this.#nodes].filter(([, node]) => node.brokerName === brokerName);
    for (const [id, { server, listenPort, httpPort, joins }] of members) {
      const advertisedPort = await this.#route(CLIENTS, id, listenPort);
      const peers = members.map(async ([to, { peerPort }]) => `${to}-127.0.0.1:${await this.#route(id, to, peerPort)}`);
      await writeConf(server, {
        brokerName,
        listenPort,
        httpPort,
        ...(this.#options.vipPorts === true ? { vipPort: listenPort - 2 } : {}),
        ...(advertisedPort === listenPort ? {} : { advertisedPort }),
        dLegerPeers: (await Promise.all(peers)).join(";"),
        namesrvAddr: (await this.#nameServersOf(id)).join(";"),
        storePathRootDir: join(this.#options.directory, `store-${id}`),
        enableDLegerCommitLog: true,
        dLegerGroup: brokerName,
        dLegerSelfId: id,
        ...(joins ? { dLegerJoin: true } : {}),
        // A developer's disk is often over 90% full, where the default setting would refuse sends.
        diskSpaceWarningLevelRatio: 99,
        ...this.#settings,
      });
    }
  }

  #nameServersOf(from: string): Promise<string[]> {
    return Promise.all(
      [...this.#nameServerPorts].map(async ([to, port]) => `127.0.0.1:${await this.#route(from, to, port)}`),
    );
  }

  #route(from: string, to: string, port: number): Promise<number> {
    const { route } = this.#options;
    if (route === undefined || from === to) return Promise.resolve(port);
    const routed = this.#routes.get(`${from}>${port}`) ?? route(from, to, port);
    this.#routes.set(`${from}>${port}`, routed);
    return routed;
  }
}

/** Replaces the file atomically, so that a starting server never reads half of it. */
async function writeConf({ confPath }: ServerProcess, conf: object): Promise<void> {
  await writeFile(`${confPath}.new`, formatConf({ bindAddress: "127.0.0.1", ...conf }));
  await rename(`${confPath}.new`, confPath);
}
