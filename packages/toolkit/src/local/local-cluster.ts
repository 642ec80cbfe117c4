import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Admin } from "@ordomq/client";
import { stringify } from "dot-properties";
import { CliError } from "../terminal.js";
import { freePort } from "./free-ports.js";
import { poll } from "./poll.js";
import { ServerProcess } from "./server-process.js";

const LEADER_TIMEOUT_MS = 60_000;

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
    const { brokerName, nameServerPorts = [0], nodes = 3, ordoPath } = options;
    const directory = resolve(options.directory);
    const cluster = new LocalCluster(brokerName);
    const prepare = async (
      name: string,
      command: "namesrv" | "broker",
      stem: string,
      conf: object,
    ): Promise<ServerProcess> => {
      const server = new ServerProcess(name, ordoPath, command, join(directory, stem));
      await writeFile(
        server.confPath,
        `${stringify({ bindAddress: "127.0.0.1", ...conf }, { keySep: "=", lineWidth: null })}\n`,
      );
      return server;
    };
    await mkdir(directory, { recursive: true });
    for (const [i, wanted] of nameServerPorts.entries()) {
      const listenPort = wanted || (await freePort());
      cluster.nameServerAddresses.push(`127.0.0.1:${listenPort}`);
      cluster.nameServers.push(await prepare("the name server", "namesrv", `namesrv-${i}`, { listenPort }));
    }
    const ids = Array.from({ length: nodes }, (_, i) => `n${i}`);
    const peers = await Promise.all(ids.map(async (id) => `${id}-127.0.0.1:${await freePort()}`));
    for (const id of ids) {
      const conf = {
        brokerName,
        listenPort: await freePort(),
        namesrvAddr: cluster.nameServerAddresses.join(";"),
        storePathRootDir: join(directory, `store-${id}`),
        enableDLegerCommitLog: true,
        dLegerGroup: brokerName,
        dLegerPeers: peers.join(";"),
        dLegerSelfId: id,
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
