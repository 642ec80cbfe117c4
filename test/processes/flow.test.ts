/** Tests backpressure on producers and consumers. */
import { BrokerDefinition, ConsumerHello, PROTOCOL_VERSION } from "@ordomq/protocol";
import { GrpcNetwork } from "@ordomq/transport";
import { expect } from "chai";
import { cleanups, until } from "../support/basics.js";
import { offsets, range, setUp } from "../support/orders.js";
import { startCluster } from "../support/processes.js";

const { consume, getStatus, produce } = BrokerDefinition.methods;
const topic = "orders";
const MIB = 1024 * 1024;

describe("flow control", () => {
  const defer = cleanups();

  /**
   * Producers that flood, with `first` in their first messages, and a leader whose followers do not answer until
   * `release`.
   */
  async function flooded({ producers = 4, messages = 30, bodyBytes = MIB / 4, first = {} } = {}) {
    const maxMessageSize = Math.max(MIB, bodyBytes);
    const { cluster, producer } = await setUp(1, { mappedFileSizeCommitLog: 8 * maxMessageSize, maxMessageSize });
    const leader = await cluster.leader();
    const flooders = [];
    for (const i of range(0, producers)) flooders.push((await cluster.connect(`flooder-${i}`)).producer());
    await cluster.run(Promise.all([producer, ...flooders].map((each) => each.send({ topic, body: "hello" }))));
    const taken = { flood: 0, modest: 0 };
    cluster.watch(({ from, codec, message }) => {
      if (codec === produce.requestType)
        taken[from === "app" ? "modest" : "flood"] += Object(message).packed?.requestIds.length ?? 0;
    });
    const slow = { ms: Infinity };
    for (const node of cluster.others(leader)) node.slowSyncs.add(slow);
    const release = () => cluster.nodes.forEach((node) => node.slowSyncs.delete(slow));
    const body = Buffer.alloc(bodyBytes);
    const floods = flooders.map((each, i) =>
      range(0, messages).map((n) => each.send({ topic, orderKey: `${i}`, body, ...(n === 0 ? first : {}) })),
    );
    await cluster.pass(100);
    return { cluster, producer, floods, taken, release };
  }

  it("a busy leader stops reading from flooding producers, and goes on reading from a modest one", async () => {
    const { cluster, producer, floods, taken, release } = await flooded({ producers: 8, messages: 20 });
    expect(taken.flood, "16 MiB, and a last batch from each").to.be.within(64, 72);
    const before = taken.flood;
    const modest = [];
    for (const i of range(0, 20)) {
      modest.push(producer.send({ topic, body: `${i}` }));
      await cluster.pass(5);
    }
    expect(taken).to.deep.equal({ flood: before, modest: 20 });
    release();
    expect(Math.max(...offsets(await cluster.run(Promise.all(modest))))).to.be.below(5 + before + 20);
    for (const flood of floods) {
      const stored = offsets(await cluster.run(Promise.all(flood)));
      expect(stored).to.deep.equal(stored.toSorted((a, b) => a - b));
    }
  });

  it("a leader stops reading from a producer that has 2 MiB waiting for admission", async () => {
    const { taken } = await flooded({ producers: 2 });
    expect(taken.flood, "6 MiB admitted, and 2 MiB from each").to.be.within(40, 42);
  });

  it("batches that wait for a dedup look-up make a leader busy (long)", async () => {
    const { cluster, floods, taken, release } = await flooded({
      producers: 10,
      messages: 20,
      first: { dedupKey: "contested" },
    });
    expect(taken.flood, "16 MiB, and a last batch from each").to.be.within(64, 74);
    release();
    await cluster.run(Promise.all(floods.flat()));
  });

  it("a leader with 128 MiB pending stops reading from a modest producer too (long)", async () => {
    const { cluster, producer, taken } = await flooded({ producers: 16, messages: 1, bodyBytes: 8 * MIB });
    expect(taken.flood).to.equal(16);
    for (const i of range(0, 5)) {
      void producer.send({ topic, body: `${i}` });
      await cluster.pass(5);
    }
    expect(taken.modest).to.be.at.most(1);
  });

  it("producers that wait on a slow leader do not ask around for another, until it is stuck", async () => {
    const { cluster, floods, release } = await flooded();
    let questions = 0;
    cluster.watch(({ from, codec }) => from.startsWith("flooder") && codec === getStatus.requestType && questions++);
    await cluster.pass(900);
    expect(questions).to.equal(0);
    await cluster.until("they ask", () => questions > 0);
    release();
    await cluster.run(Promise.all(floods.flat()));
  });

  it("a consumer that stops reading is sent no more, while another gets everything (long)", async () => {
    const { client } = await startCluster(defer);
    await client.admin.createTopic({ topic, queues: 16 });
    const { address } = (await client.admin.clusterList()).find(({ role }) => role === "leader");
    const network = new GrpcNetwork();
    defer(() => network.close());
    const blank = consume.requestType.decode(Buffer.alloc(0));
    let [delivered, ended] = [0, false];
    const stream = network.open(address, consume, {
      onMessage: ({ events }) =>
        events.forEach(({ what }) => (delivered += what.$case === "delivered" ? what.value.count : 0)),
      onClose: () => void (ended = true),
    });
    const hello: ConsumerHello = {
      ...ConsumerHello.decode(Buffer.alloc(0)),
      header: { protocolVersion: PROTOCOL_VERSION, brokerName: "shop" },
      group: "deaf",
      topic,
      consumerId: "deaf",
      start: { at: { $case: "edge", value: "first" } },
      options: { ordering: "concurrent", sharing: "assigned", filter: undefined },
      queueIds: range(0, 16),
      prefetch: 1000,
    };
    stream.pause();
    stream.send({ ...blank, hello });
    const pinger = setInterval(() => stream.send({ ...blank, ping: 1 }), 100);
    defer(() => clearInterval(pinger));
    const attending = async () => (await client.admin.connections({ group: "deaf" })).consumers.length;
    await until("it has joined", attending);
    let read = 0;
    await client.pushConsumer({ group: "keen", topic, from: "first" }, () => read++);

    const producer = client.producer();
    await Promise.all(range(0, 240).map(() => producer.send({ topic, body: Buffer.alloc(MIB / 8) })));
    await until("the other has read all", () => read >= 240);
    await until("the leader has stopped hearing it, and let it go", async () => (await attending()) === 0);
    stream.resume();
    await until("it has read what was sent", () => ended);
    expect(delivered).to.be.within(1, 239);
  });
});
