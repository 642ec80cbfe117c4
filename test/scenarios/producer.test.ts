/** Tests a producer's retries, failures and backpressure, in virtual time. */
import { OrdoError } from "@ordomq/client";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { VirtualCluster } from "../support/virtual-cluster.js";

/** A producer that has sent "warm" on key "k", so that it is connected to the leader. */
async function warmProducer(producerOptions = {}, clusterOptions = {}) {
  const cluster = await VirtualCluster.start(clusterOptions);
  await cluster.createTopic("orders", { queues: 1 });
  const producer = cluster.client.producer(producerOptions);
  const send = (body, orderKey = "k", more = {}) => producer.send({ topic: "orders", orderKey, body, ...more });
  await cluster.run(send("warm"));
  const failures = (...sends) => cluster.run(Promise.all(sends.map(failureOf)));
  return { cluster, producer, send, failures, leader: await cluster.leader() };
}

const verdicts = (errors) => errors.map(({ code, outcome }) => `${code} ${outcome}`);

describe("producer: retries", () => {
  it("carries every field to the consumer, and gives a receipt that matches", async () => {
    const { cluster, send } = await warmProducer();
    const fields = { tag: "payment", keys: ["invoice-9", "发票"], properties: { region: "eu", "": "" } };
    const body = Uint8Array.of(0, 255, 10);
    const sent = send(body, "order-17", fields);
    body.fill(7);
    const receipt = await cluster.run(sent);
    expect(receipt).to.include({ brokerName: "shop", queueId: 0, offset: 1 });
    const expected = { ...receipt, ...fields, topic: "orders", orderKey: "order-17", body: Buffer.of(0, 255, 10) };
    expect((await cluster.readAll())[1]).to.deep.include(expected);
  });

  for (const leaderDies of [false, true]) {
    it(`a send whose ack is lost is stored once, and gets the first receipt from ${leaderDies ? "the next" : "the same"} leader`, async () => {
      const { cluster, send, leader } = await warmProducer();
      cluster.block(leader.name, "app");
      const sends = [];
      for (const body of ["a", "b", "c"]) {
        sends.push(send(body));
        await cluster.pass(20);
      }
      if (leaderDies) leader.kill();
      else cluster.reset("app");
      cluster.heal();
      expect((await cluster.run(Promise.all(sends))).map(({ offset }) => offset)).to.deep.equal([1, 2, 3]);
      expect(await cluster.bodies()).to.deep.equal(["warm", "a", "b", "c"]);
    });
  }

  it("an attempt that reaches the leader long after its retry is dropped", async () => {
    const { cluster, send, leader } = await warmProducer();
    cluster.block("app", leader.name);
    const sent = send("a");
    await cluster.pass(11_000);
    cluster.heal();
    await cluster.run(Promise.all([sent, send("b")]));
    expect(await cluster.bodies()).to.deep.equal(["warm", "a", "b"]);
  });

  it("sends that an isolated leader took are stored by its successor", async () => {
    const { cluster, send, leader } = await warmProducer();
    cluster.isolate(leader);
    await cluster.run(Promise.all([send("a"), send("b")]));
    cluster.heal();
    expect(await cluster.bodies()).to.deep.equal(["warm", "a", "b"]);
  });

  it("moves on from a leader and a name server that freeze together, sockets open", async () => {
    for (const frozen of ["ns0", "ns1"]) {
      const { cluster, send, leader } = await warmProducer({}, { nameServers: ["ns0", "ns1"] });
      leader.process.freeze();
      cluster.nameServers.get(frozen).freeze();
      await cluster.run(send("a"), 1500);
      const newcomer = await cluster.connect("newcomer");
      await cluster.run(newcomer.producer().send({ topic: "orders", body: "b" }), 2000);
    }
  });

  it("goes on through a failover, even to a new topic, with every name server down", async () => {
    const { cluster, producer, send, leader } = await warmProducer();
    cluster.nameServers.get("ns0").kill();
    leader.kill();
    expect(await cluster.run(send("a"))).to.include({ offset: 1 });
    expect(await cluster.run(producer.send({ topic: "fresh", body: "b" }))).to.include({ offset: 0 });
  });
});

describe("producer: failures", () => {
  it("a send that never met a leader is refused, and blocks its key until resume", async () => {
    const { cluster, producer, send, failures, leader } = await warmProducer({ deadlineMs: 3000 });
    const down = cluster.others(leader);
    for (const node of down) node.kill();
    await cluster.pass(2000);
    const errors = await failures(send("a"), send("b"));
    expect(verdicts(errors)).to.deep.equal(["DEADLINE_EXCEEDED refused", "KEY_BLOCKED refused"]);
    expect(errors[0]).to.be.instanceOf(OrdoError);
    expect(errors[0].message).to.contain("broker group shop has no leader");
    await cluster.startNodes(down);
    await cluster.run(send("other", "another key"));
    expect(verdicts(await failures(send("c")))).to.deep.equal(["KEY_BLOCKED refused"]);
    expect(await producer.resume("orders", "k")).to.deep.equal({ stored: [], notStored: [], unknown: [] });
    await cluster.run(send("d"));
    expect(await cluster.bodies()).to.deep.equal(["warm", "other", "d"]);
  });

  it("resume tells the unknown sends that were stored from those that never will be", async () => {
    const { cluster, producer, send, failures } = await warmProducer({ deadlineMs: 3000 });
    for (const node of cluster.nodes) cluster.block(node.name, "app");
    const arrived = failureOf(send("arrived"));
    await cluster.pass(50);
    for (const node of cluster.nodes) cluster.block("app", node.name);
    const errors = await cluster.run(Promise.all([arrived, failureOf(send("lost"))]));
    expect(verdicts(errors)).to.deep.equal(["DEADLINE_EXCEEDED unknown", "DEADLINE_EXCEEDED unknown"]);

    expect(await cluster.run(failureOf(producer.resume("orders", "k")))).to.include({ code: "DEADLINE_EXCEEDED" });
    expect(verdicts(await failures(send("blocked")))).to.deep.equal(["KEY_BLOCKED refused"]);
    cluster.reset("app");
    cluster.heal();
    const { position } = await cluster.run(cluster.client.lastMessage({ topic: "orders", orderKey: "k" }));
    expect(await cluster.run(producer.resume("orders", "k"))).to.deep.equal({
      stored: [{ messageId: errors[0].messageId, brokerName: "shop", queueId: 0, offset: 1, position }],
      notStored: [errors[1].messageId],
      unknown: [],
    });
    await cluster.run(send("after"));
    expect(await cluster.bodies()).to.deep.equal(["warm", "arrived", "after"]);
  });

  it("other keys that were in flight behind a failed send go again, and its own key's do not", async () => {
    const { cluster, send, leader } = await warmProducer({ deadlineMs: 3000 });
    cluster.block("app", leader.name);
    const first = failureOf(send("a1", "a"));
    await cluster.pass(2000);
    const rest = [failureOf(send("a2", "a")), send("b1", "b"), send("b2", "b")];
    await cluster.run(first);
    cluster.reset("app");
    cluster.heal();
    expect(verdicts([await first, await cluster.run(rest[0])])).to.deep.equal([
      "DEADLINE_EXCEEDED unknown",
      "KEY_BLOCKED refused",
    ]);
    await cluster.run(Promise.all(rest));
    expect(await cluster.bodies()).to.deep.equal(["warm", "b1", "b2"]);
  });

  for (const [code, bad] of Object.entries({
    MESSAGE_TOO_LARGE: { body: "x".repeat(1001) },
    INVALID_ARGUMENT: { properties: { amount: 5 } },
    BUFFER_FULL: { body: "x".repeat(20_000) },
  })) {
    it(`a refusal with ${code} stops the later sends of its key alone`, async () => {
      const { cluster, send } = await warmProducer(
        { maxBufferedBytes: 10_000 },
        { settings: { maxMessageSize: 1000 } },
      );
      const sends = [send("before"), failureOf(send("bad", "k", bad)), failureOf(send("after")), send("other", "j")];
      const [, refusal, blocked] = await cluster.run(Promise.all(sends));
      expect(verdicts([refusal, blocked])).to.deep.equal([`${code} refused`, "KEY_BLOCKED refused"]);
      expect(blocked.cause.code).to.equal(code);
      expect(await cluster.bodies()).to.deep.equal(["warm", "before", "other"]);
    });
  }

  it("a new leader with a lower size limit refuses only the message that is over it", async () => {
    const { cluster, send, leader } = await warmProducer();
    for (const node of cluster.others(leader)) {
      await cluster.run(node.stop());
      node.settings.maxMessageSize = 10;
      await cluster.startNodes([node]);
    }
    await cluster.pass(500);
    cluster.isolate(leader);
    const [, refusal] = await cluster.run(
      Promise.all([send("a", "a"), failureOf(send("far too long", "b")), send("c", "c")]),
    );
    expect(verdicts([refusal])).to.deep.equal(["MESSAGE_TOO_LARGE refused"]);
    expect(await cluster.bodies()).to.deep.equal(["warm", "a", "c"]);
  });

  it("names what is wrong with a message", async () => {
    const { producer, failures } = await warmProducer();
    for (const [message, words] of [
      [undefined, "a message must be an object"],
      [{ topic: "no spaces", body: "" }, '"no spaces"'],
      [{ topic: "orders" }, "body must be a string or a Uint8Array, not undefined"],
      [{ topic: "orders", body: "", orderkey: "k" }, 'no field "orderkey"'],
      [{ topic: "orders", body: "", orderKey: 17 }, "orderKey must be a string"],
      [{ topic: "orders", body: "", keys: "a" }, "keys must be an array"],
      [{ topic: "orders", body: "", properties: new Map([["a", "b"]]) }, "plain object"],
      [{ topic: "orders", body: "", properties: { a: "x".repeat(32_767) } }, "properties take 32768 bytes"],
    ]) {
      const [error] = await failures(producer.send(message));
      expect(error.outcome).to.equal("refused");
      expect(error.message).to.contain(words);
    }
  });

  it("an expired session is never taken for a new one", async () => {
    const settings = { heartBeatTimeIntervalMs: 60_000, electionTimeoutMs: 180_000 };
    const { cluster, producer, send, failures, leader } = await warmProducer({}, { nodes: 1, settings });
    cluster.block(leader.name, "app");
    const [doubt] = await failures(send("a"));
    cluster.partition(leader.name, "app");
    cluster.reset("app");
    cluster.client.process.freeze();
    await cluster.pass(3_800_000);
    cluster.heal();
    cluster.client.process.thaw();
    expect(await cluster.run(producer.resume("orders", "k"))).to.deep.equal({
      stored: [],
      notStored: [],
      unknown: [doubt.messageId],
    });
    await cluster.run(send("b"));
    expect(await cluster.bodies()).to.deep.equal(["warm", "a", "b"]);
  });
});

describe("producer: flow and closing", () => {
  it("ready() holds a loop back, so that no send overflows the buffer", async () => {
    const { cluster, producer, send, leader } = await warmProducer({ maxBufferedBytes: 20_000 });
    const sends = [];
    const loop = async () => {
      while (sends.length < 200) {
        await producer.ready();
        sends.push(send("x".repeat(500)));
      }
    };
    cluster.block("app", leader.name);
    const looping = loop();
    await cluster.pass(1000);
    expect(sends.length).to.be.within(5, 15);
    cluster.heal();
    await cluster.run(looping.then(() => Promise.all(sends)));
    expect(await cluster.bodies()).to.have.length(201);
  });

  it("closing the client drains its sends, and refuses new ones", async () => {
    const { cluster, send, failures, leader } = await warmProducer();
    let receipt;
    void send("a").then((result) => (receipt = result));
    leader.kill();
    await cluster.run(cluster.client.close());
    expect(receipt).to.include({ offset: 1 });
    expect(verdicts(await failures(send("b")))).to.deep.equal(["CLOSED refused"]);
    expect(() => cluster.client.producer()).to.throw("the client is closed");
  });

  it("refuses a misspelt option", async () => {
    const { client } = await VirtualCluster.start({ nodes: 1 });
    expect(() => client.producer({ deadline: 5 })).to.throw(OrdoError, /deadline/);
  });
});
