/** Kills, stops and pauses real brokers under load, and checks that nothing is lost or reordered. */
import { readFileSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, failureOf, until } from "../support/basics.js";
import { expectOneError, launchOrdo, startCluster } from "../support/processes.js";

const KEYS = 100;
const message = (i) => ({ topic: "orders", orderKey: `key-${i % KEYS}`, body: String(i).padEnd(400) });
const numberOf = ({ body }) => Number(body.toString());
const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

/** Consumes until every queue has reached a marker that is sent now, and so sees all that was stored before. */
async function drain(client, group) {
  const producer = client.producer();
  const markers = await Promise.all(range(0, 8).map(() => producer.send({ topic: "orders", tag: "marker", body: "" })));
  const awaited = new Set(markers.map(({ messageId }) => messageId));
  expect(new Set(markers.map(({ queueId }) => queueId)).size).to.equal(8);
  const got = [];
  const consumer = await client.pushConsumer({ group, topic: "orders", orderly: true, from: "first" }, (each) =>
    each.tag === "marker"
      ? awaited.delete(each.messageId)
      : got.push({ i: numberOf(each), queueId: each.queueId, offset: each.offset }),
  );
  await until("every marker arrives", () => awaited.size === 0);
  await consumer.close();
  return got;
}

/** The messages `from` to `to`, each once, and each key's in order. */
function expectInKeyOrder(numbers, from, to) {
  expect(numbers.length).to.equal(to - from);
  const next = range(from, from + KEYS);
  const stray = numbers.find((i) => (next[(i - from) % KEYS] += KEYS) !== i + KEYS);
  expect(stray, "a message out of its key's order").to.equal(undefined);
}

describe("real processes", () => {
  const defer = cleanups();

  async function start(options = {}) {
    const started = await startCluster(defer, options);
    await started.client.admin.createTopic({ topic: "orders", queues: 8, order: "strict" });
    return started;
  }

  it("200,000 un-awaited sends over 100 keys outlast five kill -9s of the leader (long)", async () => {
    const TOTAL = 200_000;
    const { cluster, client } = await start({ nameServerPorts: [0, 0] });
    const consumed = [];
    const options = { group: "live", topic: "orders", orderly: true, from: "first" } as const;
    const consumer = await client.pushConsumer(options, (each) => consumed.push(numberOf(each)));
    const producer = client.producer();
    const receipts = [];
    const failures = [];
    let acknowledged = 0;
    const sendUpTo = (end) => {
      for (let i = receipts.length; i < end; i++) {
        receipts.push(null);
        const onStored = (receipt) => ((receipts[i] = receipt), acknowledged++);
        producer.send(message(i)).then(onStored, (error) => failures.push(error));
      }
    };
    for (let kills = 1; kills <= 5; kills++) {
      const leader = await cluster.leader(client);
      const before = receipts.length;
      sendUpTo((kills * TOTAL) / 5);
      // A round is over twice the producer's window, so at its first acknowledgement the rest is still under way.
      while (acknowledged + failures.length <= before) await new Promise(setImmediate);
      expect(acknowledged).to.be.below(receipts.length);
      await leader.stop("SIGKILL");
      await cluster.start([leader]);
    }
    await producer.flush();
    expect(failures).to.deep.equal([]);
    await until("all is consumed", () => consumed.length >= TOTAL);
    await consumer.close();
    expectInKeyOrder(consumed, 0, TOTAL);

    const stored = await drain(client, "audit");
    expectInKeyOrder(
      stored.map(({ i }) => i),
      0,
      TOTAL,
    );
    const misplaced = stored.find(
      ({ i, queueId, offset }) => receipts[i].queueId !== queueId || receipts[i].offset !== offset,
    );
    expect(misplaced, "a message that is not where its receipt says").to.equal(undefined);
    expect(Math.max(...(await client.admin.clusterList()).map(({ term }) => term))).to.be.at.least(6);
  });

  it("messages and progress outlast kill -9 of all three nodes, and then the loss of an index (long)", async () => {
    const { cluster, client, directory } = await start({ settings: { mappedFileSizeCommitLog: 65_536 } });
    const producer = client.producer();
    const send = (from, to) => Promise.all(range(from, to).map((i) => producer.send(message(i))));
    const drained = async (group) => (await drain(client, group)).map(({ i }) => i);
    const killAll = () => Promise.all(cluster.brokers.map((broker) => broker.stop("SIGKILL")));
    await send(0, 3000);
    expectInKeyOrder(await drained("billing"), 0, 3000);
    await send(3000, 5000);

    await killAll();
    await cluster.start(cluster.brokers);
    expectInKeyOrder(await drained("billing"), 3000, 5000);
    const everything = await drain(client, "first-audit");
    expectInKeyOrder(
      everything.map(({ i }) => i),
      0,
      5000,
    );

    // With the third node down first, the node that loses its index has the longest log, and so must lead.
    const leader = await cluster.leader(client);
    const [second, behind] = cluster.brokers.filter((broker) => broker !== leader);
    await behind.stop("SIGKILL");
    await send(5000, 6000);
    await Promise.all([leader, second].map((broker) => broker.stop("SIGKILL")));
    rmSync(join(directory, `store-${leader.name}`, "index"), { recursive: true });
    await cluster.start([leader, behind]);
    expect(await cluster.leader(client)).to.equal(leader);
    expect(readFileSync(leader.logPath, "utf8")).to.contain("rebuilding it from the log");
    expectInKeyOrder(await drained("billing"), 5000, 6000);
    const byNumber = (messages) => messages.toSorted((a, b) => a.i - b.i);
    expect(byNumber(await drain(client, "second-audit")).slice(0, 5000)).to.deep.equal(byNumber(everything));
  });

  it("with two nodes down sends fail honestly, and resume tells the truth once they return (long)", async () => {
    // The long timeout keeps the lone leader from stepping down while the first send reaches it, however slow the
    // machine.
    const { cluster, client } = await start({ settings: { electionTimeoutMs: 2500 } });
    const producer = client.producer({ deadlineMs: 4000 });
    const send = (orderKey, i) => producer.send({ topic: "orders", orderKey, body: String(i) });
    const verdictOf = (sent) => failureOf(sent).then(({ code, outcome }) => `${code} ${outcome}`);
    await send("a", 0);
    const leader = await cluster.leader(client);
    const followers = cluster.brokers.filter((broker) => broker !== leader);
    await Promise.all(followers.map((broker) => broker.stop("SIGKILL")));

    const doubt = await failureOf(send("a", 1));
    expect(doubt).to.include({ code: "DEADLINE_EXCEEDED", outcome: "unknown" });
    expect(await verdictOf(send("a", 2))).to.equal("KEY_BLOCKED refused");
    await until("the leader steps down", async () =>
      (await client.admin.clusterList()).every(({ role }) => role !== "leader"),
    );
    expect(await failureOf(producer.resume("orders", "a"))).to.include({ code: "DEADLINE_EXCEEDED" });
    expect(await verdictOf(send("b", 3))).to.equal("DEADLINE_EXCEEDED refused");

    // One follower is enough, and only the old leader's log can win its vote.
    await cluster.start([followers[0]]);
    await cluster.leader(client);
    expect(await verdictOf(send("a", 4))).to.equal("KEY_BLOCKED refused");
    const { stored, notStored } = await producer.resume("orders", "a");
    expect([stored.map(({ messageId }) => messageId), notStored]).to.deep.equal([[doubt.messageId], []]);
    await cluster.start([followers[1]]);
    await send("a", 5);
    const log = await drain(client, "audit");
    expect(log.map(({ i }) => i)).to.deep.equal([0, 1, 5]);
    expect(log[1]).to.include({ queueId: stored[0].queueId, offset: stored[0].offset });
  });

  it("a leader that gets SIGTERM under load transfers leadership, and one that freezes is replaced; no send fails", async () => {
    const { cluster, client } = await start();
    const producer = client.producer();
    const load = { sent: 0, running: true };
    const loops = range(0, 64).map(async () => {
      while (load.running) await producer.send(message(load.sent++));
    });
    const progress = (from = load.sent) => until("sends go on", () => load.sent > from + 1000);
    await progress();
    const first = await cluster.leader(client);
    expect(await first.stop("SIGTERM")).to.equal(0);
    expect(readFileSync(first.logPath, "utf8")).to.contain("transferred leadership");
    await cluster.start([first]);
    await progress();
    const second = await cluster.leader(client);
    second.signal("SIGSTOP");
    await progress();
    second.signal("SIGCONT");
    await progress();
    load.running = false;
    await Promise.all(loops);
    expectInKeyOrder(
      (await drain(client, "audit")).map(({ i }) => i),
      0,
      load.sent,
    );
  });

  it("a node with a shortened log is repaired with no operator, and ordo store verify says so before and after (long)", async () => {
    const { cluster, client, directory } = await start();
    const producer = client.producer();
    await Promise.all(range(0, 1000).map((i) => producer.send(message(i))));
    const corrupted = await cluster.leader(client);
    const store = join(directory, `store-${corrupted.name}`);
    const verify = (...args) => launchOrdo(defer, ["store", "verify", ...args]).done;
    expectOneError(await verify(store), `is locked by process ${corrupted.pid}`);
    expectOneError(await verify(directory), "holds no OrdoMQ store");
    expectOneError(await verify(join(directory, "typo")), "there is no such directory");
    await corrupted.stop("SIGKILL");
    truncateSync(join(store, "commitlog", "00000000000000000001.log"), 50_000);
    const before = await verify(store);
    expect(before.stdout).to.match(
      /Corrupt .*1\.log is valid only through entry \d+.*\n.*the leader repairs its store/,
    );
    expect(before.code).to.equal(1);

    await cluster.start([corrupted]);
    const repaired = ({ nodeId, role, commitIndex }) =>
      nodeId === corrupted.name && role === "follower" && commitIndex > 0;
    await until("it votes again", async () => (await client.admin.clusterList()).some(repaired));
    await (await cluster.leader(client)).stop("SIGKILL");
    expectInKeyOrder(
      (await drain(client, "audit")).map(({ i }) => i),
      0,
      1000,
    );
    await corrupted.stop("SIGKILL");
    const after = await verify(store, "--json");
    expect([JSON.parse(after.stdout).findings, after.code]).to.deep.equal([[], 0]);
  });

  it("with a backlog of several heaps, the leader stays, a follower catches up under load, and all is delivered (long)", async () => {
    const before = process.env.NODE_OPTIONS ?? "";
    process.env.NODE_OPTIONS = `${before} --max-old-space-size=40`;
    defer(() => (process.env.NODE_OPTIONS = before));
    const { cluster, client } = await start({ settings: { electionTimeoutMs: 3000 } });
    const leader = await cluster.leader(client);
    const follower = cluster.brokers.find((broker) => broker !== leader);
    const statusOf = async ({ name }) => (await client.admin.clusterList()).find(({ nodeId }) => nodeId === name);
    const { term } = await statusOf(leader);
    const producer = client.producer();
    let sent = 0;
    const send = (count) =>
      Promise.all(range(0, count).map(() => producer.send({ ...message(sent), body: String(sent++).padEnd(8000) })));
    await follower.stop("SIGKILL");
    for (let round = 0; round < 15; round++) await send(1000);

    await cluster.start([follower]);
    await until("the follower has caught up", async () => {
      const { commitIndex } = await statusOf(leader);
      await send(100);
      return (await statusOf(follower)).commitIndex >= commitIndex;
    });
    expectInKeyOrder(
      (await drain(client, "audit")).map(({ i }) => i),
      0,
      sent,
    );
    expect(await statusOf(leader)).to.include({ role: "leader", term });
  });

  it("a message of the largest size is replicated and delivered", async () => {
    const { client } = await start();
    const body = Buffer.alloc(4 * 1024 * 1024, "ordo");
    const producer = client.producer();
    await Promise.all(range(0, 5).map(() => producer.send({ topic: "orders", orderKey: "k", body })));
    const intact = [];
    await client.pushConsumer({ group: "g", topic: "orders", from: "first" }, (each) =>
      intact.push(each.body.equals(body)),
    );
    await until("they arrive", () => intact.length === 5);
    expect(intact).to.not.include(false);
  });
});
