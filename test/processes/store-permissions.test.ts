/** Checks the file permissions of real stores and backups. */
import { chmodSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory } from "../support/basics.js";
import { singleNode } from "../support/single-node.js";

const pathsIn = (directory) => [
  directory,
  ...readdirSync(directory, { recursive: true }).map((name) => join(directory, String(name))),
];
const openToOthers = (directory) => pathsIn(directory).filter((path) => (statSync(path).mode & 0o077) !== 0);

describe("the permissions of a store", () => {
  const defer = cleanups();

  it("are its owner's alone under umask 0: when new, once opened, as a backup and when restored (long)", async () => {
    const store = join(scratchDirectory(defer), "store");
    const { start, client, ordo, conf, n, directory } = await singleNode(defer, { storePathRootDir: store });
    const first = await start("umask 0");
    await client.admin.createTopic({ topic: "orders", queues: 1 });
    await client.producer().send({ topic: "orders", body: "secret" });
    const backup = join(directory, "backup");
    expect((await ordo("admin", "backup", ...n, "-b", "shop", "-d", backup)).code).to.equal(0);
    await first.stop();
    expect([store, backup].flatMap(openToOthers)).to.deep.equal([]);

    for (const path of pathsIn(store)) chmodSync(path, 0o777);
    await (await start("umask 0")).stop();
    expect(pathsIn(store).join()).to.contain(".ldb");
    expect(openToOthers(store)).to.deep.equal([]);

    rmSync(store, { recursive: true });
    expect((await ordo("store", "restore", backup, ...conf)).code).to.equal(0);
    expect([store, backup].flatMap(openToOthers)).to.deep.equal([]);
  });
});
