/** Tests how a push consumer runs handlers, in virtual time: concurrency, timeouts, failures and order by key. */
import { expect } from "chai";
import { attempts, bodies, failing, never, offsets, range, setUp } from "../support/orders.js";

const concurrent = { orderly: false };

describe("push consumer: concurrency", () => {
  for (const [backlog, options, expected] of [
    [12, {}, 5],
    [80, {}, 20],
    [900, {}, 64],
    [12, { minConcurrency: 10 }, 10],
    [900, { maxConcurrency: 2 }, 2],
  ] as const) {
    it(`runs ${expected} handlers on a backlog of ${backlog}, given ${JSON.stringify(options)}`, async () => {
      const { cluster, send, join } = await setUp();
      await send(backlog);
      const { got } = await join("a", never, { ...concurrent, ...options });
      await cluster.pass(500);
      expect(got).to.have.length(expected);
    });
  }

  it("fails a message as usual though the handler has overwritten its order key", async () => {
    const { cluster, send, join } = await setUp();
    await send(1, () => ({ orderKey: "k" }));
    const { got } = await join("a", (message) => {
      message.orderKey = null;
      if (message.attempt === 1) throw new Error("database down");
    });
    await cluster.until("it is retried", () => got.length === 2);
    expect(got.map(({ attempt }) => attempt)).to.deep.equal([1, 2]);
  });

  it("a slow message holds up no other, and a consumer that takes over gets only that one", async () => {
    const { cluster, send, join, progress } = await setUp();
    await send(200);
    const a = await join("a", ({ offset }) => offset === 3 && never(), { ...concurrent, prefetch: 10 });
    await cluster.pass(1000);
    expect(a.got).to.have.length(200);
    expect((await progress())[0]).to.include({ consumerOffset: 3, lag: 1, inFlight: 1 });
    a.process.kill();
    const b = await join("b", undefined, concurrent);
    await cluster.pass(3000);
    expect(offsets(b.got)).to.deep.equal([3]);
  });

  it("never holds more of a queue than its prefetch", async () => {
    const { cluster, send, join, sleep, progress } = await setUp();
    await send(300);
    const { got } = await join("a", () => sleep(100), { ...concurrent, prefetch: 20 });
    const inFlight = [];
    for (; got.length < 300; await cluster.pass(100)) inFlight.push((await progress())[0].inFlight);
    expect(Math.max(...inFlight)).to.equal(20);
  });

  it("a batch handler gets one queue's messages in order, and a consumer that dies mid-batch loses none", async () => {
    const { cluster, send, join } = await setUp();
    await send(10);
    const a = await join("a", ([first]) => first.offset === 4 && never(), { batchSize: 4 });
    await cluster.pass(500);
    a.process.kill();
    const b = await join("b", undefined, { batchSize: 4 });
    await cluster.pass(3000);
    expect(a.got.map(offsets)).to.deep.equal([range(0, 4), range(4, 8)]);
    expect(b.got.map(offsets)).to.deep.equal([range(4, 8), range(8, 10)]);
  });

  it("the messages of a failed batch come again one by one, so that only the bad one becomes a dead letter", async () => {
    const { cluster, send, join, admin } = await setUp();
    await send(4);
    const handle = (batch) => bodies(batch).includes("2") && failing();
    await join("a", handle, { ...concurrent, batchSize: 4, maxRetries: 1, retryDelayMs: 10 });
    await cluster.pass(1000);
    expect(bodies(await admin("readMessages", { topic: "%DLQ%billing", queueId: 0, offset: 0 }))).to.deep.equal(["2"]);
  });
});

describe("push consumer: handlers that hang or throw", () => {
  it("one that outlasts its timeout is aborted and retried, and its late return acknowledges nothing", async () => {
    const { cluster, send, join, sleep, progress } = await setUp();
    await send(1);
    const signals = [];
    const handle = ({ attempt }, { signal }) => signals.push(signal) && (attempt === 1 ? sleep(1500) : never());
    const { got, errors } = await join("a", handle, { ...concurrent, handlerTimeoutMs: 1000, retryDelayMs: 0 });
    await cluster.pass(1800);
    expect(attempts(got)).to.deep.equal(["0#1", "0#2"]);
    expect(signals.map(({ aborted }) => aborted)).to.deep.equal([true, false]);
    expect(errors.map(({ cause }) => cause.code)).to.deep.equal(["DEADLINE_EXCEEDED"]);
    expect((await progress())[0].lag).to.equal(1);
  });

  it("no more than 256 are left hanging beside the pool", async () => {
    const { cluster, send, join, progress } = await setUp();
    await send(1000);
    const options = { ...concurrent, handlerTimeoutMs: 100, retryDelayMs: 0, maxConcurrency: 50 };
    const { got, errors } = await join("a", never, options);
    await cluster.pass(10_000);
    expect(got).to.have.length(256 + 50);
    expect(errors.map(({ code }) => code)).to.include("LIMIT_EXCEEDED");
    expect((await progress())[0].lag).to.equal(1000);
  });

  it("one that always throws stops its queue at 10,000 waiting retries, and loses nothing once it works", async () => {
    const { cluster, send, join, progress, admin } = await setUp();
    await cluster.run((await join("first", undefined, concurrent)).consumer.close());
    await send(13_001);
    await admin("deadLetter", { group: "billing", topic: "orders", queueId: 0, offset: 13_000 });
    let broken = true;
    const done = new Set();
    const handle = ({ offset }) => (broken ? failing() : done.add(offset));
    await join("a", handle, { ...concurrent, prefetch: 1000, retryDelayMs: 5000, onError: () => {} });
    await cluster.pass(3000);
    expect((await progress())[0].retrying).to.be.within(10_000, 11_000);
    broken = false;
    await cluster.until("all is handled", () => done.size === 13_000);
  });

  it("one that hangs delays a rebalance by under a second, and is told through its signal", async () => {
    const { cluster, send, join } = await setUp(2);
    await send(2);
    const signals = [];
    await join("a", (_, { signal }) => signals.push(signal) && never(), concurrent);
    await cluster.pass(100);
    const b = await join("b", undefined, concurrent);
    await cluster.until("a queue has moved", () => b.got.length === 1, 1000);
    expect(signals.filter(({ aborted }) => aborted)).to.have.length(1);
  });
});

describe("push consumer: handlers that no longer count", () => {
  it("one that hangs holds its queue for 10 s after a reset, and no longer", async () => {
    const { cluster, send, join, admin } = await setUp();
    await send(2);
    const { got } = await join("a", ({ offset }) => offset === 0 && never());
    await cluster.pass(100);
    await admin("resetOffset", { group: "billing", topic: "orders", to: "last" });
    await send(1);
    await cluster.pass(9000);
    expect(offsets(got)).to.deep.equal([0]);
    await cluster.pass(2000);
    expect(offsets(got)).to.deep.equal([0, 2]);
  });

  it("one whose queue moved while its consumer was cut off is told once that is back", async () => {
    const { cluster, send, join } = await setUp(1, { consumerSessionTimeoutMs: 2000 });
    await send(1);
    const signals = [];
    await join("a", (_, { signal }) => signals.push(signal) && never());
    const b = await join("b", never);
    for (const node of cluster.nodes) cluster.partition("a", node.name);
    await cluster.until("the queue moves", () => b.got.length === 1);
    cluster.heal();
    await cluster.until("it is told", () => signals[0].aborted, 2000);
  });

  for (const orderly of [true, false]) {
    it(`a dead letter out of a hung batch costs the others no attempt (orderly: ${orderly})`, async () => {
      const { cluster, send, join, admin } = await setUp();
      await send(4);
      const options = { orderly, batchSize: 4, maxRetries: 0 };
      const { got } = await join("a", (batch) => offsets(batch).includes(1) && never(), options);
      await cluster.pass(100);
      await admin("deadLetter", { group: "billing", topic: "orders", queueId: 0, offset: 1 });
      await cluster.pass(100);
      expect(attempts(got.slice(1).flat())).to.deep.equal(["0#1", "2#1", "3#1"]);
    });
  }

  it("a key goes on when its hung message became a dead letter while its consumer was away", async () => {
    const { cluster, send, join, admin } = await setUp();
    await send(3, (i) => ({ orderKey: i === 0 ? "stuck" : "k" }));
    const { got, process } = await join("a", ({ offset }) => offset < 2 && never(), { orderly: "key" });
    await cluster.pass(100);
    process.freeze();
    (await cluster.leader()).kill();
    await admin("deadLetter", { group: "billing", topic: "orders", queueId: 0, offset: 1 });
    process.thaw();
    await cluster.pass(2000);
    expect(offsets(got)).to.deep.equal([0, 1, 2]);
  });
});

describe("push consumer: orderly by key", () => {
  const byKey = { orderly: "key", prefetch: 40 };
  const ofKey = (messages, key) => messages.filter(({ orderKey }) => orderKey === key);

  it("a batch has one key, even of two with the same checksum", async () => {
    const { cluster, send, join } = await setUp();
    await send(4, (i) => ({ orderKey: i < 2 ? "plumless" : "buckeroo" }));
    const { got } = await join("a", undefined, { ...byKey, batchSize: 4 });
    await cluster.pass(100);
    expect(got.map(offsets)).to.deep.equal([
      [0, 1],
      [2, 3],
    ]);
  });

  it("a hung message that is larger than its queue's window holds up no other key", async () => {
    const { cluster, send, join } = await setUp(64);
    await send(1, () => ({ queueId: 0, body: "x".repeat(600_000) }));
    const { got } = await join("a", ({ queueId, offset }) => queueId === 0 && offset === 0 && never(), byKey);
    await cluster.pass(100);
    await send(640, (i) => ({ orderKey: `k${i}` }));
    await cluster.pass(500);
    expect(got).to.have.length(641);
  });

  it("runs a queue's keys side by side, and each key's messages one at a time", async () => {
    const { cluster, send, join, sleep } = await setUp();
    await send(60, (i) => ({ orderKey: `k${i % 6}` }));
    const running = [];
    const seen = [];
    const handle = async ({ orderKey }) => {
      running.push(orderKey);
      seen.push([...running]);
      await sleep(20);
      running.splice(running.indexOf(orderKey), 1);
    };
    const { got } = await join("a", handle, byKey);
    await cluster.pass(1000);
    expect(Math.max(...seen.map(({ length }) => length))).to.equal(6);
    expect(seen.filter((keys) => new Set(keys).size < keys.length)).to.deep.equal([]);
    for (const key of range(0, 6))
      expect(offsets(ofKey(got, `k${key}`))).to.deep.equal(range(0, 10).map((i) => 6 * i + key));
  });

  for (const [how, misbehave] of [
    ["fails", failing],
    ["hangs", never],
  ]) {
    it(`a key that ${how} holds up only itself, with many windows of it behind, through a failover and a new owner`, async () => {
      const { cluster, send, join, failOver, progress } = await setUp();
      const keyOf = (i) => ({ orderKey: i % 2 === 0 ? "bad" : `good-${i % 7}` });
      await send(1000, keyOf);
      const a = await join("a", ({ orderKey }) => orderKey === "bad" && misbehave(), byKey);
      await cluster.pass(1000);
      await failOver();
      await send(1000, keyOf);
      await cluster.pass(2000);
      expect(a.got.filter(({ orderKey }) => orderKey !== "bad")).to.have.length(1000);
      expect([...new Set(offsets(ofKey(a.got, "bad")))]).to.deep.equal([0]);
      a.process.kill();
      const b = await join("b", undefined, byKey);
      await cluster.pass(6000);
      expect(offsets(b.got)).to.deep.equal(range(0, 1000).map((i) => 2 * i));
      expect((await progress())[0]).to.include({ lag: 0, consumerOffset: 2000 });
    });
  }
});
