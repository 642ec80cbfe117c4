/** Runs the backup and store commands on a real node that has archives. */
import { cpSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory, until } from "../support/basics.js";
import { range } from "../support/orders.js";
import { expectOneError } from "../support/processes.js";
import { singleNode } from "../support/single-node.js";

const pathsIn = (directory) => readdirSync(directory, { recursive: true }).map((name) => join(directory, `${name}`));
const dataFilesIn = (directory) => pathsIn(directory).filter((path) => path.endsWith(".data"));

describe("the commands for backups and stores, with archives (long)", () => {
  const defer = cleanups();

  it("back up, update, share files, verify, warn and restore", async () => {
    const store = join(scratchDirectory(defer), "store");
    const { start, client, ordo, conf, n, directory } = await singleNode(defer, {
      storePathRootDir: store,
      mappedFileSizeCommitLog: 65_536,
      fileReservedTime: 0.0001,
      deleteWhen: "*",
      cleanResourceInterval: 100,
    });
    const node = await start("umask 0");
    await client.admin.createTopic({ topic: "orders", queues: 1, retentionMs: "forever" });
    const producer = client.producer();
    const send = (i) => producer.send({ topic: "orders", body: `${i}`.padEnd(10_000) });
    for (const i of range(0, 10)) await send(i);
    await until("a segment is archived", () => node.stdout.includes("have left the log"));
    const [monday, tuesday] = ["monday", "tuesday"].map((name) => join(directory, name));
    const backUp = (...flags) => ordo("admin", "backup", ...n, ...flags);
    const resultOf = async (...flags) => JSON.parse((await backUp(...flags, "--json")).stdout);
    expect((await backUp("-d", monday)).stdout).to.match(/ARCHIVES +BYTES COPIED\nshop .* 1 +\d{6}\n/);
    expectOneError(await backUp("-d", store), "holds the store of node");
    expectOneError(await backUp("-d", tuesday, "--base", directory), "holds no finished backup");
    const file = join(directory, "notes.txt");
    writeFileSync(file, "");
    for (const flags of [
      ["-d", file],
      ["-d", join(file, "below")],
      ["-d", tuesday, "--base", file],
    ])
      expectOneError(await backUp(...flags), `${file} is a file`);

    await send(10);
    const shared = await resultOf("-d", tuesday, "--base", monday);
    expect(shared.copied.bytes).to.be.within(10_000, 12_000);
    const [data] = dataFilesIn(tuesday);
    expect(statSync(data).nlink).to.equal(2);
    // The damage is in both backups, since they share the file.
    writeFileSync(data, readFileSync(data).fill(0, 100, 110));
    const damaged = await ordo("store", "verify", tuesday);
    expect(damaged.stdout).to.contain(`${data} fails its checksum`).and.to.contain("into this directory again");
    expect(damaged.code).to.equal(1);
    expect((await resultOf("-d", tuesday)).copied).to.include({ entries: 0, archiveFiles: 1 });
    expect((await ordo("store", "verify", tuesday)).stdout).to.contain("Archives 1, with 2 valid files\nOK");
    await node.stop();

    const [own] = dataFilesIn(store);
    renameSync(own, join(directory, "away"));
    expect((await ordo("store", "verify", store)).stdout).to.contain(`${own} is missing\nNo replica can repair`);
    const asked = await ordo("store", "recover", ...conf);
    expect(asked.stdout).to.contain(`${own} is missing`).and.to.contain("The store lacks archives");
    cpSync(data, own);
    expect((await ordo("store", "verify", store)).code).to.equal(0);

    rmSync(store, { recursive: true });
    expectOneError(await ordo("store", "restore", file, ...conf), `${file} is a file`);
    renameSync(file, store);
    expectOneError(await ordo("store", "restore", tuesday, ...conf), `${store} is a file`);
    rmSync(store);
    expectOneError(await ordo("store", "restore", monday, ...conf), ".data fails its checksum");
    expect((await ordo("store", "restore", tuesday, ...conf)).stdout).to.contain("Archives      1");
    expect([store, monday, tuesday].flatMap(pathsIn).filter((path) => statSync(path).mode & 0o077)).to.deep.equal([]);
    await start();
    const read = await client.admin.readMessages({ topic: "orders", queueId: 0, from: "first" });
    expect(read.map(({ body }) => Number(body))).to.deep.equal(range(0, 11));
  });
});
