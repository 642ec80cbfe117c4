/** Tests how a consumer is told of messages that expired before it read them, in virtual time. */
import { expect } from "chai";
import { VirtualCluster } from "../support/virtual-cluster.js";

describe("what a consumer is told of expiry", () => {
  it("adds up to what its group missed, though the answer to an ack was lost between two expiries", async () => {
    const settings = { cleanResourceInterval: 100 };
    const cluster = await VirtualCluster.start({ settings });
    await cluster.createTopic("orders", { queues: 1, expireUnacknowledged: true });
    const { admin } = cluster.client;
    const producer = cluster.client.producer();
    const send = () => cluster.run(producer.send({ topic: "orders", body: "x" }));
    const keepFor = (retentionMs) => cluster.admin("updateTopic", { topic: "orders", retentionMs });
    const expire = async (count) => {
      await keepFor(1000);
      for (let i = 0; i < count; i++) await send();
      await cluster.pass(3000);
      await keepFor("forever");
      await send();
    };
    const options = { group: "billing", topic: "orders", orderly: true, from: "first" };
    await cluster.run((await cluster.run(cluster.client.pushConsumer(options, () => {}))).close());
    await expire(2);

    const client = await cluster.connect("consumer");
    const told = [];
    const onError = ({ missed }) => missed === undefined || told.push(missed);
    let cuts;
    await cluster.run(
      client.pushConsumer({ ...options, onError }, () => {
        cuts ??= cluster.nodes.map(({ name }) => cluster.block(name, "consumer"));
      }),
    );
    await cluster.until("a message is handled", () => cuts);
    await expire(5);
    cluster.reset("consumer");
    cluster.heal();
    await cluster.until("the consumer is told again", () => told.length > 1);
    const [{ missed }] = await cluster.run(admin.consumerProgress({ group: "billing" }));
    expect([told, missed]).to.deep.equal([[2, 5], 7]);
  });
});
