import { Broker, type BrokerConfig, ClusterApi, storeOptionsOf } from "@ordomq/broker";
import { Ballast, CommitLog, type StoreLocation } from "@ordomq/commitlog";
import { parseBrokerConf } from "@ordomq/conf";
import { brokerRemoting, ClientRelay, type DrainingServer, serveNativeGrpc } from "@ordomq/frontends";
import type { NodeStatus } from "@ordomq/protocol";
import { pino } from "pino";
import { MemoryDisk } from "./memory-disk.js";
import { MemoryIndexStore } from "./memory-index.js";
import type { Process } from "./process.js";
import { HEALTH, serveVirtualRemoting } from "./remoting.js";
import type { World } from "./world.js";

export type Settings = Record<string, string | number | boolean>;

const HUNG_POLL_MS = 20;

/** Simulates the machine of one broker. Its disk outlives its processes. */
export class VirtualNode {
  readonly name: string;
  /** The conf file, which is read at each start. */
  readonly settings: Settings;
  readonly disk = new MemoryDisk((operation, path) => this.#diskPause(operation, path));
  readonly index = new MemoryIndexStore();
  readonly logs: string[] = [];
  process: Process;
  /** Where clients reach the node, once it has been started. */
  address = "";
  store: CommitLog | null = null;
  broker: Broker | null = null;
  /** The API that a protocol front end on this node would call. */
  clusterApi: ClusterApi | null = null;
  remoting: DrainingServer | null = null;
  /** Why the node stopped itself. Unless `mayHalt` is set, that fails the run. */
  halted: unknown = null;
  mayHalt = false;
  /** How long each disk operation takes. */
  diskMs = 0.05;
  /**
   * Each element adds its `ms` to the average time of a sync. An element with Infinity makes syncs hang until it is
   * removed.
   */
  readonly slowSyncs = new Set<{ readonly ms: number }>();
  /** While this is above zero, operations on the vote file hang, so the durable watermark falls behind the log. */
  voteFileStalls = 0;
  readonly logListeners: ((line: string) => void)[] = [];
  onOpened: ((store: CommitLog) => void) | null = null;
  onHalt: ((cause: unknown) => void) | null = null;
  readonly #world: World;

  constructor(world: World, name: string, settings: Settings) {
    this.#world = world;
    this.name = name;
    this.settings = settings;
    this.process = world.spawn(name);
    this.process.kill();
  }

  /** The settings, as a broker would read them now. */
  get config(): BrokerConfig {
    const text = Object.entries({ aclEnable: false, ...this.settings }).map(([key, value]) => `${key}=${value}`);
    return parseBrokerConf(this.name, text.join("\n")).config;
  }

  get status(): NodeStatus {
    if (this.broker === null) throw new Error(`${this.name} has not started`);
    return this.broker.status;
  }

  get running(): boolean {
    return this.process.alive && this.broker !== null;
  }

  /** A view of the current store, which can be read without any virtual time passing. */
  get location(): StoreLocation {
    return { disk: this.disk.view(), rootDirectory: "/store", logDirectory: "/store/commitlog" };
  }

  wipe(): void {
    this.disk.format();
    void this.index.wipe();
  }

  async start(): Promise<void> {
    const { config } = this;
    this.address = config.advertisedAddress;
    this.broker = this.clusterApi = this.remoting = null;
    this.process = this.#world.spawn(this.name);
    const { environment } = this.process;
    const waitToRetry = (): Promise<void> =>
      this.broker === null
        ? Promise.reject(new Error("starting"))
        : new Promise((resolve) => environment.clock.after(1000, resolve));
    const ballast = new Ballast({
      disk: this.disk,
      directory: "/store",
      bytes: config.retention.reserveBytes,
      waitToRetry,
    });
    this.store = await CommitLog.open({
      ...storeOptionsOf(config),
      disk: ballast.disk,
      newStoreId: environment.random.id(),
    });
    this.onOpened?.(this.store);
    const write = (line: string): void => {
      this.logs.push(line);
      for (const listener of this.logListeners) listener(line);
    };
    const log = pino({ base: null, timestamp: false }, { write });
    const clientRouter = this.#world.listen(config.advertisedAddress, this.process);
    this.broker = await Broker.open({
      ...environment,
      config,
      log,
      version: "virtual",
      store: this.store,
      ballast,
      indexStore: this.index,
      objectStore: config.archiveBucket && this.#world.bucket.clientOf(this.process),
      peerRouter:
        config.peerPort === null ? clientRouter : this.#world.listen(`${this.name}:${config.peerPort}`, this.process),
      onHalt: (cause) => {
        this.halted = cause;
        this.kill();
        if (!this.mayHalt) this.#world.fail(cause);
        this.onHalt?.(cause);
      },
    });
    this.clusterApi = new ClusterApi(environment, config, this.broker);
    const { clock, random } = environment;
    const relay = new ClientRelay(config, environment.network, this.clusterApi);
    relay.serve(clientRouter);
    serveNativeGrpc(clientRouter, relay.withProducers(this.broker.api), clock);
    const resolver = { ipOf: (): Promise<null> => Promise.resolve(null) };
    this.remoting = brokerRemoting({ relay, resolver, config, log, clock, random, cluster: this.clusterApi });
    serveVirtualRemoting(clientRouter, this.remoting, clock);
    const { broker } = this;
    const health = (): string => (broker.cutOff ? "no leader in reach" : broker.stopping ? "stopping" : "serving");
    clientRouter.unary(HEALTH, () => Promise.resolve(Buffer.from(health())));
    this.broker.start();
  }

  kill(): void {
    this.process.kill();
    this.disk.kill();
  }

  powerCut(): void {
    this.process.kill();
    this.disk.powerCut(this.#world.random);
    this.index.powerCut(this.#world.random);
  }

  /** Stops the node gracefully, as SIGTERM does. The promise never resolves if the node is killed meanwhile. */
  async stop(): Promise<void> {
    const { broker, remoting, store, process } = this;
    try {
      if (broker !== null && remoting?.hasClients === true) await remoting.drain(broker);
      await broker?.stop();
      if (process.alive) remoting?.close();
      if (process.alive) await store?.close();
    } finally {
      if (process.alive) this.kill();
    }
  }

  logged(pattern: RegExp): string[] {
    return this.logs.filter((line) => pattern.test(line));
  }

  async #diskPause(operation: "sync" | "other", path?: string): Promise<void> {
    const { process } = this;
    const wait = (ms: number): Promise<void> => new Promise((resolve) => process.later(ms, resolve));
    if (path === "/store/ordo.vote") while (this.voteFileStalls > 0) await wait(HUNG_POLL_MS);
    if (operation !== "sync") return wait(this.diskMs);
    const syncMs = (): number => [...this.slowSyncs].reduce((sum, { ms }) => sum + ms, 0);
    while (syncMs() === Infinity) await wait(HUNG_POLL_MS);
    return wait(this.diskMs + syncMs() * (0.5 + this.#world.random()));
  }
}
