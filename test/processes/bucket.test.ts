/** Tests real brokers, and their S3 client, against a real S3 server. */
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { Code } from "../../packages/frontends/src/rocketmq-grpc/schema.js";
import { openBucket } from "../../packages/server/src/s3-store.js";
import { cleanups, failureOf, until } from "../support/basics.js";
import { startCluster } from "../support/processes.js";
import { addressOf, rawClient, rawReceive } from "../support/rocketmq.js";
import { ACCOUNTS, REGION, startS3Server, useAccount } from "../support/s3-server.js";
import { needs } from "../support/tools.js";

async function* once(bytes) {
  yield bytes;
}
async function listed(store, prefix) {
  const all = [];
  for await (const object of store.list(prefix)) all.push(object);
  return all;
}

describe("a real S3 server (long)", () => {
  const defer = cleanups();
  const deferToEnd = cleanups(after);
  let server;
  before(async function () {
    const weed = needs(this, "weed");
    useAccount(deferToEnd);
    server = await startS3Server(deferToEnd, weed);
  });
  const open = (account) => {
    useAccount(defer, account);
    const store = openBucket({ url: "s3://history", endpoint: server.endpoint, region: REGION });
    defer(() => store.close());
    return store;
  };

  it("takes a broker group's archives, and loses none when it stops, hangs and starts again", async () => {
    const store = open(ACCOUNTS.broker);
    const { cluster, client, directory } = await startCluster(defer, {
      settings: {
        archiveBucket: "s3://history/prod",
        archiveEndpoint: server.endpoint,
        archiveRegion: REGION,
        mappedFileSizeCommitLog: 262_144,
        fileReservedTime: "0.0001",
        deleteWhen: "*",
        cleanResourceInterval: 100,
        archiveDeleteDelay: 1000,
      },
    });
    const topic = "orders";
    await client.admin.createTopic({ topic, queues: 1, order: "strict", retentionMs: "forever" });
    const producer = client.producer();
    const sent = [];
    const fill = async () => {
      for (let i = 0; i < 30; i++) await producer.send({ topic, body: (sent[sent.length] = randomBytes(20_000)) });
    };
    const everyDiskHas = (ending, isWanted) =>
      cluster.brokers.every(({ name }) => {
        const files = readdirSync(join(directory, `store-${name}`, "commitlog", "archive"));
        return files.some((file) => file.endsWith(ending)) === isWanted;
      });
    const logs = () => cluster.brokers.map(({ logPath }) => readFileSync(logPath, "utf8")).join("");
    const archiveFiles = async () =>
      (await listed(store, "s3://history/prod/")).filter(({ url }) => !url.includes("/claims/"));
    const offloaded = async () => {
      await until("the bucket has an archive", async () => (await archiveFiles()).length > 0);
      await until("the disks have only indexes", () => everyDiskHas(".index", true) && everyDiskHas(".data", false));
    };
    await fill();
    await offloaded();

    await server.kill();
    const first = await cluster.leader(client);
    expect(await first.stop("SIGTERM")).to.equal(0);
    await first.start();
    await fill();
    await until("every disk keeps the new archives", () => everyDiskHas(".data", true));
    await until("the cause is logged", () => /archives are not uploaded/.test(logs()) && /ECONNREFUSED/.test(logs()));
    const got = [];
    await client.pushConsumer(
      { group: "audit", topic, orderly: true, from: "first", onError: () => {} },
      ({ body }) => {
        got.push(body);
      },
    );

    const call = rawClient(defer, addressOf(first));
    const receive = () =>
      call("receiveMessage", rawReceive("pop", topic, { longPollingTimeout: { seconds: 1, nanos: 0 } }));
    await until("a RocketMQ client is told why it gets nothing", async () => {
      const { code, message } = (await receive()).find(({ content }) => content.$case === "status").content.value;
      return code === Code.HA_NOT_AVAILABLE && /archive .* cannot be read.*ECONNREFUSED/.test(message);
    });

    await server.restart();
    await offloaded();
    await until("the consumer has everything", () => got.length >= sent.length);
    expect(Buffer.concat(got).equals(Buffer.concat(sent))).to.equal(true);

    // The upload would wait for a minute, and a broker that has not stopped after 20 s kills itself.
    server.signal("SIGSTOP");
    await fill();
    await until("an upload hangs", () => everyDiskHas(".data", true));
    expect(await (await cluster.leader(client)).stop("SIGTERM")).to.equal(0);
    server.signal("SIGCONT");

    await client.admin.deleteTopic({ topic });
    await until("the bucket has no archives", async () => (await archiveFiles()).length === 0);
    expect(logs()).not.to.contain("a copy of this broker group");

    const [folder] = (await listed(store, "s3://history/prod/"))[0].url.split("/claims/");
    await store.put(`${folder}/claims/of-a-copy`, 1, once(Buffer.alloc(1)));
    await until("the claim of a copy is found", () => logs().includes(`${folder}/claims/of-a-copy`));
    await until("a new folder is claimed", async () => (await listed(store, `${folder}.`)).length > 0);
    expect(logs()).not.to.contain(ACCOUNTS.broker.secretAccessKey);
    for (const line of logs().trim().split("\n")) expect(() => JSON.parse(line), line).not.to.throw();
  });

  it("stores, reads, lists and deletes objects as the broker expects", async () => {
    const store = open(ACCOUNTS.broker);
    // A broker group's name may have these characters.
    const url = "s3://history/calls/a%b|c/1-1/x.data";
    const bytes = randomBytes(9_000_000);
    await store.put(url, bytes.length, once(bytes));
    expect((await store.get(url, 1, 8_000_000)).equals(bytes.subarray(1, 8_000_001))).to.equal(true);
    expect(await store.get(url, bytes.length - 3, 10)).to.deep.equal(bytes.subarray(-3));
    expect(await store.get(url, bytes.length + 5, 10)).to.have.length(0);
    await failureOf(store.put(`${url}.short`, bytes.length + 1, once(bytes)));
    expect(await listed(store, "s3://history/calls/a%b|c/")).to.deep.equal([{ url, bytes: bytes.length }]);
    await store.delete(url);
    await store.delete(url);
    expect(await store.get(url, 0, 10)).to.have.length(0);
    expect(await listed(store, "s3://history/calls/")).to.deep.equal([]);
  });

  it("refuses wrong credentials and a wrong bucket, and the error says which", async () => {
    const cases = [
      [{ ...ACCOUNTS.broker, secretAccessKey: "another-secret" }, "the secret key is wrong"],
      [{ ...ACCOUNTS.broker, accessKeyId: "stranger" }, "does not know the access key"],
      [ACCOUNTS.reader, "access is denied"],
    ];
    for (const [account, words] of cases) {
      const store = open(account);
      for (const bytes of [10, 8_000_000]) {
        const { message } = await failureOf(store.put("s3://history/x", bytes, once(Buffer.alloc(bytes))));
        expect(message).to.contain(words).and.not.to.contain(account.secretAccessKey);
      }
    }
    expect((await failureOf(open(ACCOUNTS.broker).get("s3://absent/x", 0, 1))).message).to.contain("no such bucket");
  });
});
