/** Runs the command lines of RocketMQ's mqadmin through `ordo admin`, against real broker groups. */
import { connect } from "@ordomq/client";
import { LocalCluster } from "@ordomq/local-cluster";
import { expect } from "chai";
import { runHere, wordsOf } from "../../packages/cli/test/support.js";
import { cleanups, failureOf, scratchDirectory, until } from "../support/basics.js";
import { launchOrdo, ORDO } from "../support/processes.js";

describe("mqadmin's command lines, on two broker groups", () => {
  const defer = cleanups(after);
  let client, nameServer, portOfA;
  const run = (line) => runHere([...wordsOf(line), "-n", nameServer]);
  const json = async (line) => JSON.parse((await run(`${line} --json`)).stdout);
  const bodies = async (line) => (await json(line)).map(({ body }) => body).join(" ");
  const offsets = async (line) => (await json(line)).map(({ offset }) => offset);
  /** Repeats the command with each cursor that it prints, and lists one field of each page's messages. */
  const pagesOf = async (line, field, cursor = "") => {
    const { stdout, stderr } = await run(`${line} --json ${cursor}`.trim());
    const page = JSON.parse(stdout)
      .map((message) => message[field])
      .join(" ");
    const [next] = /--cursor \S+/.exec(stderr) ?? [];
    return next === undefined ? [page] : [page, ...(await pagesOf(line, field, next))];
  };
  const problemOf = async (line) => (await failureOf(run(line))).message;

  /** Two queues on each group, each with three messages named like `a0-2`. */
  const fill = async (topic) => {
    await client.admin.createTopic({ topic, queues: 2 });
    const producer = client.producer();
    const sends = ["a", "b"].flatMap((brokerName) =>
      [0, 1].flatMap((queueId) =>
        ["A", "B", "C"].map((tag, i) =>
          producer.send({ topic, brokerName, queueId, tag, body: `${brokerName}${queueId}-${i}` }),
        ),
      ),
    );
    return Promise.all(sends);
  };

  before(async () => {
    const cluster = await LocalCluster.prepare({
      directory: scratchDirectory(defer),
      brokerName: "a",
      nodes: 1,
      ordoPath: ORDO,
      settings: { transactionTimeOut: 100, transactionCheckInterval: 100, transactionCheckMax: 1 },
    });
    defer(() => cluster.stop("SIGKILL"));
    await cluster.addGroup("b", ["n1"]);
    await cluster.start();
    [nameServer] = cluster.nameServerAddresses;
    client = await connect({ nameServers: nameServer });
    defer(() => client.close());
    const leaders = async () => (await client.admin.clusterList()).filter(({ role }) => role === "leader");
    await until("both groups have a leader", async () => (await leaders()).length === 2);
    portOfA = (await leaders()).find(({ brokerName }) => brokerName === "a").address.split(":")[1];
  });

  it("FIFO makes a topic strict, also one group at a time, and no other type takes that back", async () => {
    expect(await json("updatetopic -c DefaultCluster -t plain -a +message.type=NORMAL")).to.include({
      order: "normal",
    });
    await run(`updateTopic -b localhost:${portOfA} -t fifo -r 2 -w 2 -a +message.type=FIFO`);
    const { order, shards } = await json("updateTopic -b b -t fifo -r 4 -w 2 -o false -a +message.type=FIFO");
    expect([order, ...shards.map(Object.values)]).to.deep.equal(["strict", ["a", 2, 2], ["b", 2, 4]]);
    expect((await run("updateTopic -t fifo -a +message.type=TRANSACTION")).stderr).to.contain("stays strict");
    await run("sendMessage -t fifo -p x --orderKey k");
    expect((await json("updateTopic -t fifo -w 3")).shards.map(({ queues }) => queues)).to.deep.equal([3, 3]);
    expect((await run("updateTopic -c DefaultCluster -t %DLQ%billing -p 6")).stderr).to.contain("is readable");
    expect((await run("topicList -c DefaultCluster")).stdout).to.match(/DefaultCluster +fifo +strict +a,b/);
  });

  it("finds a node by another name for its address", async () => {
    expect((await json(`brokerStatus -b localhost:${portOfA}`)).map(({ brokerName }) => brokerName)).to.deep.equal([
      "a",
    ]);
    expect(await problemOf(`brokerStatus -b 192.0.2.1:${portOfA}`)).to.contain("no registered broker has the address");
  });

  it("a group gets no order and no retry limit that was not asked for", async () => {
    const unset = { orderly: null, maxRetries: null };
    for (const flags of ["-c DefaultCluster", "-m true -d true -s true -q 1 -i 0 -w 1 -a true"])
      expect((await json(`updateSubGroup -g unset ${flags}`))[0]).to.include(unset);
    expect((await json("updateSubGroup -g unset -o true"))[0]).to.include({ orderly: true, maxRetries: null });
    expect((await json("updateSubGroup -g limited -r 3"))[0]).to.include({ orderly: null, maxRetries: 3 });
  });

  it("a group that is reset before it has consumed starts there", async () => {
    await fill("early");
    expect((await run("resetOffsetByTime -g late -t early -s -1 -f true")).stderr).to.contain("will start here");
    await run("sendMessage -t early -b b -p new");
    const got = [];
    const consumer = await client.pushConsumer(
      { group: "late", topic: "early", from: "first" },
      ({ brokerName, body }) => got.push(`${brokerName} ${body}`),
    );
    const drained = async () => (await json("consumerProgress -g late -s true")).every(({ lag }) => lag === 0);
    await until("the group has had everything", drained);
    expect(got).to.deep.equal(["b new"]);
    await consumer.close();
  });

  it("the SDK resets a group that is new to a topic only if the group exists, or is to be created", async () => {
    const reset = (group, more = {}) => client.admin.resetOffset({ group, topic: "known", to: "last", ...more });
    await fill("known");
    expect(await failureOf(reset("prepared"))).to.include({ code: "GROUP_NOT_FOUND", outcome: "refused" });
    await client.admin.updateGroup({ group: "prepared", brokerNames: ["b"] });
    expect((await reset("prepared")).map(({ offset }) => offset)).to.deep.equal([3, 3, 3, 3]);
    const beyond = { to: undefined, brokerName: "a", queueId: 0, offset: 4, createGroup: true };
    expect(await failureOf(reset("never", beyond))).to.include({ code: "INVALID_ARGUMENT", outcome: "refused" });
    expect(await client.admin.consumerProgress({ group: "never" })).to.deep.equal([]);
  });

  it("resets one queue to an offset, and with -f false skips nothing", async () => {
    await fill("moved");
    const reset = "resetOffsetByTime -g mover -t moved";
    const progress = async () => (await json("consumerProgress -g mover")).map(({ consumerOffset }) => consumerOffset);
    await run(`${reset} -s 0`);
    expect(await offsets(`${reset} -s now -b localhost:${portOfA} -q 1 -o 2`)).to.deep.equal([2]);
    await run(`${reset} -s last -b b`);
    expect(await progress()).to.deep.equal([0, 2, 3, 3]);
    expect(await offsets(`${reset} -s last -f false`)).to.deep.equal([0, 2, 3, 3]);
    await run(`${reset} -s 0 -f false -b a`);
    await run(`${reset} -f false -b b -q 0 -o 1`);
    expect(await progress()).to.deep.equal([0, 0, 1, 3]);
    expect(await problemOf(`${reset} -s 0 -q 0`)).to.contain("needs a brokerName");
    expect(await problemOf(`${reset} -s 0 -o 1`)).to.contain("-o needs a queue");
    expect(await problemOf("resetOffsetByTime -g mover -t %RETRY%mover -s now")).to.contain("stays in its own topic");
  });

  it("consumeMessage and printMsg read what they are asked for, and move no group", async () => {
    await fill("read");
    expect(await bodies("consumeMessage -t read -g reader -c 4")).to.equal("a0-0 a0-1 a0-2 a1-0");
    expect(await client.admin.consumerProgress({ group: "reader" })).to.deep.equal([]);
    expect(await bodies("consumeMessage -t read -b b -i 1 -o 1")).to.equal("b1-1 b1-2");
    expect(await bodies("consumeMessage -t read -b b -i 1 -o 9")).to.equal("");
    expect(await bodies("consumeMessage -t read -s 2020-01-01 -e 2021-01-01")).to.equal("");
    expect(await problemOf("consumeMessage -t read -i 0")).to.contain("-i needs -b");
    expect(await bodies("printMsg -t read -s 'A||C || ' -m 5 -e 9999999999999")).to.equal("a0-0 a0-2 a1-0 a1-2 b0-0");
    expect((await run("printMsg -t read -m 11")).stderr).to.contain("There are more");
    expect(await pagesOf("printMsg -t read -s 'A||C' -m 3", "body")).to.deep.equal([
      "a0-0 a0-2 a1-0",
      "a1-2 b0-0 b0-2",
      "b1-0 b1-2",
    ]);
    expect(await pagesOf("consumeMessage -t read -b b -i 1 -o 1 -c 1", "body")).to.deep.equal(["b1-1", "b1-2"]);
    expect(await problemOf("printMsg -t read --cursor 7")).to.contain("not from an earlier page");
    expect((await run("queryMsgByOffset -t read -b b -i 1 -o 2")).stdout).to.match(
      /POSITION +BODY\n.* \d{15}-0{14}2 +b1-2/,
    );
    expect((await run("printMsg -t read -m 12 -d false")).stdout)
      .to.contain("KEYS\n")
      .and.not.to.contain("a0-0");
  });

  it("queryMsgById needs no topic, takes a list and a character set, and sends a copy", async () => {
    const [first, second] = await fill("sought");
    expect(await json(`queryMsgById -i ${first.messageId}`)).to.include({ topic: "sought", body: "a0-0" });
    expect(await bodies(`queryMsgById -t sought -i ${first.messageId},${second.messageId}`)).to.equal("a0-0 a0-1");
    const fields = { topic: "sought", orderKey: "k", tag: "A", properties: { region: "eu" } };
    const { messageId } = await client
      .producer()
      .send({ ...fields, dedupKey: "once", body: Buffer.from("b6fe", "hex") });
    const copy = await json(`queryMsgById -t sought -i ${messageId} -s true`);
    expect(copy.messageId).not.to.equal(messageId);
    expect(await json(`queryMsgById -t sought -i ${copy.messageId}`)).to.deep.include(fields);
    expect((await run(`queryMsgById -t sought -i ${copy.messageId} -f GBK`)).stdout).to.contain("二");
    const delayed = await client.producer().send({ topic: "sought", body: "later", delayMs: 3_600_000 });
    expect(await problemOf(`queryMsgById -t sought -i ${delayed.messageId} -s true`)).to.contain("is delayed");
  });

  it("queryMsgByKey says when an answer was cut short, and goes on from its cursor", async () => {
    const message = { topic: "large", orderKey: "k", keys: ["k"], body: Buffer.alloc(2.5 * 2 ** 20, "x") };
    await client.producer().send(message);
    expect((await run("queryMsgByKey -t large -k k")).stderr).to.equal("");
    await Promise.all([client.producer().send(message), client.producer().send(message)]);
    expect(await pagesOf("queryMsgByKey -t large -k k", "offset")).to.deep.equal(["0 1", "2"]);
  });

  it("consumerStatus shows what a consumer holds, and what blocks it", async () => {
    await fill("stuck");
    const options = {
      group: "blocked",
      topic: "stuck",
      instance: "w1",
      orderly: true,
      from: "first",
      onError: () => {},
    };
    const consumer = await client.pushConsumer(options, ({ body }) => {
      if (`${body}` === "b1-1") throw new Error("database down");
    });
    const status = async () => (await run("consumerStatus -g blocked -i w1 -b b -s")).stdout;
    await until("it shows", async () =>
      /w1 +stuck +true +no filter +b +1 +1 +2 .*offset 1, .*database down/.test(await status()),
    );
    expect(await status()).not.to.match(/no filter +a /);
    expect(await problemOf("consumerStatus -g blocked -i w2")).to.contain("no connected consumer w2");
    await consumer.close();
    await run("deadLetter -g blocked -t stuck -b b -i 1");
    await run("resetOffsetByTime -g blocked -t stuck -b a -s 0");
    await run("deadLetter -g blocked -t stuck -b a -i 0");
    expect(await bodies("consumeMessage -t %DLQ%blocked -g reader")).to.equal("a0-0 b1-1");
  });

  it("lists the transactions that no check has decided, and commits or rolls back each", async () => {
    await client.admin.createTopic({ topic: "payments", queues: 1 });
    const producer = client.producer({ group: "checkout", checkTransaction: () => "unknown" });
    const prepare = async (body) => (await producer.prepare({ topic: "payments", body })).messageId;
    const [yes, no] = [await prepare("yes"), await prepare("no")];
    const listed = async (flags) => (await json(`undecidedTransactions ${flags}`)).map(({ messageId }) => messageId);
    await until("both are listed", async () => (await listed("-t payments -g checkout")).length === 2);
    expect(await listed("-g other")).to.deep.equal([]);
    const { stdout, stderr } = await run("undecidedTransactions --max 1");
    expect(stdout).to.match(/REASON\npayments +\S+ +checkout .* 1 +checks-exhausted\n$/);
    expect(stderr).to.contain("There may be more");
    expect(await json(`commitTransaction -t payments -i ${yes}`)).to.include({ messageId: yes, offset: 0 });
    await run(`rollbackTransaction -t payments -i ${no}`);
    expect(await failureOf(run(`commitTransaction -t payments -i ${no}`))).to.include({ code: "ALREADY_DECIDED" });
    expect([await bodies("printMsg -t payments"), await listed("")]).to.deep.equal(["yes", []]);
  });

  it("ordo produce keeps a file's order on a topic made on demand, or spreads it with --no-key (long)", async () => {
    const ordo = (input, ...args) => launchOrdo(defer, [...args, "-t", "lines", "-n", nameServer], { input }).done;
    const lines = Array.from({ length: 200 }, (_, i) => `${i}\n`).join("");
    expect(await ordo(lines, "produce")).to.include({ code: 0 });
    expect(await ordo("", "consume", "-g", "file", "--max", "200")).to.include({ code: 0, stdout: lines });
    expect(await ordo(lines, "produce", "--no-key")).to.include({ code: 0 });
    expect((await json("topicStatus -t lines")).filter(({ maxOffset }) => maxOffset > 0)).to.have.length.above(1);
  });

  it("clusterList -i repeats until it is interrupted (long)", async () => {
    const listing = launchOrdo(defer, ["admin", "clusterlist", "-m", "-i=1", "-n", nameServer], {});
    await until("it has listed twice", () => listing.stdout.split("CLUSTER").length > 2);
    listing.child.kill("SIGINT");
    expect(await listing.done).to.include({ code: 0, stderr: "" });
  });
});
