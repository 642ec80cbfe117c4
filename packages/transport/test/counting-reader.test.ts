import { BatchPacker, encode, PackedBatches } from "@ordomq/protocol";
import { expect } from "chai";
import { CountingReader } from "../src/grpc/server/counting-reader.js";

describe("CountingReader", () => {
  const empty = new BatchPacker().finish();

  for (const column of [
    "requestIds",
    "queueMapIndexes",
    "queueIds",
    "firstSequences",
    "counts",
    "resolvedBelow",
    "sizes",
  ]) {
    it(`counts each number in the ${column} of packed batches`, () => {
      const bytes = encode(PackedBatches, { ...empty, [column]: Array.from({ length: 100 }, () => 1) });
      expect(PackedBatches.decode(new CountingReader(bytes, 110))[column]).to.have.length(100);
      expect(() => PackedBatches.decode(new CountingReader(bytes, 100))).to.throw("at most 100 tags");
    });
  }
});
