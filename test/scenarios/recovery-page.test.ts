/** Runs the code of docs/recovery.md against the failure that each of its sections is about. */
import { readFileSync } from "node:fs";
import { expect } from "chai";
import { FUNCTIONS, page, SOURCE } from "../support/recovery-page.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

const DEADLINE_MS = 3000;
const ofKey = (bodies, fields = {}) => bodies.map((body) => ({ topic: "orders", orderKey: "k", body, ...fields }));
const summaryOf = (failures) => failures.map(({ error }) => `${error.code} ${error.outcome}`);

/** A cluster with the strict topic "orders", and a producer that is connected and has stored the message "first". */
async function setUp({ producerOptions = {}, ...options } = {}) {
  const cluster = await VirtualCluster.start(options);
  await cluster.createTopic("orders", { queues: 1 });
  const { client } = cluster;
  const producer = client.producer({ deadlineMs: DEADLINE_MS, ...producerOptions });
  const send = (bodies) => cluster.run(Promise.all(ofKey(bodies).map((message) => producer.send(message))));
  await send(["first"]);
  const loseReplies = (to = "app") => cluster.nodes.forEach(({ name }) => cluster.block(name, to));
  const loseRequests = (from = "app") => cluster.nodes.forEach(({ name }) => cluster.block(from, name));
  /** Drops what the blocked connections hold, and lets new ones through. */
  const reconnect = (name = "app") => (cluster.reset(name), cluster.heal());
  return { cluster, client, producer, send, loseReplies, loseRequests, reconnect };
}

/** The failures of "stored" and "lost", whose outcomes are unknown, and of "refused", which met the blocked key. */
async function failInThreeWays({ cluster, producer, loseReplies, loseRequests }) {
  loseReplies();
  const stored = page.sendAll(producer, ofKey(["stored"]));
  await cluster.pass(100);
  loseRequests();
  const lost = page.sendAll(producer, ofKey(["lost"]));
  const failures = (await cluster.run(Promise.all([stored, lost]))).flat();
  failures.push(...(await cluster.run(page.sendAll(producer, ofKey(["refused"])))));
  expect(summaryOf(failures)).to.deep.equal([
    "DEADLINE_EXCEEDED unknown",
    "DEADLINE_EXCEEDED unknown",
    "KEY_BLOCKED refused",
  ]);
  return failures;
}

describe("the code in the manual's page on recovery", () => {
  it("is all run by these tests", () => {
    const tests = readFileSync(new URL(import.meta.url), "utf8");
    const isCalled = (name) => tests.includes(`page.${name}(`) || SOURCE.split(`${name}(`).length > 2;
    expect(FUNCTIONS.filter((name) => !isCalled(name))).to.deep.equal([]);
  });

  describe("a blocked key", () => {
    it("gets the lost and the refused sends again, in order, and not the one that was stored", async () => {
      const world = await setUp();
      const { cluster, client, producer, reconnect } = world;
      const failures = await failInThreeWays(world);
      const resending = page.resendInOrder(client, producer, failures);
      await cluster.pass(2 * DEADLINE_MS); // The first calls of resume() fail too.
      reconnect();
      expect(await cluster.run(resending)).to.deep.equal([]);
      expect(await cluster.bodies()).to.deep.equal(["first", "stored", "lost", "refused"]);
    });

    it("is given up after an outage of ten rounds, and recovered by a later call", async () => {
      const world = await setUp();
      const { cluster, client, producer, reconnect } = world;
      const failures = await failInThreeWays(world);
      expect(await cluster.run(page.resendInOrder(client, producer, failures))).to.deep.equal(failures);
      reconnect();
      expect(await cluster.run(page.resendInOrder(client, producer, failures))).to.deep.equal([]);
      expect(await cluster.bodies()).to.deep.equal(["first", "stored", "lost", "refused"]);
    });

    it("is recovered by look-ups after the producer's session has expired (long)", async () => {
      const world = await setUp({ nodes: 1 });
      const { cluster, client, producer, reconnect } = world;
      const failures = await failInThreeWays(world);
      cluster.reset("app");
      client.process.freeze();
      await cluster.pass(63 * 60_000);
      client.process.thaw();
      reconnect();
      const outcomes = [];
      const watched = {
        ready: () => producer.ready(),
        send: (message) => producer.send(message),
        resume: async (...key) => outcomes[outcomes.push(await producer.resume(...key)) - 1],
      };
      expect(await cluster.run(page.resendInOrder(client, watched, failures))).to.deep.equal([]);
      expect(outcomes[0].unknown).to.have.length(2);
      expect(await cluster.bodies()).to.deep.equal(["first", "stored", "lost", "refused"]);
    });
  });

  describe("a full buffer", () => {
    const bodies = Array.from({ length: 40 }, (_, i) => `${i}`);
    const producerOptions = { maxBufferedBytes: 4096 };

    it("is prevented by ready()", async () => {
      const { cluster, producer } = await setUp({ producerOptions });
      expect(await cluster.run(page.sendAll(producer, ofKey(bodies)))).to.deep.equal([]);
      expect(await cluster.bodies()).to.deep.equal(["first", ...bodies]);
    });

    it("is recovered from in order", async () => {
      const { cluster, client, producer } = await setUp({ producerOptions });
      const flood = ofKey(bodies).map((message) => producer.send(message).catch((error) => ({ message, error })));
      const failures = (await cluster.run(Promise.all(flood))).filter(({ error }) => error);
      expect(summaryOf(failures.slice(0, 2))).to.deep.equal(["BUFFER_FULL refused", "KEY_BLOCKED refused"]);
      expect(await cluster.run(page.resendInOrder(client, producer, failures))).to.deep.equal([]);
      expect(await cluster.bodies()).to.deep.equal(["first", ...bodies]);
    });
  });

  it("sets aside a message that can never be stored, and sends the later ones", async () => {
    const { cluster, client, producer } = await setUp({ settings: { maxMessageSize: 1024 } });
    const messages = ofKey(["before", "x".repeat(2000), "after"]);
    const failures = await cluster.run(page.sendInOrder(client, producer, messages));
    expect(summaryOf(failures)).to.deep.equal(["MESSAGE_TOO_LARGE refused", "KEY_BLOCKED refused"]);
    const aside = [];
    const setAside = (message) => aside.push(message);
    expect(await cluster.run(page.skipFirstFailure(client, producer, failures, setAside))).to.deep.equal([]);
    expect(aside).to.deep.equal([messages[1]]);
    expect(await cluster.bodies()).to.deep.equal(["first", "before", "after"]);
  });

  for (const [kind, orderKey] of [
    ["with", "k"],
    ["without", undefined],
  ]) {
    it(`stores a send of unknown outcome once, ${kind} an order key`, async () => {
      const { cluster, producer, loseReplies, reconnect } = await setUp();
      loseReplies();
      const sending = page.sendOnce(producer, { topic: "orders", orderKey, body: "invoice" }, "invoice-9");
      await cluster.pass(2.5 * DEADLINE_MS);
      reconnect();
      expect(await cluster.run(sending)).to.include({ offset: 1, duplicate: true });
      expect(await cluster.bodies()).to.deep.equal(["first", "invoice"]);
    });
  }

  it("stores each send of a handler once and in order, though one fails", async () => {
    const { cluster, send } = await setUp();
    await cluster.createTopic("ledger", { queues: 1 });
    const errors = [];
    const worker = await cluster.connect("worker");
    await cluster.run(page.postToLedger(worker, (error) => errors.push(error)));
    await cluster.pass(500);
    // The debit of "second" reaches the leader, and nothing comes back.
    let cut = false;
    cluster.watch(({ from, message }) => {
      if (cut || from !== "worker" || !(message?.packed?.counts?.length > 0)) return;
      cut = true;
      for (const { name } of cluster.nodes) cluster.block(name, "worker");
    });
    await send(["second", "third"]);
    await cluster.pass(31_000);
    cluster.reset("worker");
    cluster.heal();
    await cluster.pass(15_000);
    expect(errors.map(({ cause }) => cause?.outcome)).to.include("unknown");
    expect(await cluster.bodies("ledger")).to.deep.equal(
      ["first", "second", "third"].flatMap((body) => [`debit ${body}`, `credit ${body}`]),
    );
  });

  it("stores the rest of a batch that is partly stored", async () => {
    const { cluster, producer } = await setUp();
    const messages = ofKey(["a", "b", "c"]).map((message) => ({ ...message, dedupKey: message.body }));
    await cluster.run(producer.send(messages[0]));
    const receipts = await cluster.run(page.sendBatchOrRest(producer, messages));
    expect(receipts.map(({ duplicate }) => duplicate === true)).to.deep.equal([true, false, false]);
    expect(await cluster.bodies()).to.deep.equal(["first", "a", "b", "c"]);
  });

  it("decides the transactions of a producer that died", async () => {
    const { cluster, client } = await setUp();
    const verdicts = { saved: "commit", abandoned: "rollback", running: "unknown" };
    const checkTransaction = ({ body }) => verdicts[body];
    const doomed = await cluster.connect("doomed");
    const producer = doomed.producer({ group: "accounts", checkTransaction });
    const ids = [];
    for (const body of Object.keys(verdicts))
      ids.push((await cluster.run(producer.prepare({ topic: "orders", body }))).messageId);
    doomed.process.kill();
    await cluster.pass(10_000);
    expect(await cluster.admin("undecidedTransactions")).to.have.length(3);

    await cluster.run(page.decideTransactions(client, "accounts", checkTransaction));
    const states = [];
    for (const messageId of ids)
      states.push((await cluster.admin("findMessage", { topic: "orders", messageId })).state);
    expect(states).to.deep.equal(["stored", "rolledBack", "prepared"]);
    expect(await cluster.bodies()).to.deep.equal(["first", "saved"]);
  });

  describe("a consumer", () => {
    const options = { group: "billing", topic: "orders", deadlineMs: DEADLINE_MS, onError: () => {} };

    it("starts once the majority is back", async () => {
      const { cluster, client } = await setUp();
      const majority = cluster.nodes.slice(0, 2);
      for (const node of majority) node.kill();
      const handled = [];
      const starting = page.startConsumer(client, options, ({ body }) => handled.push(`${body}`));
      await cluster.pass(2.5 * DEADLINE_MS);
      await cluster.startNodes(majority);
      const consumer = await cluster.run(starting);
      await cluster.until("the message is handled", () => handled.length > 0);
      expect(await cluster.run(page.stopConsumer(consumer))).to.equal(true);
      expect(handled).to.deep.equal(["first"]);
    });

    it("that cannot commit its acks says so as it closes, and loses no message", async () => {
      const { cluster, client, loseRequests, reconnect } = await setUp();
      const handled = [];
      const handle = ({ body }) => handled.push(`${body}`);
      const cutOff = (message) => (handle(message), loseRequests());
      const consumer = await cluster.run(page.startConsumer(client, options, cutOff));
      await cluster.until("the message is handled", () => handled.length > 0);
      expect(await cluster.run(page.stopConsumer(consumer))).to.equal(false);
      reconnect();
      await cluster.run(page.startConsumer(client, options, handle));
      await cluster.until("the message is handled again", () => handled.length > 1);
      expect(handled).to.deep.equal(["first", "first"]);
    });

    it("that pulls goes on after an expired lease, and after work that fails", async () => {
      const { cluster, client, send } = await setUp();
      await send(["second"]);
      const consumer = await cluster.run(client.pullConsumer({ ...options, leaseMs: 1000 }));
      const attempts = [];
      const looping = page.pullLoop(consumer, async ({ body, attempt }) => {
        attempts.push(`${body} ${attempt}`);
        if (attempts.length === 1) await new Promise((resolve) => cluster.schedule(1500, resolve));
        if (attempts.length === 3) throw new Error("the printer is jammed");
      });
      await cluster.until("the last attempt has begun", () => attempts.length === 4);
      await cluster.pass(500);
      await cluster.run(Promise.all([consumer.close(), looping]));
      expect(attempts).to.deep.equal(["first 1", "first 2", "second 1", "second 2"]);
      expect((await cluster.admin("consumerProgress", { group: "billing" }))[0].lag).to.equal(0);
    });

    it("that is orderly and blocked goes on, and gets the dead letter once its handler is fixed", async () => {
      const { cluster, client, send } = await setUp();
      await send(["second"]);
      const handled = [];
      let [fixed, attempts] = [false, 0];
      await cluster.run(
        client.pushConsumer(options, ({ body, offset, attempt }) => {
          attempts = attempt;
          if (offset === 0 && !fixed) throw new Error("cannot parse it");
          handled.push(`${body}`);
        }),
      );
      await cluster.until("the message has failed", () => attempts === 2);
      expect(await cluster.run(page.unblockQueues(client, "billing", 3))).to.deep.equal([]);
      await cluster.until("the message has failed three times", () => attempts === 4);
      expect(handled).to.deep.equal([]);
      expect((await cluster.run(page.unblockQueues(client, "billing", 3))).map(({ offset }) => offset)).to.eql([0]);
      await cluster.until("the later message is handled", () => handled.length === 1);
      fixed = true;
      expect(await cluster.run(page.redriveAll(client, "billing"))).to.equal(0);
      await cluster.until("the dead letter is handled", () => handled.length === 2);
      expect(handled).to.deep.equal(["second", "first"]);
    });

    it("learns how many messages expired while it was away", async () => {
      const settings = { fileReservedTime: 0.0003, deleteWhen: "*", cleanResourceInterval: 100 };
      const { cluster, client, send } = await setUp({ settings });
      await cluster.admin("updateTopic", { topic: "orders", expireUnacknowledged: true });
      await cluster.run((await cluster.run(client.pullConsumer(options))).close());
      await send(["second", "third"]);
      await cluster.pass(3000);
      await send(["kept"]);
      const [handled, gaps] = [[], []];
      const handle = ({ body }) => handled.push(`${body}`);
      await cluster.run(page.consumeWithGaps(client, options, handle, (missed) => gaps.push(missed)));
      await cluster.until("a message is handled", () => handled.length > 0);
      expect({ handled, gaps }).to.deep.equal({ handled: ["kept"], gaps: [3] });
      expect(await cluster.run(page.countMissed(client, "billing"))).to.equal(3);
    });
  });

  it("completes a change that reached only one of two broker groups", async () => {
    const cluster = await VirtualCluster.start({ nodes: 1 });
    const [stock] = await cluster.startGroup("stock", 1);
    const operator = await cluster.connect("operator");
    const codes = [];
    cluster.partition("operator", stock.name);
    const change = () =>
      operator.admin.updateGroup({ group: "billing", maxRetries: 3, deadlineMs: DEADLINE_MS }).catch((error) => {
        cluster.reset("operator");
        if (codes.push(error.code) === 2) cluster.heal();
        throw error;
      });
    const settings = await cluster.run(page.completeChange(change));
    expect(codes).to.deep.equal(["PARTLY_DONE", "PARTLY_DONE"]);
    expect(settings.map(({ maxRetries }) => maxRetries)).to.deep.equal([3, 3]);
  });
});
