/**
 * Follows the upgrade runbook from an earlier release to this one, under load. It builds that release from git, so it
 * has its own command, `npm run test:upgrade`.
 */
import { appendFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@ordomq/client";
import { LocalCluster } from "@ordomq/local-cluster";
import { LOG_FORMAT } from "@ordomq/protocol";
import { expect } from "chai";
import { Code, MessageType } from "../../packages/frontends/src/rocketmq-grpc/schema.js";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { startRealLoad } from "../support/load.js";
import { allReady, httpAddressOf } from "../support/monitoring.js";
import { expectOneError, launch, launchOrdo, ORDO } from "../support/processes.js";
import { loadRelease } from "../support/releases.js";
import { addressOf, messagesIn, named, rawClient, rawMessage, rawReceive, RocketMq } from "../support/rocketmq.js";
import { serversOf } from "../support/secrets.js";

const RELEASE = { commit: "53a06bf761f2d69c36364f4654b5b2787f2a213e", logFormat: 3 };

const SETTINGS = { mappedFileSizeCommitLog: 1024 * 1024, cleanResourceInterval: 500 };

/** Sends, receives and acknowledges one message through the RocketMQ front end of exactly this node. */
async function roundTripThrough(defer, server, text) {
  const call = rawClient(defer, addressOf(server));
  const message = rawMessage("probes", text, { messageType: MessageType.FIFO, messageGroup: "k" });
  expect((await call("sendMessage", { messages: [message] })).status, text).to.include({ code: Code.OK });
  const received = messagesIn(await call("receiveMessage", rawReceive("probers", "probes")));
  expect(received.map(({ body }) => body.toString())).to.deep.equal([text]);
  const { messageId, receiptHandle } = received[0].systemProperties;
  const ack = { group: named("probers"), topic: named("probes"), entries: [{ messageId, receiptHandle }] };
  expect((await call("ackMessage", ack)).status, text).to.include({ code: Code.OK });
}

async function countOf({ admin }, topic) {
  return (await admin.topicStatus({ topic })).reduce((sum, { maxOffset }) => sum + maxOffset, 0);
}

/** Reads a topic with a new consumer group until it has `count` messages, and returns the numbers of each key. */
async function readByKey(client, topic, count, readers = "readers") {
  const byKey = {};
  let read = 0;
  await client.pushConsumer({ group: `${readers}-of-${topic}`, topic, orderly: true, from: "first" }, (message) => {
    (byKey[message.orderKey] ??= []).push(Number(message.body));
    read++;
  });
  expect(await countOf(client, topic)).to.equal(count);
  await until(`all of ${topic} is read`, () => read >= count);
  return byKey;
}

describe("a rolling upgrade", () => {
  const defer = cleanups();
  let release;

  before("build the earlier release", async () => (release = await loadRelease(RELEASE.commit)));

  it(`from ${RELEASE.commit.slice(0, 7)} fails no send, and loses and reorders nothing`, async () => {
    // Every server is started through this link, so changing it installs a release for the servers that start next.
    const directory = scratchDirectory(defer);
    const ordoPath = join(directory, "ordo.js");
    symlinkSync(release.ordoPath, ordoPath);
    const cluster = await LocalCluster.prepare({ directory, brokerName: "shop", ordoPath, settings: SETTINGS });
    defer(() => cluster.stop("SIGKILL"));
    await cluster.start();
    const nameServers = cluster.nameServerAddresses;
    const oldClient = await release.sdk.connect({ nameServers });
    defer(() => oldClient.close());
    const { admin } = oldClient;
    const leader = await cluster.leader(oldClient);
    const [first, second] = cluster.brokers.filter((server) => server !== leader);
    const status = async () => (await admin.raftStatus())[0];
    for (const topic of ["orders", "fifo", "probes"]) await admin.createTopic({ topic, queues: 4, order: "strict" });
    await admin.updateGroup({ group: "probers", orderly: true });
    await until("the release's log format is in use", async () => (await status()).logFormat === RELEASE.logFormat);

    const load = await startRealLoad(defer, oldClient);
    const sessionCredentials = { accessKey: "unused", accessSecret: "unused" };
    const rocketMqProducer = await new RocketMq(defer, addressOf(first)).producer("fifo", { sessionCredentials });
    const fifoSent = [];
    const expectService = async (when) => {
      await allReady(serversOf(cluster).map(httpAddressOf));
      await load.progresses();
      await rocketMqProducer.say(`${fifoSent.length}`, { messageGroup: "k" });
      fifoSent.push(fifoSent.length);
      for (const server of cluster.brokers) await roundTripThrough(defer, server, `through ${server.name} ${when}`);
    };
    const restart = async (server) => {
      expect(await server.stop("SIGTERM"), `the exit code of ${server.name}`).to.equal(0);
      await load.progresses();
      await server.start();
    };
    const upgrade = async (server) => {
      const member = async () => (await status()).members.find(({ nodeId }) => nodeId === server.name);
      expect(await member()).to.include({ logFormat: RELEASE.logFormat });
      await restart(server);
      await until(`${server.name} has caught up`, async () => {
        const { reachable, lag, logFormat } = await member();
        return reachable && lag === 0 && logFormat === LOG_FORMAT;
      });
      await expectService(`after the upgrade of ${server.name}`);
    };
    const lead = async (server) => {
      await admin.transferLeader({ nodeId: server.name });
      await expectService(`under ${server.name}`);
      expect(await status()).to.include({ leaderId: server.name, logFormat: RELEASE.logFormat });
    };
    await expectService("before the upgrade");
    const backUp = (program, name) => {
      const args = ["admin", "backup", "-n", nameServers.join(";"), "-d", join(directory, name), "--json"];
      return launch(defer, process.execPath, [program, ...args]).done;
    };
    const expectBackup = async (program, name) => {
      const { code, stdout, stderr } = await backUp(program, name);
      expect(code, stderr).to.equal(0);
      const verified = await launchOrdo(defer, ["store", "verify", join(directory, name)]).done;
      expect(verified.stdout).to.contain("OK: nothing is corrupt");
      return JSON.parse(stdout);
    };
    const expectUpdate = async (earlier) => {
      const later = await expectBackup(ORDO, "backup");
      expect(later.copied.entries).to.equal(later.lastIndex - earlier.lastIndex);
      return later;
    };
    // This release updates a backup of the earlier one, from a leader of the earlier one.
    const backup = await expectUpdate(await expectBackup(release.ordoPath, "backup"));
    const [fifoBackedUp, storedBeforeBackup] = [[...fifoSent], load.stored];
    await expectBackup(release.ordoPath, "untouched");
    const newClient = await connect({ nameServers });
    defer(() => newClient.close());
    const conditional = { topic: "orders", orderKey: "new", body: "", expectedPosition: null };
    for (const call of [
      () => newClient.lastMessage({ topic: "orders", orderKey: "new" }),
      () => newClient.producer().send(conditional),
      () => newClient.admin.resizeTopic({ topic: "fifo", queues: 8 }),
      () => newClient.admin.updateTopic({ topic: "fifo", retentionMs: "forever" }),
      () => newClient.admin.createTopic({ topic: "events", retentionMs: "forever" }),
    ])
      expect((await failureOf(call())).code).to.equal("UNSUPPORTED_VERSION");

    for (const { confPath } of serversOf(cluster)) appendFileSync(confPath, "aclEnable=false\n");
    const check = await launchOrdo(defer, ["check", ...serversOf(cluster).map(({ confPath }) => confPath)]).done;
    expect(check.code, check.stdout + check.stderr).to.equal(0);
    rmSync(ordoPath);
    symlinkSync(ORDO, ordoPath);
    await restart(cluster.nameServers[0]);
    await until("every broker has registered again", async () => (await admin.clusterList()).length === 3);
    await expectService("after the upgrade of the name server");
    // The transfers make each release lead the other, so that followers and front ends of both meet both leaders.
    await upgrade(first);
    await lead(first);
    await upgrade(second);
    await lead(leader);
    await upgrade(leader);
    await until("the newest log format is in use", async () => (await status()).logFormat === LOG_FORMAT);
    await expectService("on the newest log format");
    await newClient.admin.updateTopic({ topic: "orders", retentionMs: "forever" });
    // The earlier SDK still asks for a pause and a drain, and gets a live resize.
    for (const [client, queues] of [
      [oldClient, 7],
      [newClient, 2],
    ]) {
      expect((await client.admin.resizeTopic({ topic: "orders", queues })).shards[0]).to.include({ queues });
      await load.progresses();
    }
    // It knows nothing of retention settings, and must not undo them.
    await admin.updateTopic({ topic: "orders", perm: 6 });
    await admin.createTopic({ topic: "orders", queues: 2, order: "strict" });
    const topics = await newClient.admin.topicList();
    expect(topics.filter(({ retentionMs }) => retentionMs === "forever").map(({ topic }) => topic)).to.deep.equal([
      "orders",
    ]);
    expect(topics.map(({ topic }) => topic)).not.to.include("events");
    await load.finish();
    await expectUpdate(backup);

    // Once most of the log has expired, its segments go, and what the earlier release stored moves to archives.
    const { lastIndex, logBytes } = (await newClient.admin.brokerStatus())[0].status;
    await newClient.admin.createTopic({ topic: "padding", queues: 1, retentionBytes: 1 });
    const padder = newClient.producer();
    for (let bytes = 0; bytes < 2 * logBytes + 4_000_000; bytes += 500_000)
      await padder.send({ topic: "padding", body: "x".repeat(500_000) });
    await until("the earlier messages have left every log", async () =>
      (await newClient.admin.brokerStatus()).every((node) => node.status.logStart > lastIndex),
    );
    expectOneError(await backUp(release.ordoPath, "incomplete"), "has archives");
    expect((await expectBackup(ORDO, "backup")).archives).to.be.above(0);

    expect(await readByKey(newClient, "orders", load.sent)).to.deep.equal(load.sentByKey);
    expect(await readByKey(newClient, "fifo", fifoSent.length)).to.deep.equal({ k: fifoSent });
    const history = [];
    for await (const { body } of newClient.readKey({ topic: "orders", orderKey: "key-3" })) history.push(Number(body));
    expect(history).to.deep.equal(load.sentByKey["key-3"]);

    // A backup that only the earlier release has written restores whole.
    for (const server of cluster.brokers) await server.stop("SIGKILL");
    rmSync(join(directory, `store-${leader.name}`), { recursive: true });
    const restore = ["store", "restore", join(directory, "untouched"), "-c", leader.confPath];
    const restored = await launchOrdo(defer, restore).done;
    expect(restored.code, restored.stderr).to.equal(0);
    await leader.start();
    await cluster.leader(newClient);
    expect(await readByKey(newClient, "fifo", fifoBackedUp.length, "restored")).to.deep.equal({ k: fifoBackedUp });
    const orders = await readByKey(newClient, "orders", await countOf(newClient, "orders"), "restored");
    expect(orders).to.have.all.keys(Object.keys(load.sentByKey));
    for (const [key, numbers] of Object.entries(orders))
      expect(numbers).to.deep.equal(load.sentByKey[key].slice(0, numbers.length));
    expect(Object.values(orders).flat().length).to.be.at.least(storedBeforeBackup);
  });
});
