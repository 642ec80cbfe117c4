/** Tests the values of the metrics through failovers and repairs, in virtual time. */
import { expect } from "chai";
import { BacklogAges } from "../../packages/broker/src/monitoring/backlog-ages.js";
import { MAX_LISTED } from "../../packages/broker/src/monitoring/broker-group-metrics.js";
import { setUpPipeline } from "../support/pipeline.js";
import { scrape } from "../support/scrape.js";
import { VirtualCluster } from "../support/virtual-cluster.js";
import { startWithMessages } from "../support/with-messages.js";

function sendSome(cluster, count, topic = "orders") {
  const producer = cluster.client.producer();
  return cluster.run(
    Promise.all(Array.from({ length: count }, (_, i) => producer.send({ topic, orderKey: `${i}`, body: "x" }))),
  );
}

async function consumeAll(cluster, count, options) {
  let handled = 0;
  const consumer = await cluster.run(
    cluster.client.pushConsumer({ topic: "orders", from: "first", ...options }, () => handled++),
  );
  await cluster.until("all is handled", () => handled === count);
  await cluster.pass(500);
  return consumer;
}

describe("a group's metrics", () => {
  it("count what is stored, acknowledged and waiting, once, and the same after a failover", async () => {
    const cluster = await VirtualCluster.start();
    await cluster.createTopic();
    await sendSome(cluster, 30);
    const consumer = await consumeAll(cluster, 30, { group: "007" });
    const busy = await scrape(cluster);
    expect(busy("rocketmq_group_diff", { group: "007", countOfOnlineConsumers: "1", msgModel: "1" })).to.deep.equal([
      0,
    ]);
    expect(busy("rocketmq_group_get_latency_by_storetime")).to.deep.equal([0]);
    await cluster.run(consumer.close());
    await sendSome(cluster, 5);
    await cluster.pass(60_000);
    await sendSome(cluster, 7);
    for (let round = 0; round < 2; round++) {
      const leader = await cluster.leader();
      const values = await scrape(cluster);
      expect(values("rocketmq_producer_offset", { topic: "orders", broker: "shop" })).to.deep.equal([42]);
      expect(values("rocketmq_consumer_offset", { group: "007" })).to.deep.equal([30]);
      expect(values("rocketmq_group_diff", { countOfOnlineConsumers: "0" })).to.deep.equal([12]);
      expect(values("rocketmq_group_get_latency_by_storetime")[0]).to.be.within(60_000, 63_000);
      expect(values("ordomq_raft_replica_up").filter(Boolean)).to.have.length(3 - round);
      leader.kill();
    }
    expect((await scrape(cluster))("rocketmq_producer_offset")).to.deep.equal([]);
  });

  it("show what waits in the outbox, and for how long", async () => {
    const { cluster, order, join, nodes, drained } = await setUpPipeline(["bank"]);
    const outbox = async () => {
      const values = await scrape(cluster);
      return ["messages", "bytes", "age_seconds"].map((name) => values(`ordomq_outbox_${name}`, { broker: "shop" })[0]);
    };
    await join("relay");
    await cluster.run(order(1)).then(drained);
    expect(await outbox()).to.deep.equal([0, 0, 0]);
    for (const node of nodes.bank) node.kill();
    await cluster.run(order(5, "x".repeat(1000)));
    await cluster.pass(10_000);
    const [messages, bytes, ageSeconds] = await outbox();
    expect(messages).to.equal(10);
    expect(bytes).to.be.within(10_000, 15_000);
    expect(ageSeconds).to.be.within(9, 10);
  });

  it("show a broadcasting group's slowest instance, and a replica's lag", async () => {
    const cluster = await VirtualCluster.start();
    await cluster.createTopic();
    await sendSome(cluster, 10);
    await cluster.run((await consumeAll(cluster, 10, { group: "caches", broadcast: true, instance: "slow" })).close());
    const leader = await cluster.leader();
    const [down] = cluster.others(leader);
    await cluster.pass(500);
    down.kill();
    await sendSome(cluster, 4);
    await consumeAll(cluster, 14, { group: "caches", broadcast: true, instance: "fast" });
    const values = await scrape(cluster);
    expect(values("rocketmq_group_diff", { msgModel: "0" })).to.deep.equal([4]);
    expect(values("ordomq_raft_replica_lag_entries", { replica: down.status.nodeId })).to.deep.equal([
      leader.status.commitIndex - down.store.lastIndex,
    ]);
  });

  it("have rates that no scrape changes, and that no failover or replay raises", async () => {
    const cluster = await VirtualCluster.start();
    await cluster.createTopic();
    await consumeAll(cluster, 0, { group: "billing" });
    const producer = cluster.client.producer();
    let timer;
    const sendTen = () => {
      for (let i = 0; i < 10; i++) void producer.send({ topic: "orders", orderKey: "key", body: "x" });
      timer = cluster.schedule(500, sendTen);
    };
    sendTen();
    await cluster.pass(17_000);
    const RATES = ["rocketmq_producer_tps", "rocketmq_consumer_tps", "rocketmq_broker_tps", "rocketmq_broker_qps"];
    const rates = () => scrape(cluster).then((values) => RATES.flatMap((name) => values(name)));
    for (const scraped of [await rates(), await rates()]) {
      expect(scraped).to.have.length(4);
      for (const rate of scraped) expect(rate).to.equal(20);
    }
    for (const node of cluster.nodes) node.kill();
    await cluster.startNodes(cluster.nodes);
    const later = [];
    for (let second = 0; second < 14; second++) later.push(...(await cluster.pass(1000).then(rates)));
    expect(Math.max(...later)).to.be.within(15, 20);
    timer.cancel();
    await cluster.pass(17_000);
    expect(await rates()).to.deep.equal([0, 0, 0, 0]);
  });

  it("list only the largest of very many topics, and say so", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1 });
    const { topics } = (await cluster.leader()).broker.leaderServices.leadership.state;
    for (let i = 0; i < MAX_LISTED + 5; i++) topics.ensureLocal(`topic-${i}`, i).queueEnds[0] = i;
    const values = await scrape(cluster);
    expect(values("rocketmq_producer_offset")).to.have.length(MAX_LISTED).and.not.include(4);
    expect(values("ordomq_metrics_omitted", { kind: "topics" })).to.deep.equal([5]);
  });

  it("do without ages and sizes while the index hangs, and ask it only once", async () => {
    const cluster = await VirtualCluster.start();
    await cluster.createTopic();
    await cluster.run((await consumeAll(cluster, 0, { group: "billing" })).close());
    await sendSome(cluster, 8);
    await cluster.pass(1000);
    let scans = 0;
    (await cluster.leader()).broker.leaderServices.reader.withIndex = () => new Promise(() => scans++);
    const ages = new BacklogAges();
    const first = await scrape(cluster, ages);
    const firstScans = scans;
    for (const values of [first, await scrape(cluster, ages)]) {
      expect(values("rocketmq_group_diff")).to.deep.equal([8]);
      expect(values("ordomq_metrics_omitted", { kind: "ages" })).to.deep.equal([1]);
      expect(values("ordomq_metrics_omitted", { kind: "sizes" })).to.deep.equal([1]);
    }
    expect(scans).to.equal(firstScans).and.be.above(0);
  });
});

describe("a node's counts", () => {
  it("have each election, and each repair", async () => {
    const { cluster, leader } = await startWithMessages();
    const [other] = cluster.others(leader);
    const counts = () => ({ elections: other.broker.stats.elections, ...leader.broker.stats.repairs });
    expect(counts()).to.deep.equal({ elections: 1, log: 0, index: 0, archive: 0 });
    await cluster.run(leader.stop());
    leader.disk.corrupt("/store/commitlog/00000000000000000001.log", (bytes) => ((bytes[2000] ^= 1), bytes));
    await cluster.startNodes([leader]);
    await cluster.until(
      "it has been repaired",
      () => leader.broker.stats.repairs.log > 0 && leader.broker.notReadyReason === null,
    );
    expect(counts()).to.include({ elections: 2, log: 1 });
    other.kill();
    await other.index.wipe();
    await cluster.startNodes([other]);
    expect(other.broker.stats.repairs).to.deep.equal({ log: 0, index: 1, archive: 0 });
  });
});
