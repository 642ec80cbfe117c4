/** Tests consumers, readers and producers while the bucket that has their archives fails, in virtual time. */
import { expect } from "chai";
import { BUCKET, withShortRetention } from "../support/short-retention.js";
import { failureOf } from "../support/basics.js";
import { bodies, failing, offsets, range } from "../support/orders.js";
import { popClientAt } from "../support/pop-client.js";

const QUEUES = 6;
/** This queue has nothing in an archive. The others have two messages there. */
const LIVE = QUEUES - 1;

async function withArchives(fill) {
  const context = await withShortRetention(QUEUES, { ...BUCKET, slaveReadEnable: true });
  const { cluster, admin, age } = context;
  await admin("updateTopic", { topic: "orders", retentionMs: "forever" });
  const filled = await fill(context);
  await age();
  const hasData = (node) => [...node.disk.names.keys()].some((name) => name.endsWith(".data"));
  await cluster.until(
    "only the bucket has the data",
    () => cluster.bucket.archiveUrls.length > 0 && !cluster.nodes.some(hasData),
  );
  return { ...context, filled };
}

async function withArchivedQueues() {
  const context = await withArchives(({ send }) => send(2 * LIVE, (i) => ({ queueId: i % LIVE })));
  /** Each message must arrive at once, however long the other queues' reads take. */
  const expectLiveFlow = async (got) => {
    for (const offset of range(0, 12)) {
      await context.send(1, () => ({ queueId: LIVE }));
      await context.cluster.pass(1000);
      expect(got.map((message) => `${message.queueId}/${message.offset}`)).to.deep.equal(
        range(0, offset + 1).map((each) => `${LIVE}/${each}`),
      );
    }
  };
  const expectAll = async (got) => {
    await context.cluster.until("all has arrived", () => got.length >= 2 * LIVE + 12);
    for (const id of range(0, LIVE)) expect(offsets(got.filter(({ queueId }) => queueId === id))).to.deep.equal([0, 1]);
  };
  return { ...context, expectLiveFlow, expectAll };
}

function readInto(cluster, options) {
  const [got, errors] = [[], []];
  const reader = cluster.client.readTopic({
    topic: "orders",
    from: "first",
    onError: (error) => errors.push(error),
    ...options,
  });
  const done = (async () => {
    for await (const message of reader) got.push(message);
  })();
  return { got, errors, done };
}

for (const kind of ["down", "hang"]) {
  describe(`while the bucket fails with "${kind}"`, () => {
    for (const readFrom of ["leader", "follower"]) {
      it(`a consumer that reads from the ${readFrom} goes on with its other queue, is told, and later gets all`, async () => {
        const { cluster, pull, breakBucket, expectLiveFlow, expectAll } = await withArchivedQueues();
        const mend = breakBucket(kind);
        const getsBefore = cluster.bucket.calls.get;
        const { consumer, got, errors } = await pull("a", { readFrom, orderly: false });
        void (async () => {
          for await (const message of consumer) {
            got.push(message);
            await consumer.ack(message);
          }
        })();
        await expectLiveFlow(got);
        await cluster.pass(13_000);
        expect(errors.map(({ code }) => code)).to.deep.equal(Array(LIVE).fill("UNAVAILABLE"));
        expect(errors[0].message).to.match(/queue \d .*archive that cannot be read/);
        expect((await cluster.leader()).logged(/waits for an unreadable archive/)).to.have.length(1);
        expect(cluster.bucket.calls.get - getsBefore).to.be.below(30 * LIVE);
        await cluster.until("the consumer is told again", () => errors.length > LIVE, 120_000);
        mend();
        await expectAll(got);
      });
    }

    it("a POP receiver gets the other queue's messages, is told, and later gets the rest", async () => {
      const { cluster, send, breakBucket } = await withArchivedQueues();
      const mend = breakBucket(kind);
      const pop = await popClientAt(cluster, "front");
      await send(1, () => ({ queueId: LIVE }));
      const got = await cluster.run(pop.receive("first"));
      expect(got.map(({ queueId }) => queueId)).to.deep.equal([LIVE]);
      const problem = async () => {
        const request = { receiptId: "empty", invisibleMs: 60_000, renewable: false, maxMessages: 1, waitMs: 500 };
        return (await cluster.run(pop.call("borrow", request))).unreadable;
      };
      for (let i = 0; i < 30; i++) await problem();
      expect(await problem()).to.match(/archive .* cannot be read/);
      mend();
      for (let i = 0; i < 60 && got.length <= 2 * LIVE; i++) got.push(...(await cluster.run(pop.receive(`r${i}`))));
      expect(got).to.have.length(2 * LIVE + 1);
      expect(await problem()).to.equal(undefined);
    });

    it("a reader that follows goes on with the other queue, is told, and later gets all", async () => {
      const { cluster, breakBucket, expectLiveFlow, expectAll } = await withArchivedQueues();
      const mend = breakBucket(kind);
      const { got, errors } = readInto(cluster, { follow: true });
      await expectLiveFlow(got);
      expect(errors.map(({ code }) => code)).to.deep.equal(["UNAVAILABLE"]);
      expect(errors[0].message).to.include("archive that cannot be read");
      mend();
      await expectAll(got);
    });

    it("a reader that does not follow fails at its deadline, and says why", async () => {
      const { cluster, breakBucket } = await withArchivedQueues();
      breakBucket(kind);
      const error = await failureOf(cluster.run(readInto(cluster, { follow: false, deadlineMs: 5000 }).done));
      expect(error.code).to.equal("DEADLINE_EXCEEDED");
      expect(error.message).to.include("archive that cannot be read");
    });

    it("a message that cannot become a dead letter holds up no ack, and becomes one later", async () => {
      const { cluster, join, send, sleep, breakBucket, progress, admin } = await withArchivedQueues();
      const handle = ({ queueId, offset }) => (queueId === 0 && offset === 0 ? sleep(1000).then(failing) : undefined);
      await join("a", handle, { maxRetries: 0 });
      await cluster.pass(500);
      const mend = breakBucket(kind);
      await cluster.pass(1000);
      await send(1, () => ({ queueId: LIVE }));
      await cluster.pass(500);
      expect((await progress()).map(({ lag }) => lag)).to.deep.equal([2, 0, 0, 0, 0, 0]);
      await cluster.pass(15_000);
      mend();
      await cluster.pass(20_000);
      expect((await progress())[0].lag).to.equal(0);
      expect((await admin("topicStatus", { topic: "%DLQ%billing" }))[0].maxOffset).to.equal(1);
    });

    it("a conditional send waits for its key's archive, and no other send waits with it", async () => {
      const context = await withArchives(({ send }) => send(20, (i) => ({ orderKey: `old-${i}` })));
      const { cluster, producer, breakBucket, filled } = context;
      const { clock } = cluster.client.process.environment;
      const send = (fields) => producer.send({ topic: "orders", body: "x", ...fields });
      const mend = breakBucket(kind);
      const waiting = filled.map(({ position }, i) => send({ orderKey: `old-${i}`, expectedPosition: position }));
      const behind = send({ orderKey: "old-0" });
      for (const i of range(0, 9)) {
        const startedAtMs = clock.now();
        await cluster.run(
          send({ orderKey: `new-${i}`, ...[{}, { dedupKey: `d${i}` }, { expectedPosition: null }][i % 3] }),
        );
        expect(clock.now() - startedAtMs).to.be.below(500);
        await cluster.pass(370);
      }
      mend();
      const [first] = await cluster.run(Promise.all(waiting));
      expect((await cluster.run(behind)).offset).to.be.above(first.offset);
    });
  });
}

describe("a conditional send whose key's last message is in the bucket", () => {
  const setUp = () => withArchives(({ send }) => send(1, () => ({ orderKey: "k" })));
  const message = { topic: "orders", orderKey: "k", body: "x" };

  it("is decided even if the bucket is slow", async () => {
    const { cluster, producer, breakBucket, filled } = await setUp();
    breakBucket("slow", { ms: 3000 });
    const conflict = await failureOf(cluster.run(producer.send({ ...message, expectedPosition: null })));
    expect(conflict.code).to.equal("POSITION_CONFLICT");
    const receipt = await cluster.run(producer.send({ ...message, expectedPosition: filled[0].position }));
    expect(receipt.offset).to.equal(1);
  });

  it("is one of more than can be read at once, and each of their messages is read once", async () => {
    const { cluster, producer, breakBucket, filled } = await withArchives(async ({ send }) => {
      const receipts = [];
      for (const i of range(0, 80)) receipts.push(...(await send(1, () => ({ orderKey: `k${i}` }))));
      return receipts;
    });
    breakBucket("slow", { ms: 60 });
    const getsBefore = cluster.bucket.calls.get;
    const sends = filled.map(({ position }, i) =>
      producer.send({ ...message, orderKey: `k${i}`, expectedPosition: position }),
    );
    await cluster.run(Promise.all(sends));
    expect(cluster.bucket.calls.get - getsBefore).to.equal(80);
  });

  it("is refused at its deadline if the bucket stays down, and the error says why", async () => {
    const { cluster, producer, breakBucket, filled } = await setUp();
    breakBucket("down");
    const error = await failureOf(cluster.run(producer.send({ ...message, expectedPosition: filled[0].position })));
    expect(error).to.include({ code: "DEADLINE_EXCEEDED", outcome: "refused" });
    expect(error.message).to.include("archive");
  });
});

describe("while the bucket is slow", () => {
  it("look-ups in archives hold up no look-up or follower read of the log, even in their own topic", async () => {
    const keysOf = (key) => ({ orderKey: key, keys: [`${key}-look-up`] });
    const { cluster, send, breakBucket, filled } = await withArchives((context) =>
      context.send(1, () => keysOf("old")),
    );
    const [fresh] = await send(1, () => keysOf("new"));
    const { client } = cluster;
    const topic = "orders";
    const lookUps = ({ queueId, offset, messageId }, orderKey) => [
      client.admin.readMessages({ topic, queueId, offset, max: 1 }),
      client.admin.readMessages({ topic, queueId, offset, max: 1, readFrom: "follower" }),
      client.admin.findMessage({ topic, messageId }),
      client.admin.findMessages({ topic, key: `${orderKey}-look-up` }),
      client.lastMessage({ topic, orderKey }),
    ];
    breakBucket("slow", { ms: 500 });
    const slow = Promise.all(range(0, 10).flatMap(() => lookUps(filled[0], "old")));
    await cluster.pass(100);
    const startMs = cluster.nowMs;
    await cluster.run(Promise.all(lookUps(fresh, "new")));
    expect(cluster.nowMs - startMs).to.be.below(200);
    for (const found of await cluster.run(slow)) expect(JSON.stringify(found)).to.include(filled[0].messageId);
  });

  it("an administrator's dead letter skips no message of a topic that is created again meanwhile", async () => {
    const { cluster, send, admin, breakBucket, join } = await withArchives(async (context) => {
      await context.cluster.run((await context.join("first")).consumer.close());
      await context.send(1, () => ({ queueId: 0 }));
    });
    breakBucket("slow", { ms: 1000, only: ({ operation }) => operation === "get" });
    breakBucket("down", { only: ({ operation }) => operation === "delete" });
    const moved = failureOf(
      cluster.client.admin.deadLetter({ group: "billing", topic: "orders", queueId: 0, offset: 0 }),
    );
    await cluster.pass(200);
    await admin("deleteTopic", { topic: "orders" });
    await cluster.createTopic("orders", { queues: QUEUES });
    const { got } = await join("second");
    await cluster.pass(4000);
    await send(1, () => ({ queueId: 0, body: "new" }));
    await cluster.pass(1000);
    expect(bodies(got)).to.deep.equal(["new"]);
    expect((await cluster.run(moved)).code).to.equal("TOPIC_NOT_FOUND");
  });
});

describe("while the bucket is down", () => {
  it("the progress of a consumer group with a filter is reported, with an upper bound for its lag", async () => {
    const { breakBucket, progress } = await withArchives(async ({ send, join, cluster }) => {
      await cluster.run((await join("first", undefined, { tags: "wanted" })).consumer.close());
      await send(3, () => ({ queueId: 0, tag: "other" }));
    });
    breakBucket("down");
    expect((await progress())[0]).to.include({ lag: 3, lagIsExact: false });
  });

  it("a consumer group can begin at a time and be reset to one", async () => {
    const { join, admin, breakBucket, progress } = await withArchivedQueues();
    breakBucket("down");
    await join("a", undefined, { from: new Date(1) });
    await admin("resetOffset", { group: "billing", topic: "orders", to: "last" });
    await admin("resetOffset", { group: "billing", topic: "orders", to: new Date(1) });
    expect((await progress()).map(({ lag }) => lag)).to.deep.equal([2, 2, 2, 2, 2, 0]);
  });

  it("a redrive of archived letters fails with the cause, and works later", async () => {
    const { admin, breakBucket } = await withArchives(async ({ send, join, cluster }) => {
      await send(1);
      await join("a", failing, { maxRetries: 0 });
      await cluster.pass(1000);
    });
    const mend = breakBucket("down");
    const error = await failureOf(admin("redrive", { group: "billing", deadlineMs: 3000 }));
    expect(error.message).to.include("archive");
    mend();
    expect(await admin("redrive", { group: "billing" })).to.deep.equal({ redriven: 1, left: 0 });
  });
});
