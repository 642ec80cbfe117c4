/** Mutates bytes and protobuf messages, for fuzz tests. The code knows no schema, so it suits any message. */
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import * as fc from "fast-check";

/** Generates a function that returns a mutated copy of some bytes. */
export const byteEdit = fc
  .tuple(
    fc.constantFrom("replace", "insert", "remove", "cut", "fill", "all"),
    fc.nat(),
    fc.uint8Array({ minLength: 1, maxLength: 40 }),
    fc.nat(),
  )
  .map(([how, place, noise, size]) =>
    Object.assign(
      (bytes) => {
        const at = place % (bytes.length || 1);
        const few = noise.subarray(0, 1 + (size % 3));
        const spliced = (removed, added) =>
          Buffer.concat([bytes.subarray(0, at), Buffer.from(added), bytes.subarray(at + removed)]);
        if (how === "replace") return spliced(few.length, few);
        if (how === "insert") return spliced(0, noise);
        if (how === "remove") return spliced(noise.length, []);
        if (how === "cut") return spliced(bytes.length, []);
        if (how === "fill") return spliced(noise.length, Buffer.alloc(noise.length, size % 2 ? 0xff : 0));
        return Buffer.from(noise);
      },
      { [fc.toStringMethod]: () => `${how} at ${place} with ${Buffer.from(noise).toString("hex")}, ${size}` },
    ),
  );

const { Varint: VARINT, Bit64: FIXED64, LengthDelimited: DELIMITED } = WireType;
const NUMBERS = [0, 1, 2, 3, 7, 99, 1025, 4096, 2 ** 31 - 1, 2 ** 31, 2 ** 32 - 1, 2 ** 48, 2 ** 52, 2 ** 53 - 1]
  .map(BigInt)
  .concat([2n ** 53n, 2n ** 63n, 2n ** 64n - 1n]);
const TEXTS = [
  "",
  " ",
  "__proto__",
  "constructor",
  "\0",
  "\uFEFFid",
  "\uFEFF\uFEFFid",
  "a/b",
  "😀".repeat(150),
  "%DLQ%",
]
  .concat(["(".repeat(9000), "x".repeat(64), "x".repeat(256), "x".repeat(200_000)])
  .map((text) => Buffer.from(text))
  .concat([Buffer.from([0xff, 0xc0, 0xed, 0xa0, 0x80])]);

/** Null unless the bytes read as a message. */
function fieldsOf(bytes) {
  const reader = new BinaryReader(bytes);
  const fields = [];
  try {
    while (reader.pos < reader.len) {
      const [number, type] = reader.tag();
      if (type !== VARINT && type !== DELIMITED) return null;
      fields.push({ number, type, value: type === VARINT ? reader.uint64() : Buffer.from(reader.bytes()) });
    }
  } catch {
    return null;
  }
  return fields;
}

function bytesOf(fields) {
  const writer = new BinaryWriter();
  for (const { number, type, value } of fields)
    writer.tag(number, type)[type === VARINT ? "uint64" : type === FIXED64 ? "double" : "bytes"](value);
  return Buffer.from(writer.finish());
}

export class Mutator {
  #random;
  #texts;
  #edits;

  /** `words` are texts that mean something to the receiver. */
  constructor(seed, random, words) {
    this.#random = random;
    this.#texts = [...TEXTS, ...words.map((word) => Buffer.from(word))];
    this.#edits = fc.sample(byteEdit, { seed, numRuns: 2000 });
  }

  pick(choices) {
    return choices[Math.floor(this.#random() * choices.length)];
  }

  bytes(bytes) {
    return this.pick(this.#edits)(bytes);
  }

  /** A well-encoded message of hostile values. */
  invent(depth = 0) {
    return bytesOf(Array.from({ length: this.pick([0, 1, 3, 6]) }, () => this.#field(depth)));
  }

  /** The message with one field, at any depth, changed, dropped, repeated or added. */
  message(bytes) {
    const fields = fieldsOf(bytes);
    if (fields === null) return this.#random() < 0.5 ? this.pick(this.#texts) : this.bytes(bytes);
    const field = this.pick(fields);
    const how = field ? this.pick(["change", "change", "change", "change", "add", "add", "drop", "repeat"]) : "add";
    if (how === "add") fields.push(this.#field(1));
    else if (how === "drop") fields.splice(fields.indexOf(field), 1);
    else if (how === "repeat") fields.push(...Array(this.pick(field.value.length > 500 ? [1] : [1, 70])).fill(field));
    else field.value = field.type === VARINT ? this.pick(NUMBERS) : this.message(field.value);
    return bytesOf(fields);
  }

  #field(depth) {
    const number = 1 + Math.floor(this.#random() * 9);
    const kind = this.pick(["number", "number", "number", "text", "text", "double", depth < 3 ? "message" : "text"]);
    if (kind === "number") return { number, type: VARINT, value: this.pick(NUMBERS) };
    if (kind === "double") return { number, type: FIXED64, value: this.pick([NaN, Infinity, -1]) };
    return { number, type: DELIMITED, value: kind === "text" ? this.pick(this.#texts) : this.invent(depth + 1) };
  }
}
