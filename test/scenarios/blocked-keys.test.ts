/** Tests how a blocked key is unblocked by sending the failed message again with its dedup key, in virtual time. */
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { range, setUp } from "../support/orders.js";

/** `send` uses the body as the dedup key. */
async function withOutages() {
  const scene = await setUp();
  const { cluster } = scene;
  const client = await cluster.connect("sender");
  const producer = client.producer();
  const send = (body, more = {}) => producer.send({ topic: "orders", orderKey: "k", body, dedupKey: body, ...more });
  await cluster.run(send("warm"));
  const cut = (...ways) => {
    for (const { name } of cluster.nodes) {
      if (ways.includes("requests")) cluster.block("sender", name);
      if (ways.includes("replies")) cluster.block(name, "sender");
    }
  };
  const mend = () => {
    cluster.reset("sender");
    cluster.heal();
  };
  const outcomes = async (...sends) =>
    (await cluster.run(Promise.allSettled(sends))).map(
      ({ value, reason }) => reason?.code ?? (value.duplicate ? "duplicate" : "stored"),
    );
  return { ...scene, producer, send, cut, mend, outcomes };
}

describe("a blocked key, and the failed message sent again with its dedup key", () => {
  for (const lost of ["requests", "replies"]) {
    it(`a handler that sends several times gets through an outage of 32 s in which ${lost} are lost`, async () => {
      const { cluster, send, cut, mend, join } = await withOutages();
      await cluster.createTopic("input", { queues: 1 });
      let done = false;
      const handle = async ({ attempt }) => {
        await Promise.all([send("first"), send("beside")]);
        if (attempt === 1) {
          cut(lost);
          cluster.schedule(32_000, mend);
        }
        await send("second");
        await send("third");
        done = true;
      };
      const { got } = await join("handler", handle, { topic: "input" });
      await cluster.run(cluster.client.producer().send({ topic: "input", body: "go" }));
      await cluster.pass(45_000);
      expect([done, got.length]).to.deep.equal([true, 2]);
      expect(await cluster.bodies()).to.deep.equal(["warm", "first", "beside", "second", "third"]);
    });

    it(`the sends that were on their way behind it do not overtake it, when ${lost} were lost`, async () => {
      const { cluster, send, cut, mend, outcomes } = await withOutages();
      cut(lost);
      const failed = failureOf(send("a"));
      await cluster.pass(5000);
      const behind = send("b");
      await cluster.run(failed);
      const again = [send("a"), send("b"), send("c")];
      mend();
      const told = await outcomes(behind, ...again);
      const expected = { requests: "KEY_BLOCKED,stored,stored,stored", replies: "stored,duplicate,duplicate,stored" };
      expect(told.join()).to.equal(expected[lost]);
      expect(await cluster.bodies()).to.deep.equal(["warm", "a", "b", "c"]);
    });
  }

  for (const dedupKey of ["paid", undefined]) {
    it(`a new message does not pass one that is still on its way behind it, ${dedupKey ? "with" : "without"} a dedup key`, async () => {
      const { cluster, producer, send, cut, mend, outcomes } = await withOutages();
      cut("requests");
      const created = failureOf(send("created"));
      await cluster.pass(5000);
      const paid = send("paid", { dedupKey });
      await cluster.run(created);
      const sends = [send("created"), paid, send("shipped")];
      mend();
      expect(await outcomes(...sends)).to.deep.equal(["stored", "KEY_BLOCKED", "KEY_BLOCKED"]);
      expect(await outcomes(send("shipped"))).to.deep.equal(["KEY_BLOCKED"]);
      if (dedupKey === undefined) await cluster.run(producer.resume("orders", "k"));
      expect(await outcomes(send("paid", { dedupKey }), send("shipped"))).to.deep.equal(["stored", "stored"]);
      expect(await cluster.bodies()).to.deep.equal(["warm", "created", "paid", "shipped"]);
    });
  }

  it("a new message does not pass one that has yet to be told that it is refused", async () => {
    const { cluster, send, outcomes } = await withOutages();
    await cluster.run(failureOf(send("a", { body: 17 })));
    expect(await outcomes(send("b"))).to.deep.equal(["KEY_BLOCKED"]);
    expect(await outcomes(send("c"), send("a"), send("d"))).to.deep.equal(["KEY_BLOCKED", "stored", "KEY_BLOCKED"]);
    expect(await outcomes(send("b"), send("c"), send("d"))).to.deep.equal(["stored", "stored", "stored"]);
    expect(await cluster.bodies()).to.deep.equal(["warm", "a", "b", "c", "d"]);
  });

  it("reopens the key although it was stored the first time, and another message was refused since", async () => {
    const { cluster, send, cut, mend, outcomes } = await withOutages();
    cut("replies");
    await cluster.run(failureOf(send("a")));
    mend();
    expect(await outcomes(send("dropped"))).to.deep.equal(["KEY_BLOCKED"]);
    expect(await outcomes(send("a"), send("b"))).to.deep.equal(["duplicate", "stored"]);
  });

  it("once another producer has stored it, the first message that was refused takes its place", async () => {
    const { cluster, send, cut, mend, outcomes } = await withOutages();
    cut("requests");
    await cluster.run(failureOf(send("paid")));
    mend();
    await cluster.run(
      cluster.client.producer().send({ topic: "orders", orderKey: "k", body: "paid", dedupKey: "paid" }),
    );
    for (const body of ["shipped", "delivered", "delivered"])
      expect(await outcomes(send(body))).to.deep.equal(["KEY_BLOCKED"]);
    expect(await outcomes(send("shipped"), send("delivered"))).to.deep.equal(["stored", "stored"]);
    expect(await cluster.bodies()).to.deep.equal(["warm", "paid", "shipped", "delivered"]);
  });

  it("a batch that is partly stored already needs resume, and the error names nothing else", async () => {
    const { cluster, producer, send, outcomes } = await withOutages();
    const batch = ["warm", "new"].map((body) => ({ topic: "orders", orderKey: "k", body, dedupKey: body }));
    expect(await outcomes(producer.sendBatch(batch))).to.deep.equal(["PARTLY_DUPLICATE"]);
    expect((await cluster.run(failureOf(send("next")))).message).to.contain("until resume() is called, since");
  });

  it("no other message reopens the key, and a repeat that fails too blocks it again", async () => {
    const { cluster, producer, send, cut, mend, outcomes } = await withOutages();
    cut("replies");
    const first = await cluster.run(failureOf(send("a")));
    expect(await outcomes(send("a"))).to.deep.equal(["DEADLINE_EXCEEDED"]);
    mend();
    await cluster.pass(2000);
    expect(await outcomes(send("b"))).to.deep.equal(["KEY_BLOCKED"]);
    expect(await outcomes(send("a", { dedupKey: undefined }))).to.deep.equal(["KEY_BLOCKED"]);
    expect(await outcomes(send("warm"))).to.deep.equal(["duplicate"]);
    expect((await cluster.run(failureOf(send("c")))).message).to.contain('the message with dedupKey "a" is sent again');
    const { stored } = await cluster.run(producer.resume("orders", "k"));
    expect(stored.map(({ messageId }) => messageId)).to.deep.equal([first.messageId]);
    expect(await outcomes(send("b"))).to.deep.equal(["stored"]);
    expect(await cluster.bodies()).to.deep.equal(["warm", "a", "b"]);
  });

  it("a send that waits for its look-up is refused before resume resolves, and flush waits for it", async () => {
    const { cluster, producer, send, cut } = await withOutages();
    await cluster.run(failureOf(send("a", { body: 17 })));
    cut("requests");
    const order = [];
    const slowToHear = async () => {
      const { code } = await failureOf(send("b"));
      for (const _ of range(0, 20)) await Promise.resolve();
      order.push(code);
    };
    void slowToHear();
    const flushed = producer.flush().then(() => order.length);
    await cluster.pass(1000);
    expect(order).to.deep.equal([]);
    await cluster.run(producer.resume("orders", "k").then(() => order.push("resumed")));
    expect(order).to.deep.equal(["KEY_BLOCKED", "resumed"]);
    expect(await cluster.run(flushed)).to.be.above(0);
  });

  it("is lifted on a normal topic whose route was not known when the send failed", async () => {
    const { cluster, producer, outcomes } = await withOutages();
    await cluster.createTopic("news", { order: "normal" });
    const send = (body) => producer.send({ topic: "news", orderKey: "k", body, dedupKey: body });
    const heals = [...cluster.nodes.map(({ name }) => name), "ns0"].map((name) => cluster.block("sender", name));
    await cluster.run(failureOf(send("a")));
    await cluster.pass(60_000);
    for (const heal of heals) heal();
    cluster.reset("sender");
    await outcomes(send("b"));
    await cluster.pass(1000);
    expect(await outcomes(send("c"))).to.deep.equal(["stored"]);
  });

  it("ready() holds a loop back until it has heard that its sends are refused", async () => {
    const { cluster, producer, send } = await withOutages();
    await cluster.run(failureOf(send("a", { body: 17 })));
    const loop = { sent: 0, failed: false };
    const run = async () => {
      for (; !loop.failed && loop.sent < 20_000; await producer.ready())
        send(`${loop.sent++}`).catch(() => (loop.failed = true));
    };
    await cluster.run(run());
    expect(loop.sent).to.be.below(3000);
  });

  it("a duplicate is answered only after the refusals beside it", async () => {
    const { cluster, send } = await withOutages();
    await cluster.run(failureOf(send("a", { body: 17 })));
    const order = [];
    const sends = [send("warm").then(() => order.push("warm")), send("x").catch(() => order.push("x")), send("a")];
    await cluster.run(Promise.all(sends));
    expect(order).to.deep.equal(["x", "warm"]);
  });

  it("a stored message behind the repeat gets its receipt, while the key still waits for another", async () => {
    const { cluster, send, cut, mend, outcomes } = await withOutages();
    cut("requests");
    await outcomes(send("a"), send("b"));
    mend();
    expect(await outcomes(send("a"), send("warm"), send("b"), send("c"))).to.deep.equal([
      "stored",
      "duplicate",
      "stored",
      "stored",
    ]);
    expect(await cluster.bodies()).to.deep.equal(["warm", "a", "b", "c"]);
  });

  it("resume tells of an unknown send without a dedup key, after the one before it was repeated", async () => {
    const { cluster, producer, send, cut, mend, outcomes } = await withOutages();
    cut("replies");
    const [, b] = await cluster.run(Promise.all([send("a"), send("b", { dedupKey: undefined })].map(failureOf)));
    const again = send("a");
    mend();
    expect(await outcomes(again)).to.deep.equal(["duplicate"]);
    const { stored } = await cluster.run(producer.resume("orders", "k"));
    expect(stored.map(({ messageId }) => messageId)).to.include(b.messageId);
  });

  it("a handler that sends very many at once gets through at its next attempt, whatever else was refused", async () => {
    const { cluster, send, cut, mend, outcomes } = await withOutages();
    const all = range(0, 1110).map(String);
    await outcomes(...all.slice(0, 1100).map((body) => send(body)));
    cut("requests");
    await outcomes(...all.slice(1100, 1105).map((body) => send(body)));
    mend();
    expect(await outcomes(send("other"), send("plain", { dedupKey: undefined }))).to.deep.equal([
      "KEY_BLOCKED",
      "KEY_BLOCKED",
    ]);
    expect(await outcomes(...all.map((body) => send(body)))).to.deep.equal(
      all.map((i) => (i < 1100 ? "duplicate" : "stored")),
    );
    expect(await cluster.bodies()).to.deep.equal(["warm", ...all]);
  });

  for (const [what, fields] of Object.entries({
    "has no dedup key": { dedupKey: undefined },
    "is invalid": { body: 17 },
  })) {
    it(`a new message does not pass one of the same turn that ${what}`, async () => {
      const { cluster, send, outcomes } = await withOutages();
      await cluster.run(failureOf(send("a", { body: 17 })));
      expect(await outcomes(send("b", fields), send("a"), send("c"))).to.deep.equal([
        "KEY_BLOCKED",
        "stored",
        "KEY_BLOCKED",
      ]);
      expect(await cluster.bodies()).to.deep.equal(["warm", "a"]);
    });
  }
});
