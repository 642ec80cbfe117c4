/** Tests what handlers and pull consumers emit, in virtual time. emit-outbox.test.ts tests the way to other broker groups. */
import { LIMITS } from "@ordomq/protocol";
import { expect } from "chai";
import { failureOf } from "../support/basics.js";
import { attempts, bodies, range } from "../support/orders.js";
import { bodiesByKey, relay, setUpPipeline } from "../support/pipeline.js";

const ONE_QUEUE = { queues: 1 };
const causes = (errors) => errors.map(({ code, cause }) => `${code}: ${cause?.code}`);
const hasEmits = (message) => message?.emitting !== undefined;
const hasResult = (message) => message?.events?.some(({ what }) => what.$case === "emitted") === true;

describe("a handler that emits", () => {
  for (const hosts of [["shop"], ["bank"], ["bank", "shop"]]) {
    it(`stores each message once and in order, on ${hosts.join(" and ")}`, async () => {
      const { cluster, order, join, expectRelayed } = await setUpPipeline(hosts);
      await cluster.run(order(50));
      const { errors } = await join("relay");
      await cluster.run(order(50));
      await expectRelayed();
      expect(errors).to.deep.equal([]);
    });

    it(`gives a message the fields, queue, delay and dedup key that a send would, on ${hosts.join(" and ")}`, async () => {
      const { cluster, order, join, drained, producer } = await setUpPipeline(hosts);
      const topic = "ledger";
      const full = { orderKey: "k", tag: "t", keys: ["look-up"], properties: { p: "1" } };
      const sent = await cluster.run(producer.send({ topic, orderKey: "k", body: "sent", dedupKey: "old" }));
      await join("relay", (_, { emit }) => {
        emit({ topic, body: "late", delayMs: 20_000 });
        emit({ topic, body: "full", ...full });
        emit({ topic, body: "placed", queueId: 2, brokerName: hosts[0] });
        for (const dedupKey of ["old", "new", "new"]) emit({ topic, orderKey: "k", body: dedupKey, dedupKey });
      });
      await cluster.run(order(1));
      await drained();
      const stored = await cluster.readAll(topic);
      const find = (text) => stored.find(({ body }) => body.toString() === text);
      expect(bodiesByKey(stored)).to.deep.equal({ k: ["sent", "full", "new"], undefined: ["placed"] });
      expect(find("full")).to.deep.include({ ...full, queueId: sent.queueId, brokerName: sent.brokerName });
      expect(find("placed")).to.include({ queueId: 2, brokerName: hosts[0] });
      expect(bodies(await cluster.admin("findMessages", { topic, key: "look-up" }))).to.deep.equal(["full"]);
      await cluster.pass(20_000);
      expect(await cluster.bodies(topic)).to.have.members(["sent", "full", "new", "placed", "late"]);
    });
  }

  for (const hosts of [["shop"], ["bank", "shop"]]) {
    it(`puts each key in its queue and its history, and spreads the rest, on ${hosts.join(" and ")}`, async () => {
      const { cluster, order, join, drained, producer } = await setUpPipeline(hosts);
      const topic = "ledger";
      await join("relay", (_, { emit }) => {
        for (const i of range(0, 12))
          for (const orderKey of [`key-${i}`, undefined]) emit({ topic, orderKey, body: "" });
      });
      await cluster.run(order(1)).then(drained);
      const keyless = (await cluster.readAll(topic)).filter(({ orderKey }) => orderKey === undefined);
      expect(new Set(keyless.map(({ brokerName, queueId }) => brokerName + queueId)).size).to.equal(3 * hosts.length);
      for (const orderKey of range(0, 12).map((i) => `key-${i}`)) {
        const { position, brokerName, queueId } = await cluster.run(cluster.client.lastMessage({ topic, orderKey }));
        const append = (expectedPosition) =>
          cluster.run(producer.send({ topic, orderKey, body: "", expectedPosition }));
        expect(await failureOf(append(null))).to.include({ code: "POSITION_CONFLICT" });
        expect(await append(position)).to.include({ brokerName, queueId });
      }
    });
  }

  it("stores the messages of one call in several topics, and creates a topic that a send would", async () => {
    const { cluster, order, join, expectRelayed } = await setUpPipeline(["bank"]);
    await join("relay", (message, context) => {
      context.emit({ topic: "audit", orderKey: "all", body: message.body });
      relay(message, context);
    });
    await cluster.run(order(10));
    await expectRelayed();
    expect(await cluster.bodies("audit")).to.have.members(range(0, 10).map(String));
  });

  it("emits nothing from a call that throws, rejects or times out", async () => {
    const { cluster, order, join, expectRelayed, sleep } = await setUpPipeline();
    const late = [];
    const handle = (message, context) => {
      relay(message, context);
      if (message.attempt === 1) throw new Error("thrown");
      if (message.attempt === 2) return Promise.reject(new Error("rejected"));
      if (message.attempt > 3) return sleep(1);
      return sleep(500)
        .then(() => relay(message, context))
        .catch((error) => late.push(error.code));
    };
    await join("relay", handle, { handlerTimeoutMs: 100 });
    await cluster.run(order(10));
    await expectRelayed();
    expect(late).to.deep.equal(Array(10).fill("ALREADY_DECIDED"));
  });

  it("throws at once on a message that is invalid, conditional or one too many, and after the call", async () => {
    const { cluster, order, join, drained } = await setUpPipeline();
    const thrown = [];
    let emitLater;
    await join("relay", (_, { emit }) => {
      const attempt = (message) => {
        try {
          emit(message);
        } catch ({ code, message: text }) {
          thrown.push(`${code}: ${text}`);
        }
      };
      const valid = { topic: "ledger", body: "" };
      for (const fields of [
        { topic: "" },
        { topic: "%DLQ%g" },
        { body: 1 },
        { orderkey: "k" },
        { expectedPosition: null },
      ])
        attempt({ ...valid, ...fields });
      attempt(null);
      attempt({ ...valid, body: Buffer.alloc(LIMITS.emitBytes) });
      for (let i = 0; i <= LIMITS.emitMessages; i++) attempt(valid);
      emitLater = () => attempt(valid);
    });
    await cluster.run(order(1));
    await drained();
    emitLater();
    const expected = [
      /a topic must be/,
      /holds dead letters/,
      /body must be/,
      /no field "orderkey"/,
      /expectedPosition/,
    ];
    expected.push(/must be an object/, /^MESSAGE_TOO_LARGE/, /^LIMIT_EXCEEDED/, /^ALREADY_DECIDED/);
    expect(thrown).to.have.length(expected.length);
    expected.forEach((pattern, i) => expect(thrown[i]).to.match(pattern));
    expect(await cluster.readAll("ledger")).to.have.length(LIMITS.emitMessages);
  });

  for (const hosts of [["shop"], ["bank"]]) {
    it(`fails with the cause before the key's next message starts, if ${hosts[0]} can never store a message`, async () => {
      const settings = { autoCreateTopicEnable: false };
      const limited = { shop: settings, bank: settings, [hosts[0]]: { ...settings, maxMessageSize: 2000 } };
      const { cluster, send, join, drained, admin } = await setUpPipeline(hosts, { ...ONE_QUEUE, ...limited });
      await cluster.createTopic("sealed", { brokerNames: hosts });
      await admin("updateTopic", { topic: "sealed", perm: 4 });
      const hopeless = [
        [{ topic: "missing" }, "TOPIC_NOT_FOUND"],
        [{ topic: "sealed" }, "NOT_WRITABLE"],
        [{ body: "x".repeat(2001) }, "MESSAGE_TOO_LARGE"],
        [{ orderKey: "k", delayMs: 1 }, "INVALID_ARGUMENT"],
        [{ orderKey: "k", queueId: 0 }, "INVALID_ARGUMENT"],
        [{ queueId: 3 }, "INVALID_ARGUMENT"],
        [{}],
      ];
      await send(hopeless.length, () => ({ orderKey: "k" }));
      const handle = ({ offset }, { emit }) => {
        emit({ topic: "ledger", body: `first of ${offset}` });
        emit({ topic: "ledger", body: `second of ${offset}`, ...hopeless[offset][0] });
      };
      const { got, errors } = await join("relay", handle, { maxRetries: 1 });
      await drained();
      expect(attempts(got)).to.deep.equal([...range(0, 6).flatMap((i) => [`${i}#1`, `${i}#2`]), "6#1"]);
      const codes = hopeless.slice(0, 6).flatMap(([, code]) => [code, code]);
      expect(errors.map(({ cause }) => cause.code)).to.deep.equal(codes);
      expect(await cluster.bodies("ledger")).to.have.members(["first of 6", "second of 6"]);
      const letters = await cluster.readAll("%DLQ%billing");
      expect(letters).to.have.length(6);
      expect(JSON.stringify(letters[0])).to.contain("topic missing does not exist");
    });
  }

  it("counts a failure when only the leader knows of the cause, and lets no later ack of the key pass", async () => {
    const { cluster, order, join, expectRelayed, admin, progress } = await setUpPipeline(["shop"], ONE_QUEUE);
    // Every third order emits nothing, and its plain ack must wait too.
    const isRelayed = ({ body }) => Number(body) % 3 !== 2;
    const { got, errors } = await join("relay", (message, context) => isRelayed(message) && relay(message, context));
    await cluster.run(order(7));
    await cluster.pass(100);
    await admin("updateTopic", { topic: "ledger", perm: 4 });
    const orders = range(0, 35).map((i) => ({ orderKey: `key-${i % 7}`, body: `${i}` }));
    await cluster.run(order(28));
    await cluster.until("a third attempt begins", () => got.some(({ attempt }) => attempt === 3));
    expect(new Set(causes(errors))).to.deep.equal(new Set(["HANDLER_FAILED: NOT_WRITABLE"]));
    // Only orders 8 and 11, which emit nothing and are the first of their keys, can have been acknowledged.
    expect((await progress())[0]).to.include({ lag: 26 });
    await admin("updateTopic", { topic: "ledger", perm: 6 });
    await expectRelayed(orders.filter(isRelayed));
  });

  it("creates a topic again that was deleted since the last check, without a failed attempt", async () => {
    const { cluster, order, orders, join, expectRelayed, admin, drained } = await setUpPipeline();
    const { errors } = await join("relay");
    await cluster.run(order(3));
    await drained();
    await admin("deleteTopic", { topic: "ledger" });
    await cluster.run(order(20));
    await expectRelayed(orders.slice(3));
    expect(errors).to.deep.equal([]);
  });

  for (const [what, from, to, matches] of [
    ["its ack", "relay", "leader", hasEmits],
    ["the answer to its ack", "leader", "relay", hasResult],
  ]) {
    it(`handles nothing twice and stores nothing twice when ${what} is lost`, async () => {
      const { cluster, order, join, expectRelayed } = await setUpPipeline(["shop"], {
        shop: { consumerTimeoutMs: 60_000 },
      });
      const { got } = await join("relay");
      const names = { relay: "relay", leader: (await cluster.leader()).name };
      cluster.mute(names[from], names[to], matches);
      await cluster.run(order(20));
      await cluster.pass(300);
      cluster.reset("relay");
      await expectRelayed();
      expect(got).to.have.length(20);
    });
  }

  it("stores nothing for a consumer that was paused while its queue moved", async () => {
    const { cluster, order, join, expectRelayed, sleep, drained } = await setUpPipeline();
    const slow = await join("slow", async (message, context) => {
      await sleep(100);
      context.emit({ topic: "ledger", orderKey: message.orderKey, body: "stale" });
    });
    await cluster.run(order(14));
    await cluster.until("the handlers have begun", () => slow.got.length === 7);
    slow.process.freeze();
    await join("relay");
    await drained();
    slow.process.thaw();
    await cluster.until("it hears of its loss", () => slow.errors.some(({ code }) => code === "QUEUE_LOST"));
    await expectRelayed();
  });

  it("emits again for what a reset or a redrive delivers again, and not for a dead letter", async () => {
    const { cluster, send, join, drained, admin } = await setUpPipeline(["shop"], ONE_QUEUE);
    const handle = (message, { emit }) => {
      emit({ topic: "ledger", orderKey: "k", body: message.body });
      if (message.offset === 1 && !message.redriven) throw new Error("boom");
    };
    await send(3, () => ({ orderKey: "k" }));
    await join("relay", handle, { maxRetries: 0 });
    await drained();
    await admin("redrive", { group: "billing" });
    await drained();
    await admin("resetOffset", { group: "billing", topic: "orders", queueId: 0, offset: 2 });
    await drained();
    expect(await cluster.bodies("ledger")).to.deep.equal(["0", "2", "1", "2"]);
  });

  it("emits once for each instance of a broadcasting consumer group", async () => {
    const { cluster, order, join, drained } = await setUpPipeline(["bank"]);
    for (const instance of ["one", "two"]) {
      const handle = ({ body }, { emit }) => emit({ topic: "ledger", orderKey: instance, body });
      await join(instance, handle, { broadcast: true, instance });
    }
    await cluster.run(order(1));
    await drained();
    expect(bodiesByKey(await cluster.readAll("ledger"))).to.deep.equal({ one: ["0"], two: ["0"] });
  });

  it("has committed its emits when close() resolves", async () => {
    const { cluster, order, orders, join, expectRelayed } = await setUpPipeline();
    await cluster.run(order(20));
    const { got, consumer } = await join("relay");
    await cluster.until("all are handled", () => got.length === orders.length);
    await cluster.run(consumer.close());
    await expectRelayed();
  });

  it("fails with UNSUPPORTED_VERSION while its broker group, or the topic's, uses an older log format", async () => {
    for (const old of ["shop", "bank"]) {
      const { cluster, order, join, lag } = await setUpPipeline(["bank"], { [old]: { maxLogFormat: 5 } });
      const { errors } = await join("relay");
      await cluster.run(order(1));
      await cluster.until("two attempts have failed", () => errors.length === 2);
      expect(causes(errors), old).to.deep.equal(Array(2).fill("HANDLER_FAILED: UNSUPPORTED_VERSION"));
      expect(await lag()).to.equal(1);
    }
  });

  it("fails with UNSUPPORTED_VERSION, and acknowledges nothing, when a leader without emit takes over", async () => {
    const { cluster, order, join, lag, expectRelayed } = await setUpPipeline(["shop"], ONE_QUEUE);
    const { errors, got, process } = await join("relay");
    cluster.mute("relay", (await cluster.leader()).name, hasEmits);
    await cluster.run(order(14));
    await cluster.until("all are handled", () => got.length === 14);
    // Such a leader neither announces the feature nor sees the field.
    const { network } = process.environment;
    const open = network.open.bind(network);
    network.open = (address, method, listener) => {
      const withoutEmit = ({ welcome, ...reply }) =>
        listener.onMessage({ ...reply, welcome: welcome && { ...welcome, takesEmits: undefined } });
      const stream = open(address, method, { ...listener, onMessage: withoutEmit });
      return { ...stream, send: (request) => stream.send({ ...request, emitting: undefined }) };
    };
    cluster.reset("relay");
    await cluster.until("a third attempt begins", () => got.some(({ attempt }) => attempt === 3));
    expect(new Set(causes(errors))).to.deep.equal(new Set(["HANDLER_FAILED: UNSUPPORTED_VERSION"]));
    expect(await lag()).to.equal(14);
    network.open = open;
    cluster.reset("relay");
    await expectRelayed();
  });
});

describe("a batch handler that emits", () => {
  const relayAll = (messages, context) => messages.forEach((message) => relay(message, context));

  it("stores the messages of each call once and in order", async () => {
    const { cluster, order, join, expectRelayed } = await setUpPipeline(["bank"]);
    await cluster.run(order(100));
    const { got } = await join("relay", relayAll, { batchSize: 8, orderly: true });
    await expectRelayed();
    expect(got[0]).to.have.length(8);
  });

  it("stores nothing of a call if one of its messages became a dead letter first, and handles the rest again", async () => {
    const { cluster, order, orders, join, expectRelayed, admin } = await setUpPipeline(["shop"], ONE_QUEUE);
    await cluster.run(order(3));
    const leader = await cluster.leader();
    let unblock = null;
    cluster.tamper(({ message }) => {
      if (hasEmits(message)) unblock ??= cluster.block("relay", leader.name);
      return null;
    });
    const { errors } = await join("relay", relayAll, { batchSize: 3, orderly: true });
    await cluster.until("the ack is on its way", () => unblock);
    await admin("deadLetter", { group: "billing", topic: "orders", queueId: 0, offset: 1 });
    unblock();
    await expectRelayed([orders[0], orders[2]]);
    expect(causes(errors)).to.deep.equal(["HANDLER_FAILED: ALREADY_DECIDED"]);
  });
});

describe("a pull consumer's ack with emit", () => {
  const emitsOf = (...messages) => {
    const emit = [];
    for (const message of messages) relay(message, { emit: (each) => emit.push(each) });
    return { emit };
  };
  const start = async (count, options = ONE_QUEUE) => {
    const pipeline = await setUpPipeline(["shop"], { ...options, shop: { autoCreateTopicEnable: false } });
    const { cluster, order, pull } = pipeline;
    await cluster.run(order(count));
    const { consumer } = await pull("relay", { orderly: true, retryDelayMs: 10 });
    await cluster.pass(200);
    return { ...pipeline, consumer, messages: await cluster.run(consumer.poll()) };
  };

  it("stores the messages in the order of the calls, and once if an ack is repeated", async () => {
    const { cluster, consumer, messages, expectRelayed } = await start(16);
    const [first, second, ...rest] = messages;
    const acks = [
      consumer.ack([second, first], emitsOf(first, second)),
      consumer.ack([first, second], emitsOf(first, second)),
    ];
    await cluster.run(Promise.all([...acks, ...rest.map((message) => consumer.ack(message, emitsOf(message)))]));
    expect(await cluster.run(failureOf(consumer.ack(first, emitsOf(first))))).to.include({ code: "ALREADY_DECIDED" });
    await expectRelayed();
  });

  it("refuses invalid messages and those of several queues, and leaves the leases open", async () => {
    const { cluster, consumer, messages, expectRelayed } = await start(7, { queues: 2 });
    for (const [list, options, text] of [
      [messages, emitsOf(...messages), "single queue"],
      [[], emitsOf(messages[0]), "single queue"],
      [messages[0], { emit: [{ topic: "ledger" }] }, "body must be"],
      [messages[0], { emits: [] }, "emits"],
    ]) {
      const error = await cluster.run(failureOf(consumer.ack(list, options)));
      expect(error).to.include({ code: "INVALID_ARGUMENT", outcome: "refused" });
      expect(error.message).to.contain(text);
    }
    for (const message of messages) await cluster.run(consumer.ack(message, emitsOf(message)));
    await expectRelayed();
  });

  it("fails the attempt with the cause, and refuses the acks behind it", async () => {
    const { cluster, consumer, messages, expectRelayed } = await start(4);
    const acks = [
      consumer.ack(messages[0], emitsOf(messages[0])),
      failureOf(consumer.ack(messages[1], { emit: [{ topic: "missing", body: "" }] })),
      failureOf(consumer.ack(messages[2])),
      failureOf(consumer.ack(messages[3], emitsOf(messages[3]))),
    ];
    const [, ...errors] = await cluster.run(Promise.all(acks));
    expect(errors.map(({ code, outcome }) => `${code} ${outcome}`)).to.deep.equal(
      ["TOPIC_NOT_FOUND", "LEASE_EXPIRED", "LEASE_EXPIRED"].map((code) => `${code} refused`),
    );
    await cluster.run(consumer.nack(messages[1]));
    const again = [];
    while (again.length < 3) {
      const polled = await cluster.run(consumer.poll());
      again.push(...polled);
      await cluster.run(consumer.ack(polled, emitsOf(...polled)));
    }
    expect(attempts(again)).to.deep.equal(["1#2", "2#1", "3#1"]);
    await expectRelayed();
  });

  it("counts a refused ack of several ordered messages as an attempt at the first only", async () => {
    const { cluster, consumer, messages } = await start(3);
    await cluster.run(failureOf(consumer.ack(messages.toReversed(), { emit: [{ topic: "missing", body: "" }] })));
    const again = [];
    while (again.length < 3) {
      const polled = await cluster.run(consumer.poll());
      again.push(...polled);
      await cluster.run(consumer.ack(polled));
    }
    expect(attempts(again)).to.deep.equal(["0#2", "1#1", "2#1"]);
  });

  it("rejects if the ack was lost, and the message became a dead letter before it was sent again", async () => {
    const { cluster, consumer, messages, admin } = await start(1);
    const deliver = cluster.tamper(({ message }) => (hasEmits(message) ? [] : null));
    const acked = failureOf(consumer.ack(messages, emitsOf(...messages)));
    await cluster.pass(50);
    await admin("deadLetter", { group: "billing", topic: "orders", queueId: 0, offset: 0 });
    (await cluster.leader()).kill();
    deliver();
    expect(await cluster.run(acked)).to.include({ code: "ALREADY_DECIDED", outcome: "refused" });
    expect(await cluster.bodies("ledger")).to.deep.equal([]);
  });

  it("resolves if it was stored, although the answers to it and to its repeat with a later ack were lost", async () => {
    const { cluster, consumer, messages, expectRelayed, failOver } = await start(2);
    const deliver = cluster.tamper(({ message }) => (hasResult(message) ? [] : null));
    const acks = [];
    for (const message of messages) {
      acks.push(consumer.ack(message, emitsOf(message)));
      await cluster.pass(50);
    }
    cluster.reset("relay");
    await cluster.pass(1000);
    expect(await cluster.bodies("ledger")).to.have.length(4);
    deliver();
    await failOver("shop");
    await cluster.run(Promise.all(acks));
    await expectRelayed();
  });

  it("rejects if the message became a dead letter before the ack arrived", async () => {
    const { cluster, consumer, messages, admin } = await start(1);
    const unblock = cluster.block("relay", (await cluster.leader()).name);
    const acked = failureOf(consumer.ack(messages, emitsOf(...messages)));
    await admin("deadLetter", { group: "billing", topic: "orders", queueId: 0, offset: 0 });
    unblock();
    expect(await cluster.run(acked)).to.include({ code: "ALREADY_DECIDED", outcome: "refused" });
    expect(await cluster.bodies("ledger")).to.deep.equal([]);
  });
});
