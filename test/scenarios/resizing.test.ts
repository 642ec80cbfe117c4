/** Tests that a strict topic keeps each key's order through resizes, in virtual time. */
import { expect } from "chai";
import { asBuffer, BrokerDefinition, decodeRecord, OperatorDefinition, planTopic } from "@ordomq/protocol";
import { backUp } from "../support/backups.js";
import { failureOf } from "../support/basics.js";
import { startVirtualLoad } from "../support/load.js";
import { never, range } from "../support/orders.js";
import { ACK, openRouting } from "../support/pop-client.js";
import { recoverOn } from "../support/recovery.js";
import { numbersByKey, queueMapOf, setUpResizing } from "../support/resizing.js";

/** Grows, shrinks, spreads, and withdraws from the first host, with messages in between. */
async function throughEveryKindOfResize({ send, resize }) {
  const receipts = await send(3);
  for (const change of [[8], [2], [3, "stock"], [5], [0, "shop"], [1, "shop"]]) {
    await resize(...change);
    receipts.push(...(await send(2)));
  }
  return receipts;
}

/** Calls `act` once, as the first packet that `matches` arrives. */
function onFirst(cluster, matches, act) {
  let seen = false;
  cluster.watch((packet) => {
    if (seen || !matches(packet)) return;
    seen = true;
    act();
  });
  return () => seen;
}

/** Separates the broker groups, and has a reset reach "shop" alone before its caller gives up. */
async function resetOnlyShop({ cluster, operator, separate }, to) {
  separate();
  const isLost = ({ to: node, message }) => node.startsWith("stock") && message?.sharedForMs !== undefined;
  const stopLosing = cluster.tamper((packet) => (isLost(packet) ? [] : null));
  await failureOf(cluster.run(operator.admin.resetOffset({ topic: "orders", group: "billing", to, deadlineMs: 2000 })));
  stopLosing();
}

const isExchange = ({ to, message }) => to.startsWith("stock") && message?.copy !== undefined;

describe("order across resizes", () => {
  for (const [name, options] of Object.entries({
    "by key, the default": {},
    "by queue": { orderly: true },
    "in a broadcasting instance": { orderly: true, broadcast: true, instance: "a" },
  })) {
    it(`holds ${name}: live, for a stopped consumer group, and in a replay`, async () => {
      const test = await setUpResizing();
      const { cluster, consume, expectAllInOrder } = test;
      const live = await consume("live", options);
      await cluster.run((await consume("stopped", options)).consumer.close());
      await throughEveryKindOfResize(test);
      await expectAllInOrder(live.got);
      await expectAllInOrder((await consume("stopped", { ...options, from: "last" })).got);
      await expectAllInOrder((await consume("replay", options)).got);
    });
  }

  it("holds for POP receivers", async () => {
    const test = await setUpResizing({ keys: 12 });
    const { cluster, sent, sleep, expectAllInOrder } = test;
    await test.operate("resetOffset", { group: "pop", to: "first", createGroup: true });
    await throughEveryKindOfResize(test);
    const { directory, clock } = await openRouting(cluster, "receiver");
    const got = [];
    const receive = async (brokerName, delayMs) => {
      const host = directory.group(brokerName);
      const call = (method, fields) =>
        host.call(method, { header: host.header, group: "pop", topic: "orders", ...fields }, clock.now() + 60_000);
      for (let serial = 0; got.length < sent.length; serial++) {
        const receiptId = `receipt-${serial}`;
        const request = { receiptId, invisibleMs: 60_000, maxMessages: 4, waitMs: 200 };
        const { messages } = await call(BrokerDefinition.methods.borrow, request);
        await sleep(delayMs);
        got.push(...messages.map(({ delivery }) => decodeRecord(asBuffer(delivery.records), 0)));
        await call(BrokerDefinition.methods.settle, { updates: [{ receiptId, action: ACK, reason: "" }] });
      }
    };
    await cluster.run(Promise.all([receive("shop", 50), receive("stock", 1)]));
    await expectAllInOrder(got);
  });

  it("holds when a key has no message under the queue map between two others", async () => {
    const { send, resize, consume, expectAllInOrder } = await setUpResizing({ queues: 1 });
    await send(3);
    await resize(2, "stock");
    await resize(7);
    await send(1);
    await expectAllInOrder((await consume("replay")).got);
  });

  it("gives each key rising positions, the same in receipts and deliveries", async () => {
    const test = await setUpResizing({ keys: 8 });
    const receipts = await throughEveryKindOfResize(test);
    const { got } = await test.consume("replay");
    await test.expectAllInOrder(got);
    for (const key of range(0, 8).map((i) => `k${i}`)) {
      const [stored, seen] = [receipts, got].map((all) => all.filter((m) => m.orderKey === key).map((m) => m.position));
      expect(seen).to.deep.equal(stored);
      expect(stored).to.deep.equal([...new Set(stored)].toSorted());
    }
  });

  for (const options of [{ to: "first" }, { to: 0, rewindOnly: true }]) {
    it(`holds after a reset with ${JSON.stringify(options)} that reaches the old host late`, async () => {
      const { cluster, shop, send, resize, operate, consume, expectAllInOrder, sleep } = await setUpResizing();
      const { got } = await consume("billing");
      await send(2);
      await resize(4, "stock");
      await resize(0, "shop");
      await send(2);
      await expectAllInOrder(got);
      await cluster.run(sleep(500));
      got.length = 0;
      for (const { name } of shop) cluster.delay("operator", name, 400);
      await operate("resetOffset", { group: "billing", ...options });
      await expectAllInOrder(got);
    });
  }

  /** Keys have moved from "shop" to "stock". A reset then reaches only "shop", and its caller dies. */
  async function afterHalfAReset(to) {
    const setUp = await setUpResizing({ keys: 8 });
    const { cluster, shop, send, resize, consume, expectAllInOrder } = setUp;
    const { got, consumer } = await consume("billing");
    await send(2);
    await resize(4, "stock");
    await resize(0, "shop");
    await send(2);
    await expectAllInOrder(got);
    await cluster.pass(500);
    got.length = 0;
    await resetOnlyShop(setUp, to);
    (await cluster.leader(shop)).kill();
    return { ...setUp, got, consumer };
  }

  it("holds after a reset whose caller reached only the old host, and the brokers complete that reset", async () => {
    const { cluster, got, send, expectAllInOrder } = await afterHalfAReset("first");
    const later = await send();
    await cluster.pass(5000);
    expect(numbersByKey(got)).to.deep.equal(numbersByKey(later));
    got.length = 0;
    cluster.heal();
    await expectAllInOrder(got);
  });

  it("skips nothing that was sent after a reset to the end, when that reset comes late", async () => {
    const { cluster, got, consumer, send, consume } = await afterHalfAReset("last");
    await cluster.run(consumer.close());
    const later = await send();
    cluster.heal();
    await cluster.pass(10_000);
    const next = await consume("billing");
    await cluster.pass(5000);
    expect(numbersByKey([...got, ...next.got])).to.deep.equal(numbersByKey(later));
  });

  it("lets no late reset undo a later one of a single broker group", async () => {
    const { cluster, consumer, operate, consume, expectAllInOrder } = await afterHalfAReset("last");
    await cluster.run(consumer.close());
    for (const brokerName of ["shop", "stock"])
      await operate("resetOffset", { group: "billing", to: "first", brokerName });
    cluster.heal();
    await cluster.pass(20_000);
    await expectAllInOrder((await consume("billing")).got);
  });

  it("forgets a reset for a host that is taken off the topic, even if it comes back", async () => {
    const setUp = await setUpResizing({ keys: 8, brokerNames: ["shop", "stock"] });
    const { cluster, stock, operate, resize, send, consume } = setUp;
    const { got } = await consume("billing");
    await send();
    await resetOnlyShop(setUp, "first");
    for (const node of stock) node.kill();
    cluster.heal();
    await cluster.pass(130_000);
    await operate("updateTopic", { brokerNames: ["stock"], readQueues: 0, force: true });
    await cluster.startNodes(stock);
    await cluster.pass(70_000);
    await resize(4, "stock");
    await cluster.pass(40_000);
    got.length = 0;
    const later = await send();
    await cluster.pass(10_000);
    expect(numbersByKey(got)).to.deep.equal(numbersByKey(later));
  });

  it("settles on one of two resets that reach the hosts in opposite orders", async () => {
    const setUp = await setUpResizing({ keys: 8, brokerNames: ["shop", "stock"] });
    const { cluster, send, operator, consume, expectAllInOrder, separate } = setUp;
    const { got, consumer } = await consume("billing");
    await send(2);
    await expectAllInOrder(got);
    await cluster.run(consumer.close());
    const other = await cluster.connect("other");
    separate();
    const isLost = ({ to, message }) =>
      message?.sharedForMs !== undefined && to.startsWith(message.to.at.value === "first" ? "stock" : "shop");
    const stopLosing = cluster.tamper((packet) => (isLost(packet) ? [] : null));
    const reset = ({ admin }, to) => admin.resetOffset({ topic: "orders", group: "billing", to, deadlineMs: 60_000 });
    const both = Promise.all([reset(operator, "first"), reset(other, "last")]);
    await cluster.pass(1000);
    stopLosing();
    await cluster.run(both);
    cluster.heal();
    await cluster.pass(20_000);
    const next = await consume("billing");
    await cluster.pass(10_000);
    expect(next.got.length).to.be.oneOf([0, 16]);
  });

  it("refuses a reset while a host is down, and resets nothing", async () => {
    const { cluster, stock, send, operate, consume, expectAllInOrder } = await setUpResizing({
      brokerNames: ["shop", "stock"],
    });
    const { got } = await consume("billing");
    await send();
    await expectAllInOrder(got);
    await cluster.pass(500);
    for (const node of stock) node.kill();
    const error = await failureOf(operate("resetOffset", { group: "billing", to: "first", deadlineMs: 2000 }));
    expect(error.outcome).to.equal("refused");
    await cluster.pass(2000);
    await expectAllInOrder(got);
  });

  it("holds after a rewind that finds nothing to move in the new queues", async () => {
    const { cluster, send, resize, operate, consume, expectAllInOrder } = await setUpResizing({ keys: 8 });
    const { got } = await consume("billing");
    await send(5);
    await resize(2, "stock");
    await resize(0, "shop");
    await expectAllInOrder(got);
    await cluster.pass(2000);
    got.length = 0;
    await operate("resetOffset", { group: "billing", to: "first", rewindOnly: true });
    await send();
    await expectAllInOrder(got);
  });

  it("holds for what a consumer group emits, while its earlier emits wait in the old host's outbox", async () => {
    const { cluster, shop, send, resize, consume, expectAllInOrder } = await setUpResizing({ keys: 8 });
    const [third] = await cluster.startGroup("third", 1);
    await cluster.createTopic("ledger", { brokerNames: ["third"] });
    await cluster.run(
      cluster.client.pushConsumer({ group: "relay", topic: "orders" }, ({ orderKey, body }, { emit }) =>
        emit({ topic: "ledger", orderKey, body }),
      ),
    );
    const { got } = await consume("audit", { topic: "ledger" });
    await send();
    await expectAllInOrder(got);
    for (const { name } of shop) cluster.partition(name, third.name);
    await send();
    await resize(2, "stock");
    await resize(0, "shop");
    await send();
    await cluster.pass(3000);
    cluster.heal();
    await expectAllInOrder(got);
  });

  it("holds back only the queues that inherit a stuck one's keys, and says what they wait for", async () => {
    const { cluster, send, resize, operate, consume } = await setUpResizing({ queues: 2 });
    const { got } = await consume("billing", { orderly: true }, ({ queueId }) => (queueId === 0 ? never() : null));
    await send();
    await resize(4);
    await send();
    await cluster.pass(3000);
    const progress = await operate("consumerProgress", { group: "billing" });
    const stuck = { brokerName: "shop", queueId: 0 };
    expect(progress.map(({ waitsFor }) => waitsFor)).to.deep.equal([null, stuck, null, null]);
    expect(progress.map(({ lag }) => lag > 0)).to.deep.equal([true, true, false, false]);
    expect(got.filter(({ queueId }) => queueId > 1)).to.not.have.length(0);
  });

  it("holds nothing back from a concurrent consumer group", async () => {
    const { cluster, send, resize, consume } = await setUpResizing({ queues: 1 });
    const { got } = await consume("billing", { orderly: false }, ({ offset, queueId }) =>
      offset + queueId === 0 ? never() : null,
    );
    await send();
    await resize(4);
    await send();
    await cluster.until("all but the first are handled", () => got.length === 79);
  });

  it("does not need the old host again once a consumer group has finished there, even after a failover", async () => {
    const { cluster, shop, stock, send, resize, consume, expectAllInOrder } = await setUpResizing();
    const { got } = await consume("billing");
    await send();
    await resize(2, "stock");
    await resize(0, "shop");
    await send();
    await expectAllInOrder(got);
    await cluster.pass(500);
    for (const node of [...shop, await cluster.leader(stock)]) node.kill();
    await send();
    await expectAllInOrder(got);
  });

  it("shares the queues that take sends evenly, apart from the retired ones", async () => {
    const { cluster, send, resize, consume } = await setUpResizing({ queues: 8 });
    const members = [await consume("billing"), await consume("billing")];
    await send();
    await resize(2);
    await cluster.pass(3000);
    const owned = members.map(({ consumer }) => consumer.assignment.map(({ queueId }) => queueId));
    expect(owned.map((ids) => [ids.length, ids.filter((id) => id < 2).length])).to.deep.equal([
      [4, 1],
      [4, 1],
    ]);
  });
});

describe("a live resize", () => {
  it("fails no send and holds none for long, with a stuck consumer group and through failovers", async () => {
    const { cluster, shop, stock, resize, consume, sleep } = await setUpResizing({ queues: 2 });
    await consume("stuck", {}, never);
    const load = await startVirtualLoad(cluster, {
      deadlineMs: 2500,
      handle: ({ queueId }) => sleep(queueId ? 1 : 60),
    });
    for (const [i, change] of [[5], [3, "stock"], [2], [0, "shop"], [4, "shop"], [0, "stock"]].entries()) {
      await load.progresses();
      const leader = await cluster.leader(i % 2 ? stock : shop);
      cluster.schedule(2 + 2 * i, () => leader.kill());
      await resize(...change);
      await cluster.pass(20);
      await cluster.startNodes([leader]);
    }
    await load.finish();
  });

  it("keeps queues and hosts that hold messages, and drops them once those have expired", async () => {
    const { cluster, producer, send, resize } = await setUpResizing({
      queues: 8,
      settings: { fileReservedTime: (20 / 3600).toFixed(6), deleteWhen: "*", cleanResourceInterval: 500 },
    });
    await send();
    expect(queueMapOf(await resize(2))).to.deep.equal(["shop 2/8"]);
    await resize(2, "stock");
    expect(queueMapOf(await resize(0, "shop"))).to.deep.equal(["shop 0/8", "stock 2/2"]);
    expect(queueMapOf(await resize(3))).to.deep.equal(["shop 0/8", "stock 3/3"]);
    expect(queueMapOf(await cluster.createTopic("orders", { queues: 3 }))).to.deep.equal(["shop 0/8", "stock 3/3"]);
    await cluster.createTopic("filler", { brokerNames: ["shop"] });
    for (const _ of range(0, 2)) await cluster.run(producer.send({ topic: "filler", body: Buffer.alloc(70_000) }));
    await cluster.pass(25_000);
    expect(queueMapOf(await resize(3))).to.deep.equal(["stock 3/3"]);
    expect((await cluster.admin("topicList")).map(({ incompleteOn }) => incompleteOn)).to.deep.equal([[], []]);
  });

  it("drops empty queues at once, and hides messages only by force", async () => {
    const { send, resize, operate } = await setUpResizing({ queues: 8 });
    expect(queueMapOf(await resize(4))).to.deep.equal(["shop 4/4"]);
    await send();
    expect(queueMapOf(await operate("updateTopic", { readQueues: 1 }))).to.deep.equal(["shop 1/4"]);
    expect(queueMapOf(await operate("updateTopic", { readQueues: 1, force: true }))).to.deep.equal(["shop 1/1"]);
  });

  it("is completed by the brokers when its caller and the coordinating leader both die", async () => {
    const { cluster, shop, operator, send, consume, expectAllInOrder } = await setUpResizing({
      brokerNames: ["shop", "stock"],
    });
    await send(2);
    const leader = await cluster.leader(shop);
    const died = onFirst(cluster, isExchange, () => {
      operator.process.kill();
      cluster.reset(leader.name);
      leader.kill();
    });
    operator.admin.resizeTopic({ topic: "orders", queues: 3, brokerNames: ["stock"] }).catch(() => {});
    await cluster.until("they have died", died);
    await send(2);
    const [topic] = await cluster.admin("topicList");
    expect([queueMapOf(topic), topic.incompleteOn]).to.deep.equal([["shop 4/4", "stock 3/4"], []]);
    await expectAllInOrder((await consume("replay")).got);
  });

  it("stores no key in its new queue while its old host may still take it", async () => {
    const test = await setUpResizing({ brokerNames: ["shop", "stock"], queues: 2 });
    const { cluster, shop, operator, producer, send, separate, consume, expectAllInOrder } = test;
    const before = await send();
    const leader = await cluster.leader(shop);
    const resizing = operator.admin.resizeTopic({ topic: "orders", queues: 0, brokerNames: ["stock"] });
    const decided = () => leader.broker.topic("orders").revision > 0;
    for (const { name } of test.stock) cluster.delay(leader.name, name, 50);
    await cluster.until("the change is decided", decided);
    separate();
    cluster.reset(leader.name, (await cluster.leader(test.stock)).name);
    await cluster.pass(1000);
    const { orderKey } = before.find(({ brokerName }) => brokerName === "stock");
    const sends = [cluster.client.producer(), producer].map((each, i) => {
      test.sent.push({ orderKey, body: `${1000 + i}` });
      return () => each.send({ topic: "orders", orderKey, body: `${1000 + i}` });
    });
    let receipt = null;
    const sending = sends[0]().then((stored) => (receipt = stored));
    await cluster.pass(3000);
    expect(receipt?.brokerName).to.not.equal("shop");
    cluster.heal();
    await cluster.run(Promise.all([resizing, sending]));
    expect(await cluster.run(sends[1]())).to.include({ brokerName: "shop" });
    await expectAllInOrder((await consume("replay")).got);
  });

  it("changes nothing if the hosts cannot reach each other", async () => {
    const { cluster, operate, separate } = await setUpResizing({ brokerNames: ["shop", "stock"] });
    separate();
    const error = await failureOf(operate("resizeTopic", { queues: 8, deadlineMs: 20_000 }));
    expect(error).to.include({ code: "DEADLINE_EXCEEDED", outcome: "refused" });
    expect(error.message).to.contain("stock");
    cluster.heal();
    await cluster.pass(10_000);
    expect(queueMapOf((await cluster.admin("topicList"))[0])).to.deep.equal(["shop 4/4", "stock 4/4"]);
  });

  it("lets one of two racing changes win, whichever host is asked", async () => {
    const { cluster } = await setUpResizing({ brokerNames: ["shop", "stock"] });
    const { directory, clock, topics } = await openRouting(cluster, "rival");
    const { revision } = await cluster.run(topics.require("orders", Infinity));
    const change = (brokerName, queues) => {
      const host = directory.group(brokerName);
      const shards = ["shop", "stock"].map((name) => ({ brokerName: name, queues }));
      const topic = { ...planTopic("orders", "strict", shards), revision: revision + 1 };
      return host.call(
        OperatorDefinition.methods.updateTopic,
        { header: host.header, change: { topic } },
        clock.now() + 30_000,
      );
    };
    const results = await cluster.run(Promise.allSettled([change("stock", 5), change("shop", 6)]));
    expect(results.map(({ reason }) => reason?.code)).to.have.members([undefined, "TOPIC_CONFLICT"]);
    const [topic] = await cluster.admin("topicList");
    expect(queueMapOf(topic)).to.deep.equal(queueMapOf(results.find(({ value }) => value).value.topic));
    expect(topic.incompleteOn).to.deep.equal([]);
  });

  it("still finds a dedup key whose order key has moved to another broker group", async () => {
    const { cluster, shop, producer, resize } = await setUpResizing();
    const send = (from, dedupKey) => cluster.run(from.send({ topic: "orders", orderKey: "k", dedupKey, body: "" }));
    const original = await send(producer, "first");
    await resize(2, "stock");
    await resize(0, "shop");
    expect(await send(producer, "first")).to.deep.equal({ ...original, duplicate: true });
    expect(await send(producer, "second")).to.include({ brokerName: "stock", offset: 0 });
    for (const node of shop) node.kill();
    const error = await failureOf(send(cluster.client.producer({ deadlineMs: 5000 }), "first"));
    expect(error.code).to.equal("DEADLINE_EXCEEDED");
    expect(error.message).to.contain("before a resize cannot be asked");
  });

  it("holds up only the sends that need an earlier host which is down", async () => {
    const { cluster, shop, producer, send, resize } = await setUpResizing({ keys: 8 });
    await send();
    await resize(1, "stock");
    await resize(0, "shop");
    for (const node of shop) node.kill();
    await cluster.pass(100);
    const waiting = [{ expectedPosition: null }, { dedupKey: "once" }].map((fields, i) =>
      producer.send({ topic: "orders", orderKey: `new-${i}`, body: "", ...fields }),
    );
    for (const _ of range(0, 3)) await send();
    await cluster.startNodes(shop);
    expect((await cluster.run(Promise.all(waiting))).map(({ offset }) => offset >= 24)).to.deep.equal([true, true]);
  });

  it("never brings back a topic that is deleted meanwhile", async () => {
    const { cluster, operator, operate } = await setUpResizing({ brokerNames: ["shop", "stock"] });
    for (const delayMs of range(0, 12)) {
      const resizing = operator.admin.resizeTopic({ topic: "orders", queues: 6 }).catch(() => {});
      await cluster.pass(delayMs);
      await operate("deleteTopic");
      await cluster.run(resizing);
      expect(await cluster.admin("topicList"), `after ${delayMs} ms`).to.deep.equal([]);
      await cluster.createTopic("orders");
    }
  });

  it("reaches a broker group that is restored to before the topic, with the topic's history", async () => {
    const { cluster, shop, operate, resize, send, sent, consume } = await setUpResizing({ keys: 16 });
    await operate("deleteTopic");
    await cluster.pass(200);
    const behind = shop.find((node) => !node.status.serving);
    behind.kill();
    await cluster.createTopic("orders", { brokerNames: ["stock"] });
    await send(2);
    await resize(7);
    await send();
    await resize(1, "shop");
    for (const node of shop) node.kill();
    await recoverOn(cluster, behind, behind.config.nodeId, behind.config.peerAddress);
    await cluster.startNodes([behind]);
    await cluster.until("it has the topic again", () => behind.broker.topic("orders") !== undefined);
    await resize(3);
    await send();
    const { got } = await consume("replay");
    await cluster.until("all are replayed", () => got.length === sent.length);
    expect(numbersByKey(got)).to.deep.equal(numbersByKey(sent));
  });

  it("reaches a broker group that is restored to before it, which takes no sends until then", async () => {
    const { cluster, stock, send, resize, separate } = await setUpResizing({ brokerNames: ["shop", "stock"], keys: 8 });
    const before = await send();
    await cluster.pass(200);
    const behind = stock.find((node) => !node.status.serving);
    behind.kill();
    await resize(6);
    const lost = await send();
    for (const node of stock) node.kill();
    await cluster.pass(1000);
    await recoverOn(cluster, behind, behind.config.nodeId, behind.config.peerAddress);
    separate();
    await cluster.startNodes([behind]);
    cluster.schedule(8000, () => cluster.heal());
    const healedAtMs = cluster.nowMs + 8000;
    const after = await send();
    expect(cluster.nowMs).to.be.above(healedAtMs);
    for (const [i, { position }] of after.entries())
      expect([before[i].position, lost[i].position].every((earlier) => earlier < position)).to.equal(true);
  });

  it("reaches a broker group that is restored to before the topic was spread, which takes no sends until then", async () => {
    const { cluster, shop, send, resize, separate, consume, sent } = await setUpResizing({ keys: 8 });
    await send();
    await cluster.pass(200);
    const behind = shop.find((node) => !node.status.serving);
    behind.kill();
    const stale = await cluster.connect("stale");
    const producer = stale.producer();
    await cluster.run(producer.send({ topic: "orders", orderKey: "other", body: "0" }));
    cluster.partition("stale", "ns0");
    await resize(4, "stock");
    await resize(0, "shop");
    const moved = await send();
    for (const node of shop) node.kill();
    await recoverOn(cluster, behind, behind.config.nodeId, behind.config.peerAddress);
    separate();
    await cluster.startNodes([behind]);
    cluster.schedule(8000, () => cluster.heal());
    sent.push({ topic: "orders", orderKey: "k0", body: "99" });
    const receipt = await cluster.run(producer.send(sent.at(-1)));
    expect(receipt.position > moved[0].position).to.equal(true);
    const { got } = await consume("replay");
    await cluster.until("all are replayed", () => got.length === sent.length);
    expect(numbersByKey(got)).to.deep.equal(numbersByKey(sent));
  });

  it("reaches such a broker group even if the name server has just started", async () => {
    const { cluster, shop, stock, send, resize } = await setUpResizing({ keys: 8 });
    await send();
    const restore = await backUp(cluster);
    await resize(4, "stock");
    await resize(0, "shop");
    const [moved] = await send();
    for (const node of shop) node.kill();
    for (const { name } of stock) cluster.partition(name, "ns0");
    cluster.nameServers.get("ns0").kill();
    cluster.startNameServer("ns0");
    const producer = (await cluster.connect("fresh")).producer();
    const receipt = producer.send({ topic: "orders", orderKey: "k0", body: "99" });
    cluster.schedule(1500, () => cluster.heal());
    await restore();
    expect((await cluster.run(receipt)).position > moved.position).to.equal(true);
  });

  it("does not keep a recovered broker group waiting for another that has no leader", async () => {
    const { cluster, stock, send } = await setUpResizing({ keys: 8 });
    const restore = await backUp(cluster);
    for (const node of stock.slice(1)) node.kill();
    await restore();
    expect(await send()).to.have.length(8);
  });

  it("lets a recovered broker group give up a lost host by force, even if a third one knows a later change", async () => {
    const { cluster, shop, stock, send, resize, operate } = await setUpResizing({
      keys: 8,
      brokerNames: ["shop", "stock"],
    });
    await cluster.pass(500);
    const behind = shop.find((node) => !node.status.serving);
    behind.kill();
    await resize(6);
    await cluster.startGroup("bank", 1);
    await cluster.pass(70_000);
    for (const node of [...shop, ...stock]) node.kill();
    await cluster.pass(130_000);
    await recoverOn(cluster, behind, behind.config.nodeId, behind.config.peerAddress);
    await cluster.startNodes([behind]);
    await cluster.pass(70_000);
    await operate("updateTopic", { brokerNames: ["stock"], writeQueues: 0, readQueues: 0, force: true });
    await cluster.pass(60_000);
    expect((await send()).map(({ brokerName }) => brokerName)).to.deep.equal(Array(8).fill("shop"));
  });

  it("is refused, with the reason, until every member can apply it", async () => {
    const { operate, resize } = await setUpResizing({ settings: { maxLogFormat: 5 } });
    const error = await failureOf(resize(8));
    expect(error).to.include({ code: "UNSUPPORTED_VERSION", outcome: "refused" });
    expect(error.message).to.contain("log format 6");
    expect(await operate("updateTopic", { perm: 4 })).to.include({ perm: 4 });
  });
});
