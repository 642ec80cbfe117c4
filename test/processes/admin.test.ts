/** Tests `ordo admin` and the name server's HTTP interface, on real processes. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "@ordomq/client";
import { freePort } from "@ordomq/local-cluster";
import { expect } from "chai";
import { cleanups, until } from "../support/basics.js";
import { expectOneError } from "../support/processes.js";
import { withSamples } from "../support/samples.js";

describe("ordo admin", () => {
  const defer = cleanups(after);
  let samples, client;
  const run = (line, ...more) => samples.ordo("admin", ...line.split(" "), ...more);
  const text = async (line, ...more) => {
    const { code, stdout, stderr } = await run(line, ...more);
    expect(code, stderr).to.equal(0);
    return stdout;
  };
  const json = async (line, ...more) => JSON.parse(await text(`${line} --json`, ...more));

  before(async () => {
    samples = await withSamples(defer, "single");
    client = await samples.startAll();
  });

  it("describes brokers, and takes their write permission away (long)", async () => {
    const [{ address }] = await client.admin.clusterList();
    expect(await text(`brokerStatus -b ${address}`)).to.match(/^BROKER +NODE +ROLE .*\nbroker-a +n0 +leader /);
    const printed = (await samples.ordo("broker", "-c", "configs/single/broker.conf", "-p")).stdout;
    expect(printed).to.contain("\nfileReservedTime=72\n").and.to.contain("\ndiskSpaceWarningLevelRatio=99\n");
    expect(await text("getBrokerConfig -c DefaultCluster")).to.equal(`# n0 of broker-a, at ${address}\n${printed}`);
    expect(await text("raftStatus")).to.match(/broker-a +n0 +\S+ +leader +true/);
    await text("wipeWritePerm -b broker-a");
    expectOneError(await run("sendMessage -t guarded -p x"), "write-protected");
    await text(`addWritePerm -b ${address}`);
    expect(await json("sendMessage -t guarded -p x")).to.include({ offset: 0 });
    expectOneError(await run("wipeWritePerm"), "needs a broker group or a cluster");
    expectOneError(
      await run("brokerStatus -b nobody"),
      'no broker group "nobody" is registered; the registered ones are: broker-a',
    );
  });

  it("sets a topic's retention in human units, and shows its size and its backlogs (long)", async () => {
    const update = (flags) => run(`updateTopic -t journal ${flags}`);
    expect((await update("-w 1 --retention forever --retention-bytes 10GiB")).stdout).to.match(/ forever,10GiB$/m);
    expect(await json("updateTopic -t journal --retention 36h --expire-unacknowledged true")).to.include({
      retentionMs: 36 * 3_600_000,
      retentionBytes: 10 * 2 ** 30,
      expireUnacknowledged: true,
    });
    await update("--retention-bytes none");
    expect(await text("topicList -c")).to.match(/journal .* 1d12h,expire-unacknowledged$/m);
    expect((await update("--retention default --expire-unacknowledged false")).stdout).to.match(/ default$/m);
    expect((await update("--retention 72")).stderr).to.contain("must be like 90m, 12h or 30d");
    expectOneError(await run("updateTopic -t %DLQ%billing --retention 1d"), "%DLQ%");

    await client.producer().send({ topic: "journal", body: Buffer.alloc(2 ** 20) });
    await (await client.pullConsumer({ group: "forgotten", topic: "journal", from: "first" })).close();
    const status = await run("topicStatus -t journal");
    expect(status.stdout).to.match(/SIZE +ARCHIVED\n.* 1MiB +0B$/m);
    expect(status.stderr).to.contain("Size total: 1MiB, of which 0B is archived");
    expect(await text("consumerProgress -g forgotten")).to.match(/BACKLOG .*\nforgotten .* 1MiB /);
    await client.admin.deadLetter({ group: "forgotten", topic: "journal", queueId: 0 });
    await client.admin.deleteTopic({ topic: "journal" });
    for (const command of ["consumerProgress", "consumerProgress -g forgotten"])
      expect((await run(command)).stderr).to.contain(
        "forgotten has 1MiB of dead letters on broker-a, with 1 to redrive",
      );
    await client.admin.deleteTopic({ topic: "%DLQ%forgotten" });
  });

  it("creates, changes, describes and deletes a topic", async () => {
    await text("updateTopic -t parts -b broker-a -r 4 -w 2 -p 6 -o true");
    expect(await json("topicRoute -t parts")).to.deep.include({
      order: "strict",
      shards: [{ brokerName: "broker-a", queues: 2, readQueues: 4 }],
    });
    expect(await text("resizeTopic -t parts -q 3")).to.match(/parts +broker-a +3 +3 +6 +strict/);
    expect((await text("topicList")).split("\n")).to.include("parts");
    expect(await text("topicList -c")).to.match(/DefaultCluster +parts +strict +broker-a/);
    expect(await json("topicStatus -t parts")).to.have.length(3);
    await text("deleteTopic -t parts -c DefaultCluster");
    expectOneError(await run("topicStatus -t parts"), "topic parts does not exist");
  });

  it("sends a message and finds it again, and its text stays text", async () => {
    await client.admin.createTopic({ topic: "notes", queues: 1 });
    const body = "二\u001b[2J\nforged";
    const { messageId } = await json("sendMessage -t notes -c memo", "-k", "k1 k2", "-p", body);
    const [byId, byOffset, [byKey], [printed]] = await Promise.all(
      [
        `queryMsgById -i ${messageId}`,
        "queryMsgByOffset -b broker-a -i 0 -o 0",
        "queryMsgByKey -k k2",
        "printMsg -b 2020-01-01",
      ].map((line) => json(`${line} -t notes`)),
    );
    for (const found of [byId, byOffset, byKey, printed]) expect(found).to.include({ messageId, body, tag: "memo" });
    expect((await text("printMsg -t notes")).split("\n")[1]).to.contain("二\\x1b[2J\\x0aforged");
    expect(await json("printMsg -t notes -e 2020-01-01")).to.deep.equal([]);
    expectOneError(await run("queryMsgByOffset -t notes -i 0 -o 1"), "has no offset 1");
  });

  it("agrees with ordo bench on how much was sent and consumed, and no group of that is left", async () => {
    const bench = async (...args) => JSON.parse((await samples.ordo("bench", ...args, "--json")).stdout);
    expectOneError(await samples.ordo("bench", "consume"), "topic ordo-bench does not exist");
    const { acknowledged, consumed } = await bench("--rate", "200", "--duration", "1");
    expect(consumed.count).to.equal(acknowledged.count).and.to.be.above(0);
    expect(consumed.latencyMs).to.have.keys("p50", "p90", "p99", "p999", "max");
    const stored = (await client.admin.topicStatus({ topic: "ordo-bench" })).reduce(
      (sum, { maxOffset }) => sum + maxOffset,
      0,
    );
    expect([stored, (await bench("consume")).consumed.count]).to.deep.equal([consumed.count, consumed.count]);
    expect((await client.admin.topicList()).find(({ topic }) => topic === "ordo-bench").consumerGroups).to.deep.equal(
      [],
    );
  });

  it("shows, resets and deletes a consumer group", async () => {
    await client.admin.createTopic({ topic: "jobs", queues: 1 });
    expect(await text("updateSubGroup -g workers -c DefaultCluster -r 3 -o false -d TRUE -s true")).to.match(
      /workers +broker-a +3 +false +true +true/,
    );
    const got = [];
    const consumer = await client.pushConsumer({ group: "workers", topic: "jobs", instance: "w1" }, (message) =>
      got.push(message),
    );
    await client.producer({ group: "feeders", instance: "f1" }).send({ topic: "jobs", body: "one" });
    await until(
      "it is acknowledged",
      async () => (await client.admin.consumerProgress({ group: "workers" }))[0].consumerOffset === 1,
    );
    expect(await text("consumerProgress")).to.match(/workers +jobs +broker-a +0 +1 +1 +0 +0/);
    expect(await text("consumerConnection -g workers")).to.match(/w1 +jobs +broker-a +0/);
    expect(await text("producerConnection -g feeders -t jobs")).to.match(/f1 +broker-a/);
    await text("resetOffsetByTime -g workers -t jobs -s 2020-01-01#00:00:00:000");
    await until("it comes again", () => got.length === 2);
    await consumer.close();
    await text("deleteSubGroup -g workers -c DefaultCluster -r true");
    expectOneError(await run("consumerProgress -g workers"), "has not consumed any topic");
  });
});

describe("the name server's HTTP interface and flags", () => {
  const defer = cleanups();

  it("answers as nsqlookupd does, deletes on the brokers, and tombstones move no strict key (long)", async () => {
    const { cwd, env, start, ordo } = await withSamples(defer, "two-groups");
    const http = `127.0.0.1:${await freePort()}`;
    const flags = ["-http-address", http, "-tombstone-lifetime=1m30s", "--broadcast-address", "ns.example", "-verbose"];
    await start("configs/two-groups/namesrv-0.conf", ...flags);
    env.ORDO_ENABLE_DLEGER_COMMIT_LOG = "false";
    await Promise.all(
      ["a", "b"].map((group) => start(`configs/two-groups/broker-${group}-n0.conf`, "-n", env.NAMESRV_ADDR)),
    );
    const ask = async (path, method = "GET") => {
      const response = await fetch(`http://${http}${path}`, { method });
      const body = await response.text();
      return [response.status, body.startsWith("{") ? JSON.parse(body) : body];
    };
    const client = await connect({ nameServers: env.NAMESRV_ADDR });
    defer(() => client.close());
    await until(
      "both lead",
      async () => (await client.admin.clusterList()).filter(({ role }) => role === "leader").length === 2,
    );
    await client.admin.createTopic({ topic: "orders", queues: 1, order: "strict" });
    const consumer = await client.pushConsumer({ group: "billing", topic: "orders" }, () => {});

    const version = (await ordo("namesrv", "-version")).stdout.trim();
    expect(await ask("/ping")).to.deep.equal([200, "OK"]);
    expect((await ask("/info"))[1]).to.include({ version, broadcast_address: "ns.example" });
    await until(
      "the group is registered",
      async () => (await ask("/channels?topic=orders"))[1].channels.join() === "billing",
    );
    expect(await ask("/topics")).to.deep.equal([200, { topics: ["orders"] }]);
    const { producers } = (await ask("/lookup?topic=orders"))[1];
    const port = Number(
      /listenPort=(\d+)/.exec(readFileSync(join(cwd, "configs/two-groups/broker-a-n0.conf"), "utf8"))[1],
    );
    expect(producers[0])
      .to.include({ broadcast_address: "127.0.0.1", tcp_port: port, http_port: port + 1, version })
      .and.to.include.keys("remote_address", "hostname");
    for (const [method, path, status, message] of [
      ["GET", "/lookup", 400, "MISSING_ARG_TOPIC"],
      ["GET", "/lookup?topic=none", 404, "TOPIC_NOT_FOUND"],
      ["GET", "/delete_topic?topic=orders", 405, "METHOD_NOT_ALLOWED"],
      ["POST", "/topic/delete?topic=a%20b", 400, "INVALID_ARG_TOPIC"],
      ["POST", "/channel/delete?topic=orders", 400, "MISSING_ARG_CHANNEL"],
      ["POST", "/channel/delete?topic=orders&channel=none", 404, "CHANNEL_NOT_FOUND"],
      ["POST", "/channel/delete?topic=orders&channel=billing", 409, "GROUP_CONFLICT"],
      ["POST", "/topic/tombstone?topic=orders", 400, "MISSING_ARG_NODE"],
      ["GET", "/other", 404, "NOT_FOUND"],
    ]) {
      const answer = await ask(path, method);
      expect([answer[0], answer[1].message], path).to.deep.equal([status, message]);
    }

    const groupsOf = async (fieldsOf) => {
      const fresh = await connect({ nameServers: env.NAMESRV_ADDR });
      const producer = fresh.producer();
      const receipts = await Promise.all(
        [0, 1, 2, 3, 4, 5, 6, 7].map((i) => producer.send({ topic: "orders", body: "", ...fieldsOf(i) })),
      );
      await fresh.close();
      return receipts.map(({ brokerName }) => brokerName);
    };
    const homes = await groupsOf((i) => ({ orderKey: `k${i}` }));
    expect(homes).to.include("broker-a");
    expect((await ask(`/tombstone_topic_producer?topic=orders&node=127.0.0.1:${port + 1}`, "POST"))[0]).to.equal(200);
    expect((await ask("/lookup?topic=orders"))[1].producers).to.deep.equal(producers.slice(1));
    expect(
      (await ask("/nodes"))[1].producers.map(({ topics, tombstones }) => [...topics, ...tombstones]),
    ).to.deep.equal([
      ["orders", true],
      ["orders", false],
    ]);
    expect(await groupsOf(() => ({}))).to.not.include("broker-a");
    expect(await groupsOf((i) => ({ orderKey: `k${i}` }))).to.deep.equal(homes);

    await consumer.close();
    expect((await ask("/delete_channel?topic=orders&channel=billing", "POST"))[0]).to.equal(200);
    expect(await client.admin.consumerProgress({ group: "billing" })).to.deep.equal([]);
    for (const _ of [1, 2]) expect((await ask("/delete_topic?topic=orders", "POST"))[0]).to.equal(200);
    expect(await client.admin.topicList()).to.deep.equal([]);
  });
});
