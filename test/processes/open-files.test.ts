/** Runs real servers with a low limit on open files. */
import { spawnSync } from "node:child_process";
import { connect } from "@ordomq/client";
import { expect } from "chai";
import { cleanups, until } from "../support/basics.js";
import { expectOneError } from "../support/processes.js";
import { ordoAfter, singleNode } from "../support/single-node.js";

/** Each send begins a segment, which opens files. */
const SMALL_SEGMENTS = { mappedFileSizeCommitLog: 65_536 };
const body = Buffer.alloc(70_000);

describe("the limit on open files (long)", () => {
  const defer = cleanups();

  async function running() {
    const node = await singleNode(defer, SMALL_SEGMENTS);
    const broker = await node.start("ulimit -n 256");
    await node.client.admin.createTopic({ topic: "orders", queues: 1 });
    const producer = node.client.producer();
    const send = () => producer.send({ topic: "orders", body });
    await send();
    return { ...node, broker, send };
  }

  it("stops a broker and a name server at start if it is too low, and they say so", async () => {
    const { conf, directory } = await singleNode(defer);
    for (const args of [
      ["broker", ...conf],
      ["namesrv", "-c", `${directory}/namesrv-0.conf`],
    ])
      expectOneError(
        await ordoAfter(defer, "ulimit -n 115", args).done,
        "the limit on open files is 115, and this server needs at least",
      );
  });

  it("turns clients away with its cause, while the others, the store and an operator go on", async () => {
    const { n, broker, send, ordo } = await running();
    const outcomes = [];
    for (let i = 0; i < 200; i++) {
      const client = await connect({ nameServers: [n[1]] });
      defer(() => client.close());
      const sending = client.producer().send({ topic: "orders", body: "small" });
      outcomes.push(
        await sending.then(
          () => "sent",
          ({ code, outcome, message }) => `${code} ${outcome} ${message}`,
        ),
      );
    }
    expect(new Set(outcomes.slice(0, 100))).to.deep.equal(new Set(["sent"]));
    for (const outcome of outcomes.slice(130)) expect(outcome).to.match(/^LIMIT_EXCEEDED refused .* 256 open files/);
    for (let i = 0; i < 20; i++) await send();
    expect((await ordo("admin", "brokerStatus", ...n)).stdout).to.contain("leader");
    expect(broker.stdout).not.to.contain("no free file descriptor");
  });

  it("has room for 300 consumers of one client", async () => {
    const { client } = await running();
    const served = new Set();
    const consume = (group) =>
      client.pushConsumer({ topic: "orders", group, from: "first" }, () => void served.add(group));
    await Promise.all(Array.from({ length: 300 }, (_, i) => consume(`group-${i}`)));
    await until("each has the message", () => served.size === 300);
    await client.close();
  });

  it("is outlasted when it is reached all the same", async function () {
    if (spawnSync("prlimit", ["--version"]).status !== 0) this.skip();
    const { broker, send } = await running();
    const setLimit = (files) =>
      expect(spawnSync("prlimit", ["--pid", `${broker.child.pid}`, `--nofile=${files}:256`]).status).to.equal(0);
    setLimit(10);
    const sending = send();
    await until("the store waits", () => broker.stdout.includes("no free file descriptor"));
    setLimit(256);
    expect(await sending).to.include({ offset: 1 });
    expect(await send()).to.include({ offset: 2 });
  });
});
