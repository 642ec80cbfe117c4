/** Runs the manual's recipe for fencing side effects, as written, against all that brings a message again or late. */
import { Mutex } from "async-mutex";
import { expect } from "chai";
import { backUp } from "../support/backups.js";
import { failureOf } from "../support/basics.js";
import { functionOf } from "../support/manual-code.js";
import { never, range, setUp } from "../support/orders.js";
import { byKey } from "../support/reading.js";

const fencedHandler = await functionOf("consuming.md", "fencedHandler");
const BILLING = { group: "billing", topic: "orders" };

/** Stands in for the application's database. Its transactions run one at a time, and one that throws writes nothing. */
function memoryDatabase() {
  const [rows, mutex] = [new Map(), new Mutex()];
  const transaction = (work) =>
    mutex.runExclusive(async () => {
      const writes = new Map();
      await work({ get: async (row) => rows.get(row), put: async (row, value) => void writes.set(row, value) });
      for (const [row, value] of writes) rows.set(row, value);
    });
  return { rows, transaction };
}

/** The work appends each message to a ledger, and fails for the bodies in `poison`. */
async function setUpLedger(queues = 1) {
  const { cluster, producer, join, admin, progress } = await setUp(queues);
  const [database, poison] = [memoryDatabase(), new Set()];
  const handle = fencedHandler(database, async (transaction, { orderKey, body }) => {
    await transaction.put("ledger", [...((await transaction.get("ledger")) ?? []), { orderKey, body: `${body}` }]);
    if (poison.has(`${body}`)) throw new Error("the work failed");
  });
  const ledger = () => database.rows.get("ledger") ?? [];
  const sendAll = (messages) =>
    cluster.run(Promise.all(messages.map((message) => producer.send({ topic: "orders", ...message }))));
  /** Waits until every message is acknowledged, and returns the ledger's bodies. */
  const settled = async () => {
    for (let round = 0; (await progress()).some(({ lag, retrying }) => lag + retrying > 0); round++) {
      expect(round, "rounds of waiting for the consumer group").to.be.below(100);
      await cluster.pass(500);
    }
    await cluster.pass(500);
    return ledger().map(({ body }) => body);
  };
  return {
    cluster,
    admin,
    handle,
    poison,
    ledger,
    sendAll,
    settled,
    send: (...bodies) => sendAll(bodies.map((body) => ({ orderKey: "k", body }))),
    consume: (name = "worker", handler = handle) => join(name, handler, { orderly: "key", maxRetries: 1 }),
    redrive: async () => expect(await admin("redrive", { group: "billing" })).to.include({ redriven: 1 }),
    rewind: () => admin("resetOffset", { ...BILLING, to: "first" }),
  };
}

/** Starts a consumer that freezes inside its first handler call. Returns a function that lets that call go on. */
async function stall({ cluster, consume, handle, send }, bodies) {
  let held;
  const { process } = await consume("stalled", (message) => ((held ??= message), process.freeze(), never()));
  await send(...bodies);
  await cluster.until("the consumer stalls", () => held);
  return () => handle(held);
}

describe("the manual's fenced handler", () => {
  it("does the work once, though a consumer died between the work and the ack", async () => {
    const { cluster, consume, handle, send, ledger, settled } = await setUpLedger();
    const doomed = await consume("doomed", (message) => handle(message).then(() => doomed.process.kill()));
    await send("a");
    await cluster.until("the work is done", () => ledger().length > 0);
    await send("b");
    const { got } = await consume();
    expect([await settled(), got.length]).to.deep.equal([["a", "b"], 2]);
  });

  it("does nothing when a paused handler finishes after the next owner has done its work", async () => {
    const fixture = await setUpLedger();
    const goOn = await stall(fixture, ["a", "b"]);
    await fixture.consume();
    await fixture.settled();
    await goOn();
    expect(await fixture.settled()).to.deep.equal(["a", "b"]);
  });

  it("refuses a paused handler whose message has become a dead letter, and takes that when it is redriven", async () => {
    const fixture = await setUpLedger();
    const { poison, consume, settled, redrive } = fixture;
    const goOn = await stall(fixture, ["a", "b"]);
    poison.add("a");
    await consume();
    expect(await settled()).to.deep.equal(["b"]);
    poison.clear();
    expect((await failureOf(goOn())).message).to.equal("a later message of k has been handled");
    await redrive();
    expect(await settled()).to.deep.equal(["b", "a"]);
  });

  it("takes a dead letter that is redriven twice once, and the key's later messages after it", async () => {
    const { poison, consume, send, settled, redrive, rewind } = await setUpLedger();
    poison.add("b");
    await consume();
    await send("a", "b", "c");
    await settled();
    await redrive();
    expect(await settled()).to.deep.equal(["a", "c"]);
    poison.clear();
    await redrive();
    expect(await settled()).to.deep.equal(["a", "c", "b"]);
    await rewind();
    await send("d");
    expect(await settled()).to.deep.equal(["a", "c", "b", "d"]);
  });

  it("skips a redriven message whose failed attempt had committed its work", async () => {
    const { consume, handle, send, settled, redrive } = await setUpLedger();
    const { got } = await consume("worker", async (message) => {
      await handle(message);
      if (message.offset === 0 && !message.redriven) throw new Error("the reply to the commit was lost");
    });
    await send("a", "b");
    await settled();
    await redrive();
    expect(await settled()).to.deep.equal(["a", "b"]);
    expect(got.at(-1)).to.include({ offset: 0, redriven: true });
  });

  it("does not drop a dead letter whose redrive is overtaken by a reset", async () => {
    const { cluster, poison, consume, send, settled, redrive, rewind } = await setUpLedger();
    poison.add("a");
    const { consumer } = await consume();
    await send("a", "b");
    await settled();
    await cluster.run(consumer.close());
    poison.clear();
    await redrive();
    await rewind();
    await consume("next");
    expect(await settled()).to.deep.equal(["b"]);
    await redrive();
    expect(await settled()).to.deep.equal(["b", "a"]);
  });

  it("takes every message once and in order through resizes on two broker groups, and a replay", async () => {
    const { cluster, admin, consume, sendAll, ledger, settled, rewind } = await setUpLedger(4);
    await cluster.startGroup("stock", 1);
    const { got } = await consume();
    const sent = range(0, 200).map((i) => ({ orderKey: `k${i % 20}`, body: `${i}` }));
    const steps = [{ queues: 8 }, { queues: 3, brokerNames: ["stock"] }, { queues: 0, brokerNames: ["shop"] }];
    await sendAll(sent.slice(0, 80));
    for (const [i, step] of steps.entries()) {
      await admin("resizeTopic", { topic: "orders", ...step });
      await sendAll(sent.slice(80 + 40 * i, 120 + 40 * i));
    }
    await settled();
    expect(byKey(ledger())).to.deep.equal(byKey(sent));
    await rewind();
    await settled();
    expect(got.length).to.be.at.least(400);
    expect(byKey(ledger())).to.deep.equal(byKey(sent));
  });

  it("after a restore, skips what comes again, takes what has the lost offsets, and drops no lost dead letter", async () => {
    const { cluster, poison, consume, send, settled, redrive } = await setUpLedger();
    await send("a", "b", "c");
    const restore = await backUp(cluster);
    poison.add("b");
    await consume();
    const [lost] = await send("d", "e");
    expect(await settled()).to.deep.equal(["a", "c", "d", "e"]);
    poison.clear();
    await restore();
    const [next] = await send("f", "g", "h");
    expect(next.offset).to.equal(lost.offset);
    await settled();
    await redrive();
    expect(await settled()).to.deep.equal(["a", "c", "d", "e", "f", "g", "h", "b"]);
  });

  it("takes the messages of a topic that is deleted and created again", async () => {
    const { cluster, admin, consume, send, ledger, settled } = await setUpLedger();
    await consume();
    await send("a", "b");
    await settled();
    await admin("deleteTopic", { topic: "orders" });
    await cluster.createTopic("orders", { queues: 1 });
    expect((await send("c"))[0].offset).to.equal(0);
    await cluster.until("it is handled", () => ledger().length === 3);
    expect(await settled()).to.deep.equal(["a", "b", "c"]);
  });
});
