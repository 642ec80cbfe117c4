import { BrokerDefinition, OperatorDefinition, planTopic } from "@ordomq/protocol";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { openRouting } from "../support/pop-client.js";
import { setUpResizing } from "../support/resizing.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const DEFAULTS = { retentionMs: null, retentionBytes: null, expireUnacknowledged: false };
const KEPT = { retentionMs: "forever", retentionBytes: 1e9, expireUnacknowledged: false };
const STORED = { ms: undefined, forever: true, bytes: 1e9, expireUnacknowledged: false };
const BOTH = ["shop", "stock"];

const planned = (name, hosts, changes = {}) => ({
  ...planTopic(
    name,
    "strict",
    hosts.map((brokerName) => ({ brokerName, queues: 4 })),
  ),
  ...changes,
});

/** Calls the leaders without the SDK's checks, as another release would. */
async function callsOf(cluster) {
  const { directory, clock } = await openRouting(cluster, "raw");
  await cluster.run(directory.refresh());
  const call = (brokerName, method, request) => {
    const host = directory.group(brokerName);
    return cluster.run(host.call(method, { header: host.header, ...request }, clock.now() + 30_000));
  };
  return {
    create: (host, topic, onDemand = false) => call(host, BrokerDefinition.methods.createTopic, { topic, onDemand }),
    update: (host, topic) => call(host, OperatorDefinition.methods.updateTopic, { change: { topic } }),
    copyOn: async (host, topic) => (await call(host, BrokerDefinition.methods.getTopic, { topic })).topic,
  };
}

describe("a topic's retention settings", () => {
  it("are set, changed one at a time, and set back to the defaults, on every host", async () => {
    const { cluster, operate } = await setUpResizing({ brokerNames: BOTH });
    const { copyOn } = await callsOf(cluster);
    expect(await operate("topicRoute")).to.include(DEFAULTS);
    let expected = DEFAULTS;
    for (const change of [
      { retentionMs: "forever" },
      { retentionBytes: 5000 },
      { expireUnacknowledged: true },
      { retentionMs: 60_000 },
      { retentionMs: null },
      { retentionBytes: null, expireUnacknowledged: false },
    ]) {
      expected = { ...expected, ...change };
      expect(await operate("updateTopic", change)).to.include(expected);
      expect((await cluster.admin("topicList"))[0]).to.deep.include({ ...expected, incompleteOn: [] });
    }
    for (const host of BOTH) expect((await copyOn(host, "orders")).retention).to.equal(undefined);
    expect(await operate("updateTopic", { topic: "new", ...KEPT })).to.include(KEPT);
    for (const host of BOTH) expect((await copyOn(host, "new")).retention).to.deep.equal(STORED);
  });

  it("outlast a resize, a move to another broker group, a restart and changes that name none", async () => {
    const { cluster, shop, stock, operate, resize, send } = await setUpResizing();
    const { copyOn, update } = await callsOf(cluster);
    await operate("updateTopic", KEPT);
    await send();
    expect(await resize(6)).to.include(KEPT);
    expect(await resize(2, "stock")).to.include(KEPT);
    expect(await resize(0, "shop")).to.include(KEPT);
    expect(await operate("updateTopic", { perm: 4 })).to.include(KEPT);
    const before = await copyOn("stock", "orders");
    await update("stock", { ...before, retention: undefined, perm: 6, revision: before.revision + 1 });
    for (const node of cluster.nodes) node.kill();
    await cluster.startNodes([...shop, ...stock]);
    for (const host of BOTH) expect(await copyOn(host, "orders")).to.deep.include({ perm: 6, retention: STORED });
  });

  it("make a repeated creation fail only if it names other ones", async () => {
    const cluster = await VirtualCluster.start();
    const { create } = await callsOf(cluster);
    for (const options of [KEPT, KEPT, {}, { retentionMs: "forever" }])
      expect(await cluster.createTopic("events", options)).to.include(KEPT);
    for (const options of [{ retentionMs: 1000 }, { retentionMs: null }, { expireUnacknowledged: true }]) {
      const error = await failureOf(cluster.createTopic("events", options));
      expect(error).to.include({ code: "TOPIC_CONFLICT", outcome: "refused" });
      expect(error.message).to.include('retentionMs "forever", retentionBytes 1000000000');
    }
    const rival = planned("events", ["shop"], { open: true, retention: { ...STORED, bytes: 1 } });
    expect((await failureOf(create("shop", rival))).code).to.equal("TOPIC_CONFLICT");
    expect((await create("shop", { ...rival, retention: undefined })).retention).to.deep.equal(STORED);
  });

  it("reach the other hosts when a half-finished creation is completed, and a caller that drops them fails", async () => {
    const { cluster, producer } = await setUpResizing();
    const { create, copyOn } = await callsOf(cluster);
    await create("shop", planned("events", BOTH, { retention: STORED }));
    expect((await failureOf(create("shop", planned("events", BOTH)))).code).to.equal("TOPIC_CONFLICT");
    await cluster.run(producer.send({ topic: "events", orderKey: "k", body: "" }));
    for (const host of BOTH) expect(await copyOn(host, "events")).to.deep.include({ open: true, retention: STORED });
  });

  it("are fetched by a host that lacks an open topic, if its creator has dropped them", async () => {
    const { cluster } = await setUpResizing();
    const { create } = await callsOf(cluster);
    await create("shop", planned("events", BOTH, { open: true, retention: STORED }));
    expect((await create("stock", planned("events", BOTH, { open: true }))).retention).to.deep.equal(STORED);
  });

  it("let only one of two changes stand that were planned on the same revision", async () => {
    const { cluster } = await setUpResizing();
    const { update, copyOn } = await callsOf(cluster);
    const change = (retention) => update("shop", planned("orders", ["shop"], { revision: 1, retention }));
    await change(STORED);
    await change(STORED);
    expect((await failureOf(change({ ...STORED, forever: false }))).code).to.equal("TOPIC_CONFLICT");
    expect(await copyOn("shop", "orders")).to.deep.include({ revision: 1, retention: STORED });
  });

  it("cannot be set by a client that has a topic created on demand", async () => {
    const cluster = await VirtualCluster.start({ settings: { defaultTopicQueueNums: 4 } });
    const { create, copyOn } = await callsOf(cluster);
    const error = await failureOf(create("shop", planned("events", ["shop"], { retention: STORED }), true));
    expect(error.message).to.include("only an admin");
    expect(await copyOn("shop", "events")).to.equal(undefined);
    await create("shop", planned("events", ["shop"]), true);
  });

  for (const maxLogFormat of [5, 6]) {
    it(`are refused, and nothing changes, while a host is on log format ${maxLogFormat}`, async () => {
      const cluster = await VirtualCluster.start();
      await cluster.startGroup("stock", 1, { maxLogFormat });
      const { create, update, copyOn } = await callsOf(cluster);
      await cluster.createTopic("both");
      await cluster.createTopic("old", { brokerNames: ["stock"] });
      await cluster.createTopic("kept", { brokerNames: ["shop"], ...KEPT });
      const before = await cluster.admin("topicList");
      for (const attempt of [
        () => cluster.createTopic("new", KEPT),
        () => cluster.admin("updateTopic", { topic: "new", ...KEPT }),
        () => cluster.admin("updateTopic", { topic: "both", ...KEPT }),
        () => cluster.admin("updateTopic", { topic: "old", ...KEPT }),
        () => cluster.admin("resizeTopic", { topic: "kept", queues: 1, brokerNames: ["stock"] }),
        () => create("stock", planned("new", ["stock"], { retention: STORED })),
        () => update("shop", planned("both", BOTH, { revision: 1, retention: STORED })),
        () => update("stock", planned("old", ["stock"], { revision: 1, retention: STORED })),
      ])
        expect((await failureOf(attempt())).code, String(attempt)).to.equal("UNSUPPORTED_VERSION");
      expect(await cluster.admin("topicList")).to.deep.equal(before);
      expect(await copyOn("shop", "new")).to.equal(undefined);

      // The old broker group records the topic without its settings, and that copy must not be built upon.
      await cluster.pass(60_000);
      expect(await copyOn("stock", "kept")).to.include({ name: "kept", retention: undefined });
      expect(await cluster.admin("updateTopic", { topic: "kept", retentionBytes: 7 })).to.include({
        retentionMs: "forever",
      });
      expect(await cluster.admin("updateTopic", { topic: "old", ...DEFAULTS })).to.include(DEFAULTS);
    });
  }

  it("are checked by the SDK and by the broker", async () => {
    const cluster = await VirtualCluster.start();
    const { create } = await callsOf(cluster);
    const bad = {
      retentionMs: [0, -1, 1.5, Infinity, NaN, "1d", 2 ** 53 - 1],
      retentionBytes: [0, -1, 0.5, "forever"],
      expireUnacknowledged: ["yes"],
    };
    for (const [name, values] of Object.entries(bad)) {
      for (const value of values) {
        const error = await failureOf(cluster.createTopic("events", { [name]: value }));
        expect(error.code).to.equal("INVALID_ARGUMENT");
        expect(error.message)
          .to.include(`${name}: `)
          .and.match(/expected (a whole number of|boolean)/);
      }
    }
    for (const change of [{ ms: 5 }, { forever: false, ms: 0 }, { forever: false, ms: 2 ** 53 - 1 }, { bytes: 0 }]) {
      const topic = planned("events", ["shop"], { retention: { ...STORED, ...change } });
      expect((await failureOf(create("shop", topic))).code).to.equal("INVALID_ARGUMENT");
    }
  });
});
