import { deflateSync } from "node:zlib";
import { plainBodyOf } from "@ordomq/rocketmq";
import { expect } from "chai";
import * as fc from "fast-check";
import { compressFrameSync } from "lz4-napi";
import { lz4ContentBytes } from "../src/lz4-size.js";

const PLAIN = Buffer.from("OrdoMQ ".repeat(30_000));
/** The zstd command made this from a pipe, so that the frame does not state its size. */
const ZSTD = Buffer.from("28b52ffd04587c0000384f72646f4d51200100f6ffca8b114d0000084d01004c34391002e313b636", "hex");

const problemOf = (promise) =>
  promise.then(
    () => "none",
    ({ code, message }) => `${code}: ${message}`,
  );

describe("a compressed body", () => {
  for (const [name, sysFlag, body] of [
    ["zlib as Go marks it", 1, deflateSync(PLAIN)],
    ["zlib as Java marks it", 0x301, deflateSync(PLAIN)],
    ["LZ4", 0x101, compressFrameSync(PLAIN, { contentChecksum: true })],
    ["zstd", 0x201, ZSTD],
  ]) {
    it(`in ${name} is read up to the limit, and refused beyond it or if it is damaged`, async () => {
      expect((await plainBodyOf(body, sysFlag, PLAIN.length)).equals(PLAIN)).to.equal(true);
      expect(await problemOf(plainBodyOf(body, sysFlag, PLAIN.length - 1))).to.match(/over 209999 bytes/);
      const damaged = Buffer.concat([body.subarray(0, -1), Buffer.of(body.at(-1) ^ 1)]);
      for (const bad of [damaged, body.subarray(0, -6), Buffer.from("not compressed"), Buffer.alloc(0)])
        expect(await problemOf(plainBodyOf(bad, sysFlag, 2 ** 20))).to.match(
          /^INVALID_ARGUMENT: .* does not decompress/,
        );
    });
  }

  it("in LZ4 is measured exactly", () => {
    const runs = fc.array(fc.tuple(fc.uint8Array({ minLength: 1, maxLength: 300 }), fc.nat(300)), { maxLength: 8 });
    const measures = (parts, blockChecksums) => {
      const plain = Buffer.concat(parts.map(([bytes, times]) => Buffer.alloc(bytes.length * times, bytes)));
      return lz4ContentBytes(compressFrameSync(plain, { blockChecksums })) === plain.length;
    };
    fc.assert(fc.property(runs, fc.boolean(), measures), { seed: 1, numRuns: 60 });
  });
});
