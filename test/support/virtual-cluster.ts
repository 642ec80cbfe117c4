import { Client } from "@ordomq/client";
import { Cluster } from "../../jepsen-like-tests/src/virtual/cluster.js";
import { VirtualNode } from "../../jepsen-like-tests/src/virtual/node.js";

/** The simulator's cluster, with shorthands for scripted tests. */
export class VirtualCluster extends Cluster {
  /** A name server and one group that has a leader, and a client named "app". */
  static async start({ seed = 1, nodes = 3, nameServers = ["ns0"], settings = {} } = {}) {
    const cluster = new VirtualCluster(seed);
    for (const name of nameServers) cluster.startNameServer(name);
    await cluster.startNodes(cluster.addGroup("shop", nodes, settings));
    await cluster.leader();
    cluster.client = await cluster.connect("app");
    return cluster;
  }

  startNodes(nodes) {
    return this.run(Promise.all(nodes.map((node) => node.start())));
  }

  admin(call, options = {}) {
    return this.run(this.client.admin[call](options));
  }

  /** A machine with these settings. It is not started. */
  addMachine(name, settings) {
    const usual = { brokerName: "shop", brokerIP1: name, namesrvAddr: this.nameServerAddresses.join(";") };
    const store = { storePathRootDir: "/store", mappedFileSizeCommitLog: 65_536, diskReserveBytes: 8192 };
    const node = new VirtualNode(this, name, { ...usual, ...store, ...settings });
    this.nodes.push(node);
    return node;
  }

  /** Adds a member to the group "shop", and makes its machine from the conf that `addNode` gives. */
  async addMember(nodeId, options = {}) {
    const name = `shop-${nodeId}`;
    const { conf } = await this.admin("addNode", {
      nodeId,
      address: `${name}:40911`,
      storeDirectory: "/store",
      ...options,
    });
    return this.addMachine(
      name,
      Object.fromEntries(
        conf
          .trim()
          .split("\n")
          .map((line) => line.split("=")),
      ),
    );
  }

  /** Starts another group, and waits until the name servers know its leader. */
  async startGroup(brokerName, size = 3, settings = {}) {
    const nodes = this.addGroup(brokerName, size, settings);
    await this.startNodes(nodes);
    await this.leader(nodes);
    await this.pass(100);
    return nodes;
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
