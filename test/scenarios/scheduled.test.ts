/** Tests scheduled messages in virtual time: delayed messages, and the half messages of transactions. */
import { expect } from "chai";
import { TransactionMetrics } from "../../packages/broker/src/monitoring/transaction-metrics.js";
import { failureOf } from "../support/basics.js";
import { bodies, offsets, range, setUp } from "../support/orders.js";

describe("delayed messages", () => {
  /** `arrivals` maps each body to how long after the start it was delivered, each time. */
  async function watched(settings = {}) {
    const scene = await setUp(2, settings);
    const { cluster } = scene;
    const arrivals = new Map();
    await scene.join("a", ({ body }) =>
      arrivals.set(`${body}`, [...(arrivals.get(`${body}`) ?? []), cluster.nowMs - startMs]),
    );
    await cluster.pass(500);
    const startMs = cluster.nowMs;
    return { ...scene, arrivals, wallMs: cluster.client.process.environment.clock.wallNow() };
  }

  it("enter their queue at their time: after a delay, at a level, at a date, or at once if that is past", async () => {
    const { cluster, send, arrivals, wallMs } = await watched();
    const delays = [
      { delayMs: 2500 },
      { delayLevel: 2 },
      { deliverAt: new Date(wallMs + 700) },
      { deliverAt: 1 },
      { delayLevel: 0 },
    ];
    expect(offsets(await send(5, (i) => delays[i]))).to.deep.equal([-1, -1, -1, -1, 0]);
    await cluster.pass(6000);
    expect(range(0, 5).map((i) => arrivals.get(`${i}`).map((ms) => 100 * Math.floor(ms / 100)))).to.deep.equal([
      [2500],
      [5000],
      [700],
      [0],
      [0],
    ]);
  });

  for (const [what, disturb] of [
    ["failovers", ({ failOver }) => failOver()],
    [
      "power cuts on all nodes",
      ({ cluster }) => {
        for (const node of cluster.nodes) node.powerCut();
        return cluster.startNodes(cluster.nodes);
      },
    ],
  ]) {
    it(`that come due during ${what} each enter their queue once, and never early`, async () => {
      const scene = await watched();
      await scene.send(600, (i) => ({ deliverAt: scene.wallMs + 5 * i }));
      for (let i = 0; i < 3; i++, await disturb(scene)) await scene.cluster.pass(800);
      await scene.cluster.pass(4000);
      expect(range(0, 600).filter((i) => !(scene.arrivals.get(`${i}`)?.[0] >= 5 * i - 1))).to.deep.equal([]);
      expect(await scene.cluster.bodies()).to.have.length(600);
    });
  }

  for (const skewMs of [3_600_000, -3_600_000]) {
    it(`keep their time when the leader's clock is off by ${skewMs} ms`, async () => {
      const { cluster, send, arrivals } = await watched();
      await send(1, () => ({ body: "before", delayMs: 3000 }));
      (await cluster.leader()).process.wallSkewMs = skewMs;
      await send(1, () => ({ body: "after", delayMs: 3000 }));
      await cluster.pass(4000);
      for (const body of ["before", "after"]) expect(arrivals.get(body)[0]).to.be.within(2999, 3100);
    });
  }

  it("are not early when they are sent just as the leader wakes from a pause", async () => {
    const { cluster, producer, arrivals, wallMs } = await watched();
    const { process } = await cluster.leader();
    const dueMs = [];
    for (const i of range(0, 5)) {
      process.freeze();
      await cluster.pass(600);
      dueMs.push(cluster.client.process.environment.clock.wallNow() - wallMs + 2000);
      void producer.send({ topic: "orders", body: `${i}`, delayMs: 2000 });
      await cluster.pass(2);
      process.thaw();
      await cluster.pass(2600);
    }
    dueMs.forEach((ms, i) => expect(arrivals.get(`${i}`)[0] - ms).to.be.within(-1, 100));
  });

  it("keep their time with one node away, whatever its clock said last, and one other clock wrong", async () => {
    for (const lastSkewMs of [0, 86_400_000]) {
      const { cluster, send, arrivals } = await watched();
      const [away, wrong] = cluster.others(await cluster.leader());
      await send(1, () => ({ delayMs: 16_000 }));
      away.process.wallSkewMs = lastSkewMs;
      await cluster.pass(1500);
      away.kill();
      await cluster.pass(11_000);
      wrong.process.wallSkewMs = lastSkewMs === 0 ? -86_400_000 : 86_400_000;
      await cluster.pass(4000);
      expect(arrivals.get("0")[0]).to.be.within(15_999, 16_100);
    }
  });

  it("can be cancelled by any producer until they are due, and no longer", async () => {
    const { cluster, send, arrivals, admin, failOver } = await watched();
    const [cancelled, kept] = await send(2, () => ({ delayMs: 3000 }));
    const stateOf = async ({ messageId }) => (await admin("findMessage", { topic: "orders", messageId })).state;
    const other = cluster.client.producer();
    await cluster.run(other.cancel("orders", cancelled.messageId));
    await failOver();
    await cluster.run(other.cancel("orders", cancelled));
    expect([await stateOf(cancelled), await stateOf(kept)]).to.deep.equal(["cancelled", "delayed"]);
    await cluster.pass(4000);
    expect([...arrivals.keys(), await stateOf(kept)]).to.deep.equal(["1", "stored"]);
    expect(await cluster.run(failureOf(other.cancel("orders", kept)))).to.include({
      code: "ALREADY_DECIDED",
      outcome: "refused",
    });
    expect(await cluster.run(failureOf(other.cancel("orders", "nothing")))).to.include({ code: "MESSAGE_NOT_FOUND" });
  });

  it("that the brokers find too far ahead are refused alone, and those sent with them are stored", async () => {
    const { cluster, producer, arrivals, wallMs } = await watched();
    const day = 86_400_000;
    cluster.client.process.wallSkewMs = 2 * day;
    const sends = [100, 5 * day - 1000, 100, 5 * day - 1000, 100].map((ms, i) =>
      producer.send({ topic: "orders", queueId: 0, body: `${i}`, deliverAt: wallMs + ms }),
    );
    const results = await cluster.run(Promise.allSettled(sends));
    expect(results.map(({ reason }) => reason?.code ?? "stored").join()).to.equal(
      "stored,INVALID_ARGUMENT,stored,INVALID_ARGUMENT,stored",
    );
    await cluster.pass(1000);
    expect([...arrivals.keys()]).to.deep.equal(["0", "2", "4"]);
  });

  it("are refused beyond 3 days, with two kinds of delay, and with an order key on a strict topic", async () => {
    const { send } = await setUp();
    for (const [fields, words] of [
      [{ delayMs: 3 * 86_400_000 + 1 }, "which is 3 days"],
      [{ deliverAt: new Date(NaN) }, "deliverAt must be"],
      [{ delayMs: 1, delayLevel: 1 }, "at most one of"],
      [{ delayMs: 1, orderKey: "k" }, "strictly ordered"],
    ]) {
      const error = await failureOf(send(1, () => fields));
      expect(error).to.include({ code: "INVALID_ARGUMENT", outcome: "refused" });
      expect(error.message).to.contain(words);
    }
  });
});

describe("transactions", () => {
  async function withTransactions(settings = {}) {
    const scene = await setUp(1, settings);
    const { cluster } = scene;
    /** A producer of the group "checkout" in a process of its own. */
    const start = async (name, verdictOf = (_message): unknown => "unknown") => {
      const client = await cluster.connect(name);
      const app = { checks: [], errors: [], process: client.process };
      const checkTransaction = (message) => app.checks.push({ ...message, atMs: cluster.nowMs }) && verdictOf(message);
      const producer = client.producer({
        group: "checkout",
        checkTransaction,
        onError: (error) => app.errors.push(error),
      });
      return Object.assign(app, {
        producer,
        prepare: (body) => cluster.run(producer.prepare({ topic: "orders", body })),
      });
    };
    return { ...scene, start, run: (promise) => cluster.run(promise) };
  }

  it("a half message is hidden until it is committed; a decision can be repeated, and not reversed", async () => {
    const { cluster, start, run, failOver } = await withTransactions();
    const app = await start("a");
    const [kept, dropped] = [await app.prepare("kept"), await app.prepare("dropped")];
    expect(await cluster.bodies()).to.deep.equal([]);
    await failOver();
    const receipt = await run(kept.commit());
    await run(dropped.rollback());
    await failOver();
    expect(await run(kept.commit()))
      .to.deep.equal(receipt)
      .and.include({ offset: 0, messageId: kept.messageId });
    for (const late of [() => kept.rollback(), () => dropped.commit()]) {
      expect(await run(failureOf(late()))).to.include({ code: "ALREADY_DECIDED", outcome: "refused" });
    }
    await cluster.pass(7000);
    expect([await cluster.bodies(), app.checks]).to.deep.equal([["kept"], []]);
  });

  it("any live producer of the group is asked, even one that never sent, however long none was there", async () => {
    const { cluster, start, failOver } = await withTransactions({
      transactionTimeOut: 500,
      transactionCheckInterval: 500,
      transactionCheckMax: 2,
    });
    const dying = await start("dying");
    for (const body of ["commit", "rollback"]) await dying.prepare(body);
    dying.process.kill();
    await cluster.pass(5000);
    await failOver();
    const heir = await start("heir", ({ body }) => body.toString());
    await cluster.pass(2000);
    expect([bodies(heir.checks), await cluster.bodies()]).to.deep.equal([["commit", "rollback"], ["commit"]]);
  });

  it("many that wait for a frozen producer use up no check, write nothing, and hold up no delayed message", async () => {
    const settings = { transactionTimeOut: 3000, transactionCheckInterval: 500, transactionCheckMax: 2 };
    const { cluster, start, run, send } = await withTransactions(settings);
    const app = await start("a", () => "commit");
    await run(Promise.all(range(0, 1500).map((i) => app.producer.prepare({ topic: "orders", body: `${i}` }))));
    app.process.freeze();
    await cluster.pass(1000);
    const { store } = await cluster.leader();
    const { lastIndex } = store;
    await cluster.pass(10_000);
    expect(store.lastIndex).to.equal(lastIndex);
    await send(1, () => ({ body: "delayed", delayMs: 100 }));
    expect(await cluster.bodies()).to.deep.equal(["delayed"]);
    app.process.thaw();
    await cluster.pass(3000);
    expect(await cluster.bodies()).to.have.length(1501);
  });

  it("is checked after 6 s and then every 30 s, and no more after transactionCheckMax checks", async () => {
    const { cluster, start, admin, failOver } = await withTransactions({ transactionCheckMax: 2 });
    const app = await start("a", ({ attempt }) => (attempt === 1 ? "unknown" : "yes"));
    const { messageId } = await app.prepare("undecided");
    const beganAtMs = cluster.nowMs;
    await cluster.pass(10_000);
    await failOver();
    await cluster.pass(58_000);
    expect(app.checks.map(({ attempt, atMs }) => [attempt, Math.round((atMs - beganAtMs) / 1000)])).to.deep.equal([
      [1, 6],
      [2, 36],
    ]);
    expect(app.errors.map(({ message }) => message).join()).to.contain(
      'it must return "commit", "rollback" or "unknown", not "yes"',
    );
    expect((await admin("findMessage", { topic: "orders", messageId })).state).to.equal("prepared");
  });

  it("that no check decides is kept, listed and counted, until an administrator or its producer decides it", async () => {
    const retention = { fileReservedTime: 0.01, deleteWhen: "*", cleanResourceInterval: 500 };
    const { cluster, start, admin, failOver, run, send } = await withTransactions({
      transactionCheckMax: 1,
      ...retention,
    });
    const counts = async () => {
      const [{ samples }] = await run(
        new TransactionMetrics().collect((await cluster.leader()).broker.monitoredLeader),
      );
      return Object.fromEntries(samples.map(([{ reason }, count]) => [reason, count]));
    };
    const app = await start("a");
    const [yes, no, late] = [await app.prepare("yes"), await app.prepare("no"), await app.prepare("late")];
    await cluster.pass(20_000);
    expect(await admin("undecidedTransactions")).to.deep.equal([]);
    for (const _ of range(0, 20)) await send(1, () => ({ body: "x".repeat(10_000) }));
    await cluster.pass(60_000);
    expect((await cluster.leader()).logged(/no check has decided a transaction/)).to.have.length(3);
    await failOver();
    expect((await admin("topicStatus", { topic: "orders" }))[0].minOffset).to.be.above(0);
    const listed = await admin("undecidedTransactions");
    expect(listed.map(({ messageId }) => messageId)).to.deep.equal([yes, no, late].map(({ messageId }) => messageId));
    expect(listed[0]).to.include({ topic: "orders", group: "checkout", checks: 1, reason: "checks-exhausted" });
    expect(await admin("undecidedTransactions", { group: "other" })).to.deep.equal([]);
    expect(await admin("undecidedTransactions", { topic: "orders", max: 2 })).to.have.length(2);
    expect(await counts()).to.deep.equal({ checks_exhausted: 3, no_producer: 0 });

    const about = ({ messageId }) => ({ topic: "orders", messageId });
    const receipt = await admin("commitTransaction", about(yes));
    expect(await admin("commitTransaction", about(yes))).to.deep.equal(receipt);
    await admin("rollbackTransaction", about(no));
    await run(late.commit());
    const codeOf = async (call, what) => (await failureOf(admin(call, about(what)))).code;
    expect(await codeOf("rollbackTransaction", yes)).to.equal("ALREADY_DECIDED");
    expect(await codeOf("commitTransaction", no)).to.equal("ALREADY_DECIDED");
    expect(await codeOf("commitTransaction", { messageId: "nothing" })).to.equal("MESSAGE_NOT_FOUND");
    expect(await codeOf("commitTransaction", (await send(1, () => ({ delayMs: 60_000 })))[0])).to.equal(
      "INVALID_ARGUMENT",
    );
    expect((await cluster.bodies()).filter((body) => body.length < 100)).to.deep.equal(["yes", "late"]);
    expect(app.checks).to.have.length(3);

    await app.prepare("orphan");
    app.process.kill();
    await cluster.pass(7000);
    expect((await admin("undecidedTransactions")).map(({ reason }) => reason)).to.deep.equal(["no-producer"]);
    expect(await counts()).to.deep.equal({ checks_exhausted: 0, no_producer: 1 });
  });

  it("is refused by a group with rejectTransactionMessage=true, which takes other messages", async () => {
    const { start, send } = await withTransactions({ rejectTransactionMessage: true });
    const error = await failureOf((await start("a")).prepare("half"));
    expect(error).to.include({ code: "PERMISSION_DENIED", outcome: "refused" });
    expect(error.message).to.contain("rejectTransactionMessage");
    expect(offsets(await send(1))).to.deep.equal([0]);
  });

  for (const replicated of [true, false]) {
    it(`a late commit races a check's rollback, which ${replicated ? "was" : "was not"} replicated when the leader died`, async () => {
      const { cluster, start, run } = await withTransactions();
      let answer;
      const app = await start("a", () => new Promise((resolve) => (answer = resolve)));
      const transaction = await app.prepare("contested");
      await cluster.until("it is checked", () => answer);
      const leader = await cluster.leader();
      cluster.block(leader.name, "a");
      if (!replicated) cluster.isolate(leader);
      answer("rollback");
      await cluster.pass(50);
      const committing = transaction.commit().then(
        () => "committed",
        ({ code }) => code,
      );
      await cluster.pass(50);
      leader.kill();
      const outcome = await run(committing);
      await cluster.pass(5000);
      const seen = [outcome, await cluster.bodies(), app.errors.map(({ code }) => code)];
      if (replicated || outcome !== "committed") expect(seen).to.deep.equal(["ALREADY_DECIDED", [], []]);
      else expect(seen).to.deep.equal(["committed", ["contested"], ["ALREADY_DECIDED"]]);
    });
  }

  it("needs a group with a checker, and cannot be cancelled as a delayed message", async () => {
    const { producer, start, run } = await withTransactions();
    expect((await failureOf(producer.prepare({ topic: "orders", body: "" }))).message).to.contain("checkTransaction");
    const { messageId } = await (await start("a")).prepare("");
    expect((await run(failureOf(producer.cancel("orders", messageId)))).message).to.contain(
      "a transaction of producer group checkout",
    );
  });
});
