/** Tests consumer groups in virtual time: clustering, broadcasting, start positions, resets and filters. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { bodies, never, offsets, range, setUp } from "../support/orders.js";

const queuesOf = ({ consumer }) => consumer.assignment.map(({ queueId }) => queueId);
const counts = (members) => members.map((member) => queuesOf(member).length).toSorted((a, b) => a - b);

describe("consumer groups: clustering", () => {
  it("spreads the queues within a second of each join and leave, and moves no more than it must", async () => {
    const { cluster, join } = await setUp(8);
    const members = [];
    for (const expected of [[8], [4, 4], [2, 3, 3], [2, 2, 2, 2]]) {
      const before = members.map(queuesOf);
      members.push(await join(`m${members.length}`));
      await cluster.until("the queues are spread", () => counts(members).join() === expected.join(), 1000);
      before.forEach((queues, i) => expect(queues).to.include.members(queuesOf(members[i])));
    }
    const leaving = members.pop().consumer.close();
    const before = members.map(queuesOf);
    await cluster.until("the queues are spread", () => counts(members).join() === "2,3,3", 1000);
    before.forEach((queues, i) => expect(queuesOf(members[i])).to.include.members(queues));
    await cluster.run(leaving);
  });

  it("spreads the queues of all its topics, and moves none for a failover", async () => {
    const { cluster, join, failOver } = await setUp();
    const topics = range(0, 12).map((i) => `topic-${i}`);
    for (const topic of topics) await cluster.createTopic(topic, { queues: 1 });
    const members = [];
    for (const name of "abc") members.push(await join(name, undefined, { topics }));
    const assignmentsAfter = async (ms) => {
      await cluster.pass(ms);
      return members.map(({ consumer }) => consumer.assignment.map(({ topic }) => topic).toSorted());
    };
    const before = await assignmentsAfter(1000);
    expect(before.map(({ length }) => length)).to.deep.equal([4, 4, 4]);
    await failOver();
    expect(await assignmentsAfter(3000)).to.deep.equal(before);
    await cluster.run(members.shift().consumer.close());
    const after = await assignmentsAfter(1000);
    expect(after.map(({ length }) => length)).to.deep.equal([6, 6]);
    after.forEach((list, i) => expect(list).to.include.members(before[i + 1]));
  });

  it("subscribes a consumer again if its topic is deleted and made anew just as it joins", async () => {
    const { cluster, join, send } = await setUp();
    const { leadership } = (await cluster.leader()).broker.leaderServices;
    const { topic } = leadership.state.topics.get("orders");
    const propose = leadership.propose.bind(leadership);
    leadership.propose = (change, ...rest) => {
      propose(change, ...rest);
      if (change.$case !== "subscribe") return;
      leadership.propose = propose;
      propose({ $case: "deleteTopic", value: { topic: "orders", revision: 0 } }, () => {});
      propose({ $case: "createTopic", value: topic }, () => {});
    };
    const { got } = await join("a");
    await send(2);
    await cluster.pass(1000);
    expect(offsets(got)).to.deep.equal([0, 1]);
  });

  it("takes a frozen member's queues at consumerSessionTimeoutMs, and not before", async () => {
    const { cluster, join } = await setUp(2, { consumerSessionTimeoutMs: 4000 });
    const [a, b] = [await join("a"), await join("b")];
    await cluster.pass(500);
    a.process.freeze();
    await cluster.pass(3000);
    expect(queuesOf(b)).to.have.length(1);
    await cluster.until("the queue has moved", () => queuesOf(b).length === 2, 1500);
  });

  it("gives one consumer several topics, each with its own filter", async () => {
    const { cluster, send, join, admin } = await setUp();
    await cluster.createTopic("refunds", { queues: 1 });
    await send(4, (i) => ({ topic: i < 2 ? "orders" : "refunds", tag: i % 2 === 0 ? "even" : "odd" }));
    const { got } = await join("a", undefined, {
      topics: ["orders", { topic: "refunds", tags: "odd" }],
      instance: "web-1",
    });
    await cluster.pass(200);
    expect(got.map(({ topic, body }) => `${topic} ${body}`)).to.have.members(["orders 0", "orders 1", "refunds 3"]);
    const { consumers } = await admin("connections", { group: "billing" });
    expect(consumers.map(({ instance, topic, filter }) => `${instance} ${topic} ${filter}`)).to.have.members([
      "web-1 orders no filter",
      'web-1 refunds tags "odd"',
    ]);
  });

  for (const [options, words] of [
    [{ orderly: false }, "this consumer is (concurrent, clustering)"],
    [{ orderly: "key" }, "this consumer is (orderly by key, clustering)"],
    [{ broadcast: true, instance: "x" }, "this consumer is (orderly, broadcasting)"],
    [{ tags: "paid" }, 'with no filter, and this consumer has tags "paid"'],
  ]) {
    it(`refuses ${JSON.stringify(options)} beside an orderly member, even just after a failover, until that has left`, async () => {
      const { cluster, join, failOver } = await setUp();
      const a = await join("a");
      await cluster.pass(100);
      await failOver();
      const error = await failureOf(join("b", undefined, options));
      expect(error.code).to.equal("GROUP_CONFLICT");
      expect(error.message).to.contain(words);
      await cluster.run(a.consumer.close());
      const c = await join("c", undefined, options);
      await cluster.until("it has the queue", () => queuesOf(c).length === 1, 1000);
    });
  }

  it("needs a group to be created when autoCreateSubscriptionGroup is off", async () => {
    const { cluster, send, join, admin } = await setUp(1, { autoCreateSubscriptionGroup: false });
    await send(1);
    expect(await failureOf(join("a"))).to.include({ code: "GROUP_NOT_FOUND" });
    await admin("updateGroup", { group: "billing" });
    const { got } = await join("b");
    await cluster.until("it is delivered", () => got.length === 1);
  });
});

describe("consumer groups: broadcasting", () => {
  const named = (instance) => ({ broadcast: true, instance, from: "last" });

  it("gives each instance everything, and goes on where that instance stopped", async () => {
    const { cluster, send, join, failOver } = await setUp(2);
    const [a, b] = [await join("a", undefined, named("a")), await join("b", undefined, named("b"))];
    expect((await failureOf(join("twin", undefined, named("a")))).message).to.contain("instance a is running already");
    await send(4);
    await cluster.pass(200);
    await cluster.run(b.consumer.close());
    await send(2, (i) => ({ body: `later ${i}` }));
    await failOver();
    const again = await join("again", undefined, named("b"));
    await cluster.pass(1000);
    expect([a.got.length, b.got.length]).to.deep.equal([6, 4]);
    expect(bodies(again.got)).to.have.members(["later 0", "later 1"]);
  });

  it("forgets an instance that has been away for broadcastInstanceExpiryMs, and keeps one that is only idle", async () => {
    const { cluster, join, progress } = await setUp(1, { broadcastInstanceExpiryMs: 10_000 });
    await join("idle", undefined, named("idle"));
    const gone = await join("gone", undefined, named("gone"));
    await cluster.pass(20_000);
    gone.process.kill();
    const instances = async () => (await progress()).map(({ instance }) => instance);
    await cluster.pass(9000);
    expect(await instances()).to.have.members(["idle", "gone"]);
    await cluster.pass(9000);
    expect(await instances()).to.deep.equal(["idle"]);
  });
});

describe("consumer groups: positions", () => {
  /** Offsets 0 to 2, then a time, then 3 to 5. */
  async function aroundATime() {
    const scene = await setUp();
    await scene.send(3);
    await scene.cluster.pass(1000);
    const time = new Date(scene.cluster.client.process.environment.clock.wallNow());
    await scene.cluster.pass(1000);
    await scene.send(3);
    return { ...scene, time };
  }

  it("starts a new group at a time, and a known one where it stopped", async () => {
    const { cluster, join, time } = await aroundATime();
    const a = await join("a", undefined, { from: time });
    await cluster.pass(100);
    await cluster.run(a.consumer.close());
    const b = await join("b", undefined, { from: time });
    await cluster.pass(100);
    expect([offsets(a.got), offsets(b.got)]).to.deep.equal([[3, 4, 5], []]);
  });

  it("resets a running group by time, and the ack of a handler from before does not undo that", async () => {
    const { cluster, join, admin, sleep, time } = await aroundATime();
    const { got } = await join("a", ({ offset }) => offset === 5 && sleep(1000));
    await cluster.pass(100);
    const positions = await admin("resetOffset", { group: "billing", topic: "orders", to: time });
    expect(offsets(positions)).to.deep.equal([3]);
    await cluster.pass(3000);
    expect(offsets(got)).to.deep.equal([...range(0, 6), 3, 4, 5]);
  });

  it("skips a backlog, and refuses to reset a group that never consumed the topic", async () => {
    const { cluster, send, join, admin } = await aroundATime();
    await cluster.run((await join("a", undefined, { from: 0, prefetch: 1 })).consumer.close());
    await admin("resetOffset", { group: "billing", topic: "orders", to: "last" });
    const { got } = await join("b");
    await send(1);
    await cluster.pass(100);
    expect(offsets(got)).to.deep.equal([6]);
    expect(await failureOf(admin("resetOffset", { group: "biling", topic: "orders", to: "first" }))).to.include({
      code: "GROUP_NOT_FOUND",
      outcome: "refused",
    });
  });
});

describe("consumer groups: filters", () => {
  const fieldsOf = (i) => ({ tag: i % 10 === 0 ? "refund" : "sale", properties: { amount: String(i) } });

  for (const [filter, expected] of [
    [{ tags: "refund || lost" }, range(0, 30).map((i) => 10 * i)],
    [{ sql: "TAGS = 'sale' AND amount BETWEEN 98 AND 102" }, [98, 99, 101, 102]],
  ]) {
    it(`${JSON.stringify(filter)} passes its messages; the others advance progress and are no lag`, async () => {
      const { cluster, send, join, progress } = await setUp();
      await cluster.run((await join("first", undefined, filter)).consumer.close());
      await send(300, fieldsOf);
      expect((await progress())[0]).to.include({ lag: expected.length, lagIsExact: true });
      const { got } = await join("a", undefined, filter);
      await cluster.pass(500);
      expect(offsets(got)).to.deep.equal(expected);
      expect((await progress())[0]).to.include({ lag: 0, consumerOffset: 300 });
    });
  }

  it("are applied on the broker", async () => {
    const { cluster, send, join } = await setUp();
    await send(100, fieldsOf);
    let sent = 0;
    cluster.watch(({ to, message }) => {
      if (to === "a")
        for (const { what } of message.events ?? []) sent += what.$case === "delivered" ? what.value.count : 0;
    });
    await join("a", never, { tags: "refund" });
    await cluster.pass(500);
    expect(sent).to.equal(10);
  });

  it("a bad one is refused at subscription, with its position, and leaves no group behind", async () => {
    const { join, progress } = await setUp();
    const error = await failureOf(join("a", undefined, { sql: "amount > 5 AND AND x = 1" }));
    expect(error).to.include({ code: "INVALID_FILTER", position: 16 });
    expect(await progress()).to.deep.equal([]);
  });
});
