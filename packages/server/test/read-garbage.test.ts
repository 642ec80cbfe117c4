import { randomUUID } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { nodeDisk } from "@ordomq/commitlog";
import { expect } from "chai";
import { BYTES_PER_COLLECTION, collectingAfterReads } from "../src/read-garbage.js";

describe("a disk that has its read buffers collected", () => {
  it("keeps few dead buffers, however much is read", async () => {
    const [path, length] = [join(tmpdir(), `ordo-${randomUUID()}`), BYTES_PER_COLLECTION / 16];
    await writeFile(path, Buffer.alloc(length));
    const file = await collectingAfterReads(nodeDisk).open(path);
    let [lowest, growth] = [Infinity, 0];
    try {
      for (let i = 0; i < 16 * 8; i++) {
        expect((await file.read(0, length)).length).to.equal(length);
        const { arrayBuffers } = process.memoryUsage();
        lowest = Math.min(lowest, arrayBuffers);
        growth = Math.max(growth, arrayBuffers - lowest);
      }
    } finally {
      await file.close();
      await rm(path);
    }
    // V8 frees buffers on another thread, which may lag by one collection. Left to itself, V8 waits for 32 MiB.
    expect(growth).to.be.below(3 * BYTES_PER_COLLECTION);
  });
});
