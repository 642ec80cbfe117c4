/** Tests decisions about delayed and half messages whose first decision has left the log, in virtual time. */
import { expect } from "chai";
import { setUpArchiving } from "../support/archives.js";
import { failureOf } from "../support/basics.js";

const topic = "plain";

describe("a decision that has left the log", () => {
  async function setUp(settings = {}, retentionMs: number | "forever" | null = "forever") {
    const context = await setUpArchiving({ settings });
    const { cluster } = context;
    await cluster.createTopic(topic, { queues: 1, retentionMs: retentionMs ?? undefined });
    const producer = (await cluster.connect("shop")).producer({ group: "shop", checkTransaction: () => "unknown" });
    const codeOf = async (deciding) => (await cluster.run(failureOf(deciding))).code;
    return { ...context, producer, codeOf };
  }

  it("still stands while its message is in an archive, even after its window", async () => {
    const { cluster, producer, trim, codeOf } = await setUp({ dedupWindowMs: 1000 });
    const delayed = await cluster.run(producer.send({ topic, body: "delayed", delayMs: 100 }));
    await cluster.pass(1000);
    const transaction = await cluster.run(producer.prepare({ topic, body: "half" }));
    const receipt = await cluster.run(transaction.commit());
    await trim();
    await cluster.pass(20_000);
    expect(await cluster.run(transaction.commit())).to.deep.equal(receipt);
    expect(await codeOf(transaction.rollback())).to.equal("ALREADY_DECIDED");
    expect(await codeOf(producer.cancel(topic, delayed))).to.equal("ALREADY_DECIDED");
  });

  /** Makes one decision of each kind about messages that expire at once. `expectAnswers` repeats and contradicts each. */
  async function withDecisions(settings = {}) {
    const context = await setUp(settings, 1000);
    const { cluster, producer, codeOf, admin } = context;
    const released = await cluster.run(producer.send({ topic, body: "released", delayMs: 100 }));
    const cancelled = await cluster.run(producer.send({ topic, body: "cancelled", delayMs: 10_000_000 }));
    await cluster.run(producer.cancel(topic, cancelled));
    await cluster.pass(1000);
    const committed = await cluster.run(producer.prepare({ topic, body: "committed" }));
    const receipt = await cluster.run(committed.commit());
    const rolledBack = await cluster.run(producer.prepare({ topic, body: "rolled back" }));
    await cluster.run(rolledBack.rollback());
    const expectAnswers = async () => {
      // The index is cleaned of what has left the log in the background.
      await cluster.pass(20_000);
      await cluster.run(producer.cancel(topic, cancelled));
      await cluster.run(rolledBack.rollback());
      expect(await cluster.run(committed.commit())).to.deep.equal(receipt);
      expect(await codeOf(producer.cancel(topic, released))).to.equal("ALREADY_DECIDED");
      expect(await codeOf(rolledBack.commit())).to.equal("ALREADY_DECIDED");
      expect(await codeOf(committed.rollback())).to.equal("ALREADY_DECIDED");
      expect(await codeOf(producer.cancel(topic, rolledBack.messageId))).to.equal("INVALID_ARGUMENT");
      expect((await admin("topicStatus", { topic }))[0].maxOffset).to.equal(2);
    };
    return { ...context, rolledBack, expectAnswers };
  }

  it("gives the same answers through several trims, although its message has expired", async () => {
    const { trim, expectAnswers, starts } = await withDecisions();
    for (let round = 0; round < 3; round++) {
      await trim();
      await expectAnswers();
    }
    expect(await starts(topic)).to.deep.equal([2]);
  });

  it("is known after every node has rebuilt its index", async () => {
    const { cluster, trim, expectAnswers } = await withDecisions();
    await trim();
    for (const node of cluster.nodes) {
      node.kill();
      await node.index.wipe();
    }
    await cluster.startNodes(cluster.nodes);
    await expectAnswers();
  });

  it("is known to a new member, which installs a snapshot", async () => {
    const { cluster, trim, expectAnswers, admin } = await withDecisions();
    await trim();
    const node = await cluster.addMember("n3");
    await cluster.startNodes([node]);
    await cluster.pass(10_000);
    await admin("transferLeader", { nodeId: "n3" });
    await expectAnswers();
    expect((await cluster.leader()).name).to.equal(node.name);
  });

  it("is forgotten after its window, which a copy does not renew, and a rollback still cannot be committed", async () => {
    const { cluster, trim, expectAnswers, rolledBack, codeOf } = await withDecisions({ dedupWindowMs: 60_000 });
    await cluster.pass(30_000);
    await trim();
    await expectAnswers();
    await cluster.pass(10_000);
    await trim();
    await cluster.pass(20_000);
    expect(await codeOf(rolledBack.commit())).to.equal("MESSAGE_NOT_FOUND");
  });

  it("stays in the log for its window below log format 7", async () => {
    const { cluster, producer, codeOf, trim } = await setUp({ maxLogFormat: 6, dedupWindowMs: 30_000 }, null);
    const transaction = await cluster.run(producer.prepare({ topic, body: "half" }));
    await cluster.run(transaction.rollback());
    for (let i = 0; i < 2; i++) await cluster.run(producer.send({ topic: "filler", body: Buffer.alloc(70_000) }));
    await cluster.pass(25_000);
    expect(await codeOf(transaction.commit())).to.equal("ALREADY_DECIDED");
    await trim();
  });
});
