/** Checks that the leader's work for many consumers is bounded in each turn, bounded in memory, and fair. */
import { expect } from "chai";
import { READ_BUDGET_BYTES, SLICE_WORK } from "../../packages/broker/src/leader/work-scheduler.js";
import { offsets, range, setUp } from "../support/orders.js";

const MIB = 1024 * 1024;
const EVENTS = ["Opened", "Revoked", "Acked", "Failed", "Withdrawn", "TopicChanged", "Closed"];

/**
 * Opens the sessions of `count` consumer groups on one connection, through the leader's API. The connection counts what
 * they get. While it is `stalled`, their writes wait in `unsent`.
 */
async function connect(cluster, name, count, { stalled = false, tags = "" } = {}) {
  const { broker } = await cluster.leader();
  const connection = { stalled, unsent: [], assigned: 0, frames: 0, messages: 0, bytes: 0, sessions: [] };
  const listener = {
    ...Object.fromEntries(EVENTS.map((event) => [`on${event}`, () => {}])),
    connection,
    congested: false,
    onAssigned: () => connection.assigned++,
    onMessages: (_, { count: messages, records }) => {
      connection.messages += messages;
      connection.bytes += records.length;
    },
    flush: (onSent) => {
      connection.frames++;
      if (connection.stalled) connection.unsent.push(onSent);
      else onSent();
    },
  };
  const options = { ordering: "by_queue", sharing: "balanced", filter: { tags, sql: "" } };
  const spec = { topic: "orders", consumerId: "only", instance: "", queueIds: [], options, prefetch: 1000 };
  connection.sessions = range(0, count).map((i) =>
    broker.api.openConsumer({ ...spec, group: `${name}-${i}` }, listener),
  );
  await cluster.until("every session has its queue", () => connection.assigned === count);
  return connection;
}

/** Runs until `done`, and returns the most that `counter` has grown in one turn of the event loop. */
async function mostInOneTurn(cluster, counter, done) {
  let [last, most] = [counter(), 0];
  await cluster.until("the work is done", () => {
    most = Math.max(most, counter() - last);
    last = counter();
    return done();
  });
  return most;
}

describe("a leader with many consumer groups", () => {
  it("delivers a burst in slices, and serves another client's consumer early", async () => {
    const { cluster, producer } = await setUp(1);
    const many = await connect(cluster, "many", 400);
    const lone = await connect(cluster, "lone", 1);
    let servedBeforeLone = 0;
    const sent = producer.send({ topic: "orders", body: "news" });
    const most = await mostInOneTurn(
      cluster,
      () => many.frames,
      () => {
        if (lone.messages === 0) servedBeforeLone = many.messages;
        return many.messages + lone.messages === 401;
      },
    );
    await cluster.run(sent);
    expect(most, "frames in one turn").to.be.at.most(SLICE_WORK / 40);
    expect(servedBeforeLone).to.be.at.most(100);
  });

  it("scans in slices for filters that match nothing", async () => {
    const { cluster, producer } = await setUp(1);
    await connect(cluster, "picky", 50, { tags: "rare" });
    const { reader, leadership } = (await cluster.leader()).broker.leaderServices;
    const readCached = reader.readCached.bind(reader);
    let scanned = 0;
    reader.readCached = (...args) => {
      const batches = readCached(...args);
      for (const { count } of batches ?? []) scanned += count;
      return batches;
    };
    const sent = Promise.all(range(0, 500).map(() => producer.send({ topic: "orders", body: "common" })));
    const allSkipped = () =>
      leadership.state.subscriptions.all().every(({ queues }) => queues[0].committedOffset === 500);
    expect(await mostInOneTurn(cluster, () => scanned, allSkipped)).to.be.within(500, 1.5 * SLICE_WORK);
    await cluster.run(sent);
  });

  it("stops reading for a client that reads nothing, serves the others, and goes on when it reads again", async () => {
    const { cluster, send } = await setUp(1, { mappedFileSizeCommitLog: 4 * MIB });
    const slow = await connect(cluster, "slow", 100, { stalled: true });
    const quick = await connect(cluster, "quick", 1);
    await send(2, () => ({ body: Buffer.alloc(100_000) }));
    await cluster.pass(500);
    expect(quick.messages).to.equal(2);
    expect(slow.bytes).to.be.within(READ_BUDGET_BYTES.client - MIB, READ_BUDGET_BYTES.client + MIB);
    slow.stalled = false;
    for (const onSent of slow.unsent) onSent();
    await cluster.pass(500);
    expect(slow.messages).to.equal(200);
  });

  it("frees the memory of sessions that close with their writes unsent", async () => {
    const { cluster, send } = await setUp(1, { mappedFileSizeCommitLog: 4 * MIB });
    const client = await connect(cluster, "slow", 100, { stalled: true });
    await send(1, () => ({ body: Buffer.alloc(150_000) }));
    await cluster.pass(100);
    const served = client.messages;
    expect(served).to.be.below(100);
    for (const session of client.sessions.slice(0, served)) session.close();
    await cluster.pass(100);
    expect(client.messages).to.equal(100);
  });

  it("keeps what one client has not acknowledged within the client's window, and starves none of its consumers", async () => {
    const { cluster, send } = await setUp(1, { mappedFileSizeCommitLog: 4 * MIB });
    const client = await connect(cluster, "idle", 400);
    await send(30, () => ({ body: Buffer.alloc(50_000) }));
    await cluster.pass(500);
    expect(client.bytes).to.be.within(128 * MIB, 192 * MIB);
    expect(Math.min(...client.sessions.map((session) => session.inFlight(0)))).to.be.above(5);
  });

  it("fills a consumer's window once the client's other consumers have made room", async () => {
    const { cluster, send } = await setUp(1, { mappedFileSizeCommitLog: 4 * MIB });
    const { sessions } = await connect(cluster, "idle", 400);
    await send(30, () => ({ body: Buffer.alloc(50_000) }));
    await cluster.pass(500);
    const last = sessions.find((session) => session.inFlight(0) < 30);
    for (const session of sessions) if (session !== last) session.close();
    await cluster.pass(100);
    expect(last.inFlight(0)).to.equal(30);
  });

  it("takes them all back after a failover, and each gets every message once, in order", async () => {
    const { cluster, send, failOver } = await setUp(1);
    const client = await cluster.connect("many");
    const got = range(0, 120).map(() => []);
    const subscribe = (messages, i) =>
      client.pushConsumer({ group: `group-${i}`, topic: "orders", orderly: true }, (message) => messages.push(message));
    await cluster.run(Promise.all(got.map(subscribe)));
    await send(5);
    await failOver();
    await send(5);
    await cluster.until("all have every message", () => got.every(({ length }) => length >= 10));
    expect(got.map(offsets)).to.deep.equal(got.map(() => range(0, 10)));
  });
});
