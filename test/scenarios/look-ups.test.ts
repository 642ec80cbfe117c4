/** Tests finding messages by offset, key, id and time, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { bodies, offsets, range, setUp } from "../support/orders.js";

const topic = "orders";

async function pagesOf(admin, call, options) {
  const pages = [await admin(call, options)];
  while (pages.at(-1).next !== undefined) pages.push(await admin(call, { ...options, cursor: pages.at(-1).next }));
  return pages;
}

describe("look-ups", () => {
  it("find every acknowledged message by offset, key and id after the index has lost its tail in a power cut", async () => {
    const { cluster, send, admin } = await setUp(2);
    const receipts = [];
    for (let round = 0; round < 6; round++) {
      receipts.push(...(await send(10, (i) => ({ keys: [`key-${10 * round + i}`] }))));
      await cluster.pass(round < 5 ? 250 : 0);
    }
    const sizes = () => cluster.nodes.reduce((sum, { index }) => sum + index.pairs.size, 0);
    const before = sizes();
    for (const node of cluster.nodes) node.powerCut();
    expect(sizes()).to.be.below(before);
    await cluster.startNodes(cluster.nodes);
    for (const [i, receipt] of receipts.entries()) {
      const { messageId, queueId, offset } = receipt;
      const found = [
        await admin("findMessage", { topic, messageId }),
        ...(await admin("findMessages", { topic, key: `key-${i}` })),
        ...(await admin("readMessages", { topic, queueId, offset, max: 1 })),
      ];
      expect(found).to.have.length(3);
      for (const message of found) expect(message).to.include({ ...receipt, state: "stored" });
    }
  });

  it("by key give the oldest first, within a time, and never a message whose key only begins alike", async () => {
    const { cluster, send, admin } = await setUp(2);
    const long = "k".repeat(200);
    for (const i of range(0, 4)) {
      await send(1, () => ({ body: `${i}`, keys: ["invoice", "invoice", `${long}${i}`] }));
      await send(1, () => ({ body: "other", keys: ["invoice-2"] }));
      await cluster.pass(100);
    }
    const all = await admin("findMessages", { topic, key: "invoice" });
    expect(bodies(all)).to.deep.equal(["0", "1", "2", "3"]);
    const span = { from: all[1].storedAtMs, to: new Date(all[2].storedAtMs) };
    expect(bodies(await admin("findMessages", { topic, key: "invoice", ...span }))).to.deep.equal(["1", "2"]);
    expect(bodies(await admin("findMessages", { topic, key: "invoice", max: 1 }))).to.deep.equal(["0"]);
    expect(bodies(await admin("findMessages", { topic, key: `${long}2` }))).to.deep.equal(["2"]);
  });

  it("by key find order keys too, on a normal topic, with each message once", async () => {
    const { cluster, producer, admin } = await setUp();
    await cluster.createTopic("notes", { order: "normal" });
    const fields = [
      { orderKey: "k" },
      { keys: ["k"] },
      { orderKey: "k", keys: ["k"] },
      { orderKey: "k2" },
      { orderKey: "k", keys: ["j"] },
    ];
    for (const [i, each] of fields.entries())
      await cluster.run(producer.send({ topic: "notes", body: `${i}`, ...each }));
    expect(bodies(await admin("findMessages", { topic: "notes", key: "k" }))).to.deep.equal(["0", "1", "2", "4"]);
    expect(await admin("findMessages", { topic, key: "k" })).to.deep.equal([]);
    await cluster.run(producer.send({ topic: "notes", orderKey: "late", body: "released", delayMs: 100 }));
    await cluster.pass(500);
    expect(bodies(await admin("findMessages", { topic: "notes", key: "late" }))).to.deep.equal(["released"]);
  });

  it("by key page through bursts on two broker groups, within any times, and say exactly when there is more", async () => {
    const { cluster, producer, admin } = await setUp();
    await cluster.startGroup("stock", 1);
    await cluster.createTopic("notes", { order: "normal", queues: 2 });
    const kinds = [{ orderKey: "k" }, { keys: ["k"] }, { orderKey: "k", keys: ["k"] }, {}, { keys: ["k"] }];
    const sent = [];
    for (let round = 0; round < 4; round++, await cluster.pass(300)) {
      const burst = range(0, 25).map((i) => ({ topic: "notes", body: `${round}-${i}`, ...kinds[i % 5] }));
      await cluster.run(Promise.all(burst.map((message) => producer.send(message))));
      sent.push(...burst.filter((message) => message.orderKey ?? message.keys).map(({ body }) => body));
    }
    const query = { topic: "notes", key: "k" };
    const all = await admin("findMessages", { ...query, max: 80 });
    expect([bodies(all).toSorted(), all.next]).to.deep.equal([sent.toSorted(), undefined]);
    expect(new Set(all.map(({ brokerName }) => brokerName)).size).to.equal(2);
    const [from, to] = [all[20].storedAtMs, all[59].storedAtMs];
    for (const [times, expected] of [
      [{}, all],
      [{ from, to }, all.slice(20, 60)],
    ]) {
      for (const max of [1, 7, 20]) {
        const pages = await pagesOf(admin, "findMessages", { ...query, ...times, max });
        expect(pages.flat()).to.deep.equal([...expected]);
        expect(pages.filter((page) => page.length === 0)).to.deep.equal([]);
      }
    }
  });

  it("page past 1,000 messages and past 4 MiB", async () => {
    const { send, admin } = await setUp();
    await send(1100, () => ({ orderKey: "k" }));
    await send(3, () => ({ orderKey: "k", body: Buffer.alloc(3 * 2 ** 20) }));
    for (const [call, options] of [
      ["findMessages", { key: "k" }],
      ["readMessages", { queueId: 0, from: 0 }],
    ]) {
      const pages = await pagesOf(admin, call, { topic, max: 1000, ...options });
      expect(pages.map((page) => page.length)).to.deep.equal([1000, 102, 1]);
      expect(offsets(pages.flat())).to.deep.equal(range(0, 1103));
    }
  });

  it("return plain arrays, and refuse the cursor of another look-up", async () => {
    const { send, admin } = await setUp(2);
    await send(2, () => ({ orderKey: "k" }));
    const page = await admin("findMessages", { topic, key: "k", max: 1 });
    expect(Object.keys(page)).to.deep.equal(["0"]);
    const calls = [
      ["findMessages", { key: "j", cursor: page.next }],
      ["findMessages", { key: "k", cursor: "nonsense" }],
      ["readMessages", { queueId: 0, cursor: page.next }],
    ];
    for (const [call, options] of calls) {
      const { code, message } = await failureOf(admin(call, { topic, ...options }));
      expect([code, message]).to.deep.equal([
        "INVALID_ARGUMENT",
        "the cursor is not from an earlier page of this look-up",
      ]);
    }
  });

  it("by time begin at the first message that was stored then or later", async () => {
    const { cluster, send, admin } = await setUp();
    for (let i = 0; i < 5; i++, await cluster.pass(100)) await send(2);
    const read = (from) => admin("readMessages", { topic, queueId: 0, from });
    const times = (await read("first")).map(({ storedAtMs }) => storedAtMs);
    const starts = [];
    for (const from of [0, times[4] - 1, times[4], times[4] + 1, times[9] + 1])
      starts.push(offsets(await read(from))[0]);
    expect(starts).to.deep.equal([0, 4, 4, 6, undefined]);
  });

  it("by offset give as many as are asked for, from however many batches", async () => {
    const { send, admin } = await setUp();
    for (let i = 0; i < 200; i++) await send(2);
    expect(offsets(await admin("readMessages", { topic, queueId: 0, offset: 1, max: 398 }))).to.deep.equal(
      range(1, 399),
    );
  });

  it("tell what is missing", async () => {
    const { send, admin } = await setUp();
    await send(1);
    expect(await admin("findMessage", { topic, messageId: "x" })).to.equal(null);
    expect((await failureOf(admin("findMessage", { topic: "ordres", messageId: "x" }))).code).to.equal(
      "TOPIC_NOT_FOUND",
    );
    expect((await failureOf(admin("readMessages", { topic, queueId: 0, offset: 2 }))).message).to.contain(
      "ends at offset 1",
    );
  });

  it("are not answered by a leader that has been replaced", async () => {
    const { cluster, send, admin } = await setUp();
    await send(1);
    const old = await cluster.leader();
    await admin("findMessage", { topic, messageId: "warm" });
    old.process.freeze();
    cluster.isolate(old);
    const other = await cluster.connect("other");
    const { messageId } = await cluster.run(other.producer().send({ topic, body: "new" }));
    const finding = cluster.client.admin.findMessage({ topic, messageId });
    await cluster.pass(10);
    old.process.thaw();
    expect((await cluster.run(finding)).offset).to.equal(1);
  });
});
