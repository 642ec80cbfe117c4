/** Runs each feature of the SDK once against real processes, most of them through a failover. */
/** Each feature of the messaging model on a real 3-node group, through a kill -9 of its leader. */
import { expect } from "chai";
import { cleanups, failureOf, until } from "../support/basics.js";
import { attempts, bodies, failing, offsets, range } from "../support/orders.js";
import { launch, launchOrdo, ROOT, startCluster } from "../support/processes.js";

const DYING_CONSUMER = `
import { connect } from "ordomq";
const client = await connect({ nameServers: process.argv[1] });
const name = process.argv[2];
await client.pushConsumer({ group: name, topic: name, from: "first", batchSize: 10 }, ([{ offset }]) => {
  if (offset >= 30) return new Promise(() => console.log("in the middle of a batch"));
});`;

describe("features on real processes", () => {
  const deferAll = cleanups(after);
  const defer = cleanups();
  let cluster, client, admin, producer, topic, group;
  let restarting = Promise.resolve();
  let tests = 0;

  before(async () => {
    const settings = {
      slaveReadEnable: true,
      transactionTimeOut: 300,
      transactionCheckInterval: 300,
      transactionCheckMax: 1000,
      messageDelayLevel: "10ms 20ms 30ms 1s",
    };
    ({ cluster, client } = await startCluster(deferAll, { settings }));
    deferAll(() => restarting);
    ({ admin } = client);
    producer = client.producer();
  });
  beforeEach(() => void (topic = group = `feature-${tests++}`));

  const create = (queues = 1, order = "strict") => admin.createTopic({ topic, queues, order });
  const send = (count, fieldsOf = (_i) => ({})) =>
    Promise.all(range(0, count).map((i) => producer.send({ topic, body: `${i}`, ...fieldsOf(i) })));
  const stored = (name = topic) => admin.readMessages({ topic: name, queueId: 0, offset: 0, max: 1000 });
  const caughtUp = () =>
    until("the group has no lag", async () => (await admin.consumerProgress({ group })).every(({ lag }) => lag === 0));
  async function failOver() {
    await restarting;
    const leader = await cluster.leader(client);
    await leader.stop("SIGKILL");
    restarting = cluster.start([leader]);
  }
  async function push(options = {}, handle = (_message): unknown => undefined) {
    const got = [];
    const all = { group, topic: options.topics ? undefined : topic, from: "first", onError: () => {}, ...options };
    const consumer = await client.pushConsumer(all, (message) => got.push(message) && handle(message));
    defer(() => consumer.close());
    return { got, consumer };
  }
  async function pull(options = {}) {
    const consumer = await client.pullConsumer({ group, topic, from: "first", leaseMs: 600_000, ...options });
    defer(() => consumer.close());
    const take = async (count) => {
      const messages = [];
      while (messages.length < count) messages.push(...(await consumer.poll({ max: count - messages.length })));
      return messages;
    };
    return { consumer, take };
  }

  it("clustering: members share the queues of two topics, keep them through a failover, and refuse another mode", async () => {
    const topics = [topic, `${topic}-more`];
    for (const name of topics) await admin.createTopic({ topic: name, queues: 4 });
    const [a, b] = [await push({ topics }), await push({ topics })];
    await until(
      "the queues are shared",
      () => b.consumer.assignment.length === 4 && a.consumer.assignment.length === 4,
    );
    const before = a.consumer.assignment;
    await failOver();
    await send(80, (i) => ({ topic: topics[i % 2] }));
    await caughtUp();
    expect([a.got.length, b.got.length, a.consumer.assignment]).to.deep.equal([40, 40, before]);
    expect((await failureOf(push({ orderly: true }))).code).to.equal("GROUP_CONFLICT");
    await a.consumer.close();
    await until("the other has all queues", () => b.consumer.assignment.length === 8);
  });

  it("broadcasting: each instance gets everything, from where it stopped", async () => {
    await create();
    const named = (instance) => push({ broadcast: true, orderly: true, instance });
    const [a, b] = [await named("a"), await named("b")];
    await send(3);
    await caughtUp();
    await b.consumer.close();
    await send(3);
    await failOver();
    const again = await named("b");
    await caughtUp();
    expect([a, b, again].map(({ got }) => offsets(got))).to.deep.equal([range(0, 6), range(0, 3), range(3, 6)]);
  });

  it("concurrent batches: a consumer that is killed mid-batch loses nothing", async () => {
    await create();
    await send(100);
    const dying = launch(
      defer,
      process.execPath,
      ["--input-type=module", "-e", DYING_CONSUMER, cluster.nameServerAddresses[0], topic],
      { cwd: ROOT },
    );
    await until("it hangs", () => dying.stdout || dying.stderr);
    await until("its first acks are in", async () => (await admin.consumerProgress({ group }))[0].lag === 70);
    dying.child.kill("SIGKILL");
    const { got } = await push({ batchSize: 10 });
    await caughtUp();
    expect(offsets(got.flat())).to.have.members(range(30, 100));
  });

  it("orderly by key: a failing key holds up only itself", async () => {
    await create();
    await send(200, (i) => ({ orderKey: i % 2 === 0 ? "bad" : "good" }));
    let broken = true;
    const done = [];
    await push({ orderly: "key", prefetch: 20, retryDelayMs: 20 }, ({ orderKey, offset }) =>
      broken && orderKey === "bad" ? failing() : done.push(offset),
    );
    await until("the good key has begun", () => done.length > 0);
    await failOver();
    await until("the good key is done", () => done.length === 100);
    broken = false;
    await caughtUp();
    expect(done).to.deep.equal([...range(0, 100).map((i) => 2 * i + 1), ...range(0, 100).map((i) => 2 * i)]);
  });

  it("pulling: leases outlive the leader, expire, and end with a seek; bodies come from followers", async () => {
    await create(2);
    await send(6, (i) => ({ queueId: i % 2 }));
    const { consumer, take } = await pull({ queues: [1], readFrom: "follower" });
    const [first, second, third] = await take(3);
    await failOver();
    await consumer.ack([first, third]);
    await consumer
      .extend(second, 50)
      .catch(({ code }) => expect(code).to.be.oneOf(["LEASE_EXPIRED", "DEADLINE_EXCEEDED"]));
    expect(attempts(await take(1))).to.deep.equal(["1#2"]);
    await consumer.seek({ queueId: 1, offset: 0 });
    expect(bodies(await take(3))).to.deep.equal(["1", "3", "5"]);
  });

  it("times: a group starts at one, and is reset to one while it runs", async () => {
    await create();
    const times = [];
    await until("three messages have times of their own", async () => {
      const [{ messageId }] = await send(1);
      times.push((await admin.findMessage({ topic, messageId })).storedAtMs);
      return new Set(times).size === 3;
    });
    const [, middle, last] = new Set(times);
    const { got } = await push({ orderly: true, from: new Date(last) });
    await caughtUp();
    await failOver();
    await admin.resetOffset({ group, topic, to: middle });
    await caughtUp();
    expect(offsets(got)).to.deep.equal([times.length - 1, ...range(times.indexOf(middle), times.length)]);
  });

  it("retries: attempts are counted across a failover, up to a dead letter that is redriven", async () => {
    await create();
    await admin.updateGroup({ group, maxRetries: 2 });
    await send(1);
    let broken = true;
    const { got } = await push({}, () => broken && failing());
    await until("it has failed twice", () => got.length >= 2);
    await failOver();
    await caughtUp();
    expect((await stored(`%DLQ%${group}`)).map(({ origin }) => origin.attempts)).to.deep.equal([3]);
    broken = false;
    expect(await admin.redrive({ group })).to.deep.equal({ redriven: 1, left: 0 });
    await caughtUp();
    expect(attempts(got)).to.deep.equal(["0#1", "0#2", "0#3", "0#1"]);
  });

  it("ordo admin discardDeadLetters discards the letter with an id, and then the rest", async () => {
    await create();
    const [{ messageId }] = await send(3);
    await push({ maxRetries: 0 }, failing);
    await caughtUp();
    const command = ["admin", "discardDeadLetters", "-n", cluster.nameServerAddresses.join(";"), "-g", group];
    const discard = async (...flags) => (await launchOrdo(defer, [...command, ...flags]).done).stdout;
    expect(await discard("-i", messageId)).to.match(/DISCARDED\n1\n/);
    expect(JSON.parse(await discard("-t", topic, "--json"))).to.deep.equal({ discarded: 2 });
  });

  it("an orderly group is blocked until deadLetter moves one message", async () => {
    await create();
    await send(3);
    const { got } = await push({ orderly: true, retryDelayMs: 0 }, ({ offset }) => offset === 1 && failing());
    await until("it is past the usual limit", () => got.length > 20);
    await failOver();
    await admin.deadLetter({ group, topic, queueId: 0 });
    await caughtUp();
    expect([offsets(got).filter((offset) => offset !== 1), bodies(await stored(`%DLQ%${group}`))]).to.deep.equal([
      [0, 2],
      ["1"],
    ]);
  });

  it("filters: the others advance progress", async () => {
    await create();
    const tagged = await push({ group: `${group}-tags`, orderly: true, tags: "t1 || t2" });
    const { got } = await push({ orderly: true, sql: "n >= 7 AND TAGS <> 't0'" });
    const sending = send(10, (i) => ({ orderKey: "k", tag: `t${i % 3}`, properties: { n: `${i}` } }));
    await failOver();
    await sending;
    await until(
      "all is passed",
      async () => (await admin.consumerProgress({ group }))[0].consumerOffset === 10 && tagged.got.length === 6,
    );
    expect([offsets(got), offsets(tagged.got)]).to.deep.equal([
      [7, 8],
      [1, 2, 4, 5, 7, 8],
    ]);
  });

  it("sending: a topic made on demand, sends that spread, and atomic batches to a chosen queue", async () => {
    expect(new Set((await send(8)).map(({ queueId }) => queueId)).size).to.equal(8);
    const batchOf = (i) => range(0, 5).map(() => ({ topic, queueId: 0, body: `batch ${i}` }));
    const sending = Promise.all(range(0, 50).map((i) => producer.sendBatch(batchOf(i))));
    await failOver();
    expect(offsets((await sending).flat())).to.deep.equal(range(1, 251));
    expect(bodies(await stored()).slice(1)).to.deep.equal(range(0, 50).flatMap((i) => Array(5).fill(`batch ${i}`)));
  });

  it("dedup keys: a new producer's copies are not stored", async () => {
    await create();
    const fieldsOf = (i) => ({ dedupKey: `k${i}` });
    await send(50, fieldsOf);
    await failOver();
    producer = client.producer();
    expect((await send(60, fieldsOf)).filter(({ duplicate }) => duplicate)).to.have.length(50);
    expect(bodies(await stored())).to.have.members(range(0, 60).map(String));
  });

  it("delayed messages: each comes once and never early, and a cancelled one does not", async () => {
    await create();
    const startMs = Date.now();
    const earlyMs = [];
    await push({}, ({ body }) => earlyMs.push(startMs + 10 * Number(body) - Date.now()));
    const [cancelled] = await send(1, () => ({ delayMs: 600_000 }));
    await producer.cancel(topic, cancelled);
    await send(100, (i) => (i === 0 ? { delayLevel: 4 } : { deliverAt: startMs + 10 * i }));
    await failOver();
    await until("all have come", () => earlyMs.length === 100);
    expect(Math.max(...earlyMs)).to.be.at.most(0);
    expect(bodies(await stored())).to.have.members(range(0, 100).map(String));
    expect((await admin.findMessage({ topic, messageId: cancelled.messageId })).state).to.equal("cancelled");
  });

  it("transactions: decisions stand, and another producer of the group is asked about the rest", async () => {
    await create();
    const first = client.producer({ group, checkTransaction: () => "unknown" });
    const [kept, dropped, ...left] = await Promise.all(
      ["kept", "dropped", "commit", "rollback"].map((body) => first.prepare({ topic, body })),
    );
    await dropped.rollback();
    await first.close();
    await failOver();
    await kept.commit();
    expect((await failureOf(dropped.commit())).code).to.equal("ALREADY_DECIDED");
    const heir = client.producer({ group, checkTransaction: ({ body }) => body.toString() });
    defer(() => heir.close());
    const states = () =>
      Promise.all(left.map(async ({ messageId }) => (await admin.findMessage({ topic, messageId })).state));
    await until("both are decided", async () => !(await states()).includes("prepared"));
    expect([await states(), bodies(await stored())]).to.deep.equal([
      ["stored", "rolledBack"],
      ["kept", "commit"],
    ]);
  });

  it("look-ups: the next leader finds a message by id, key, offset and time", async () => {
    await create();
    const receipts = await send(300, (i) => ({ orderKey: "k", keys: [`key-${i}`] }));
    await failOver();
    const message = await admin.findMessage({ topic, messageId: receipts[277].messageId });
    expect(message).to.include(receipts[277]);
    expect(await admin.findMessages({ topic, key: "key-277" })).to.deep.equal([message]);
    expect(await admin.readMessages({ topic, queueId: 0, offset: 277, max: 1, readFrom: "follower" })).to.deep.equal([
      message,
    ]);
    expect(await admin.readMessages({ topic, queueId: 0, from: message.storedAtMs, max: 300 })).to.deep.include(
      message,
    );
  });
});
