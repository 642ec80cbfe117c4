/** Tests the members, offsets, pulls and locks of consumer groups whose clients divide the queues themselves. */
import { expect } from "chai";
import { setUpArchiving } from "../support/archives.js";
import { backUp } from "../support/backups.js";
import { failureOf } from "../support/basics.js";
import { bodies, offsets, range, setUp } from "../support/orders.js";
import { pullClientsAt, RETRY } from "../support/pull-client.js";
import { setUpResizing } from "../support/resizing.js";
import { scrape } from "../support/scrape.js";

const SHORT = { channelExpiredTimeout: 6000, lockMaxLiveTime: 3000 };

describe("a client-assigned consumer group", () => {
  let cluster, send, admin, progress, failOver, clientOf;
  before(async () => {
    ({ cluster, send, admin, progress, failOver } = await setUp(2, SHORT));
    await send(10, (i) => ({ queueId: 0, tag: i % 2 ? "odd" : "even", properties: { n: `${i}` } }));
    clientOf = await pullClientsAt(cluster);
  });
  const lastIndex = async () => (await cluster.leader()).store.lastIndex;
  const joined = async (group, id = "a", fields = {}) => {
    const client = clientOf(id, { group });
    await client.heartbeat(fields);
    return client;
  };

  it("keeps its members through an election, until they leave, disconnect or go silent", async () => {
    const group = "members";
    const [a, b, c] = [await joined(group, "10.0.0.1@1#ä"), await joined(group, "b"), await joined(group, "c")];
    const index = await lastIndex();
    await clientOf("b", { group, connectionId: "b-2" }).heartbeat({ address: "10.0.0.1:2" });
    expect(await lastIndex(), "a renewal is not logged").to.equal(index);
    await b.call("leave", { closedConnectionId: "b-1" });
    expect(await a.members()).to.deep.equal(["10.0.0.1@1#ä", "b", "c"]);
    await b.call("leave", { closedConnectionId: "b-2" });
    await cluster.pass(4000);
    await failOver();
    await cluster.pass(3000);
    expect(await a.members()).to.deep.equal(["10.0.0.1@1#ä", "c"]);
    await c.heartbeat();
    await cluster.pass(4000);
    expect(await a.members()).to.deep.equal(["c"]);
    await c.leave();
    expect(await a.members()).to.deep.equal([]);
  });

  it("tells a watching node of joins and resets, and that a new leader's list is incomplete", async () => {
    const node = clientOf("node");
    const watch = (after) => node.start("watchGroups", { after, waitMs: 1000 });
    const first = await cluster.run(watch());
    const watching = watch(first.cursor);
    const client = await joined("watched");
    const second = await cluster.run(watching);
    expect(second).to.deep.include({ groups: ["watched"], incomplete: false });
    await admin("resetOffset", { group: "watched", topic: "orders", to: "last" });
    const moved = [10, 0].map((offset, queueId) => ({ queueId, offset }));
    const third = await cluster.run(watch(second.cursor));
    expect(third.resets).to.deep.equal([{ group: "watched", topic: "orders", offsets: moved }]);
    expect(await cluster.run(watch({ ...third.cursor, term: 0 }))).to.include({ incomplete: true });
    await client.leave();
  });

  it("pulls with the filter of each member, and never with one that is out of date", async () => {
    const group = "filters";
    expect(await clientOf("a", { group }).pull(0)).to.include({ outcome: "filter_unknown" });
    const odd = await joined(group, "a", { tags: "odd", version: 5 });
    const high = await joined(group, "b", { sql: "n >= 7", version: 6 });
    const some = await odd.pull(0, { maxMessages: 2 });
    expect([offsets(some.messages), some.nextOffset]).to.deep.equal([[1, 3], 4]);
    expect(offsets((await high.pull(0)).messages)).to.deep.equal([7, 8, 9]);
    const unknown = clientOf("", { group, connectionId: "moved" });
    expect(offsets((await unknown.pull(6, { filterVersion: 5 })).messages)).to.deep.equal([7, 9]);
    expect(await unknown.pull(0, { filterVersion: 7 })).to.include({ outcome: "filter_outdated", nextOffset: 0 });
    expect(await odd.pull(0, { filter: { tags: "none", sql: "" } })).to.deep.include({ messages: [], nextOffset: 10 });
    expect(offsets((await odd.pull(0, { maxBytes: 1 })).messages)).to.deep.equal([1]);
    await odd.leave();
    await high.leave();
    expect(offsets((await unknown.pull(0)).messages)).to.deep.equal([7, 8, 9]);
  });

  it("holds a pull until a message comes, and gives a disabled consumer group nothing", async () => {
    await cluster.createTopic("quiet", { queues: 1 });
    const client = clientOf("a", { group: "waiting", topic: "quiet" });
    await client.heartbeat();
    const pulling = client.start("pull", { offset: 0, waitMs: 1500 });
    await cluster.pass(200);
    const sentAtMs = cluster.nowMs;
    await send(1, () => ({ topic: "quiet" }));
    expect(await cluster.run(pulling)).to.include({ nextOffset: 1 });
    expect(cluster.nowMs - sentAtMs).to.be.below(500);
    await admin("updateGroup", { group: "waiting", enabled: false });
    expect(await failureOf(client.pull(0))).to.include({ code: "PERMISSION_DENIED" });
  });

  it("logs only the commits that change something, many in one entry, and lets only a seek lower one", async () => {
    const push = await joined("committing");
    const index = await lastIndex();
    for (const offset of [1, 2, 3]) await push.pull(offset, { commitOffset: offset, maxMessages: 1 });
    expect(await push.offset()).to.equal(3);
    for (const offset of [3, 1]) await push.commit(offset);
    expect(await push.commit(11)).to.equal(false);
    expect([await push.offset(), (await lastIndex()) - index]).to.deep.equal([3, 1]);
    expect((await progress("committing"))[0]).to.include({ consumerOffset: 3, lag: 7 });
    const metric = (await scrape(cluster))("rocketmq_group_diff", { group: "committing", countOfOnlineConsumers: "1" });
    expect(metric).to.deep.equal([7]);
    expect(await failureOf(admin("deleteGroup", { group: "committing", removeOffsets: true }))).to.include({
      code: "GROUP_CONFLICT",
    });

    const seeking = await joined("seeking", "a", { push: false });
    for (const offset of [8, 2]) await seeking.commit(offset);
    expect(await seeking.offset()).to.equal(2);
  });

  it("moves a running client after a reset, and ignores what it commits from before", async () => {
    const group = "reset";
    const [a, b] = [await joined(group, "a", { push: false }), await joined(group, "b", { push: false })];
    await a.commit(10);
    const waiting = a.start("pull", { offset: 10, waitMs: 1500 });
    await cluster.pass(50);
    await admin("resetOffset", { group, topic: "orders", to: "first" });
    expect(await cluster.run(waiting)).to.include({ outcome: "moved", nextOffset: 0 });
    await failOver();
    expect(await a.commit(10)).to.equal(false);
    expect(offsets((await b.pull(0, { maxMessages: 4 })).messages)).to.deep.equal(range(0, 4));
    expect([await a.commit(3), await b.commit(10), await b.commit(2)]).to.deep.equal([false, false, true]);
    expect(await failureOf(a.sendBack(9))).to.include({ code: "QUEUE_LOST" });
    expect(await a.pull(10)).to.include({ outcome: "moved", nextOffset: 2 });

    await admin("resetOffset", { group, topic: "orders", to: "last" });
    await b.pull(10);
    expect([await b.commit(4), await b.offset()]).to.deep.equal([false, 10]);
  });

  it("gives a lock to one client, for a whole lease after an election, whatever its connection does", async () => {
    const group = "locking";
    const [a, b] = [await joined(group, "a"), await joined(group, "b")];
    const locks = [a, b].map((each) => each.start("lockQueues", { queues: [{ topic: "orders", queueId: 1 }] }));
    expect((await cluster.run(Promise.all(locks))).flatMap(({ locked }) => locked)).to.have.length(1);
    for (const each of [a, b]) await each.unlock(1);
    expect([await a.lock(0, 7), await b.lock(0, 1)]).to.deep.equal([[0], [1]]);
    await b.unlock(0);
    await clientOf("a", { group, connectionId: "an earlier one" }).unlock(0);
    expect([await b.commit(5), (await b.pull(0)).messages]).to.deep.equal([false, []]);
    await a.call("leave", { closedConnectionId: "a-1" });
    await cluster.pass(2000);
    await failOver();
    await cluster.pass(1500);
    expect(await b.lock(0)).to.deep.equal([]);
    await cluster.pass(2000);
    expect([await b.lock(0), await a.lock(0)]).to.deep.equal([[0], []]);
    expect([await a.commit(5), await b.commit(1), await b.offset()]).to.deep.equal([false, true, 1]);
  });

  it("ignores a late unlock from an earlier connection, even on a leader that has seen no renewal", async () => {
    const group = "moving";
    const [before, after] = ["a-1", "a-2"].map((connectionId) => clientOf("a", { group, connectionId }));
    const b = await joined(group, "b");
    for (const each of [before, after]) expect(await each.lock(0)).to.deep.equal([0]);
    await failOver();
    await before.unlock(0);
    expect(await b.lock(0)).to.deep.equal([]);
    await after.unlock(0);
    expect(await b.lock(0)).to.deep.equal([0]);
  });

  it("skips nothing in a topic that is created again under its clients", async () => {
    await cluster.createTopic("again", { queues: 1 });
    const client = clientOf("a", { group: "again", topic: "again" });
    const listener = clientOf("a", { group: "listening", topic: "again" });
    await client.heartbeat();
    await listener.heartbeat({ broadcasting: true });
    await send(2, () => ({ topic: "again" }));
    await client.commit(2);
    await admin("deleteTopic", { topic: "again" });
    await cluster.createTopic("again", { queues: 1 });
    await send(3, () => ({ topic: "again" }));
    expect(await client.pull(2, { commitOffset: 2 })).to.include({ outcome: "moved", nextOffset: 0 });
    expect([await client.commit(2), await client.offset()]).to.deep.equal([false, 0]);
    expect(await listener.pull(5)).to.include({ outcome: "moved", nextOffset: 0 });
  });

  it("keeps nothing of broadcasting members, or of tools that only look", async () => {
    const listener = await joined("listeners", "a", { broadcasting: true, tags: "odd" });
    expect(offsets((await listener.pull(6)).messages)).to.deep.equal([7, 9]);
    const tool = clientOf("", { group: "tools", connectionId: "tool" });
    expect((await tool.pull(0, { filter: { tags: "*", sql: "" } })).messages).to.have.length(10);
    await listener.leave();
    await cluster.pass(8000);
    expect(await listener.call("getMembers")).to.deep.equal({ members: [], filters: [] });
    for (const group of ["listeners", "tools"])
      expect((await tool.call("getProgress", { group })).queues).to.deep.equal([]);
  });

  it("names the cause of bad input", async () => {
    const client = clientOf("a", { group: "careless" });
    expect((await failureOf(client.heartbeat({ clientId: "" }))).message).to.contain("a client id has 1 to 255");
    await client.heartbeat({ sql: "n >" });
    expect(await failureOf(client.pull(0))).to.include({ code: "INVALID_FILTER" });
    expect((await progress("careless"))[0]).to.include({ lag: 10 });
    expect((await failureOf(client.pull(0, { queueId: 9 }))).message).to.contain("has no queue 9");
    expect(await failureOf(client.sendBack(10))).to.include({ code: "MESSAGE_NOT_FOUND" });
  });

  it("skips no new message after a restore", async () => {
    const client = await joined("restored");
    await client.commit(10);
    const restore = await backUp(cluster);
    await send(2, () => ({ queueId: 0 }));
    await client.commit(12);
    await restore();
    const producer = cluster.client.producer();
    for (const body of "xyz") await cluster.run(producer.send({ topic: "orders", queueId: 0, body }));
    expect(await client.pull(12, { commitOffset: 12 })).to.include({ outcome: "moved", nextOffset: 10 });
    expect(bodies((await client.pull(10)).messages)).to.deep.equal(["x", "y", "z"]);
  });
});

describe("a client-assigned consumer group and retention (long)", () => {
  it("holds messages from its first heartbeat, reads them from archives, and begins where it asks to", async () => {
    const { cluster, fill, trim, starts } = await setUpArchiving({ queues: 1 });
    const clientOf = await pullClientsAt(cluster);
    const begin = async (group, start) => {
      const client = clientOf("a", { group });
      await client.heartbeat({ start });
      return client;
    };
    await fill(10);
    const early = await begin("early", "from_last");
    expect(await early.offset(), "RocketMQ gives a new queue from its beginning").to.equal(0);
    await fill(10);
    await early.sendBack(12, { delayLevel: 1 });
    await early.commit(15);
    await trim();
    await cluster.pass(3000);
    expect(await starts()).to.deep.equal([10]);
    expect(offsets((await early.pull(15)).messages)).to.deep.equal(range(15, 20));
    expect(offsets((await early.pull(0, RETRY)).messages)).to.deep.equal([12]);

    const [first, last] = [await begin("first", "from_first"), await begin("last", "from_last")];
    const byTime = await begin("by-time", "chosen_by_client");
    expect([await first.offset(), await last.offset(), await byTime.offset()]).to.deep.equal([10, 20, undefined]);
    await byTime.pull(17);
    expect(await byTime.offset()).to.equal(17);
    expect(await first.pull(3)).to.include({ outcome: "moved", nextOffset: 10 });
  });
});

describe("an orderly client-assigned consumer group (long)", () => {
  it("enters a key's new queue only once it has committed the old one, on any broker group", async () => {
    const { cluster, send, resize } = await setUpResizing({ queues: 1, keys: 8, settings: { lockMaxLiveTime: 2000 } });
    const [shop, stock] = [(await pullClientsAt(cluster))("a"), (await pullClientsAt(cluster, "stock"))("a")];
    await shop.heartbeat();
    await send();
    await resize(2, "shop", "stock");
    await send();
    await stock.heartbeat();
    expect([await shop.lock(0, 1), await stock.lock(0)]).to.deep.equal([[0, 1], [0]]);
    const counts = async (waitMs) => [
      (await shop.pull(0, { queueId: 1, waitMs })).messages.length,
      (await stock.pull(0, { waitMs })).messages.length,
    ];
    await shop.commit(7);
    expect(await counts(500)).to.deep.equal([0, 0]);
    await cluster.pass(2000);
    expect(await counts(0), "a client pulls on after its lock has run out").to.deep.equal([0, 0]);
    await shop.commit(8);
    expect(Math.min(...(await counts(1500)))).to.be.above(0);
  });
});

describe("a client-assigned consumer group below log format 8", () => {
  it("is refused with the reason", async () => {
    const { cluster } = await setUp(1, { maxLogFormat: 7 });
    const { code, message } = await failureOf((await pullClientsAt(cluster))("a").heartbeat());
    expect(code).to.equal("UNSUPPORTED_VERSION");
    expect(message).to.contain("needs log format 8 on every member");
  });
});
