import { Client } from "@ordomq/client";
import { nameServerRemoting } from "@ordomq/frontends";
import { serveRoutes } from "@ordomq/namesrv";
import { pino } from "pino";
import { type Settings, VirtualNode } from "./node.js";
import type { Process } from "./process.js";
import { serveVirtualRemoting } from "./remoting.js";
import { World } from "./world.js";

const SILENT = pino({ level: "silent" });

/** Runs the product's own name server and broker code on a virtual clock, network and disks. */
export class Cluster extends World {
  readonly nameServers = new Map<string, Process>();
  readonly nodes: VirtualNode[] = [];

  get nameServerAddresses(): string[] {
    return [...this.nameServers.keys()].map((name) => `${name}:9876`);
  }

  startNameServer(name: string): void {
    const process = this.spawn(name);
    const [router, { clock }] = [this.listen(`${name}:9876`, process), process.environment];
    const { table } = serveRoutes(router, clock, SILENT, 120_000);
    const setWritable = async (brokerName: string, writable: boolean): Promise<unknown> => {
      const client = await Client.open({ nameServers: [`${name}:9876`] }, process.environment);
      const change = client.admin[writable ? "addWritePerm" : "wipeWritePerm"]({ brokerNames: [brokerName] });
      return change.finally(() => client.close());
    };
    serveVirtualRemoting(router, nameServerRemoting({ table, clock, log: SILENT, setWritable }), clock);
    this.nameServers.set(name, process);
  }

  /**
   * Adds a broker group, without starting its nodes. `nameOf` gives the machine's name for a node's id, and the
   * ids are numbered from `firstId`.
   */
  addGroup(
    brokerName: string,
    size: number,
    settings: Settings = {},
    nameOf: (id: string) => string = (id): string => `${brokerName}-${id}`,
    firstId: number = 0,
  ): VirtualNode[] {
    const ids = Array.from({ length: size }, (_, i) => `n${firstId + i}`);
    const nodes = ids.map(
      (id) =>
        new VirtualNode(this, nameOf(id), {
          brokerName,
          brokerIP1: nameOf(id),
          namesrvAddr: this.nameServerAddresses.join(";"),
          storePathRootDir: "/store",
          mappedFileSizeCommitLog: 65_536,
          diskReserveBytes: 8192,
          enableDLegerCommitLog: true,
          dLegerPeers: ids.map((each) => `${each}-${nameOf(each)}:40911`).join(";"),
          dLegerSelfId: id,
          ...settings,
        }),
    );
    this.nodes.push(...nodes);
    return nodes;
  }

  /** Adds a node with the conf that `admin.addNode` returned, without starting it. */
  addNode(name: string, conf: string): VirtualNode {
    const lines = conf.matchAll(/^([^=\n]+)=(.*)$/gm);
    const node = new VirtualNode(
      this,
      name,
      Object.fromEntries([...lines].map(([, key = "", value = ""]) => [key, value])),
    );
    this.nodes.push(node);
    return node;
  }

  others(...nodes: VirtualNode[]): VirtualNode[] {
    return this.nodes.filter((node) => !nodes.includes(node));
  }
}
