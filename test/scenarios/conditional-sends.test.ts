/** Tests sends with an `expectedPosition`, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { bodies, range } from "../support/orders.js";
import { setUpResizing } from "../support/resizing.js";

async function setUp(options = {}) {
  const test = await setUpResizing(options);
  const { cluster } = test;
  const { client } = cluster;
  const message = (body, expectedPosition, more = {}) => ({
    topic: "orders",
    orderKey: "k",
    body,
    expectedPosition,
    ...more,
  });
  const append = (...fields) => cluster.run(test.producer.send(message(...fields)));
  const history = (orderKey = "k") =>
    cluster.run(
      (async () => {
        const messages = [];
        for await (const each of client.readKey({ topic: "orders", orderKey })) messages.push(each);
        return bodies(messages);
      })(),
    );
  /** Adds 1 to the number in the key's last message, `count` times, reading it again after each conflict. */
  const increment = async (writer, count, orderKey = "k") => {
    const producer = writer.producer();
    let conflicts = 0;
    for (let done = 0; done < count;) {
      const last = await writer.lastMessage({ topic: "orders", orderKey });
      const next = message(`${Number(last?.body ?? 0) + 1}`, last?.position ?? null, { orderKey });
      const error = await producer.send(next).then(
        () => null,
        (cause) => cause,
      );
      if (error !== null) expect(error).to.include({ code: "POSITION_CONFLICT", outcome: "refused" });
      if (error === null) done++;
      else conflicts++;
    }
    return conflicts;
  };
  return { ...test, message, append, history, increment };
}

const outcomesOf = (results) => results.map(({ reason }) => reason?.code ?? "stored");

describe("a conditional send", () => {
  it("is stored only at the expected position, and a conflict says where the key is", async () => {
    const { append, history } = await setUp();
    const first = await append("1", null);
    const error = await failureOf(append("lost", null));
    expect(error).to.include({ code: "POSITION_CONFLICT", outcome: "refused" });
    expect(error.message).to.contain(`its last message at ${first.position}, and the send expected no message`);
    const second = await append("2", first.position);
    expect((await failureOf(append("lost", first.position))).code).to.equal("POSITION_CONFLICT");
    await append("3", undefined);
    expect((await failureOf(append("lost", second.position))).code).to.equal("POSITION_CONFLICT");
    expect((await failureOf(append("lost", second.position, { orderKey: "new" }))).code).to.equal("POSITION_CONFLICT");
    expect(await history()).to.deep.equal(["1", "2", "3"]);
  });

  it("that loses takes the sends behind it on its key along, and no others, and blocks nothing", async () => {
    const { cluster, producer, message, append, history } = await setUp({ queues: 1 });
    await append("1", null);
    const sends = [
      message("2", undefined),
      message("lost", null),
      message("other", null, { orderKey: "other" }),
      message("behind", undefined),
      message("other too", undefined, { orderKey: "other" }),
    ].map((each) => producer.send(each));
    const results = await cluster.run(Promise.allSettled(sends));
    expect(outcomesOf(results)).to.deep.equal(["stored", "POSITION_CONFLICT", "stored", "POSITION_CONFLICT", "stored"]);
    expect(results[3].reason.outcome).to.equal("refused");
    await append("3", results[0].value.position);
    expect(await history()).to.deep.equal(["1", "2", "3"]);
    expect(await history("other")).to.deep.equal(["other", "other too"]);
  });

  it("sees a send of its key that is proposed just before it, by any producer", async () => {
    const { cluster, producer, message, append } = await setUp();
    const rival = cluster.client.producer();
    await cluster.run(rival.send(message("0", undefined)));
    for (const first of [producer, rival]) {
      const { position } = await append("1", undefined);
      const sends = [first.send(message("2", undefined)), producer.send(message("3", position))];
      const [plain, conditional] = await cluster.run(Promise.allSettled(sends));
      // Another producer's send may also come second.
      const wonFirst = first === rival && conditional.value?.position < plain.value.position;
      expect(wonFirst || conditional.reason?.code === "POSITION_CONFLICT").to.equal(true);
    }
    const { position } = await append("3", undefined);
    const twins = [producer, producer, rival].map((each) => each.send(message("4", position)));
    expect(outcomesOf(await cluster.run(Promise.allSettled(twins))).filter((each) => each === "stored")).to.have.length(
      1,
    );
  });

  it("stores a whole batch or none of it", async () => {
    const { cluster, producer, message, history } = await setUp();
    const batch = (position, ...texts) =>
      cluster.run(producer.sendBatch(texts.map((text, i) => message(text, i === 0 ? position : undefined))));
    const receipts = await batch(null, "1", "2");
    expect((await failureOf(batch(receipts[0].position, "lost", "lost"))).code).to.equal("POSITION_CONFLICT");
    await batch(receipts[1].position, "3", "4");
    expect(await history()).to.deep.equal(["1", "2", "3", "4"]);
  });

  it("that has won gets its receipt when the SDK retries it on a new leader", async () => {
    const { cluster, shop, message, append, history, producer } = await setUp();
    const { position } = await append("1", null);
    const leader = await cluster.leader(shop);
    cluster.block(leader.name, "app");
    const sending = producer.send(message("2", position));
    await cluster.pass(100);
    leader.kill();
    const receipt = await cluster.run(sending);
    expect(receipt).to.not.have.property("duplicate");
    expect(await cluster.run(cluster.client.lastMessage({ topic: "orders", orderKey: "k" }))).to.include({
      position: receipt.position,
    });
    expect(await history()).to.deep.equal(["1", "2"]);
  });

  it("that has won gets its receipt when the application sends it again with its dedupKey", async () => {
    const { append, history } = await setUp();
    const won = await append("1", null, { dedupKey: "created" });
    await append("2", won.position);
    expect(await append("1", null, { dedupKey: "created" })).to.deep.equal({ ...won, duplicate: true });
    expect(await history()).to.deep.equal(["1", "2"]);
  });

  it("gets no conflict from a deposed leader that has not seen the expected message", async () => {
    const { cluster, shop, producer, message, append, history } = await setUp();
    await append("1", null);
    const deposed = await cluster.leader(shop);
    deposed.process.freeze();
    const rival = await cluster.connect("rival");
    const { position } = await cluster.run(rival.producer().send(message("2", undefined)));
    cluster.isolate(deposed);
    deposed.process.thaw();
    await cluster.run(producer.send(message("3", position)));
    expect(await history()).to.deep.equal(["1", "2", "3"]);
  });

  it("finds the key's last message in the broker group that had it before", async () => {
    const { append, resize, history } = await setUp();
    const { position } = await append("1", null);
    await resize(2, "stock");
    await resize(0, "shop");
    expect((await failureOf(append("lost", null))).code).to.equal("POSITION_CONFLICT");
    const moved = await append("2", position);
    await resize(3, "shop");
    await resize(0, "stock");
    expect((await failureOf(append("lost", position))).code).to.equal("POSITION_CONFLICT");
    expect([moved.brokerName, (await append("3", moved.position)).brokerName]).to.deep.equal(["stock", "shop"]);
    expect(await history()).to.deep.equal(["1", "2", "3"]);
  });

  it("loses no update of racing writers through resizes and failovers", async () => {
    const { cluster, shop, stock, resize, increment, history } = await setUp();
    const writers = [];
    for (const i of range(0, 4)) writers.push(await cluster.connect(`writer-${i}`));
    const racing = Promise.all(writers.map((writer) => increment(writer, 40)));
    for (const [i, change] of [
      [2, "stock"],
      [0, "shop"],
      [3, "shop"],
      [0, "stock"],
    ].entries()) {
      await cluster.pass(60);
      const leader = await cluster.leader(i % 2 ? stock : shop);
      cluster.schedule(5 * i, () => leader.kill());
      await resize(...change);
      await cluster.pass(20);
      await cluster.startNodes([leader]);
    }
    expect(Math.max(...(await cluster.run(racing)))).to.be.above(0);
    expect(await history()).to.deep.equal(range(1, 161).map(String));
  });

  it("is refused, with the cause, where a key has no positions to compare", async () => {
    const { cluster, producer, message, append } = await setUp();
    await cluster.createTopic("loose", { order: "normal" });
    const { position } = await append("1", null);
    for (const [i, [fields, code, words]] of [
      [{ topic: "loose" }, "TOPIC_NOT_STRICT", "not strictly ordered"],
      [{ orderKey: undefined }, "INVALID_ARGUMENT", "needs an orderKey"],
      [{ expectedPosition: 7 }, "INVALID_ARGUMENT", "must be the position of a message or a receipt, not 7"],
      [{ expectedPosition: "" }, "INVALID_ARGUMENT", "must be the position"],
      [{ delayMs: 5 }, "INVALID_ARGUMENT", "cannot be delayed"],
    ].entries()) {
      const error = await failureOf(append("no", null, { orderKey: `k${i}`, ...fields }));
      expect(error).to.include({ code, outcome: "refused" });
      expect(error.message).to.contain(words);
    }
    const batch = producer.sendBatch([message("2", undefined), message("3", position)]);
    expect((await failureOf(cluster.run(batch))).message).to.contain("which its first message must have");
  });

  it("is refused until every member can apply it", async () => {
    const { append } = await setUp({ settings: { maxLogFormat: 5 } });
    expect(await failureOf(append("1", null))).to.include({ code: "UNSUPPORTED_VERSION", outcome: "refused" });
  });
});
