/** Runs a real broker on a small file system that is really full. */
import { spawnSync } from "node:child_process";
import { existsSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory, until } from "../support/basics.js";
import { expectOneError, launch } from "../support/processes.js";
import { ordoAfter, singleNode } from "../support/single-node.js";

const RESERVE_BYTES = 2 * 1024 * 1024;

describe("a file system that is really full (long)", () => {
  const defer = cleanups();

  // This needs no root, but some systems allow no user namespaces.
  before(function () {
    if (spawnSync("unshare", ["-rm", "mount", "-t", "tmpfs", "tmpfs", "/tmp"]).status !== 0) this.skip();
  });

  /** A tmpfs that is mounted for one process alone, and reached through that process's root. */
  async function smallDisk() {
    const mountPoint = scratchDirectory(defer);
    const script = 'mount -t tmpfs -o size=16m tmpfs "$0" && echo mounted && exec cat';
    const holder = launch(defer, "unshare", ["-rm", "sh", "-c", script, mountPoint]);
    await until("it is mounted", () => holder.stdout.includes("mounted"));
    const path = `/proc/${holder.child.pid}/root${mountPoint}`;
    const fill = () =>
      expect(() => writeFileSync(join(path, "filler"), Buffer.alloc(17 << 20), { flag: "a" })).to.throw("ENOSPC");
    return { path, fill, free: () => rmSync(join(path, "filler")) };
  }

  /** A node with 50 messages, whose store or only whose log is on a small disk. */
  async function running(setting = "storePathRootDir") {
    const disk = await smallDisk();
    const store = join(disk.path, "store");
    const node = await singleNode(defer, { [setting]: store, diskReserveBytes: RESERVE_BYTES });
    const broker = await node.start();
    await node.client.admin.createTopic({ topic: "orders", queues: 1 });
    const send = (body) => node.client.producer().send({ topic: "orders", body });
    for (let i = 0; i < 50; i++) await send(`${i}`);
    const reserved = () => statSync(join(store, "ordo.reserve"), { throwIfNoEntry: false })?.size ?? 0;
    await until("the reserve has its full size", () => reserved() === RESERVE_BYTES);
    return { ...node, ...disk, store, broker, send, reserved };
  }

  async function expectAllConsumed(client) {
    const bodies = [];
    const consumer = await client.pushConsumer({ topic: "orders", group: "billing", from: "first" }, ({ body }) => {
      bodies.push(String(body));
    });
    await until("all have come", () => bodies.length === 50);
    await consumer.close();
  }

  for (const setting of ["storePathRootDir", "storePathCommitLog"])
    it(`at ${setting} lets a node start after a kill, serve consumers, and take sends once there is room`, async () => {
      const { broker, fill, free, start, client, send, reserved } = await running(setting);
      await broker.stop("SIGKILL");
      fill();
      const again = await start();
      expect(again.stdout).not.to.contain("rebuilding");
      await expectAllConsumed(client);
      // The reserve's own room may have taken the disk below its limit.
      fill();
      await until("sends are refused", async () => (await client.admin.brokerStatus())[0].status.diskFull);
      free();
      await until("the reserve is back", () => reserved() === RESERVE_BYTES);
      expect(await until("sends resume", () => send("later").catch(() => false))).to.include({ offset: 50 });
    });

  it("gives no second process the store, or the reserve, of a running node", async () => {
    const { broker, fill, ordo, conf, store, reserved } = await running();
    // Frozen, it makes no write of its own that could use the reserve.
    broker.child.kill("SIGSTOP");
    fill();
    for (const args of [
      ["broker", ...conf],
      ["store", "verify", store],
      ["store", "recover", "--yes", ...conf],
    ])
      expectOneError(await ordo(...args), `is locked by process ${broker.child.pid}`);
    expect(reserved()).to.equal(RESERVE_BYTES);
  });

  it("lets one of several nodes that start at once have the store", async () => {
    const { broker, fill, conf } = await running();
    await broker.stop();
    fill();
    const rivals = [0, 1, 2].map(() => ordoAfter(defer, ":", ["broker", ...conf]));
    const ended = () => rivals.filter(({ child }) => child.exitCode !== null);
    await until("one serves", () => ended().length === 2 && rivals.some(({ stdout }) => stdout.includes("serving as")));
    for (const { done } of ended()) expectOneError(await done, "is locked by");
  });

  it("lets the store be verified, which leaves most of the reserve, and be recovered", async () => {
    const { broker, fill, ordo, conf, store, reserved, start, client } = await running();
    await broker.stop("SIGKILL");
    fill();
    expect((await ordo("store", "verify", store)).stdout).to.contain("OK: nothing is corrupt");
    expect(reserved()).to.be.above(RESERVE_BYTES / 2);
    fill();
    expect((await ordo("store", "recover", "--yes", ...conf)).stdout).to.contain("is now the only member");
    await start();
    await expectAllConsumed(client);
  });

  it("is named as the cause when no reserve is left, and nothing is lost", async () => {
    const { broker, fill, free, ordo, conf, n, path, store, start, client } = await running();
    fill();
    expectOneError(await ordo("admin", "backup", ...n, "-b", "shop", "-d", join(path, "backup")), "is full");
    await broker.stop("SIGKILL");
    rmSync(join(store, "ordo.reserve"), { force: true });
    for (const args of [
      ["broker", ...conf],
      ["store", "recover", "--yes", ...conf],
    ]) {
      fill();
      expectOneError(await ordo(...args), "is full, and the store has no reserve left");
    }
    free();
    await start();
    await expectAllConsumed(client);
  });
});

describe("a log that finds no room", () => {
  const defer = cleanups();

  it("does not keep a node from serving (long)", async function () {
    if (!existsSync("/dev/full")) this.skip();
    const { client, conf } = await singleNode(defer);
    const broker = ordoAfter(defer, "exec >/dev/full", ["broker", ...conf]);
    await until("it leads", async () => {
      expect(broker.child.exitCode, broker.stderr).to.equal(null);
      return (await client.admin.clusterList()).some(({ role }) => role === "leader");
    });
    await client.admin.createTopic({ topic: "orders", queues: 1 });
  });
});
