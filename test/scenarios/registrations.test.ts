/** Tests what brokers send to name servers when routes change, and what the name servers make of it. */
import { NameServerDefinition, planTopic } from "@ordomq/protocol";
import { expect } from "chai";
import * as fc from "fast-check";
import { allRoutes, changedRoutes, cursorOf } from "../../packages/broker/src/registered-routes.js";
import { decodeEntry, encodeSingle } from "../../packages/broker/src/state/entry-data.js";
import { StateMachine } from "../../packages/broker/src/state/state-machine.js";
import { RouteTable } from "../../packages/namesrv/src/route-table.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const { getRoute, register } = NameServerDefinition.methods;

/** Collects the registrations that reach a name server. */
function watchRegistrations(cluster) {
  const seen = [];
  cluster.watch(({ codec, message }) => codec === register.requestType && seen.push(message));
  return seen;
}

const routeOf = (cluster, topic) =>
  cluster.run(cluster.client.process.environment.network.call("ns0:9876", getRoute, { topic }, 1000));

describe("registrations", () => {
  it("carry only the new topic or consumer group, however many there are already", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1 });
    const subscribe = (group) => cluster.run(cluster.client.pushConsumer({ group, topic: "t0" }, () => {}));
    for (let i = 0; i < 10; i++) await cluster.createTopic(`t${i}`);
    for (let i = 0; i < 10; i++) await subscribe(`g${i}`);
    await cluster.pass(50);
    const seen = watchRegistrations(cluster);
    await cluster.createTopic("last");
    await subscribe("last");
    await cluster.pass(50);
    expect(new Set(seen.flatMap(({ topics }) => topics.map(({ name }) => name)))).to.deep.equal(new Set(["last"]));
    expect(seen.flatMap(({ topicSubscribers }) => topicSubscribers)).to.deep.equal([{ topic: "t0", groups: ["last"] }]);
    for (const name of ["t0", "last"]) expect((await routeOf(cluster, name)).topic).to.include({ name, open: true });
  });

  it("are all full for a name server that does not say that it takes increments", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1 });
    await cluster.createTopic("first");
    cluster.nameServers.get("ns0").kill();
    const seen = [];
    cluster.listen("ns0:9876", cluster.spawn("ns0")).stream(register, (stream) => ({
      onMessage(registration) {
        seen.push(registration);
        stream.send(register.responseType.decode(new Uint8Array(0)));
      },
      onClose() {},
    }));
    await cluster.until("the broker registers again", () => seen.length > 0);
    await cluster.run(cluster.client.pushConsumer({ group: "billing", topic: "first" }, () => {}));
    await cluster.pass(50);
    expect(seen.map(({ increment }) => increment)).to.deep.equal(seen.map(() => undefined));
    expect([seen.at(-1).topics.length, seen.at(-1).topicSubscribers.length]).to.deep.equal([1, 1]);
  });

  it("are full again at once when the name server has dropped the broker group meanwhile", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1 });
    const seen = watchRegistrations(cluster);
    await cluster.createTopic("first");
    const consumer = (group) => cluster.run(cluster.client.pushConsumer({ group, topic: "first" }, () => {}));
    await consumer("early");
    await cluster.pass(50);
    const { network } = cluster.client.process.environment;
    network.open("ns0:9876", register, { onMessage() {}, onClose() {} }).send({ ...seen.at(-1), leaving: true });
    await cluster.pass(50);
    expect((await routeOf(cluster, "first")).topic).to.equal(undefined);
    await consumer("late");
    await cluster.pass(50);
    expect((await routeOf(cluster, "first")).topic).to.include({ name: "first" });
  });

  it("bring a broker group another's strict topic within 30 s, though its own routes keep changing", async () => {
    const slow = { heartBeatTimeIntervalMs: 4000, electionTimeoutMs: 12_000 };
    const cluster = await VirtualCluster.start({ nodes: 1, settings: slow });
    const [stock] = await cluster.startGroup("stock", 1, slow);
    await cluster.createTopic("orders", { brokerNames: ["shop"] });
    const seen = watchRegistrations(cluster);
    for (let i = 0; i < 4; i++) {
      await cluster.createTopic(`own${i}`, { brokerNames: ["stock"] });
      await cluster.pass(8000);
    }
    const known = seen
      .filter(({ brokerName }) => brokerName === stock.status.brokerName)
      .flatMap(({ topics }) => topics);
    expect(known.map(({ name }) => name)).to.include("orders");
  });
});

describe("increments", () => {
  const TOPICS = ["a", "b", "c"];
  const header = { clusterName: "Shop", brokerName: "shop", clusterEpoch: 1, term: 1, members: [], leaving: false };
  const planned = (name, queues) => planTopic(name, "normal", [{ brokerName: "shop", queues }]);
  const command = fc
    .record({
      kind: fc.nat(5),
      topic: fc.constantFrom(...TOPICS),
      group: fc.constantFrom("x", "y"),
      instance: fc.constantFrom("", "i", "j"),
      n: fc.integer({ min: 1, max: 3 }),
    })
    .map(({ kind, topic, group, instance, n }) => {
      const [$case, value] = [
        ["createTopic", { ...planned(topic, 1), open: n > 1 }],
        [
          "changeTopic",
          { topic: { ...planned(topic, n), open: true, revision: 9 + n }, force: true, allowReorder: true },
        ],
        ["deleteTopic", { topic, revision: 0 }],
        ["subscribe", { group, topic, instance, start: "first", offsets: [] }],
        ["deleteGroup", { group, progress: true, topic: n > 1 ? topic : "" }],
        ["expireInstance", { group, topic, instance, idleSinceMs: 1e6 }],
      ][kind];
      return { $case, value };
    });
  const newNode = () => ({ state: new StateMachine("shop", null), appliedIndex: 0 });
  const apply = (node, change) =>
    node.state.apply(++node.appliedIndex, decodeEntry(encodeSingle({ timeMs: node.appliedIndex }, change)), () => {});
  const viewOf = (table) => TOPICS.map((name) => [table.route(name, 0).topic, table.consumerGroupsOf(name)]);

  it("leave the table as the newest full registration would, however nodes lag and registrations are lost", () => {
    const step = fc.record({ node: fc.nat(2), entries: fc.nat(4), lost: fc.boolean() });
    const property = fc.property(
      fc.array(command, { size: "medium" }),
      fc.array(step, { size: "medium" }),
      (log, steps) => {
        const nodes = [newNode(), newNode(), newNode()];
        const cursors = nodes.map(() => null);
        const [table, reference] = [new RouteTable(), new RouteTable()];
        for (const { node: i, entries, lost } of steps) {
          const node = nodes[i];
          for (const change of log.slice(node.appliedIndex, node.appliedIndex + entries)) apply(node, change);
          const registration = (routes) => structuredClone({ ...header, nodeId: `n${i}`, ...routes });
          const full = registration(allRoutes(node));
          const sent = cursors[i] === null ? full : registration(changedRoutes(node, cursors[i]));
          cursors[i] = cursorOf(node);
          if (lost) continue;
          table.register(table.leavesGap(sent) ? full : sent, 0);
          reference.register(full, 0);
          expect(viewOf(table)).to.deep.equal(viewOf(reference));
          expect(node.state.topics.totals).to.deep.equal(new StateMachine("shop", node.state.save()).topics.totals);
        }
      },
    );
    fc.assert(property, { seed: 18, numRuns: 60 });
  });

  it("give way to a full registration after very many changes, or a rebuild of the state", () => {
    const node = newNode();
    const cursor = cursorOf(node);
    expect(changedRoutes(newNode(), cursor)).to.equal(null);
    const create = (name) => node.state.topics.create(planned(name, 1), 1);
    for (let i = 0; i < 4000; i++) create(`t${i}`);
    const later = cursorOf(node);
    for (let i = 4000; i < 4200; i++) create(`t${i}`);
    expect(changedRoutes(node, cursor)).to.equal(null);
    expect(changedRoutes(node, later).topics.map(({ name }) => name)).to.deep.equal(
      Array.from({ length: 200 }, (_, i) => `t${4000 + i}`),
    );
  });
});
