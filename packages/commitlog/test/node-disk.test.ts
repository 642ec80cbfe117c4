import { constants, promises as fs, readdirSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { cleanups, scratchDirectory } from "../../../test/support/basics.js";
import { nodeDisk } from "../src/index.js";

function isOpenWithDsync(path) {
  const fd = readdirSync("/proc/self/fd").find((each) => {
    try {
      return readlinkSync(`/proc/self/fd/${each}`) === realpathSync(path);
    } catch {
      return false;
    }
  });
  const [, flags] = /^flags:\s+(\d+)$/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, "utf8"));
  return (Number.parseInt(flags, 8) & constants.O_DSYNC) !== 0;
}

describe("nodeDisk", () => {
  const defer = cleanups();

  it("calls fdatasync for whatever O_DSYNC does not cover", async () => {
    const linux = process.platform === "linux";
    const path = join(scratchDirectory(defer), "file");
    const handle = await fs.open(path, "w");
    const prototype = Object.getPrototypeOf(handle);
    await handle.close();
    const { datasync } = prototype;
    let calls = 0;
    prototype.datasync = function () {
      calls++;
      return datasync.call(this);
    };
    defer(() => void (prototype.datasync = datasync));
    const callsToSync = async (file, change) => {
      await change;
      calls = 0;
      await file.sync();
      return calls;
    };
    const bytes = [Buffer.from("x")];

    const created = await nodeDisk.create(path);
    for (const at of [0, 1]) expect(await callsToSync(created, created.write(at, bytes))).to.equal(1);
    await created.close();

    const opened = await nodeDisk.open(path);
    defer(() => opened.close());
    if (linux) expect(isOpenWithDsync(path)).to.equal(true);
    expect(await callsToSync(opened, null), "what was written before it was opened").to.equal(1);
    expect(await callsToSync(opened, opened.write(2, bytes)), "a write").to.equal(linux ? 0 : 1);
    expect(await callsToSync(opened, opened.truncate(1)), "a truncation").to.equal(1);
  });
});
