/** Runs the push consumer of ali-ons, a real client of RocketMQ's remoting protocol, against a real broker. */
import { expect } from "chai";
import { cleanups, until } from "../support/basics.js";
import { launch, ROOT, startCluster } from "../support/processes.js";

/** It has a process of its own, since it leaves timers running after it is closed. */
const CONSUMER = `
const { Consumer } = require("ali-ons");
const quiet = () => {};
const consumer = new Consumer({
  nameSrv: process.argv[1],
  httpclient: { request: () => Promise.reject(new Error("the name server's address is given")) },
  accessKey: "test",
  secretKey: "test",
  consumerGroup: "billing",
  consumeFromWhere: "CONSUME_FROM_FIRST_OFFSET",
  maxReconsumeTimes: 2,
  logger: { debug: quiet, info: quiet, warn: quiet, error: quiet },
});
consumer.on("error", ({ message }) => message.endsWith("declined") || console.error(message));
consumer.subscribe("orders", "paid", async ({ topic, body, reconsumeTimes, properties }) => {
  console.log(topic, body.toString(), reconsumeTimes, properties.region);
  if (body.toString() === "bad") throw new Error("declined");
});
`;

describe("the push consumer of ali-ons", () => {
  const defer = cleanups();

  it("gets the SDK's messages by tag, and retries one until it is a dead letter (long)", async () => {
    const settings = { messageDelayLevel: "10ms 10ms 10ms 10ms" };
    const { cluster, client } = await startCluster(defer, { nodes: 1, settings });
    await client.admin.createTopic({ topic: "orders", queues: 1 });
    const producer = client.producer();
    for (const [body, tag] of Object.entries({ good: "paid", other: "sent", bad: "paid" }))
      await producer.send({ topic: "orders", body, tag, properties: { region: "eu" } });
    const run = launch(defer, process.execPath, ["-e", CONSUMER, cluster.nameServerAddresses[0]], { cwd: ROOT });
    const letters = [];
    await client.pushConsumer({ group: "audit", topic: "%DLQ%billing", from: "first" }, ({ body }) => {
      letters.push(body.toString());
    });
    await until("the message is a dead letter", () => {
      expect(run.stderr).to.equal("");
      return letters.length > 0;
    });
    expect(letters).to.deep.equal(["bad"]);
    const lines = () => run.stdout.trim().split("\n");
    await until("the output has arrived", () => lines().length >= 4);
    expect(lines()).to.deep.equal(["orders good 0 eu", "orders bad 0 eu", "orders bad 1 eu", "orders bad 2 eu"]);
  });
});
