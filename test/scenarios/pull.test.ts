/** Tests the pull consumer, and reading from followers, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { attempts, offsets, range, setUp } from "../support/orders.js";

async function withPuller(queues = 1, options = {}, settings = {}) {
  const scene = await setUp(queues, settings);
  const { consumer, process } = await scene.pull("a", options);
  const run = (promise) => scene.cluster.run(promise);
  const poll = (more = {}) => run(consumer.poll({ waitMs: 500, ...more }));
  return { ...scene, consumer, process, run, poll };
}

describe("pull consumer", () => {
  it("that refuses thousands of messages at once reports them in several frames", async () => {
    const { cluster, consumer, process, send, run, poll } = await withPuller(6);
    const { network } = process.environment;
    const [open, sizes] = [network.open.bind(network), []];
    network.open = (...args) => {
      const stream = open(...args);
      const write = stream.send.bind(stream);
      return Object.assign(stream, { send: (frame) => (sizes.push(frame.failures?.length ?? 0), write(frame)) });
    };
    (await cluster.leader()).kill();
    await send(3000);
    const messages = [];
    while (messages.length < 3000) messages.push(...(await poll({ max: 1000 })));
    await run(Promise.all(messages.map((message) => consumer.nack(message, { delayMs: 60_000 }))));
    expect(sizes.reduce((sum, size) => sum + size)).to.equal(3000);
    expect(Math.max(...sizes)).to.be.below(2000);
  });

  it("a long poll ends with the first message, with its wait, with its signal, or when the consumer closes", async () => {
    const { cluster, consumer, send, run } = await withPuller();
    const beganAtMs = cluster.nowMs;
    expect(await run(consumer.poll({ waitMs: 3000 }))).to.deep.equal([]);
    expect(cluster.nowMs - beganAtMs).to.be.within(3000, 3010);
    const waiting = consumer.poll();
    await send(1);
    expect(offsets(await cluster.run(waiting, 50))).to.deep.equal([0]);
    const abort = new AbortController();
    const aborted = failureOf(consumer.poll({ signal: abort.signal }));
    abort.abort(new Error("enough"));
    expect((await cluster.run(aborted, 50)).message).to.equal("enough");
    expect((await cluster.run(Promise.all([consumer.poll(), consumer.close()]), 500))[0]).to.deep.equal([]);
  });

  it("iterates until it is closed, and the next one gets what was not acknowledged", async () => {
    const { consumer, send, run, pull } = await withPuller();
    await send(5);
    const loop = async () => {
      for await (const message of consumer) {
        if (message.offset !== 1) await consumer.ack(message);
        if (message.offset === 3) await consumer.close();
      }
    };
    await run(loop());
    expect(attempts(await run((await pull("b")).consumer.poll()))).to.deep.equal(["1#1", "4#1"]);
  });

  it("a lease that runs out is a failed attempt, and its ack is refused; one that is extended is not", async () => {
    const { cluster, consumer, send, run, poll, progress } = await withPuller(1, { leaseMs: 1000 });
    await send(2);
    const [expiring, extended] = await poll();
    await run(consumer.extend(extended, 5000));
    await cluster.pass(1100);
    const again = await poll();
    expect(attempts(again)).to.deep.equal(["0#2"]);
    expect(await run(failureOf(consumer.ack([extended, expiring])))).to.include({
      code: "LEASE_EXPIRED",
      outcome: "refused",
    });
    expect((await progress())[0].lag).to.equal(2);
    await run(consumer.ack([extended, ...again]));
    expect((await progress())[0].lag).to.equal(0);
  });

  it("nack brings a message back after its delay, and an orderly queue waits for it", async () => {
    const { consumer, send, run, poll, progress } = await withPuller(1, { orderly: true });
    await send(3);
    const [first, second] = await poll();
    await run(consumer.nack(first, { delayMs: 2000, reason: "not yet" }));
    expect(await run(failureOf(consumer.ack(second)))).to.include({ code: "LEASE_EXPIRED" });
    expect((await progress())[0].failing).to.include({ offset: 0, attempts: 1, reason: "not yet" });
    expect(await poll({ waitMs: 1500 })).to.deep.equal([]);
    const again = await poll({ waitMs: 1000 });
    await run(consumer.ack(again));
    expect(attempts([...again, ...(await poll())])).to.deep.equal(["0#2", "1#1", "2#1"]);
  });

  it("a lease outlives the leader, and an ack resolves only once it is committed", async () => {
    const { cluster, consumer, send, run, poll, progress } = await withPuller();
    await send(1);
    const [message] = await poll();
    const leader = await cluster.leader();
    cluster.isolate(leader);
    await run(consumer.ack(message));
    leader.kill();
    expect((await progress())[0].consumerOffset).to.equal(1);
    expect(await poll()).to.deep.equal([]);
  });

  it("refuses the ack of a message whose queue has moved, and of one that it did not hand out", async () => {
    const { cluster, consumer, process, send, run, poll, pull } = await withPuller(
      1,
      {},
      { consumerSessionTimeoutMs: 2000 },
    );
    await send(1);
    const [message] = await poll();
    expect(await run(failureOf(consumer.ack({ ...message })))).to.include({ code: "INVALID_ARGUMENT" });
    process.freeze();
    expect(offsets(await run((await pull("b")).consumer.poll()))).to.deep.equal([0]);
    process.thaw();
    await cluster.pass(1);
    expect(await run(failureOf(consumer.ack(message)))).to.include({ code: "QUEUE_LOST" });
  });

  it("takes exactly the queues that it is assigned, which no other member may name", async () => {
    const { send, poll, pull } = await withPuller(3, { queues: [1] });
    await send(3, (queueId) => ({ queueId }));
    expect((await poll()).map(({ queueId }) => queueId)).to.deep.equal([1]);
    expect((await failureOf(pull("b", { queues: [0, 1] }))).message).to.contain(
      "queue 1 of orders is assigned to another",
    );
    expect((await failureOf(pull("c"))).code).to.equal("GROUP_CONFLICT");
    expect((await failureOf(pull("d", { queues: [3] }))).message).to.contain("has no queue 3");
  });

  it("seeks by offset and by time, and returns nothing from before the seek", async () => {
    const { cluster, consumer, send, run, poll } = await withPuller();
    await send(3);
    await cluster.pass(1000);
    await send(3);
    await cluster.pass(100);
    const [old, , , fourth] = await poll({ max: 4 });
    expect(await run(consumer.seek({ queueId: 0, offset: 1 }))).to.equal(1);
    expect(offsets(await poll())).to.deep.equal(range(1, 6));
    expect(await run(failureOf(consumer.ack(old)))).to.include({ code: "QUEUE_LOST" });
    expect(await run(consumer.seek({ queueId: 0, to: fourth.storedAtMs }))).to.equal(3);
    expect(offsets(await poll())).to.deep.equal(range(3, 6));
    expect((await run(failureOf(consumer.seek({ queueId: 0, offset: 7 })))).message).to.contain("ends at offset 6");
  });
});

describe("reading from followers", () => {
  const settings = { slaveReadEnable: true };
  const fromFollower = { topic: "orders", queueId: 0, readFrom: "follower" };

  it("is refused without slaveReadEnable", async () => {
    const { send, pull, admin } = await setUp();
    await send(1);
    expect((await failureOf(pull("a", { readFrom: "follower" }))).code).to.equal("FOLLOWER_READS_OFF");
    expect((await failureOf(admin("readMessages", { ...fromFollower, offset: 0 }))).code).to.equal(
      "FOLLOWER_READS_OFF",
    );
  });

  it("takes every body from a follower, and its acks count", async () => {
    const { cluster, consumer, send, run, poll, progress } = await withPuller(1, { readFrom: "follower" }, settings);
    const sources = new Set();
    cluster.watch(({ from, to, message }) => {
      const deliveries = message.deliveries ?? message.events?.map(({ what }) => what.value) ?? [];
      if (to === "a" && deliveries.some(({ records }) => records?.length > 0)) sources.add(from);
    });
    await send(10);
    const messages = await poll();
    expect(offsets(messages)).to.deep.equal(range(0, 10));
    await run(consumer.ack(messages));
    expect([...sources])
      .to.have.length(1)
      .and.not.include((await cluster.leader()).name);
    expect((await progress())[0].lag).to.equal(0);
  });

  it("a follower that is asked for an offset past its end waits, and never answers from the start", async () => {
    const { cluster, send, admin } = await setUp(1, settings);
    await send(2);
    await cluster.pass(500);
    const [lagging] = cluster.others(await cluster.leader());
    cluster.isolate(lagging);
    await send(2);
    for (const node of cluster.others(lagging)) cluster.partition("app", node.name);
    expect(offsets(await admin("readMessages", { ...fromFollower, offset: 1 }))).to.deep.equal([1]);
    const error = await failureOf(admin("readMessages", { ...fromFollower, offset: 3, deadlineMs: 8000 }));
    expect(error.message).to.contain("does not have that part of queue 0");
  });

  it("shows nothing that is not committed", async () => {
    const { cluster, producer, send, admin } = await setUp(1, settings);
    await send(1);
    await cluster.pass(500);
    const leader = await cluster.leader();
    const [first, second] = cluster.others(leader);
    second.kill();
    cluster.block(first.name, leader.name);
    producer.send({ topic: "orders", body: "uncommitted" }).catch(() => {});
    await cluster.pass(200);
    expect(first.store.lastIndex).to.equal(leader.store.lastIndex).and.be.above(leader.status.commitIndex);
    expect(offsets(await admin("readMessages", { ...fromFollower, offset: 0 }))).to.deep.equal([0]);
  });
});
