/** Tests emit between two broker groups of real processes, with access control. */
import { connect } from "@ordomq/client";
import { expect } from "chai";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { startCluster } from "../support/processes.js";
import { accessSettings, accountsText, keysOf, replaceFiles } from "../support/secrets.js";

const MIB = 1024 * 1024;
const accountsWith = (...targets) => ({
  root: { admin: true },
  relay: { topicPerms: ["orders=SUB", ...targets.map((topic) => `${topic}=PUB`)], defaultGroupPerm: "SUB" },
});

describe("emit to another broker group, with access control", () => {
  const defer = cleanups();

  it("forwards a call of several MiB, and stores nothing without PUB on the topic (long)", async () => {
    const settings = accessSettings(scratchDirectory(defer), accountsWith("ledger"));
    const options = { nodes: 1, settings, nameServerSettings: settings, credentials: keysOf("root") };
    const { cluster, client } = await startCluster(defer, options);
    const [bank] = await cluster.addGroup("bank", ["bank0"]);
    await bank.start();
    const leaders = async () => (await client.admin.clusterList()).filter(({ role }) => role === "leader");
    await until("both broker groups have a leader", async () => (await leaders()).length === 2);
    await client.admin.createTopic({ topic: "orders", queues: 1, order: "strict", brokerNames: ["shop"] });
    await client.admin.createTopic({ topic: "ledger", queues: 1, brokerNames: ["bank"] });
    const stored = async () => (await client.admin.topicStatus({ topic: "ledger" }))[0].maxOffset;
    const relay = await connect({ nameServers: cluster.nameServerAddresses, ...keysOf("relay") });
    defer(() => relay.close());
    const errors = [];
    const consumer = await relay.pushConsumer(
      { group: "posting", topic: "orders", retryDelayMs: 50, onError: (error) => errors.push(error.cause) },
      ({ body }, { emit }) => {
        for (let i = 0; i < 2; i++) emit({ topic: "ledger", body: Buffer.alloc(Number(body)) });
      },
    );
    const send = (bytes) => client.producer().send({ topic: "orders", orderKey: "k", body: `${bytes}` });
    await send(3.5 * MIB);
    await until("the large messages are stored", async () => (await stored()) === 2);

    await replaceFiles(cluster, { [settings.aclFile]: accountsText(accountsWith()) });
    await send(1);
    await until("two attempts have failed", () => errors.length >= 2);
    for (const error of errors) expect(error.code).to.equal("PERMISSION_DENIED");
    await consumer.close();
    const puller = await relay.pullConsumer({ group: "posting", topic: "orders", retryDelayMs: 0 });
    const emit = [{ topic: "ledger", body: "pulled" }];
    const refusal = await failureOf(puller.ack(await puller.poll({ waitMs: Infinity }), { emit }));
    expect(refusal).to.include({ code: "PERMISSION_DENIED", outcome: "refused" });
    expect(await stored()).to.equal(2);

    await replaceFiles(cluster, { [settings.aclFile]: accountsText(accountsWith("ledger")) });
    await puller.ack(await puller.poll({ waitMs: Infinity }), { emit });
    await until("the last message is stored", async () => (await stored()) === 3);
  });
});
