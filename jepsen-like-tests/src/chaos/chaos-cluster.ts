/** Sets up the cluster of an `ordo chaos` run: name servers, brokers and consumers as real processes on loopback. */
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Admin } from "@ordomq/client";
import { nodeDisk, type StoreLocation } from "@ordomq/commitlog";
import { CLIENTS, LocalCluster, ServerProcess } from "@ordomq/local-cluster";
import { systemClock } from "@ordomq/runtime";
import { z } from "zod";
import { recordLogLine } from "../history/broker-log.js";
import { type Event, eventSchema, type Recorder, recorder } from "../history/events.js";
import { jsonOf } from "../history/json.js";
import { brokerNamed, nodeNamed } from "../history/numbering.js";
import { Membership } from "../nemesis/membership.js";
import { CHAOS_NODES } from "./fault-names.js";
import { Proxies } from "./proxies.js";
import { preciseNowMs } from "./run-clock.js";
import { SupervisedProcess } from "./supervised-process.js";
import { Tail } from "./tail.js";

const CONSUMER_PATH = fileURLToPath(new URL("consumer-main.js", import.meta.url));
const CONSUMERS = ["c0", "c1"];
/** The two ends of the proxy in front of the bucket, which all brokers share. */
export const BUCKET = { name: "bucket", callers: "brokers" } as const;
const timedSchema = z.object({ time: z.iso.datetime() });

export interface ChaosClusterOptions {
  readonly directory: string;
  readonly ordoPath: string;
  readonly groups: number;
  /** The number of nodes in each broker group. */
  readonly nodes: number;
  readonly settings: Settings;
  readonly mayHaveArchives: boolean;
  /** The loopback port of the S3 server, if the brokers have a bucket. */
  readonly bucketPort: number | null;
  /** The path of RocketMQ's client, if the consumers are to use that. */
  readonly libraryPath: string | null;
}

type Settings = Readonly<Record<string, string | number | boolean>>;

/** Owns the processes of an `ordo chaos` run and the proxies between them, and turns their logs into history events. */
export class ChaosCluster {
  readonly proxies = new Proxies();
  readonly record: Recorder;
  readonly memberships: Membership[];
  readonly nameServers: SupervisedProcess[] = [];
  readonly consumers: SupervisedProcess[] = [];
  readonly nameServerAddresses: string[] = [];
  readonly #options: ChaosClusterOptions;
  readonly #sink: (event: Event) => void;
  readonly #originMs = preciseNowMs();
  readonly #tails = new Map<Tail, (line: string) => void>();
  /** Every broker, including those that have not joined yet and those that were removed. */
  readonly #brokers = new Map<string, SupervisedProcess>();
  readonly #clientPorts = new Map<string, number>();
  /** By access point. */
  readonly #httpUrls = new Map<string, string>();
  #cluster: LocalCluster | null = null;
  /** The runner must set this before the first membership change. */
  admin: Admin | null = null;

  constructor(options: ChaosClusterOptions, sink: (event: Event) => void) {
    this.#options = options;
    this.#sink = sink;
    this.record = recorder(() => this.nowMs, sink);
    this.memberships = Array.from({ length: options.groups }, (_, group) => this.#membershipOf(group));
  }

  get nowMs(): number {
    return preciseNowMs() - this.#originMs;
  }

  get processes(): SupervisedProcess[] {
    return [...this.consumers, ...this.#brokers.values(), ...this.nameServers];
  }

  get nodes(): string[] {
    return this.memberships.flatMap(({ nodes }) => nodes);
  }

  /** The current members of every broker group. */
  get brokers(): SupervisedProcess[] {
    return this.nodes.map((name) => this.broker(name));
  }

  /** Where a RocketMQ client reaches each member. */
  get accessPoints(): string[] {
    return this.nodes.map((node) => `127.0.0.1:${this.#clientPorts.get(node)}`);
  }

  get directory(): string {
    return this.#options.directory;
  }

  /** The store directory of every broker, including those that were removed. */
  get stores(): string[] {
    return [...this.#brokers.keys()].map((node) => this.locate(node).rootDirectory);
  }

  /** Returns a recorder with a fixed time, for an event whose details are known only after it has begun. */
  recorderAt(atMs: number): Recorder {
    return recorder(() => atMs, this.#sink);
  }

  /** Where the node at this access point serves HTTP, without a proxy. */
  httpUrlOf(accessPoint: string): string {
    const url = this.#httpUrls.get(accessPoint);
    if (url === undefined) throw new Error(`there is no node at ${accessPoint}`);
    return url;
  }

  broker(name: string): SupervisedProcess {
    const broker = this.#brokers.get(name);
    if (broker === undefined) throw new Error(`there is no node ${name}`);
    return broker;
  }

  locate(node: string): StoreLocation {
    const rootDirectory = join(this.#options.directory, `store-${node}`);
    return { disk: nodeDisk, rootDirectory, logDirectory: join(rootDirectory, "commitlog") };
  }

  /** Writes the conf files, and starts nothing. Call `stop` even if this fails. */
  async prepare(): Promise<void> {
    const { settings, bucketPort } = this.#options;
    const proxyOfBucket = bucketPort && (await this.proxies.add(BUCKET.callers, BUCKET.name, bucketPort));
    const cluster = await LocalCluster.prepare({
      ...this.#options,
      settings: proxyOfBucket ? { ...settings, archiveEndpoint: `http://127.0.0.1:${proxyOfBucket}` } : settings,
      brokerName: brokerNamed(0),
      nameServerPorts: [0, 0],
      route: async (from, to, port) => {
        const proxyPort = await this.proxies.add(from, to, port);
        if (from !== CLIENTS) return proxyPort;
        this.#clientPorts.set(to, proxyPort);
        this.#httpUrls.set(`127.0.0.1:${proxyPort}`, `http://127.0.0.1:${port + 1}`);
        return proxyPort;
      },
    });
    this.#cluster = cluster;
    this.nameServerAddresses.push(...cluster.nameServerAddresses);
    for (const [i, server] of cluster.nameServers.entries()) {
      this.nameServers.push(new SupervisedProcess(`namesrv-${i}`, server, this.record));
    }
    for (const server of cluster.brokers) this.#supervise(server, 0);
    for (const { brokerName, group, nodes } of this.memberships.slice(1)) {
      for (const server of await cluster.addGroup(brokerName, nodes)) this.#supervise(server, group);
    }
    const { directory, libraryPath } = this.#options;
    const logPaths = new Set<string>();
    for (const [i, name] of CONSUMERS.entries()) {
      const addresses = libraryPath === null ? this.nameServerAddresses : this.accessPoints.slice(i);
      const args = [CONSUMER_PATH, name, String(this.#originMs), libraryPath ?? "", directory, ...addresses];
      // RocketMQ's consumers have no epochs that order their deliveries. So they all append to one file, whose lines
      // give the order.
      const stem = libraryPath === null ? `consumer-${name}` : "consumers";
      const consumer = new ServerProcess(name, join(directory, stem), args);
      this.consumers.push(new SupervisedProcess(name, consumer, this.record));
      logPaths.add(consumer.logPath);
    }
    for (const logPath of logPaths) {
      this.#tails.set(new Tail(logPath), (line) => {
        const { data } = eventSchema.safeParse(jsonOf(line));
        if (data !== undefined) this.#sink(data);
      });
    }
  }

  /** Changes the settings of every broker, with effect from its next start. */
  async configure(settings: Settings): Promise<void> {
    await this.#cluster?.configure(settings);
  }

  /** Adds to the history what the other processes have written since the last call. */
  collect(): void {
    for (const [tail, onLine] of this.#tails) for (const line of tail.lines()) onLine(line);
  }

  async stop(): Promise<void> {
    for (const membership of this.memberships) membership.close();
    await Promise.all(this.processes.map((each) => each.takeDown("SIGKILL")));
    this.proxies.close();
    this.collect();
    for (const tail of this.#tails.keys()) tail.close();
    this.#tails.clear();
  }

  #membershipOf(group: number): Membership {
    const initialMembers = Array.from({ length: this.#options.nodes }, (_, i) => nodeNamed(group, i));
    return new Membership(brokerNamed(group), group, initialMembers, {
      clock: systemClock,
      record: this.record,
      minVoters: CHAOS_NODES.min,
      mayHaveArchives: this.#options.mayHaveArchives,
      admin: () =>
        this.admin === null ? Promise.reject(new Error("there is no client")) : Promise.resolve(this.admin),
      locate: (node) => this.locate(node),
      prepare: async (node) => {
        if (this.#cluster === null) throw new Error("the cluster is not prepared");
        const { server, address } = await this.#cluster.addNode(brokerNamed(group), node);
        this.#supervise(server, group);
        return { address };
      },
      start: (node) => this.broker(node).start(),
      retire: async (node) => {
        await this.broker(node).retire();
        await this.#cluster?.unlist(node);
      },
    });
  }

  #supervise(server: ServerProcess, group: number): void {
    this.#brokers.set(server.name, new SupervisedProcess(server.name, server, this.record));
    this.#tails.set(new Tail(server.logPath), (line) => {
      const loggedAtMs = (): number => Date.parse(timedSchema.parse(jsonOf(line)).time) - this.#originMs;
      recordLogLine(server.name, line, recorder(loggedAtMs, this.#sink), group);
    });
  }
}
