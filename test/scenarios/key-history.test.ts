/** Tests `readKey` and `lastMessage`, in virtual time. */
import { queueOfKey } from "@ordomq/protocol";
import { expect } from "chai";
import * as fc from "fast-check";
import { lastOfKey, readKey } from "../../packages/broker/src/storage/key-history.js";
import { IndexCorrupted } from "../../packages/broker/src/storage/indexes/index-store.js";
import { OrderKeyIndex } from "../../packages/broker/src/storage/indexes/order-key-index.js";
import { failureOf, propertyRuns } from "../support/basics.js";
import { bodies, range, setUp } from "../support/orders.js";
import { recoverOn } from "../support/recovery.js";
import { setUpResizing } from "../support/resizing.js";

const topic = "orders";
const EXPIRING = { fileReservedTime: 0.01, deleteWhen: "*", cleanResourceInterval: 500 };
const idsOf = (list) => list.map(({ messageId, position }) => `${messageId} ${position}`);

async function collect(messages) {
  const all = [];
  for await (const message of messages) all.push(message);
  return all;
}

/** Adds a client of its own that reads keys. `calls` lists the broker groups that it has asked for one. */
async function withReader(queues = 4, settings = {}, seed = 1) {
  const context = await setUp(queues, settings, seed);
  const { cluster, producer } = context;
  const client = await cluster.connect("reader");
  const { network } = client.process.environment;
  const [call, calls] = [network.call.bind(network), []];
  network.call = (address, method, request, ...rest) => {
    if (method.name === "ReadKey") calls.push(request.header.brokerName);
    return call(address, method, request, ...rest);
  };
  const read = (orderKey, options = {}) => cluster.run(collect(client.readKey({ topic, orderKey, ...options })));
  const last = (orderKey, options = {}) => cluster.run(client.lastMessage({ topic, orderKey, ...options }));
  const sendTo = (orderKey, count = 1, body = "x") =>
    cluster.run(Promise.all(range(0, count).map(() => producer.send({ topic, orderKey, body }))));
  const resize = (brokerName, count) =>
    context.admin("resizeTopic", { topic, brokerNames: [brokerName], queues: count });
  /** Checks every way of reading the key against its receipts. */
  const expectHistory = async (orderKey, receipts) => {
    expect(idsOf(await read(orderKey, { pageSize: 2 }))).to.deep.equal(idsOf(receipts));
    expect((await last(orderKey))?.messageId).to.equal(receipts.at(-1)?.messageId);
    for (const [i, { position }] of receipts.entries())
      expect(idsOf(await read(orderKey, { after: position }))).to.deep.equal(idsOf(receipts.slice(i + 1)));
  };
  return { ...context, client, calls, read, last, sendTo, resize, expectHistory };
}

/** A key that goes to this broker group when "shop" and "stock" have four queues each. */
function keyOn(brokerName) {
  const shards = ["shop", "stock"].map((name) => ({ brokerName: name, queues: 4 }));
  return range(0, 100)
    .map((i) => `k${i}`)
    .find((key) => queueOfKey({ shards }, key).brokerName === brokerName);
}

/** Two keys that have the same hash in this node's index. */
function collidingKeys(node) {
  const index = new OrderKeyIndex(null, node.store.identity.storeId);
  const { id } = node.broker.reader.state.topics.get(topic);
  const keys = new Map();
  for (let i = 0; ; i++) {
    const key = (Math.imul(i, 0x9e3779b1) >>> 0).toString(36);
    const hash = index.hashOf(id, Buffer.from(key));
    if (keys.has(hash)) return [keys.get(hash), key];
    keys.set(hash, key);
  }
}

describe("a key's history", () => {
  it("has the key's messages and no others, and costs one call on an unchanged topic", async () => {
    const { send, read, last, calls, expectHistory } = await withReader();
    const receipts = await send(60, (i) => ({ orderKey: `键${i % 10}`, keys: ["键3"] }));
    expect(bodies(await read("键3"))).to.deep.equal(["3", "13", "23", "33", "43", "53"]);
    expect(await last("键3")).to.include({ ...receipts[53], orderKey: "键3" });
    expect([await last("键"), await read("键", { after: null })]).to.deep.equal([null, []]);
    expect(calls).to.have.length(4);
    await expectHistory(
      "键4",
      receipts.filter((_, i) => i % 10 === 4),
    );
  });

  it("tells keys with the same hash apart", async () => {
    const { cluster, send, sendTo, expectHistory, admin } = await withReader(1);
    const [a, b] = collidingKeys(await cluster.leader());
    const ofA = await sendTo(a, 2);
    await expectHistory(b, []);
    const together = await send(3, (i) => ({ orderKey: [b, a, b][i] }));
    const ofB = await sendTo(b, 2);
    await expectHistory(a, [...ofA, together[1]]);
    await expectHistory(b, [together[0], together[2], ...ofB]);
    expect(await admin("findMessages", { topic, key: a })).to.have.length(3);
  });

  it("ends where it was when the read began, and goes on through a failover", async () => {
    const { cluster, client, sendTo, failOver } = await withReader();
    const receipts = await sendTo("k", 6);
    const messages = client.readKey({ topic, orderKey: "k", pageSize: 2 });
    const first = (await cluster.run(messages.next())).value;
    await sendTo("k", 6);
    await failOver();
    expect(idsOf([first, ...(await cluster.run(collect(messages)))])).to.deep.equal(idsOf(receipts));
  });

  it("is not served by a deposed leader", async () => {
    const { cluster, sendTo, last } = await withReader();
    await sendTo("k");
    await last("k");
    const leader = await cluster.leader();
    cluster.isolate(leader);
    await cluster.leader(cluster.others(leader));
    const [receipt] = await sendTo("k");
    expect(await last("k")).to.include(receipt);
  });

  it("names what is wrong with a request", async () => {
    const { cluster, read, last, client } = await withReader();
    await cluster.createTopic("notes", { order: "normal" });
    const cases = [
      [{ topic: "missing" }, "TOPIC_NOT_FOUND"],
      [{ topic: "notes" }, "TOPIC_NOT_STRICT"],
      [{ topic: "%DLQ%billing" }, "TOPIC_NOT_STRICT"],
      [{ topic: "a b" }, "INVALID_ARGUMENT"],
      [{ orderKey: "" }, "INVALID_ARGUMENT"],
      [{ key: "k" }, "INVALID_ARGUMENT"],
    ];
    for (const [options, code] of cases)
      for (const call of [read, last]) expect(await failureOf(call("k", options))).to.include({ code });
    for (const after of ["", "7", 7]) expect((await failureOf(read("k", { after }))).message).to.contain("after");
    await cluster.run(client.close());
    expect(await failureOf(read("k"))).to.include({ code: "CLOSED" });
  });

  it("goes with its topic, also during a read, and a new topic of that name starts afresh", async () => {
    const { cluster, client, sendTo, read, last, admin } = await withReader();
    const [old] = await sendTo("k", 3);
    const messages = client.readKey({ topic, orderKey: "k", pageSize: 1 });
    await cluster.run(messages.next());
    await admin("deleteTopic", { topic });
    expect(await failureOf(last("k"))).to.include({ code: "TOPIC_NOT_FOUND" });
    await cluster.createTopic(topic, { queues: 2 });
    expect(await failureOf(cluster.run(messages.next()))).to.include({ code: "TOPIC_NOT_FOUND" });
    expect(await last("k")).to.equal(null);
    const receipts = await sendTo("k", 2);
    expect(idsOf(await read("k", { after: old.position }))).to.deep.equal(idsOf(receipts));
  });

  it("goes on after a position that a restore has lost", async () => {
    const { cluster, sendTo, read, expectHistory } = await withReader(1);
    const kept = await sendTo("k", 2);
    await cluster.pass(500);
    const survivor = cluster.others(await cluster.leader())[0];
    survivor.kill();
    const lost = await sendTo("k", 5);
    for (const node of cluster.nodes) node.kill();
    const { nodeId } = survivor.config;
    await recoverOn(cluster, survivor, nodeId, `${survivor.name}:40911`);
    survivor.settings.dLegerPeers = `${nodeId}-${survivor.name}:40911`;
    await cluster.startNodes([survivor]);
    const producer = cluster.client.producer();
    const later = await cluster.run(
      Promise.all(range(0, 2).map(() => producer.send({ topic, orderKey: "k", body: "x" }))),
    );
    expect(later[0].offset).to.equal(lost[0].offset);
    await expectHistory("k", [...kept, ...later]);
    expect(idsOf(await read("k", { after: lost[3].position }))).to.deep.equal(idsOf(later));
  });

  it("has what retention has kept, and fails rather than skip what follows a position", async () => {
    const { cluster, client, sendTo, read, last } = await withReader(1, EXPIRING);
    await sendTo("idle");
    const old = [];
    for (let i = 0; i < 20; i++) old.push(...(await sendTo("k", 1, "x".repeat(10_000))));
    const messages = client.readKey({ topic, orderKey: "k", pageSize: 1 });
    await cluster.run(messages.next());
    await cluster.pass(40_000);
    const all = [...old, ...(await sendTo("k", 2))];
    const kept = await read("k");
    expect(kept.length).to.be.within(2, 10);
    expect(idsOf(kept)).to.deep.equal(idsOf(all.slice(-kept.length)));
    expect(await read("k", { after: all.at(-kept.length - 1).position })).to.deep.equal(kept);
    for (const gap of [
      () => read("k", { after: all.at(-kept.length - 2).position }),
      () => cluster.run(messages.next()),
    ])
      expect(await failureOf(gap())).to.include({ code: "MESSAGES_EXPIRED" });
    expect([await last("idle"), await read("idle")]).to.deep.equal([null, []]);
  });

  it("is whole once the index has spilled, and after a power cut", async () => {
    const { cluster, send, read, last } = await withReader(2, { mappedFileSizeCommitLog: 2 ** 24 });
    const keyOf = (i) => (i % 50 === 0 ? "hot" : `k${i % 20_000}`);
    for (const from of range(0, 11).map((round) => 5000 * round)) {
      await send(5000, (i) => ({ orderKey: keyOf(from + i), body: `${from + i}` }));
      await cluster.pass(250);
    }
    for (const node of cluster.nodes) node.powerCut();
    await cluster.startNodes(cluster.nodes);
    await cluster.leader();
    await cluster.pass(250);
    const { index } = await cluster.leader();
    expect([...index.pairs.keys()].filter((key) => key.startsWith("750001")).length).to.be.at.least(256);
    expect(bodies(await read("k7"))).to.deep.equal(["7", "20007", "40007"]);
    expect(bodies(await read("hot"))).to.deep.equal(range(0, 1100).map((i) => `${50 * i}`));
    expect(bodies([await last("k19999")])).to.deep.equal(["39999"]);
  });

  it("gives no answer from a look-up that has waited until its index was being rebuilt", async () => {
    const { cluster, sendTo, last } = await withReader();
    const [receipt] = await sendTo("k");
    await cluster.pass(500);
    const { reader } = (await cluster.leader()).broker.leaderServices;
    const { state, lookupLimiter } = reader;
    lookupLimiter.run = async (lookUp) => {
      delete lookupLimiter.run;
      await reader.withIndex(() => Promise.reject(new IndexCorrupted("damaged"))).catch(() => {});
      for (let i = 0; i < 5000 && reader.state === state; i++) await Promise.resolve();
      // A state that has replayed the topic's creation but not the send would answer this.
      return { ...(await lookUp()), topic: state.topics.get(topic).topic, versions: state.topics.get(topic).versions };
    };
    expect(await last("k")).to.include(receipt);
    expect(reader.state).not.to.equal(state);
  });

  it("answers more conditions at once than look-ups may wait, and with no flush", async () => {
    const { cluster, sendTo } = await withReader();
    const [{ offset }] = await sendTo("k");
    const { broker, index } = await cluster.leader();
    const before = new Map(index.pairs);
    const found = await Promise.all(range(0, 10_100).map((i) => lastOfKey(broker.reader, topic, i % 100 ? "j" : "k")));
    expect(found.map((each) => each?.offset)).to.deep.equal(
      range(0, 10_100).map((i) => (i % 100 ? undefined : offset)),
    );
    expect(index.pairs).to.deep.equal(before);
  });
});

describe("a key's history across resizes", () => {
  async function withTwoBrokerGroups(stockSettings = {}, shopSettings = {}, seed = 1) {
    const context = await withReader(4, shopSettings, seed);
    return { ...context, stock: await context.cluster.startGroup("stock", 1, stockSettings) };
  }

  it("follows the key to another broker group and back, for a client that has heard of no resize", async () => {
    const { sendTo, resize, expectHistory, last, calls } = await withTwoBrokerGroups();
    const [key, receipts] = [keyOn("stock"), []];
    for (const [brokerName, queues] of [
      ["shop", 2],
      ["shop", 4],
      ["stock", 4],
      ["stock", 0],
    ]) {
      receipts.push(...(await sendTo(key, 3)));
      expect(await last(key)).to.include(receipts.at(-1));
      await resize(brokerName, queues);
    }
    await expectHistory(key, receipts);
    receipts.push(...(await sendTo(key, 3)));
    await expectHistory(key, receipts);
    expect(new Set(receipts.map(({ brokerName }) => brokerName)).size).to.equal(2);
    calls.length = 0;
    await last(key);
    expect(calls).to.deep.equal(["shop"]);
  });

  it("needs only the broker groups that have had the key", async () => {
    const { sendTo, resize, expectHistory, stock, last } = await withTwoBrokerGroups();
    const key = keyOn("shop");
    const receipts = await sendTo(key, 2);
    await resize("stock", 4);
    receipts.push(...(await sendTo(key, 2)));
    stock[0].kill();
    await expectHistory(key, receipts);
    expect(await failureOf(last(keyOn("stock"), { deadlineMs: 9000 }))).to.include({ code: "DEADLINE_EXCEEDED" });
  });

  it("passes over a broker group that has left the topic without ever getting a message", async () => {
    const { sendTo, resize, expectHistory, admin, cluster } = await withTwoBrokerGroups();
    const key = keyOn("stock");
    const receipts = await sendTo(key, 2);
    await resize("stock", 4);
    await resize("stock", 0);
    await cluster.pass(1000);
    expect((await admin("topicRoute", { topic })).shards).to.have.length(1);
    await expectHistory(key, [...receipts, ...(await sendTo(key))]);
  });

  it("leaves no gap when the key moves during a read", async () => {
    const { cluster, client, sendTo, resize } = await withTwoBrokerGroups();
    const key = keyOn("stock");
    const receipts = await sendTo(key, 3);
    const messages = client.readKey({ topic, orderKey: key, pageSize: 1 });
    const first = (await cluster.run(messages.next())).value;
    await sendTo(key);
    await resize("stock", 4);
    await sendTo(key);
    expect(idsOf([first, ...(await cluster.run(collect(messages)))])).to.deep.equal(idsOf(receipts));
  });

  it("is found while the key's new broker group has yet to hear of the resize", async () => {
    const { cluster, sendTo, expectHistory, stock, admin } = await withTwoBrokerGroups();
    const key = keyOn("stock");
    const receipts = await sendTo(key, 2);
    const leader = await cluster.leader();
    const { network } = leader.process.environment;
    const call = network.call.bind(network);
    network.call = (address, method, request, ...rest) =>
      method.name === "ExchangeTopic" && request.copy ? new Promise(() => {}) : call(address, method, request, ...rest);
    await failureOf(admin("resizeTopic", { topic, brokerNames: ["stock"], queues: 4, deadlineMs: 2000 }));
    const hostsOf = (node) => node.broker.reader.state.topics.get(topic)?.topic.shards.length ?? 1;
    expect([leader, stock[0]].map(hostsOf)).to.deep.equal([2, 1]);
    await expectHistory(key, receipts);
  });

  it("is not cut short by a broker group that is restored to before a resize", async () => {
    const { cluster, stock, send, resize, separate } = await setUpResizing({ brokerNames: ["shop", "stock"], keys: 8 });
    const before = await send();
    await cluster.pass(200);
    const behind = stock.find((node) => !node.status.serving);
    behind.kill();
    await resize(0, "stock");
    const { orderKey } = before.find(({ brokerName }) => brokerName === "stock");
    const receipts = [...before, ...(await send())].filter((receipt) => receipt.orderKey === orderKey);
    for (const node of stock) node.kill();
    await cluster.pass(1000);
    await recoverOn(cluster, behind, behind.config.nodeId, behind.config.peerAddress);
    separate();
    await cluster.startNodes([behind]);
    cluster.schedule(8000, () => cluster.heal());
    expect(idsOf(await cluster.run(collect(cluster.client.readKey({ topic, orderKey }))))).to.deep.equal(
      idsOf(receipts),
    );
  });

  /** Makes a broker group delete all that it has stored so far. */
  async function expireOn({ cluster, producer }, brokerName) {
    await cluster.createTopic("filler", { queues: 1, brokerNames: [brokerName] });
    for (let i = 0; i < 30; i++)
      await cluster.run(producer.send({ topic: "filler", orderKey: "x", body: "x".repeat(10_000) }));
    await cluster.pass(45_000);
  }

  for (const movesBack of [false, true])
    it(`drops what precedes an expired message, on ${movesBack ? "an earlier" : "the present"} host`, async () => {
      const context = await withTwoBrokerGroups(EXPIRING);
      const { cluster, producer, sendTo, resize, read, last, admin } = context;
      const orderKey = keyOn("stock");
      const [first] = await sendTo(orderKey);
      await resize("stock", 4);
      await sendTo(orderKey);
      if (movesBack) await resize("shop", 4000);
      await expireOn(context, "stock");
      expect(await admin("findMessages", { topic, key: orderKey })).to.have.length(1);
      expect([await last(orderKey), await read(orderKey)]).to.deep.equal([null, []]);
      const expecting = (expectedPosition) =>
        cluster.run(producer.send({ topic, orderKey, body: "x", expectedPosition }));
      expect(await failureOf(expecting(first.position))).to.include({ code: "POSITION_CONFLICT" });
      const receipt = await expecting(null);
      expect(receipt.brokerName).to.equal(movesBack ? "shop" : "stock");
      expect(idsOf(await read(orderKey))).to.deep.equal(idsOf([receipt]));
      expect(await failureOf(read(orderKey, { after: first.position }))).to.include({ code: "MESSAGES_EXPIRED" });
    });

  it("keeps a withdrawn broker group that has lost the key's last message, while an older one is stored", async () => {
    const context = await withTwoBrokerGroups(EXPIRING);
    const { sendTo, resize, last } = context;
    const orderKey = keyOn("stock");
    await sendTo(orderKey);
    await resize("stock", 4);
    await sendTo(orderKey);
    await expireOn(context, "stock");
    await resize("stock", 0);
    expect(await last(orderKey)).to.equal(null);
  });

  for (const pruned of [false, true])
    it(`fails if a later version ${pruned ? "is forgotten" : "loses messages"} during the read`, async () => {
      const context = await withReader(1, EXPIRING);
      const { cluster, client, sendTo, resize } = context;
      await sendTo("k");
      await resize("shop", 2);
      await sendTo("k");
      if (pruned) await resize("shop", 3);
      const messages = client.readKey({ topic, orderKey: "k" });
      await cluster.run(messages.next());
      await expireOn(context, "shop");
      if (pruned) await resize("shop", 4);
      await sendTo("k");
      expect(await failureOf(cluster.run(messages.next()))).to.include({ code: "MESSAGES_EXPIRED" });
    });

  it("is found while a former broker group of the key is about to get the topic again", async () => {
    const { cluster, shop, producer, operator, resize } = await setUpResizing({ brokerNames: ["shop", "stock"] });
    let [holds, held] = [false, 0];
    for (const { network } of shop.map((node) => node.process.environment)) {
      const call = network.call.bind(network);
      network.call = (address, method, ...rest) =>
        holds && method.name === "ExchangeTopic" ? new Promise(() => held++) : call(address, method, ...rest);
    }
    const orderKey = keyOn("stock");
    await cluster.run(producer.send({ topic, orderKey: keyOn("shop"), body: "other" }));
    await resize(0, "stock");
    await cluster.run(producer.send({ topic, orderKey, body: "m1" }));
    const reader = await cluster.connect("reader");
    const read = async () => bodies(await cluster.run(collect(reader.readKey({ topic, orderKey }))));
    expect(await read()).to.deep.equal(["m1"]);
    holds = true;
    operator.admin.resizeTopic({ topic, queues: 4, brokerNames: ["stock"] }).catch(() => {});
    await cluster.until("shop has adopted the resize", () => held > 0);
    expect(await read()).to.deep.equal(["m1"]);
  });

  it("begins a page of a new queue at that queue's first message", async () => {
    const { cluster, sendTo, resize } = await withReader(1);
    const orderKey = range(0, 9)
      .map(String)
      .find((key) => queueOfKey({ shards: [{ queues: 2 }] }, key).queueId === 1);
    await sendTo(orderKey, 3);
    await resize("shop", 2);
    await sendTo(orderKey);
    const { reader } = (await cluster.leader()).broker;
    const [readBatch, queueIds] = [reader.readBatch.bind(reader), []];
    reader.readBatch = (queue, batch) => (queueIds.push(queue.queueId), readBatch(queue, batch));
    const page = { version: reader.state.topics.get(topic).versions.at(-1).generation, maxMessages: 9 };
    expect((await cluster.run(readKey(reader, { topic, orderKey, page }))).messages).to.have.length(1);
    expect(queueIds).to.deep.equal([1]);
  });

  it("is in log order for the time when the topic was not strict", async () => {
    const { cluster, producer, admin, expectHistory, sendTo } = await withReader();
    await admin("deleteTopic", { topic });
    await cluster.startGroup("stock", 1);
    await cluster.createTopic(topic, { order: "normal", queues: 2 });
    const receipts = [];
    for (const [i, [brokerName, queueId]] of [
      ["stock", 1],
      ["shop", 1],
      ["shop", 0],
      ["stock", 0],
      ["shop", 1],
    ].entries()) {
      // The fillers make the positions distinct and falling.
      const fillers = range(0, i === 4 ? 0 : 12 - 3 * i).map(() =>
        producer.send({ topic, brokerName, queueId, body: "" }),
      );
      await cluster.run(Promise.all(fillers));
      receipts.push(await cluster.run(producer.send({ topic, brokerName, queueId, orderKey: "k", body: "x" })));
      await cluster.pass(10);
    }
    await admin("updateTopic", { topic, order: "strict", allowReorder: true });
    await expectHistory("k", receipts);
    await cluster.pass(31_000);
    await expectHistory("k", [...receipts, ...(await sendTo("k", 2))]);
  });

  it("matches the receipts through resizes, failovers, power cuts, rebuilds and retention", async () => {
    const keys = [keyOn("shop"), keyOn("stock"), "a", "b"];
    const step = fc.record({
      sends: fc.array(fc.constantFrom(...keys), { maxLength: 8 }),
      action: fc.constantFrom("shop", "stock", "stock", "failOver", "powerCut", "rebuild", "expire"),
      pick: fc.nat(999),
    });
    const property = async (seed, steps) => {
      const { cluster, send, resize, read, last, admin } = await withTwoBrokerGroups(EXPIRING, EXPIRING, seed);
      const [sent, queues] = [new Map(keys.map((key) => [key, []])), { shop: 4, stock: 0 }];
      for (const { sends, action, pick } of steps) {
        const receipts = await send(sends.length, (i) => ({ orderKey: sends[i], body: Buffer.alloc(9000) }));
        for (const [i, key] of sends.entries()) sent.get(key).push(receipts[i]);
        const hit =
          action === "failOver"
            ? [await cluster.leader()]
            : ["powerCut", "rebuild"].includes(action)
              ? cluster.nodes
              : [];
        for (const node of hit) node.powerCut();
        if (action === "rebuild") for (const node of hit) await node.index.wipe();
        await cluster.startNodes(hit);
        if (action === "expire") await cluster.pass(20_000);
        if (action in queues) {
          const others = queues.shop + queues.stock - queues[action];
          await resize(action, (queues[action] = (pick % 4) + Number(others === 0 || queues[action] === 0)));
        }
        const key = keys[pick % keys.length];
        const keptNow = async () => {
          const status = await admin("topicStatus", { topic });
          return sent
            .get(key)
            .filter(({ brokerName, queueId, offset }) =>
              status.some(
                (each) => each.brokerName === brokerName && each.queueId === queueId && each.minOffset <= offset,
              ),
            );
        };
        const [before, found, newest, after] = [
          await keptNow(),
          await read(key, { pageSize: 3 }),
          await last(key),
          await keptNow(),
        ];
        if (before.length !== after.length) continue;
        // A stored message counts as expired only after a loss on another broker group.
        const dropped = after.slice(0, after.length - found.length);
        const losers = (await admin("topicStatus", { topic })).filter(({ minOffset }) => minOffset > 0);
        for (const message of dropped)
          expect(losers.some(({ brokerName }) => brokerName !== message.brokerName)).to.equal(true);
        expect(idsOf(found)).to.deep.equal(idsOf(after.slice(dropped.length)));
        expect(newest?.messageId).to.equal(found.at(-1)?.messageId);
        const from = pick % Math.max(1, sent.get(key).length);
        if (sent.get(key).length === 0) continue;
        const { position } = sent.get(key)[from];
        const rest = await read(key, { after: position }).catch((error) => error);
        if (rest.code === "MESSAGES_EXPIRED")
          expect(
            (await admin("topicStatus", { topic })).some(({ minOffset }) => minOffset > 0) || !after.length,
          ).to.equal(true);
        else expect(idsOf(rest)).to.deep.equal(idsOf(sent.get(key).slice(from + 1)));
      }
    };
    await fc.assert(
      fc.asyncProperty(fc.nat(), fc.array(step, { maxLength: 14, size: "max" }), property),
      propertyRuns(5),
    );
  });
});
