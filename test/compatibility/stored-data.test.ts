/** Opens a store of each format so far, kept in test/fixtures, on a real broker. */
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { expect } from "chai";
import { CLASSIC, classicCallsAt } from "../fixtures/classic-state.js";
import { contentsOf, historiesOf, KEPT_ONCE, PARKED } from "../fixtures/contents.js";
import { cleanups, failureOf, until } from "../support/basics.js";
import { bodies } from "../support/orders.js";
import { expectOneError, ROOT } from "../support/processes.js";
import { withSamples } from "../support/samples.js";

const FIXTURES = join(ROOT, "test/fixtures");
const NAMES = readdirSync(FIXTURES).filter((name) => name.startsWith("store-"));

describe("a store that an earlier version wrote", () => {
  const defer = cleanups();
  const withFixture = async (name) => {
    const samples = await withSamples(defer, "single");
    const store = join(samples.cwd, "data/single/broker");
    cpSync(join(FIXTURES, name, "store"), store, { recursive: true });
    samples.env.ORDO_FILE_RESERVED_TIME = "1000000";
    return { ...samples, store, ...JSON.parse(readFileSync(join(FIXTURES, name, "contents.json"), "utf8")) };
  };

  for (const name of NAMES) {
    const length = name === "store-1" ? "" : " (long)";
    for (const disposables of ["with", "without"]) {
      it(`${name} opens with all its content, ${disposables} its index and checkpoint${length}`, async () => {
        const { store, contents, histories = {}, parked, halfId, ordo, startAll } = await withFixture(name);
        expect((await ordo("store", "verify", store)).stdout).to.contain("OK: nothing is corrupt");
        if (disposables === "without")
          for (const part of ["index", "ordo.checkpoint"]) rmSync(join(store, part), { recursive: true });
        const client = await startAll();
        expect(await contentsOf(client.admin)).to.deep.equal(contents);
        expect(await historiesOf(client, Object.keys(histories))).to.deep.equal(histories);
        expect(await client.admin.findMessage({ topic: "orders", messageId: halfId })).to.include({
          state: "prepared",
        });
        const { offset } = await client.producer().send({ topic: "orders", queueId: 0, body: "later" });
        expect(offset).to.equal(contents.queues.find(({ topic }) => topic === "orders").maxOffset);
        if (parked === undefined) return;
        await client.admin.updateTopic({ topic: PARKED.topic, brokerNames: ["absent"], readQueues: 0, force: true });
        const forwarded = await until("the outbox is forwarded", () => client.lastMessage(PARKED));
        expect(forwarded.body.toString()).to.equal(parked);
      });
    }

    it(`${name} has the same content once all its messages have moved to archives${length}`, async () => {
      const { store, env, contents, histories = {}, halfId, ordo, startAll, stop } = await withFixture(name);
      Object.assign(env, { ORDO_MAPPED_FILE_SIZE_COMMIT_LOG: "65536", ORDO_CLEAN_RESOURCE_INTERVAL: "100" });
      const client = await startAll();
      const { admin } = client;
      const segments = () => readdirSync(join(store, "commitlog")).filter((file) => file.endsWith(".log"));
      const oldSegments = segments();
      // The fixture's master has a slave, which would hold back the log format.
      await admin.removeNode({ nodeId: "n1" });
      // Segments leave the log early once most of its messages have expired, whatever the fixture's clock showed.
      await admin.createTopic({ topic: "padding", queues: 1, retentionBytes: 1 });
      const producer = client.producer();
      for (let i = 0; i < 40; i++) await producer.send({ topic: "padding", body: "x".repeat(17_000) });
      await until("the old segments are gone", () => segments().every((file) => !oldSegments.includes(file)));
      await admin.deleteTopic({ topic: "padding" });

      const members = contents.members.filter(([nodeId]) => nodeId !== "n1");
      expect(await contentsOf(admin)).to.deep.equal({ ...contents, members });
      expect(await historiesOf(client, Object.keys(histories))).to.deep.equal(histories);
      expect(await admin.findMessage({ topic: "orders", messageId: halfId })).to.include({ state: "prepared" });
      for (const { topic, messages } of contents.queues)
        for (const [offset, messageId] of messages.map((text) => JSON.parse(text)))
          expect(await admin.findMessage({ topic, messageId }), `${topic} ${offset}`).to.include({ messageId });
      await stop("configs/single/broker.conf");
      expect((await ordo("store", "verify", store)).stdout).to.match(/^Archives [1-9].*\nOK: nothing is corrupt/m);
    });
  }

  it("store-1-log-7 keeps its topics' retention, its archived dead letters and its dedup keys (long)", async () => {
    const { store, env, archived, ordo, startAll } = await withFixture("store-1-log-7");
    expect((await ordo("store", "verify", store)).stdout).to.match(/^Archives [1-9]/m);
    for (const part of ["index", "ordo.checkpoint"]) rmSync(join(store, part), { recursive: true });
    // The clock goes on from when the store was written, so the dedup key is within its window.
    const clock = `const { now } = Date; Date.now = () => now() - ${Date.now() - archived.writtenAtMs};`;
    env.NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(clock)}`;
    const client = await startAll();
    const { admin } = client;
    const topics = Object.fromEntries((await admin.topicList()).map((each) => [each.topic, each]));
    expect(topics.history).to.include({ retentionMs: "forever", retentionBytes: 2 ** 40, expireUnacknowledged: true });
    expect(topics.clicks).to.include({ retentionMs: 1000 });
    expect(await admin.findMessages({ topic: "history", key: "old-invoice" })).to.have.length(1);
    const { messageId, offset } = archived.original;
    expect(await client.producer().send(KEPT_ONCE)).to.include({ messageId, offset, duplicate: true });

    const consumer = await client.pullConsumer({ group: "audit", topic: "brief" });
    const redriven = await consumer.poll({ max: 10 });
    expect(bodies(redriven)).to.deep.equal(["redriven"]);
    await consumer.ack(redriven);
    expect(await admin.discardDeadLetters({ group: "audit" })).to.deep.equal({ discarded: 1 });
  });

  it("store-1-log-8 keeps the members, lock, offset and retries of its classic clients (long)", async () => {
    const { store, startAll } = await withFixture("store-1-log-8");
    for (const part of ["index", "ordo.checkpoint"]) rmSync(join(store, part), { recursive: true });
    const { admin } = await startAll();
    const [{ address, brokerName }] = await admin.clusterList();
    const { network, call } = classicCallsAt(address, brokerName);
    defer(() => network.close());
    expect((await admin.consumerProgress(CLASSIC))[0]).to.include({ lag: 4, retrying: 2, owner: "old" });
    expect((await call("getMembers")).members.map(({ clientId }) => clientId)).to.deep.equal(["old"]);
    expect(await call("getOffset")).to.include({ offset: 4 });
    const [{ retryOffset, delivery }] = (await call("pull", { topic: "", offset: 0 })).retries;
    expect([retryOffset, delivery.firstOffset, delivery.attempt]).to.deep.equal([0, 0, 4]);
    // A resize needs every member to answer, and the fixture has a slave.
    await admin.removeNode({ nodeId: "n1" });
    const refusal = await failureOf(admin.updateTopic({ topic: CLASSIC.topic, readQueues: 2, writeQueues: 2 }));
    expect(refusal.message).to.contain("choose their own queues");
  });

  it("is described by ordo store verify --json with the keys that scripts read", async () => {
    const { store, ordo } = await withFixture(NAMES[0]);
    const report = JSON.parse((await ordo("store", "verify", store, "--json")).stdout);
    expect(report).to.have.keys("identity", "hardState", "soundThrough", "archives", "findings");
    expect(report.hardState).to.have.keys("term", "vote", "recovering", "owed");
    expect(report.identity.founding).to.have.keys("groupId", "incarnation", "founders");
  });

  it("that is cut short starts only after ordo store recover --yes, which says what is lost", async () => {
    const { store, ordo, startAll } = await withFixture(NAMES[0]);
    const segment = join(
      store,
      "commitlog",
      readdirSync(join(store, "commitlog")).findLast((name) => name.endsWith(".log")),
    );
    writeFileSync(segment, readFileSync(segment).subarray(0, -10));
    const conf = ["-c", "configs/single/broker.conf"];
    const asked = await ordo("store", "recover", ...conf);
    expect(asked.stdout).to.contain("1 later entry is lost");
    expectOneError(asked, "nothing was done");
    expectOneError(await ordo("broker", ...conf), "is valid only through entry");
    expect((await ordo("store", "recover", "--yes", ...conf)).code).to.equal(0);
    expect(await (await startAll()).admin.findMessages({ topic: "orders", key: "invoice-5" })).to.have.length(1);
  });

  it("is refused untouched if its format is newer", async () => {
    const { store, ordo } = await withFixture(NAMES[0]);
    for (const path of ["ordo.identity", "commitlog/ordo.owner"].map((part) => join(store, part))) {
      const bytes = readFileSync(path);
      bytes.writeUInt32LE(99, 4);
      bytes.writeUInt32LE(crc32(bytes.subarray(0, -4)), bytes.length - 4);
      writeFileSync(path, bytes);
    }
    const files = () =>
      readdirSync(store, { recursive: true, withFileTypes: true }).map((entry) => [
        entry.name,
        entry.isFile() && crc32(readFileSync(join(entry.parentPath, entry.name))),
      ]);
    const before = files();
    const conf = ["-c", "configs/single/broker.conf"];
    for (const args of [
      ["broker", ...conf],
      ["store", "recover", "--yes", ...conf],
    ])
      expectOneError(await ordo(...args), "has format version 99");
    expect(files()).to.deep.equal(before);
  });
});
