/** Tests the ballast file on a disk that has room for either the ballast or a write, but not for both. */
import { expect } from "chai";
import { MemoryDisk } from "../../../jepsen-like-tests/src/virtual/memory-disk.js";
import { Ballast } from "../src/index.js";
import { ballastPath } from "../src/store-files.js";

describe("the ballast", () => {
  it("is not written again while a write waits for its space, and is afterwards", async () => {
    const disk = new MemoryDisk(() => Promise.resolve());
    await disk.makeDirectory("/store");
    const hasBallast = () => disk.names.has(ballastPath("/store"));
    let waits = 0;
    // The disk monitor polls as often as a write retries, so it always runs during the wait.
    const waitToRetry = () => (++waits > 5 ? Promise.reject(new Error("gave up")) : ballast.refill());
    const ballast = new Ballast({ disk, directory: "/store", bytes: 100, waitToRetry });
    await ballast.refill();
    let attempts = 0;
    // The second attempt fails too, as it does when the deleted file is still open.
    const write = () =>
      ++attempts <= 2 || hasBallast()
        ? Promise.reject(Object.assign(new Error("ENOSPC"), { code: "ENOSPC" }))
        : Promise.resolve("written");
    expect(await ballast.retryOnShortage(write)).to.equal("written");
    await ballast.refill();
    expect(hasBallast()).to.equal(true);
  });
});
