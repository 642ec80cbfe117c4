import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { nodeDisk, type StoreLocation } from "@ordomq/commitlog";
import { LocalCluster, ServerProcess } from "@ordomq/toolkit";
import { z } from "zod";
import { Casualties } from "../damage.js";
import { recordLogLine } from "../history/broker-log.js";
import { type Event, eventSchema, type Recorder, recorder } from "../history/events.js";
import { jsonOf } from "../history/json.js";
import { Proxies } from "./proxies.js";
import { preciseNowMs } from "./run-clock.js";
import { Supervised } from "./supervised.js";
import { Tail } from "./tail.js";

const CONSUMER_PATH = fileURLToPath(new URL("consumer-main.js", import.meta.url));
const CONSUMERS = ["c0", "c1"];
const timedSchema = z.object({ time: z.iso.datetime() });

export interface RigOptions {
  readonly directory: string;
  readonly ordoPath: string;
  readonly nodes: number;
  readonly settings: Readonly<Record<string, string | number>>;
}

/** The processes of a run, the proxies between them, and what they write down. */
export class Rig {
  readonly proxies = new Proxies();
  readonly record: Recorder;
  readonly casualties: Casualties;
  readonly brokers: Supervised[] = [];
  readonly nameServers: Supervised[] = [];
  readonly consumers: Supervised[] = [];
  readonly nameServerAddresses: string[] = [];
  readonly #options: RigOptions;
  readonly #sink: (event: Event) => void;
  readonly #originMs = preciseNowMs();
  readonly #tails = new Map<Tail, (line: string) => void>();

  constructor(options: RigOptions, sink: (event: Event) => void) {
    this.#options = options;
    this.#sink = sink;
    this.record = recorder(() => this.nowMs, sink);
    this.casualties = new Casualties(options.nodes, (node) => this.locate(node));
  }

  get nowMs(): number {
    return preciseNowMs() - this.#originMs;
  }

  get processes(): Supervised[] {
    return [...this.consumers, ...this.brokers, ...this.nameServers];
  }

  get nodes(): string[] {
    return this.brokers.map(({ name }) => name);
  }

  /** For what is known only after it has begun. */
  recorderAt(atMs: number): Recorder {
    return recorder(() => atMs, this.#sink);
  }

  broker(name: string): Supervised {
    const broker = this.brokers.find((each) => each.name === name);
    if (broker === undefined) throw new Error(`there is no node ${name}`);
    return broker;
  }

  locate(node: string): StoreLocation {
    const rootDirectory = join(this.#options.directory, `store-${node}`);
    return { disk: nodeDisk, rootDirectory, logDirectory: join(rootDirectory, "commitlog") };
  }

  /** Writes the conf files, and starts nothing. Call `stop` even if this fails. */
  async prepare(): Promise<void> {
    const cluster = await LocalCluster.prepare({
      ...this.#options,
      brokerName: "chaos",
      nameServerPorts: [0, 0],
      route: (from, to, port) => this.proxies.add(from, to, port),
    });
    this.nameServerAddresses.push(...cluster.nameServerAddresses);
    for (const [i, server] of cluster.nameServers.entries()) {
      this.nameServers.push(new Supervised(`namesrv-${i}`, server, this.record));
    }
    for (const server of cluster.brokers) {
      this.brokers.push(new Supervised(server.name, server, this.record));
      this.#tails.set(new Tail(server.logPath), (line) => {
        const loggedAtMs = (): number => Date.parse(timedSchema.parse(jsonOf(line)).time) - this.#originMs;
        recordLogLine(server.name, line, recorder(loggedAtMs, this.#sink));
      });
    }
    for (const name of CONSUMERS) {
      const args = [CONSUMER_PATH, name, String(this.#originMs), ...this.nameServerAddresses];
      const consumer = new ServerProcess(name, join(this.#options.directory, `consumer-${name}`), args);
      this.consumers.push(new Supervised(name, consumer, this.record));
      this.#tails.set(new Tail(consumer.logPath), (line) => {
        const { data } = eventSchema.safeParse(jsonOf(line));
        if (data !== undefined) this.#sink(data);
      });
    }
  }

  /** Adds to the history what the other processes have written since the last call. */
  collect(): void {
    for (const [tail, onLine] of this.#tails) for (const line of tail.lines()) onLine(line);
  }

  async stop(): Promise<void> {
    await Promise.all(this.processes.map((each) => each.takeDown("SIGKILL")));
    this.proxies.close();
    this.collect();
    for (const tail of this.#tails.keys()) tail.close();
    this.#tails.clear();
  }
}
