import { BinaryReader, BinaryWriter } from "@bufbuild/protobuf/wire";
import { expect } from "chai";
import * as fc from "fast-check";
import { propertyRuns } from "../../../test/support/basics.js";
import { ChunkWriter } from "../src/chunk-writer.js";
import { decode, encode, encodeChunks, NumberReader, TransactionCheck } from "../src/index.js";

const sized = fc.constantFrom(0, 1, 125, 127, 128, 511, 512, 16_380, 16_384, 40_000);
const writes = {
  uint32: fc.integer({ min: 0, max: 2 ** 32 - 1 }),
  int32: fc.integer(),
  sint32: fc.integer(),
  fixed32: fc.nat(),
  sfixed32: fc.integer(),
  uint64: fc.oneof(fc.maxSafeNat(), fc.nat(), fc.bigInt(0n, 2n ** 64n - 1n)),
  int64: fc.maxSafeInteger(),
  sint64: fc.maxSafeInteger(),
  fixed64: fc.maxSafeNat(),
  sfixed64: fc.maxSafeInteger(),
  float: fc.float(),
  double: fc.double(),
  bool: fc.boolean(),
  string: fc.oneof(fc.string({ maxLength: 200, size: "max" }), fc.string({ unit: "binary" }), fc.constant("a\ud800")),
  bytes: fc.tuple(sized, fc.nat(255)).map(([length, fill]) => Buffer.alloc(length, fill)),
};
const write = fc.oneof(
  ...Object.entries(writes).map(([method, values]) => ({
    arbitrary: fc.record({ method: fc.constant(method), value: values }),
    weight: method === "bytes" ? 8 : 1,
  })),
);
const { message } = fc.letrec((tie) => ({
  message: fc.array(fc.oneof({ maxDepth: 3 }, write, tie("message")), { maxLength: 5 }),
}));

function replay(writer, fields) {
  for (const field of fields) {
    if (Array.isArray(field)) replay(writer.fork(), field).join();
    else writer[field.method](field.value);
  }
  return writer;
}

describe("the protobuf codec", () => {
  it("writes the same bytes as the library's writer, message after message", () => {
    const writer = new ChunkWriter();
    const check = (fields) => replay(writer, fields).finish().equals(replay(new BinaryWriter(), fields).finish());
    fc.assert(fc.property(message, check), propertyRuns(300));
  });

  it("is tested on every type that the library's writer has", () => {
    const others = "constructor ensureCapacity view writeVarint64 finish fork join tag raw".split(" ");
    expect(Object.getOwnPropertyNames(BinaryWriter.prototype)).to.have.members([...Object.keys(writes), ...others]);
  });

  it("refuses the numbers that the library's writer refuses, and encodes the next message whole", () => {
    const check = { id: 1, topic: "orders", queueId: 2, attempt: 3, record: Buffer.alloc(600, 1), classicGroup: "a" };
    for (const wrong of [{ id: -1 }, { id: 0.5 }, { queueId: 2 ** 32 }, { attempt: -1 }, { attempt: NaN }]) {
      expect(() => encode(TransactionCheck, { ...check, ...wrong })).to.throw();
      expect(decode(TransactionCheck, encode(TransactionCheck, check))).to.deep.equal(check);
    }
  });

  it("leaves a large field uncopied among the chunks, and copies it into one buffer", () => {
    const check = { id: 1, topic: "", queueId: 0, attempt: 0, record: Buffer.alloc(600, 1) };
    expect(encodeChunks(TransactionCheck, check)).to.include(check.record);
    const bytes = encode(TransactionCheck, check);
    check.record.fill(2);
    expect(bytes.at(-1)).to.equal(1);
  });

  it("reads any bytes as the same 64-bit number as the library's reader, or fails as it does", () => {
    const read = (reader) => {
      try {
        return [String(reader.uint64()), reader.pos];
      } catch (error) {
        return error.message;
      }
    };
    const varint = fc.tuple(fc.uint8Array({ min: 0x80, maxLength: 11 }), fc.uint8Array({ maxLength: 2 }));
    const check = (parts) => {
      const bytes = Buffer.concat(parts);
      expect(read(new NumberReader(bytes))).to.deep.equal(read(new BinaryReader(bytes)));
    };
    fc.assert(fc.property(varint, check), propertyRuns(300));
  });
});
