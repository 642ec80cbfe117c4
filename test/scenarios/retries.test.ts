/** Tests the retries of failed messages, dead letters and redrives, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { attempts, bodies, failing, never, offsets, range, setUp } from "../support/orders.js";

const DLQ = { topic: "%DLQ%billing", queueId: 0, offset: 0, max: 1000 };
const QUEUE = { group: "billing", topic: "orders", queueId: 0 };

describe("retries", () => {
  it("follow messageDelayLevel from level 3 on, 16 times, and then the message is a dead letter", async () => {
    const levels = range(1, 19).map((level) => 100 * level);
    const { cluster, send, join, admin } = await setUp(1, {
      messageDelayLevel: levels.map((ms) => `${ms}ms`).join(" "),
    });
    const [{ messageId }] = await send(1, () => ({ tag: "paid", keys: ["invoice-9"] }));
    const times = [];
    await join("a", () => times.push(cluster.nowMs) && failing(), { orderly: false });
    await cluster.pass(25_000);
    expect(times.slice(1).map((ms, i) => 100 * Math.floor((ms - times[i]) / 100))).to.deep.equal(levels.slice(2));
    const origin = { topic: "orders", instance: "", queueId: 0, offset: 0, attempts: 17, reason: "database down" };
    const letters = await admin("readMessages", DLQ);
    expect(letters).to.have.length(1);
    expect(letters[0]).to.deep.include({ messageId, tag: "paid", keys: ["invoice-9"], origin });
  });

  it("are counted through a failover, a new owner and a restart of every node", async () => {
    const { cluster, send, join, failOver } = await setUp();
    await send(1);
    const a = await join("a", failing);
    await cluster.until("it has failed twice", () => a.got.length === 2);
    await failOver();
    await cluster.until("it has failed again", () => a.got.length === 3);
    await cluster.run(a.consumer.close());
    for (const node of cluster.nodes) await cluster.run(node.stop());
    await cluster.startNodes(cluster.nodes);
    const b = await join("b");
    await cluster.pass(2000);
    expect(attempts([...a.got, ...b.got])).to.deep.equal(["0#1", "0#2", "0#3", "0#4"]);
  });

  it("that come due during a failover come once each, and none early", async () => {
    const { cluster, send, join, failOver } = await setUp(2);
    const calls = new Map();
    const handle = ({ messageId, attempt }) => {
      calls.set(messageId, [...(calls.get(messageId) ?? []), cluster.nowMs]);
      return attempt === 1 && failing();
    };
    await join("a", handle, { orderly: false, retryDelayMs: 1000 });
    for (let i = 0; i < 100; i++, await cluster.pass(10)) await send(1);
    await failOver();
    await cluster.pass(3000);
    expect([...calls.values()].map((times) => times.length === 2 && times[1] - times[0] >= 1000)).to.deep.equal(
      Array(100).fill(true),
    );
  });

  it("stop at the group's limit, which outranks the consumer's and holds for an orderly group", async () => {
    const { cluster, send, join, admin } = await setUp();
    await admin("updateGroup", { group: "billing", maxRetries: 1 });
    await send(2);
    const { got } = await join("a", ({ offset }) => offset === 0 && failing(), { maxRetries: 5 });
    await cluster.pass(5000);
    expect(attempts(got)).to.deep.equal(["0#1", "0#2", "1#1"]);
    expect(bodies(await admin("readMessages", DLQ))).to.deep.equal(["0"]);
  });
});

describe("dead letters", () => {
  it("an orderly group retries for ever, and deadLetter moves the one message that blocks it", async () => {
    const { cluster, send, join, admin, progress } = await setUp();
    await send(4);
    const { got } = await join("a", ({ offset }) => offset === 1 && failing(), { retryDelayMs: 10 });
    await cluster.until("it is far past the usual limit", () => got.length > 40);
    expect((await progress())[0].failing).to.include({ offset: 1, reason: "database down" });
    expect(await admin("deadLetter", QUEUE)).to.include({ offset: 1 });
    await cluster.pass(500);
    expect(offsets(got).slice(-3)).to.deep.equal([1, 2, 3]);
    expect(bodies(await admin("readMessages", DLQ))).to.deep.equal(["1"]);
    expect(await failureOf(admin("deadLetter", QUEUE))).to.include({ code: "MESSAGE_NOT_FOUND", outcome: "refused" });
    expect(await failureOf(admin("deadLetter", { ...QUEUE, offset: 2 }))).to.include({ code: "ALREADY_DECIDED" });
  });

  it("deadLetter frees a queue whose handler hangs, and takes one message although its answer is lost", async () => {
    const { cluster, send, join, admin } = await setUp();
    await send(3);
    const { got } = await join("a", never);
    await admin("clusterList");
    const leader = await cluster.leader();
    const moving = cluster.client.admin.deadLetter(QUEUE);
    await cluster.until("it is applied", () => leader.broker.leaderServices.leadership.state.topics.get(DLQ.topic));
    leader.kill();
    expect(await cluster.run(moving)).to.include({ offset: 0 });
    await cluster.pass(2000);
    expect(offsets(got)).to.deep.equal([0, 1]);
    expect(bodies(await admin("readMessages", DLQ))).to.deep.equal(["0"]);
  });

  it("are consumed like any topic, even before there is one, and cannot be sent to", async () => {
    const { cluster, producer, send, join } = await setUp();
    const reader = await join("reader", undefined, { group: "audit", topic: DLQ.topic, from: "last" });
    await join("a", failing, { maxRetries: 0 });
    await send(2);
    await cluster.pass(500);
    expect(reader.got.map(({ origin }) => origin.offset)).to.deep.equal([0, 1]);
    expect((await failureOf(producer.send({ topic: DLQ.topic, body: "" }))).message).to.contain(
      "only the brokers write",
    );
  });

  it("do not become dead letters again", async () => {
    const { cluster, send, join, admin } = await setUp();
    await send(1);
    const { got } = await join("a", failing, { topics: ["orders", DLQ.topic], maxRetries: 0 });
    await cluster.pass(2500);
    expect(attempts(got.slice(1))).to.deep.equal(["0#1", "0#2", "0#3"]);
    expect(await admin("readMessages", DLQ)).to.have.length(1);
  });

  it("one that is redriven outlasts a reset", async () => {
    const { cluster, send, join, admin } = await setUp();
    await send(2);
    const a = await join("a", ({ offset }) => offset === 0 && failing(), { maxRetries: 0 });
    await cluster.pass(200);
    await cluster.run(a.consumer.close());
    await admin("redrive", { group: "billing" });
    await admin("resetOffset", { group: "billing", topic: "orders", to: "last" });
    const b = await join("b");
    await cluster.pass(200);
    expect(offsets(b.got)).to.deep.equal([0]);
  });

  it("are redriven once each, to their own group alone, with a fresh count of attempts", async () => {
    const { cluster, send, join, admin, failOver } = await setUp();
    const receipts = await send(300);
    let broken = true;
    const a = await join("a", () => broken && failing(), { orderly: false, maxRetries: 0 });
    const other = await join("other", undefined, { group: "shipping" });
    await cluster.pass(1000);
    broken = false;
    a.got.length = 0;
    expect(await admin("redrive", { group: "billing", messageId: receipts[7].messageId })).to.deep.equal({
      redriven: 1,
      left: 0,
    });
    await failOver();
    expect(await admin("redrive", { group: "billing" })).to.deep.equal({ redriven: 299, left: 0 });
    expect(await admin("redrive", { group: "billing" })).to.deep.equal({ redriven: 0, left: 0 });
    await cluster.pass(2000);
    expect(attempts(a.got)).to.have.members(range(0, 300).map((i) => `${i}#1`));
    expect(other.got).to.have.length(300);
  });
});
