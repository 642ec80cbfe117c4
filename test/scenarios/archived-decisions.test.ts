/** Tests decisions about delayed and half messages whose first decision has left the log, in virtual time. */
import { expect } from "chai";
import { setUpArchiving } from "../support/archives.js";
import { failureOf } from "../support/basics.js";

const topic = "plain";

describe("a decision that has left the log", () => {
  async function setUp() {
    const context = await setUpArchiving();
    const { cluster } = context;
    await cluster.createTopic(topic, { queues: 1, retentionMs: "forever" });
    const producer = (await cluster.connect("shop")).producer({ group: "shop", checkTransaction: () => "unknown" });
    const codeOf = async (deciding) => (await cluster.run(failureOf(deciding))).code;
    return { ...context, producer, codeOf };
  }

  it("still stands while its message is in an archive", async () => {
    const { cluster, producer, trim, codeOf } = await setUp();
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

  it("is forgotten if it was a rollback, and the message still cannot be committed", async () => {
    const { cluster, producer, trim, codeOf, admin } = await setUp();
    await cluster.run(producer.send({ topic, body: "archived" }));
    const transaction = await cluster.run(producer.prepare({ topic, body: "half" }));
    await cluster.run(transaction.rollback());
    await trim();
    await cluster.pass(20_000);
    expect(await codeOf(transaction.commit())).to.equal("MESSAGE_NOT_FOUND");
    expect((await admin("topicStatus", { topic }))[0].maxOffset).to.equal(1);
  });
});
