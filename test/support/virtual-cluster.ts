import { pino } from "pino";
import { Broker, storeOptionsOf } from "../../packages/broker/src/index.js";
import { parseBrokerConf } from "../../packages/toolkit/src/index.js";
import { Client } from "../../packages/client/src/index.js";
import { CommitLog } from "../../packages/commitlog/src/index.js";
import { serveRoutes } from "../../packages/namesrv/src/index.js";
import { MemoryDisk } from "./memory-disk.js";
import { World } from "./virtual-world.js";

export class MemoryIndexStore {
  pairs = new Map();

  async scan(from, to, limit) {
    const keys = [...this.pairs.keys()]
      .filter((key) => key >= from.toString("hex") && key < to.toString("hex"))
      .toSorted();
    return keys.slice(0, limit).map((key) => [Buffer.from(key, "hex"), this.pairs.get(key)]);
  }

  async write(pairs) {
    for (const [key, value] of pairs) this.pairs.set(key.toString("hex"), value);
  }

  async wipe() {
    this.pairs.clear();
  }

  async close() {}
}

class Node {
  logs = [];
  /** Why the node stopped itself. A test that expects this sets `mayHalt`. */
  halted = null;
  mayHalt = false;
  /** How long each disk operation takes. */
  diskMs = 0.05;
  #world;

  constructor(world, name, settings) {
    this.#world = world;
    this.name = name;
    this.settings = settings;
    this.wipe();
  }

  get status() {
    return this.broker.status;
  }

  get running() {
    return this.process?.alive === true && this.broker !== null;
  }

  wipe() {
    this.disk = new MemoryDisk(() => new Promise((resolve) => this.process.later(this.diskMs, resolve)));
    this.index = new MemoryIndexStore();
  }

  async start() {
    const text = Object.entries(this.settings).map(([key, value]) => `${key}=${value}`);
    const { config } = parseBrokerConf(this.name, text.join("\n"));
    this.broker = null;
    this.process = this.#world.spawn(this.name);
    const { environment } = this.process;
    this.store = await CommitLog.open({
      disk: this.disk,
      ...storeOptionsOf(config),
      newStoreId: environment.random.id(),
    });
    this.broker = await Broker.open({
      ...environment,
      config,
      log: pino({}, { write: (line) => this.logs.push(JSON.parse(line)) }),
      store: this.store,
      indexStore: this.index,
      clientRouter: this.#world.listen(config.advertisedAddress, this.process),
      peerRouter: this.#world.listen(`${this.name}:${config.peerPort}`, this.process),
      onHalt: (cause) => {
        this.halted = cause;
        this.kill();
        if (!this.mayHalt) this.#world.fail(cause);
      },
    });
    this.broker.start();
  }

  kill() {
    this.process.kill();
    this.disk.kill();
  }

  powerCut() {
    this.process.kill();
    this.disk.powerCut(this.#world.random);
  }

  async stop() {
    await this.broker.stop();
    await this.store.close();
    this.kill();
  }

  logged(pattern) {
    return this.logs.filter((line) => pattern.test(JSON.stringify(line)));
  }
}

/** The shipping name server, broker and SDK code on a virtual clock, network and disks. */
export class VirtualCluster extends World {
  nameServers = new Map();
  nodes = [];

  /** A name server and one group that has a leader, and a client named "app". */
  static async start({ seed = 1, nodes = 3, nameServers = ["ns0"], settings = {} } = {}) {
    const cluster = new VirtualCluster(seed);
    for (const name of nameServers) cluster.startNameServer(name);
    await cluster.startNodes(cluster.addGroup("shop", nodes, settings));
    await cluster.leader();
    cluster.client = await cluster.connect("app");
    return cluster;
  }

  get nameServerAddresses() {
    return [...this.nameServers.keys()].map((name) => `${name}:9876`);
  }

  startNameServer(name) {
    const process = this.spawn(name);
    serveRoutes(this.listen(`${name}:9876`, process), process.environment.clock, pino({ level: "silent" }));
    this.nameServers.set(name, process);
  }

  addGroup(brokerName, size, settings = {}) {
    const ids = Array.from({ length: size }, (_, i) => `n${i}`);
    const nodes = ids.map(
      (id) =>
        new Node(this, `${brokerName}-${id}`, {
          brokerName,
          brokerIP1: `${brokerName}-${id}`,
          namesrvAddr: this.nameServerAddresses.join(";"),
          storePathRootDir: "/store",
          mappedFileSizeCommitLog: 65_536,
          enableDLegerCommitLog: true,
          dLegerPeers: ids.map((each) => `${each}-${brokerName}-${each}:40911`).join(";"),
          dLegerSelfId: id,
          ...settings,
        }),
    );
    this.nodes.push(...nodes);
    return nodes;
  }

  startNodes(nodes) {
    return this.run(Promise.all(nodes.map((node) => node.start())));
  }

  others(...nodes) {
    return this.nodes.filter((node) => !nodes.includes(node));
  }

  /** Cuts the nodes off from the other brokers, but not from clients or name servers. */
  isolate(...side) {
    for (const a of side) for (const b of this.others(...side)) this.partition(a.name, b.name);
  }

  leader(among = this.nodes) {
    return this.until("a node serves", () => among.find((node) => node.running && node.status.serving));
  }

  async connect(name) {
    const process = this.spawn(name);
    const client = await this.run(Client.open({ nameServers: this.nameServerAddresses }, process.environment));
    return Object.assign(client, { process });
  }

  createTopic(topic = "orders", options = {}) {
    return this.run(this.client.admin.createTopic({ topic, queues: 4, order: "strict", ...options }));
  }

  /** Everything that the topic holds, through a new consumer group. */
  async readAll(topic = "orders") {
    const messages = [];
    const group = `reader-${Math.floor(this.random() * 1e9)}`;
    const client = await this.connect(group);
    await this.run(
      client.pushConsumer({ group, topic, orderly: true, from: "first" }, (message) => messages.push(message)),
    );
    for (let seen = -1; seen < messages.length; await this.pass(1000)) seen = messages.length;
    await this.run(client.close());
    return messages;
  }

  async bodies(topic?) {
    return (await this.readAll(topic)).map(({ body }) => body.toString());
  }
}
