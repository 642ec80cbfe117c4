/** Tests the `ordo` command as a user runs it: servers, produce, consume, dev and demo. */
import { once } from "node:events";
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { freePort, LocalCluster } from "@ordomq/local-cluster";
import { expect } from "chai";
import { cleanups, scratchDirectory, until } from "../support/basics.js";
import { expectOneError, isRunning, launchOrdo, ORDO, ROOT, startCluster } from "../support/processes.js";

const pidsIn = (text) => [...text.matchAll(/pid (\d+)/g)].map(([, pid]) => Number(pid));

describe("ordo", () => {
  const defer = cleanups();
  const ordo = (args, options = {}) => launchOrdo(defer, args, { input: "", ...options }).done;
  const succeeds = async (args, options?) => {
    const run = await ordo(args, options);
    expect(run.code, run.stderr).to.equal(0);
    return run.stdout;
  };
  const serve = async (args, options?) => {
    const run = launchOrdo(defer, args, options);
    await until("it has started", () => / started"/.test(run.stdout) || run.child.exitCode !== null);
    expect(run.stderr).to.equal("");
    return run;
  };

  it("runs the group in configs/, and its admin, produce and consume commands work on it", async () => {
    const cwd = scratchDirectory(defer);
    const files = readdirSync(`${ROOT}configs`)
      .filter((name) => name.endsWith(".conf"))
      .map((name) => [name, readFileSync(`${ROOT}configs/${name}`, "utf8")]);
    const PORT = /(?<=Port=|1:)\d+/g;
    const ports = new Map();
    for (const [, text] of files) for (const port of text.match(PORT)) ports.set(port, await freePort());
    for (const [name, text] of files)
      writeFileSync(
        join(cwd, name),
        text.replaceAll(PORT, (port) => ports.get(port)),
      );
    // One at a time, the name server last, so that each begins by dialling servers that are not there yet.
    const servers = [];
    const env = { ...process.env, ORDO_HTTP_PORT: "off" };
    for (const [name] of files) servers.push(await serve([name.match(/^[a-z]+/)[0], "-c", name], { cwd, env }));
    const n = ["-n", `127.0.0.1:${ports.get("9876")}`];

    const update = [
      "admin",
      "updateTopic",
      ...n,
      "-t",
      "orders",
      "-c",
      "DefaultCluster",
      "-r",
      "4",
      "-w",
      "4",
      "-o",
      "true",
    ];
    expect(await succeeds(update)).to.equal(
      "TOPIC   BROKER    WRITE  READ  PERM  ORDER   RETENTION\norders  broker-a  4      4     6     strict  default\n",
    );
    const rows = JSON.parse(await succeeds(["admin", "clusterList", ...n, "--json"]));
    expect(rows.map(({ role }) => role).toSorted((a, b) => a.localeCompare(b))).to.deep.equal([
      "follower",
      "follower",
      "leader",
    ]);
    expect(rows[0]).to.include.keys("brokerName", "nodeId", "brokerId", "address", "role", "term", "commitIndex");
    expect(await succeeds(["admin", "clusterList"], { env: { ...process.env, NAMESRV_ADDR: n[1] } })).to.match(
      /broker-a +n\d +0 +\S+ +leader/,
    );

    await succeeds(["produce", ...n, "-t", "orders", "-k", "k"], { input: "\uFEFFone\r\n\r\n二\nthree" });
    const unorder = ["admin", "updateTopic", ...n, "-t", "orders", "-o", "false"];
    expectOneError(await ordo(unorder), "would end the order of the keys of strict topic orders");
    const consume = ["consume", ...n, "-t", "orders", "-g", "g", "--orderly", "--from", "first", "--max"];
    expect(await succeeds([...consume, "3"])).to.equal("one\n\n二\n");
    const fields = { orderKey: "k", body: "paid", tag: "payment", keys: ["invoice-9"], properties: { region: "eu" } };
    writeFileSync(join(cwd, "in.jsonl"), `${JSON.stringify(fields)}\n\n`);
    await succeeds(["produce", ...n, "-t", "orders", "--jsonl", "in.jsonl"], { cwd });
    const [third, last] = (await succeeds([...consume, "2", "--json"]))
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(third.body).to.equal("three");
    expect(last).to.deep.include({ ...fields, offset: 4, brokerName: "broker-a" });
    const filtered = ["consume", ...n, "-t", "orders", "-g", "eu", "--from", "2020-01-01", "--max", "1", "--sql"];
    expect(await succeeds([...filtered, "region = 'eu'"])).to.equal("paid\n");
    expectOneError(await ordo([...filtered, "region == 'eu'"]), "position 9");
    for (const { child, done } of servers) {
      child.kill("SIGTERM");
      expect(await done).to.include({ code: 0, stderr: "" });
    }
  });

  it("a single node keeps its messages in ~/store through kill -9", async () => {
    const home = scratchDirectory(defer);
    const [nameServerPort, brokerPort] = [await freePort(), await freePort()];
    // Only the addresses are set, to keep the test off the default ports.
    writeFileSync(join(home, "namesrv.conf"), `bindAddress=127.0.0.1\nlistenPort=${nameServerPort}\nhttpPort=off`);
    writeFileSync(join(home, "broker.conf"), `bindAddress=127.0.0.1\nlistenPort=${brokerPort}`);
    const n = ["-n", `127.0.0.1:${nameServerPort}`];
    const options = { cwd: home, env: { ...process.env, HOME: home } };
    await serve(["namesrv", "-c", "namesrv.conf"], options);
    const first = await serve(["broker", "-c", "broker.conf", ...n], options);
    await succeeds(["produce", ...n, "-t", "made-on-demand"], { input: "kept\n" });
    first.child.kill("SIGKILL");
    await first.done;
    const second = await serve(["broker", "-c", "broker.conf", ...n], options);
    expect(
      await succeeds(["consume", ...n, "-t", "made-on-demand", "-g", "g", "--from", "first", "--max", "1"]),
    ).to.equal("kept\n");
    expect(readdirSync(join(home, "store"))).to.include.members(["commitlog", "index"]);
    second.child.kill("SIGTERM");
    expect((await second.done).code).to.equal(0);
  });

  it("gives one clear error for a wrong conf value, a missing file, a port in use and no name server (long)", async () => {
    const directory = scratchDirectory(defer);
    const { brokers, nameServers, nameServerAddresses } = await LocalCluster.prepare({
      directory,
      brokerName: "shop",
      ordoPath: ORDO,
    });
    appendFileSync(brokers[0].confPath, "maxMessageSize=4MB\n");
    expectOneError(
      await ordo(["broker", "-c", brokers[0].confPath]),
      'broker-n0.conf:12: maxMessageSize is "4MB", but it must be',
    );
    expectOneError(await ordo(["broker", "-c", join(directory, "none.conf")]), "none.conf: there is no such file");
    writeFileSync(brokers[0].confPath, "\n");
    expectOneError(await ordo(["broker", "-c", brokers[0].confPath]), "broker-n0.conf is empty");
    expectOneError(await ordo(["admin", "clusterList", "-n", nameServerAddresses[0]]), "no name server answers");

    const port = await freePort();
    const squatter = createServer().listen(port, "127.0.0.1");
    await once(squatter, "listening");
    defer(() => squatter.close());
    for (const [command, { confPath }, key, words] of [
      ["namesrv", nameServers[0], "listenPort", "(listenPort)"],
      ["broker", brokers[1], "listenPort", "(listenPort)"],
      ["broker", brokers[2], "dLegerListenPort", "(the peer port in dLegerPeers)"],
    ] as const) {
      appendFileSync(confPath, `${key}=${port}\n`);
      expectOneError(await ordo([command, "-c", confPath]), `127.0.0.1:${port} ${words}: the port is already in use`);
    }
  });

  it("gives one clear error for a locked store, an unknown topic and a bad line, and loses nothing", async () => {
    const settings = { autoCreateTopicEnable: false, maxMessageSize: 40 };
    const { cluster, client, n } = await startCluster(defer, { nodes: 1, settings });
    const [broker] = cluster.brokers;
    await client.admin.createTopic({ topic: "orders", order: "strict" });
    const produce = (input, ...more) => ordo(["produce", ...n, "-t", "orders", "-k", "k", ...more], { input });

    const oversized = await produce(`a\n${"x".repeat(41)}\nb\nc\n`);
    expectOneError(
      oversized,
      "line 2: the message body has 41 bytes, over the limit of 40 (the brokers' maxMessageSize)",
    );
    expect(oversized.stderr).to.contain("1 message stored. Not stored: lines 2-4. Nothing after line 4 was sent.");
    expectOneError(await produce('{"body":"d"}\n{"body":\n{"body":"e"}\n', "--jsonl"), "line 2: it is not JSON");
    expectOneError(await ordo(["broker", "-c", broker.confPath]), `is locked by process ${broker.pid}`);
    const unknown = "topic missing does not exist, and autoCreateTopicEnable is off";
    expectOneError(await ordo(["produce", ...n, "-t", "missing"], { input: "a\n" }), unknown);
    expectOneError(await ordo(["consume", ...n, "-t", "missing", "-g", "g"]), unknown);
    expect((await produce("end\n")).code).to.equal(0);
    expect(await succeeds(["consume", ...n, "-t", "orders", "-g", "g", "--from", "first", "--max", "3"])).to.equal(
      "a\nd\nend\n",
    );
  });

  it("consumes with no consumer group, and prints the positions that produce has printed (long)", async () => {
    const { client, n } = await startCluster(defer, { nodes: 1 });
    const [produce, consume] = ["produce", "consume"].map((command) => [command, ...n, "-t", "orders"]);
    const rowsOf = (text) => text.match(/.+/g).map((line) => JSON.parse(line));
    expectOneError(await ordo([...consume, "--no-follow"]), "topic orders does not exist");
    const following = launchOrdo(defer, [...consume, "--from", "last"]);
    await until("it waits for the topic", () => following.stderr.includes("Waiting for it"));
    const input = '{"body":"a"}\n\n{"body":"b","tag":"T"}\n{"body":"c"}\n';
    const receipts = rowsOf(await succeeds([...produce, "--jsonl", "--json"], { input }));
    expect(receipts.map(({ line }) => line)).to.deep.equal([1, 3, 4]);
    const { position } = await client.producer().send({ topic: "orders", orderKey: "ordo-produce", body: "d" });
    await until("it has printed all", () => following.stdout.includes("d"));
    following.child.kill("SIGINT");
    expect(await following.done).to.include({ code: 0, stdout: "a\nb\nc\nd\n" });

    const printed = rowsOf(await succeeds([...consume, "--no-follow", "--json"]));
    expect(printed.map((row) => row.position)).to.deep.equal([...receipts.map((row) => row.position), position]);
    expect(await succeeds([...consume, "--tags", "T", "--max", "1"])).to.equal("b\n");
    expect((await client.admin.topicList())[0].consumerGroups).to.deep.equal([]);
    expectOneError(await ordo([...consume, "--broadcast", "one"]), "--broadcast needs a consumer group");
    expectOneError(await ordo([...consume, "-g", "g", "--no-follow"]), "--no-follow cannot be combined with -g");
  });

  it("dev runs a group until Ctrl-C, and finds its messages again in --dir (long)", async () => {
    const dir = join(scratchDirectory(defer), "my data");
    for (const use of [
      (n) => succeeds(["produce", "-n", n, "-t", "greetings"], { input: "hello\n" }),
      async (n) =>
        expect(
          await succeeds(["consume", "-n", n, "-t", "greetings", "-g", "g", "--from", "first", "--max", "1"]),
        ).to.equal("hello\n"),
    ]) {
      const dev = launchOrdo(defer, ["dev", "--port", "0", "--dir", dir]);
      await until("it is ready", () => dev.stdout.includes("Ready.") || dev.stderr);
      await use(dev.stdout.match(/127\.0\.0\.1:\d+/)[0]);
      dev.child.kill("SIGINT");
      expect(await dev.done).to.include({ code: 0, stderr: "" });
      expect(pidsIn(dev.stdout).map(isRunning)).to.deep.equal([false, false, false]);
    }
  });

  describe("demo", () => {
    const inScratch = () => {
      const scratch = scratchDirectory(defer);
      return { scratch, options: { env: { ...process.env, TMPDIR: scratch } } };
    };

    it("streams a file through a failover, reports on it, and leaves nothing behind", async () => {
      const { scratch, options } = inScratch();
      const stdout = await succeeds(["demo", "-"], { ...options, input: "same\nsame\n\nlast" });
      expect(stdout).to.match(
        /outage +\d+ ms\s+sent +4\s+failed +0\s+received +4\s+lost +0\s+duplicated +0\s+out of order +0/,
      );
      expect(pidsIn(stdout).map(isRunning)).to.deep.equal([false, false, false]);
      expect(readdirSync(scratch)).to.deep.equal([]);
    });

    it("fails when a send does (long)", async () => {
      const run = await ordo(["demo", "-"], { input: `a\nb\n${"x".repeat(5_000_000)}\n` });
      expectOneError(run, "the demo found 1 anomaly; message 3: the message body has 5000000 bytes");
    });

    it("takes its servers with it even when it is killed (long)", async () => {
      const { scratch, options } = inScratch();
      const demo = launchOrdo(defer, ["demo"], options);
      await until("it has begun", () => demo.stdout.includes("Sending"));
      demo.child.kill("SIGKILL");
      const directory = join(scratch, readdirSync(scratch)[0]);
      const logs = readdirSync(directory).filter((name) => name.endsWith(".log"));
      expect(logs).to.have.length(4);
      await until("each has stopped", () =>
        logs.every((name) => readFileSync(join(directory, name), "utf8").includes('"stopped"')),
      );
    });
  });
});
