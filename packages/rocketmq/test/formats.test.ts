import { OrdoError } from "@ordomq/protocol";
import { expect } from "chai";
import * as fc from "fast-check";
import { z } from "zod";
import { propertyRuns } from "../../../test/support/basics.js";
import {
  decodeFrame,
  decodeProperties,
  decodeStoredMessages,
  encodeBody,
  encodeFrame,
  encodeProperties,
  encodeStoredMessage,
  FRAME_LIMITS,
  FrameReader,
  integerField,
  parseBody,
  sign,
  signaturesOf,
} from "../src/index.js";

const text = fc.string({ unit: "grapheme", maxLength: 12 });
const bytes = (maxLength) => fc.uint8Array({ maxLength, size: "max" }).map((array) => Buffer.from(array));
const entries = fc.uniqueArray(
  fc.tuple(
    text.filter((name) => name !== "" && name !== "__proto__"),
    text,
  ),
  {
    selector: ([name]) => name,
    maxLength: 5,
  },
);
const command = fc.record({
  code: fc.integer({ min: 0, max: 32_767 }),
  flag: fc.integer({ min: 0, max: 3 }),
  opaque: fc.integer(),
  remark: text,
  fields: entries.map((each) => new Map(each)),
  body: bytes(1500),
});
const host = fc.record({ address: bytes(4).map((each) => Buffer.concat([each], 4)), port: fc.nat(65_535) });
const long = fc.maxSafeNat();
const message = fc.record(
  {
    topic: fc.stringMatching(/^[\w%-]{1,9}$/).chain((name) => fc.constantFrom(name, name.padEnd(200, "x"))),
    queueId: fc.nat(),
    queueOffset: long,
    physicalOffset: long,
    flag: fc.integer(),
    sysFlag: fc.nat(15),
    bornAtMs: long,
    bornHost: host,
    storedAtMs: long,
    storeHost: host,
    reconsumeTimes: fc.nat(),
    properties: entries.map((each) => new Map(each)),
    body: bytes(100),
  },
  { noNullPrototype: true },
);
const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });

function sized(lengthBytes, ...parts) {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const length = Buffer.alloc(lengthBytes);
  length.writeUIntBE(content.length, 0, lengthBytes);
  return Buffer.concat([length, content]);
}

const jsonFrame = ({ fields, flag, opaque, ...rest }) =>
  Buffer.concat(encodeFrame({ ...rest, fields: Object.fromEntries(fields) }, flag, opaque));
const withHeader = (header) => sized(4, [0], sized(3, header));

function binaryFrame({ code, flag, opaque, remark, fields, body }) {
  const fixed = Buffer.alloc(13);
  fixed.writeInt16BE(code);
  fixed.writeUInt8(9, 2);
  fixed.writeInt32BE(opaque, 5);
  fixed.writeInt32BE(flag, 9);
  const pairs = [...fields].flatMap(([name, value]) => [sized(2, name), sized(4, value)]);
  return sized(4, [1], sized(3, fixed, sized(4, remark), sized(4, ...pairs)), body);
}

function expectReadOrRefused(decode, whole, changes, length) {
  const damaged = Buffer.from(whole.subarray(0, length % (2 * whole.length)));
  for (const [at, value] of changes) damaged[at % Math.min(damaged.length, 120)] = value;
  try {
    decode(damaged);
  } catch (error) {
    expect(error).to.be.instanceOf(OrdoError);
  }
}

describe("remoting frames", () => {
  it("read back in either form, however the stream is cut", () => {
    const frames = fc.array(fc.tuple(command, fc.constantFrom(jsonFrame, binaryFrame)), { maxLength: 5 });
    const sizes = fc.array(fc.integer({ min: 1, max: 2000 }), { minLength: 1 });
    const property = fc.property(frames, sizes, (sent, cuts) => {
      const [stream, reader, got] = [Buffer.concat(sent.map(([each, encode]) => encode(each))), new FrameReader(), []];
      for (let [at, i] = [0, 0]; at < stream.length; i++) {
        reader.add(stream.subarray(at, (at += cuts[i % cuts.length])));
        for (let frame = reader.take(); frame !== null; frame = reader.take()) got.push(decodeFrame(frame));
      }
      expect(got).to.have.length(sent.length);
      for (const [i, [each]] of sent.entries()) expect(got[i]).to.deep.include({ ...each });
    });
    fc.assert(property, propertyRuns(100));
  });

  it("that are damaged are read, or refused in plain words", () => {
    const encoder = fc.constantFrom(jsonFrame, binaryFrame);
    const property = fc.property(command, encoder, edits, fc.nat(), (each, encode, changes, length) =>
      expectReadOrRefused(decodeFrame, encode(each), changes, length),
    );
    fc.assert(property, propertyRuns(1000));
  });

  it("may have numbers and booleans as fields, and any name", () => {
    const header = '{"code":1,"extFields":{"e":3,"k":false,"l":null,"__proto__":"x"}}';
    expect([...decodeFrame(withHeader(header)).fields].join(" ")).to.equal("e,3 k,false __proto__,x");
    const versions = [409, 2 ** 32].map(
      (version) => decodeFrame(withHeader(`{"code":1,"version":${version}}`)).version,
    );
    expect(versions).to.deep.equal([409, 0]);
  });

  it("are refused beyond each limit, a long one as soon as its length has come", () => {
    const reader = new FrameReader();
    reader.add(Buffer.from([1, 0, 0, 0]));
    expect(() => reader.take()).to.throw("a frame has 16777220 bytes, over the limit of 16777216");
    expect(() => decodeFrame(withHeader(" ".repeat(FRAME_LIMITS.headerBytes + 1)))).to.throw("its header has over");
    const fields = Array.from({ length: FRAME_LIMITS.fields + 1 }, (_, i) => [i, ""]);
    expect(() => decodeFrame(jsonFrame({ code: 1, fields }))).to.throw("over 256 fields");
  });

  it("name a field that is missing or no number", () => {
    const request = { fields: new Map([["queueId", "1.5"]]) };
    expect(() => integerField(request, "queueId")).to.throw('the field queueId must be a whole number, not "1.5"');
    expect(() => integerField(request, "offset")).to.throw("the field offset is missing");
  });

  it("have a signature that covers every field and the body", () => {
    const property = fc.property(command, ({ code, fields, body }) => {
      const signed = sign({ code, fields: Object.fromEntries(fields), body }, "app", "secret");
      const got = decodeFrame(Buffer.concat(encodeFrame(signed, 0, 1)));
      const passes = (request, secret = "secret") => signaturesOf(request, secret).includes(signed.fields.Signature);
      const adding = (name) => ({ ...got, fields: new Map([...got.fields, [name, "true"]]) });
      expect([got, adding("_UNIQUE_KEY_QUERY")].map((each) => passes(each))).to.deep.equal([true, true]);
      const others = [adding("consumerGroupName"), { ...got, body: Buffer.concat([body, Buffer.of(0)]) }];
      expect([passes(got, "other"), ...others.map((each) => passes(each))]).to.deep.equal([false, false, false]);
    });
    fc.assert(property, propertyRuns(50));
  });
});

describe("remoting bodies", () => {
  it("have bare numbers and objects as the keys of maps", () => {
    const body = { a: new Map([[0, "h"]]), b: new Map([[{ topic: 't"' }, [1]]]), c: undefined };
    expect(encodeBody(body).toString()).to.equal(String.raw`{"a":{0:"h"},"b":{{"topic":"t\""}:[1]}}`);
  });

  it("are refused with the name of a wrong field", () => {
    expect(() => parseBody(z.object({ clientID: z.string() }), Buffer.from("{}"))).to.throw(OrdoError, "clientID");
  });
});

describe("RocketMQ's stored messages", () => {
  const encode = (messages) => Buffer.concat(messages.flatMap(encodeStoredMessage));

  it("read back", () => {
    const property = fc.property(fc.array(message, { maxLength: 3 }), (messages) => {
      expect(decodeStoredMessages(encode(messages))).to.deep.equal(messages);
    });
    fc.assert(property, propertyRuns(100));
  });

  it("that are damaged are read, or refused in plain words", () => {
    const property = fc.property(message, edits, fc.nat(), (each, changes, length) =>
      expectReadOrRefused(decodeStoredMessages, encode([each]), changes, length),
    );
    fc.assert(property, propertyRuns(500));
  });

  it("get no property out of another's text", () => {
    const properties = Object.entries({ a: "x\u0002TAGS\u0001y", b: "1" });
    expect([...decodeProperties(encodeProperties(properties))]).to.deep.equal([["b", "1"]]);
  });
});
