/** Tests that `client.readTopic` gives each key in order, whole and once, across resizes, in virtual time. */
import { expect } from "chai";
import { backUp } from "../support/backups.js";
import { propertyRuns } from "../support/basics.js";
import { range } from "../support/orders.js";
import { byKey, startReading, take } from "../support/reading.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const KEYS = 40;
/** The steps grow, spread, shrink, withdraw, and come back to a broker group that has been withdrawn from. */
const RESIZES = [
  { queues: 8 },
  { queues: 3, brokerNames: ["stock"] },
  { queues: 2 },
  { queues: 0, brokerNames: ["shop"] },
  { queues: 5, brokerNames: ["shop"] },
  { queues: 0, brokerNames: ["stock"] },
];

/** The topic starts on "shop" alone, and there is a second broker group, "stock". */
async function setUp({ seed = 1, nodes = 1, settings = {} } = {}) {
  const cluster = await VirtualCluster.start({ seed, nodes, settings });
  const shop = [...cluster.nodes];
  const stock = await cluster.startGroup("stock", nodes, settings);
  await cluster.createTopic("orders", { queues: 4, brokerNames: ["shop"] });
  const producer = cluster.client.producer();
  const sent = [];
  const start = (count, padding = 0) =>
    range(sent.length, sent.length + count).map((i) => {
      sent.push({ topic: "orders", orderKey: `k${i % KEYS}`, body: `${i}`, properties: { pad: "x".repeat(padding) } });
      return producer.send(sent.at(-1));
    });
  const send = (count, padding?) => cluster.run(Promise.all(start(count, padding)));
  const resize = (options) => cluster.client.admin.resizeTopic({ topic: "orders", ...options });
  const replay = (options = {}, client = cluster.client) =>
    take(client.readTopic({ topic: "orders", follow: false, ...options }));
  return { cluster, shop, stock, sent, start, send, resize, replay };
}

describe("a topic's reader, across resizes", () => {
  it("that waits at the end hears of a new broker group at once", async () => {
    const { cluster, sent, send, resize } = await setUp();
    const reader = cluster.client.readTopic({ topic: "orders" });
    const got = [];
    void (async () => {
      for await (const message of reader) got.push(message);
    })();
    await cluster.pass(500);
    await cluster.run(resize({ queues: 4000, brokerNames: ["stock"] }));
    expect((await send(1))[0].brokerName).to.equal("stock");
    await cluster.pass(500);
    expect(byKey(got)).to.deep.equal(byKey(sent));
  });

  it("replays every key in order, whether in one go or with a new reader for every few messages", async () => {
    const { cluster, sent, send, resize, replay } = await setUp();
    await send(100, 20_000);
    for (const step of RESIZES) {
      await cluster.run(resize(step));
      // Most keys get no message in some of the versions.
      await send(step.queues === 2 ? 5 : 60);
    }
    expect(byKey(await cluster.run(replay()))).to.deep.equal(byKey(sent));
    const paged = [];
    for (let cursor; paged.length < sent.length;) {
      const reader = cluster.client.readTopic({ topic: "orders", cursor });
      paged.push(...(await cluster.run(take(reader, Math.min(37, sent.length - paged.length)))));
      ({ cursor } = reader);
    }
    expect(byKey(paged)).to.deep.equal(byKey(sent));
  });

  it("holds back only the keys whose earlier messages are on a broker group that it cannot reach", async () => {
    const { cluster, shop, sent, send, resize } = await setUp();
    await cluster.run(resize({ queues: 4, brokerNames: ["stock"] }));
    const { got, untilCount } = await startReading(cluster);
    cluster.partition("reader", shop[0].name);
    const before = await send(KEYS);
    await cluster.run(resize({ queues: 0, brokerNames: ["shop"] }));
    await send(KEYS);
    const free = sent.filter((_, i) => before[i % KEYS].brokerName === "stock");
    await untilCount(free.length);
    await cluster.pass(10_000);
    expect(free.length).to.be.within(10, 70);
    expect(byKey(got)).to.deep.equal(byKey(free));
    cluster.heal();
    await untilCount(sent.length);
    expect(byKey(got)).to.deep.equal(byKey(sent));
  });

  it("has no gap in a key if the topic is resized between the answers of two broker groups to its start", async () => {
    const { cluster, stock, sent, send, resize, replay } = await setUp();
    await cluster.run(resize({ queues: 4, brokerNames: ["stock"] }));
    await send(KEYS);
    const client = await cluster.connect("reader");
    await cluster.run(replay({}, client));
    cluster.block("reader", stock[0].name);
    const replaying = replay({}, client);
    const following = client.readTopic({ topic: "orders", from: "last" });
    await cluster.pass(100);
    await send(KEYS);
    await cluster.run(resize({ queues: 0, brokerNames: ["shop"] }));
    await send(KEYS);
    cluster.heal();
    expect(byKey(await cluster.run(replaying))).to.deep.equal(byKey(sent));
    await cluster.run(following.ready());
    await send(KEYS);
    expect(byKey(await cluster.run(take(following, KEYS)))).to.deep.equal(byKey(sent.slice(-KEYS)));
  });

  it("reports what expired unread on a broker group that has left the topic, and nothing if that one returns", async () => {
    const settings = { fileReservedTime: 0.0003, deleteWhen: "*", cleanResourceInterval: 100 };
    const { cluster, sent, send, resize, replay } = await setUp({ settings });
    const early = cluster.client.readTopic({ topic: "orders" });
    await cluster.run(early.ready());
    await send(10);
    await cluster.run(resize({ queues: 1, brokerNames: ["stock"] }));
    await cluster.run(resize({ queues: 0, brokerNames: ["shop"] }));
    await cluster.createTopic("filler", { queues: 1, brokerNames: ["shop"] });
    const filler = cluster.client.producer();
    for (const size of [70_000, 70_000, 1]) await cluster.run(filler.send({ topic: "filler", body: "x".repeat(size) }));
    await cluster.pass(3000);
    await cluster.run(resize({ queues: 2 }));
    const { brokers } = await cluster.admin("topicRoute", { topic: "orders" });
    expect(brokers.map(({ brokerName }) => brokerName)).to.deep.equal(["stock"]);
    let missed = 0;
    await cluster.run(
      replay({ cursor: early.cursor, skipExpired: true, onError: (error) => (missed += error.missed) }),
    );
    expect(missed).to.equal(10);

    const { got, untilCount } = await startReading(cluster);
    await cluster.run(resize({ queues: 4, brokerNames: ["shop"] }));
    await send(KEYS);
    await untilCount(KEYS);
    expect(byKey(got)).to.deep.equal(byKey(sent.slice(10)));
  });

  describe("with a cursor that lacks a broker group", () => {
    async function setUpExpiring() {
      const fixture = await setUp({
        settings: { fileReservedTime: 0.0003, deleteWhen: "*", cleanResourceInterval: 100 },
      });
      const { cluster, send, resize, replay } = fixture;
      await cluster.createTopic("filler", { queues: 1, brokerNames: ["stock"] });
      const filler = cluster.client.producer();
      /** Spreads the topic onto "stock", and resolves with the number of messages that then expire there. */
      const spreadAndExpire = async (queues) => {
        await cluster.run(resize({ queues, brokerNames: ["stock"] }));
        const receipts = await send(KEYS);
        for (const size of [70_000, 70_000, 1])
          await cluster.run(filler.send({ topic: "filler", body: "x".repeat(size) }));
        await cluster.pass(3000);
        return receipts.filter(({ brokerName }) => brokerName === "stock").length;
      };
      const takeCursor = async () => {
        const reader = cluster.client.readTopic({ topic: "orders", from: "last" });
        await cluster.run(reader.ready());
        await reader.close();
        return reader.cursor;
      };
      const missedOnStock = async (cursor) => {
        let missed = 0;
        const onError = (error) => (missed += error.message.includes("stock") ? error.missed : 0);
        await cluster.run(replay({ cursor, skipExpired: true, onError }));
        return missed;
      };
      return { ...fixture, spreadAndExpire, takeCursor, missedOnStock };
    }

    it("reports what has expired there, however often the topic was resized since", async () => {
      const { spreadAndExpire, takeCursor, missedOnStock } = await setUpExpiring();
      const cursor = await takeCursor();
      let expired = 0;
      for (const queues of [2, 3, 4]) {
        expired += await spreadAndExpire(queues);
        expect(expired).to.be.above(0);
        expect(await missedOnStock(cursor)).to.equal(expired);
      }
    });

    it("does not report what expired there before the cursor was taken", async () => {
      const { cluster, resize, spreadAndExpire, takeCursor, missedOnStock } = await setUpExpiring();
      expect(await spreadAndExpire(4)).to.be.above(0);
      // "shop" has older messages, which would keep "stock" in the topic.
      await cluster.admin("updateTopic", { topic: "orders", brokerNames: ["stock"], readQueues: 0, force: true });
      const cursor = await takeCursor();
      const expired = await spreadAndExpire(2);
      expect(await missedOnStock(cursor)).to.equal(expired);
      await cluster.run(resize({ queues: 4, brokerNames: ["stock"] }));
      expect(await missedOnStock(cursor)).to.equal(expired);
    });
  });

  it("goes on when a restore has taken a resize back, and another resize has got the same revision", async () => {
    const { cluster, shop, sent, send, resize } = await setUp({ nodes: 3 });
    const { got, untilCount } = await startReading(cluster);
    await send(KEYS);
    const restore = await backUp(cluster);
    await cluster.run(resize({ queues: 6 }));
    await send(KEYS);
    await untilCount(sent.length);
    for (const { name } of shop) cluster.partition("reader", name);
    await restore();
    await send(KEYS);
    await cluster.run(resize({ queues: 9 }));
    await send(KEYS);
    cluster.heal();
    await untilCount(sent.length);
    expect(byKey(got)).to.deep.equal(byKey(sent));
  });

  const { seed: firstSeed, numRuns } = propertyRuns(2);
  for (const seed of range(firstSeed, firstSeed + numRuns)) {
    it(`follows and replays while sends, resizes, failovers and partitions overlap (seed ${seed})`, async () => {
      const { cluster, shop, stock, sent, start, resize, replay } = await setUp({ seed, nodes: 3 });
      const { got, untilCount } = await startReading(cluster);
      const sending = [];
      const replays = [];
      for (const step of RESIZES) {
        const nodes = cluster.random() < 0.5 ? shop : stock;
        const leader = await cluster.leader(nodes);
        const kills = cluster.random() < 0.5;
        if (!kills) for (const { name } of nodes) cluster.partition("reader", name);
        const resizing = resize(step);
        for (const round of range(0, 10)) {
          sending.push(...start(15));
          if (round === 3 && kills) leader.kill();
          if (round === 5) replays.push(replay());
          await cluster.pass(cluster.random() * 10);
        }
        await cluster.run(resizing);
        if (kills) await cluster.startNodes([leader]);
        if (cluster.random() < 0.5) cluster.heal();
      }
      cluster.heal();
      await cluster.run(Promise.all(sending));
      await untilCount(sent.length);
      await cluster.pass(3000);
      const all = byKey(sent);
      expect(byKey(got)).to.deep.equal(all);
      for (const replayed of await cluster.run(Promise.all(replays)))
        for (const [key, bodies] of Object.entries<string[]>(byKey(replayed)))
          expect(bodies).to.deep.equal(all[key].slice(0, bodies.length));
    });
  }
});
