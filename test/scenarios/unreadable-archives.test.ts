/** Tests consumers, readers and producers while the bucket that has their archives fails, in virtual time. */
import { expect } from "chai";
import { BUCKET, withShortRetention } from "../support/short-retention.js";
import { failureOf } from "../support/basics.js";
import { failing, offsets, range } from "../support/orders.js";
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
    () => cluster.bucket.objects.size > 0 && !cluster.nodes.some(hasData),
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

  it("is refused at its deadline if the bucket stays down, and the error says why", async () => {
    const { cluster, producer, breakBucket, filled } = await setUp();
    breakBucket("down");
    const error = await failureOf(cluster.run(producer.send({ ...message, expectedPosition: filled[0].position })));
    expect(error).to.include({ code: "DEADLINE_EXCEEDED", outcome: "refused" });
    expect(error.message).to.include("archive");
  });
});

describe("while the bucket is down", () => {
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
