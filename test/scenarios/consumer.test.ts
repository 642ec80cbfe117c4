/** Tests a push consumer's committed offsets and queue assignments, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { offsets, range, setUp } from "../support/orders.js";

describe("consumer: progress", () => {
  it("a new group starts at the end if told last, and afterwards where it stopped", async () => {
    const { cluster, send, join } = await setUp();
    await send(3);
    const late = await join("late", undefined, { from: "last" });
    await send(2);
    await cluster.pass(100);
    await cluster.run(late.consumer.close());
    await send(1);
    const again = await join("again");
    await cluster.pass(100);
    expect([offsets(late.got), offsets(again.got)]).to.deep.equal([[3, 4], [5]]);
  });

  it("close() in a handler starts no other, and the next consumer goes on in the middle of the batch", async () => {
    const { cluster, send, join } = await setUp();
    await send(10);
    let closed;
    const first = await join("first", ({ offset }) => {
      if (offset === 3) closed = first.consumer.close();
    });
    await cluster.until("it closes", () => closed !== undefined);
    await cluster.run(closed);
    const second = await join("second");
    await cluster.pass(100);
    expect([offsets(first.got), offsets(second.got)]).to.deep.equal([range(0, 4), range(4, 10)]);
  });

  it("a message whose handler throws is retried in place, and holds up only its own queue", async () => {
    const { cluster, send, join } = await setUp(2);
    await send(6);
    const { got, errors } = await join("a", ({ queueId, offset, attempt }) => {
      if (queueId === 0 && offset === 1 && attempt < 3) throw new Error("database down");
    });
    await cluster.pass(500);
    const seen = (queue) =>
      got.filter(({ queueId }) => queueId === queue).map(({ offset, attempt }) => `${offset}#${attempt}`);
    expect([seen(0), seen(1)]).to.deep.equal([
      ["0#1", "1#1"],
      ["0#1", "1#1", "2#1"],
    ]);
    await cluster.pass(2000);
    expect(seen(0)).to.deep.equal(["0#1", "1#1", "1#2", "1#3", "2#1"]);
    expect(errors.map(({ code, cause }) => `${code}: ${cause.message}`)).to.deep.equal(
      Array(2).fill("HANDLER_FAILED: database down"),
    );
  });

  it("a failover does not cut the wait before a retry short, and closing does", async () => {
    const { cluster, send, join } = await setUp();
    await send(1);
    const { got, consumer } = await join("a", () => Promise.reject(new Error("down")), { retryDelayMs: 10_000 });
    await cluster.pass(1000);
    (await cluster.leader()).kill();
    await cluster.pass(8000);
    expect(got).to.have.length(1);
    await cluster.pass(2000);
    expect(got).to.have.length(2);
    await cluster.run(consumer.close(), 100);
  });

  it("a consumer that awaited its topic says so when it is then refused", async () => {
    const { cluster, producer, join, admin } = await setUp();
    const { errors } = await join("a", undefined, { topic: "later", orderly: false });
    await admin("updateGroup", { group: "billing", orderly: true });
    await cluster.run(producer.send({ topic: "later", body: "" }));
    await cluster.pass(5000);
    expect(errors.map(({ code }) => code)).to.deep.equal(["GROUP_CONFLICT"]);
  });

  it("a topic gets no queues that its groups' progress would have no room for", async () => {
    const { cluster, join, admin } = await setUp();
    await join("a", undefined, { topic: "later" });
    const { subscriptions } = (await cluster.leader()).broker.leaderServices.leadership.state;
    Object.defineProperty(subscriptions, "weight", { value: 499_995 });
    expect((await failureOf(admin("createTopic", { topic: "later", queues: 6 }))).code).to.equal("LIMIT_EXCEEDED");
    await admin("createTopic", { topic: "later", queues: 5 });
  });

  it("a failover repeats nothing, even when the last acks died with the leader", async () => {
    const { cluster, send, join, sleep } = await setUp();
    await send(100);
    const { got, errors } = await join("a", () => sleep(10));
    await cluster.pass(200);
    const leader = await cluster.leader();
    cluster.block("a", leader.name);
    await cluster.pass(200);
    leader.kill();
    await cluster.pass(3000);
    expect(offsets(got)).to.deep.equal(range(0, 100));
    expect(errors).to.deep.equal([]);
  });

  it("close() rejects when its acks cannot be committed", async () => {
    const { cluster, send, join, sleep } = await setUp();
    await send(1);
    const member = await join("a", () => sleep(500), { deadlineMs: 3000 });
    await cluster.until("the handler runs", () => member.got.length);
    for (const node of cluster.others(await cluster.leader())) node.kill();
    expect(await cluster.run(failureOf(member.consumer.close()))).to.include({
      code: "DEADLINE_EXCEEDED",
      outcome: "unknown",
    });
  });

  it("a stuck handler is sent one window and no more", async () => {
    const { cluster, send, join } = await setUp();
    for (let i = 0; i < 30; i++) await send(100);
    const client = await cluster.connect("stuck");
    const { network } = client.process.environment;
    const open = network.open.bind(network);
    const delivered = [];
    network.open = (address, method, listener) =>
      open(address, method, {
        ...listener,
        onMessage: (reply) => {
          delivered.push(...reply.events.flatMap(({ what }) => (what.$case === "delivered" ? what.value : [])));
          listener.onMessage(reply);
        },
      });
    await cluster.run(
      client.pushConsumer(
        { group: "stuck", topic: "orders", from: "first", prefetch: 1000 },
        () => new Promise(() => {}),
      ),
    );
    const other = await join("other");
    await cluster.pass(30_000);
    expect(delivered.map(({ firstOffset }) => firstOffset)).to.deep.equal(range(0, 10).map((i) => i * 100));
    expect(other.got).to.have.length(3000);
  });

  it("waits for a topic that can be created on demand, and then gets all of it", async () => {
    const { cluster, producer, join } = await setUp();
    const member = await join("early", undefined, { topic: "later", from: "last" });
    expect(member.consumer.awaitingTopic).to.equal(true);
    await cluster.run(producer.send({ topic: "later", body: "first" }));
    await cluster.until("it is delivered", () => member.got.length === 1);
  });

  it("gets all of an awaited topic, even when another consumer of its group finds that first", async () => {
    const { cluster, producer, join } = await setUp();
    const early = await join("early", undefined, { topic: "later", from: "last" });
    early.process.freeze();
    await cluster.run(producer.send({ topic: "later", body: "first" }));
    const late = await join("late", undefined, { topic: "later", from: "last" });
    await cluster.until("it is delivered", () => late.got.length === 1);
  });

  it("retries after a handler throws a value that cannot be printed", async () => {
    const { cluster, send, join } = await setUp();
    await send(1);
    const { got } = await join("a", ({ attempt }) => attempt === 1 && Promise.reject(Object.create(null)));
    await cluster.until("it is retried", () => got.length === 2);
  });

  it("handlers that block the event loop on many queues still let acks out, and take turns", async () => {
    const { cluster, send, join } = await setUp(16);
    await send(32);
    let loopHasTurned = true;
    const { got, errors, process } = await join("a", () => {
      expect(loopHasTurned).to.equal(true);
      loopHasTurned = false;
      process.later(0, () => (loopHasTurned = true));
      process.busyFor(1500);
    });
    await cluster.until("all is handled", () => got.length >= 32);
    expect(offsets(got)).to.deep.equal([...Array(16).fill(0), ...Array(16).fill(1)]);
    expect(errors).to.deep.equal([]);
  });

  it("is refused a topic that cannot be", async () => {
    const { join } = await setUp(1, { autoCreateTopicEnable: false });
    expect(await failureOf(join("a", undefined, { topic: "missing" }))).to.include({ code: "TOPIC_NOT_FOUND" });
  });
});

describe("consumer: ownership", () => {
  it("consumers that join and leave share the queues, with no message repeated and no two handlers on one queue", async () => {
    const { cluster, send, join, sleep } = await setUp(4);
    await send(400);
    const log = range(0, 4).map(() => []);
    const handle = async ({ queueId, offset }) => {
      log[queueId].push(`begin ${offset}`);
      await sleep(30);
      log[queueId].push(`end ${offset}`);
    };
    const a = await join("a", handle);
    await cluster.pass(500);
    const b = await join("b", handle);
    await cluster.pass(500);
    const queuesOf = ({ got }) => new Set(got.slice(-6).map(({ queueId }) => queueId)).size;
    expect([queuesOf(a), queuesOf(b)]).to.deep.equal([2, 2]);
    (await cluster.leader()).kill();
    await join("c", handle);
    await cluster.run(a.consumer.close());
    await cluster.pass(3000);
    for (const queue of log) expect(queue).to.deep.equal(range(0, 100).flatMap((i) => [`begin ${i}`, `end ${i}`]));
  });

  it("a killed consumer's queue moves promptly, and restarts at the first unacknowledged message", async () => {
    const { cluster, send, join } = await setUp();
    await send(5);
    const a = await join("a", ({ offset }) => offset === 2 && new Promise(() => {}));
    const b = await join("b");
    await cluster.pass(30_000);
    expect(b.got, "a slow owner is not a dead one").to.deep.equal([]);
    a.process.kill();
    await cluster.until("the queue moves", () => b.got.length === 3, 3000);
    expect(offsets(b.got)).to.deep.equal([2, 3, 4]);
  });

  it("a killed consumer's queue moves promptly while producers keep the leader busy", async () => {
    const { cluster, send, join } = await setUp();
    await send(1);
    const a = await join("a", () => new Promise(() => {}));
    const b = await join("b");
    const { leadership } = (await cluster.leader()).broker.leaderServices;
    Object.defineProperty(leadership, "busy", { value: true });
    a.process.kill();
    await cluster.until("the queue moves", () => b.got.length === 1, 3000);
    await cluster.pass(20_000);
    expect([b.got.length, b.errors]).to.deep.equal([1, []]);
  });

  it("a consumer that has not seen its connection break starts nothing once its queue has moved", async () => {
    const { cluster, send, join, sleep } = await setUp();
    await send(200);
    const a = await join("a", () => sleep(100));
    const b = await join("b");
    await cluster.pass(1000);
    const leader = await cluster.leader();
    cluster.partition("a", leader.name);
    cluster.resetAt(leader.name, "a");
    await cluster.until("the queue moves", () => b.got.length > 0, 3000);
    const started = a.got.length;
    await cluster.pass(5000);
    expect(a.got).to.have.length(started);
  });

  it("a consumer that joins while one group is down works on the other's queues meanwhile", async () => {
    const { cluster, producer, join } = await setUp();
    const second = cluster.addGroup("west", 1);
    await cluster.startNodes(second);
    await cluster.pass(100);
    await cluster.createTopic("wide", { queues: 1 });
    await cluster.run(Promise.all([1, 2].map(() => producer.send({ topic: "wide", body: "" }))));
    second[0].kill();
    const handled = [];
    const joining = failureOf(
      join("a", ({ brokerName }) => handled.push([brokerName, cluster.nowMs]), { topic: "wide" }),
    );
    const beganAtMs = cluster.nowMs;
    expect((await joining).message).to.contain("broker group west has no leader");
    expect(handled.map(([name, atMs]) => [name, atMs - beganAtMs < 1000])).to.deep.equal([["shop", true]]);
  });

  it("a consumer that freezes during a failover is fenced, and starts nothing when it wakes", async () => {
    const { cluster, send, join } = await setUp();
    await send(5);
    let finish;
    const a = await join("a", ({ offset }) => offset === 1 && new Promise((resolve) => (finish = resolve)));
    const b = await join("b", () => new Promise(() => {}));
    await cluster.pass(100);
    a.process.freeze();
    (await cluster.leader()).kill();
    await cluster.until("the queue moves", () => b.got.length === 1, 12_000);
    expect(b.got[0].epoch).to.be.above(a.got[0].epoch);
    finish();
    await cluster.pass(1);
    a.process.thaw();
    await cluster.pass(2000);
    expect(offsets(a.got)).to.deep.equal([0, 1]);
    expect(a.errors.map(({ code }) => code)).to.deep.equal(["QUEUE_LOST"]);

    await cluster.run(a.consumer.close());
    b.process.kill();
    const c = await join("c");
    await cluster.pass(3000);
    expect(offsets(c.got), "the fenced ack moved nothing").to.deep.equal([1, 2, 3, 4]);
  });
});
