/** This module encodes and decodes protobuf messages, with a writer and a reader that are quicker than the library's. */
import { BinaryReader, type BinaryWriter } from "@bufbuild/protobuf/wire";
import { ChunkWriter } from "./chunk-writer.js";

/** The encoder and decoder that ts-proto generates for each message. */
export interface Codec<T> {
  encode(message: T, writer?: BinaryWriter): BinaryWriter;
  decode(input: BinaryReader | Uint8Array): T;
}

const MAX_CACHED_BYTES = 4 * 1024 * 1024;
/** A varint of this many bytes has 49 bits, which a number holds exactly. */
const MAX_EXACT_VARINT_BYTES = 7;

let cachedWriter: ChunkWriter | null = null;

/** Encodes a message into one buffer, which shares no memory with the message. */
export function encode<T>(codec: Codec<T>, message: T): Buffer {
  const chunks = encodeChunks(codec, message);
  return chunks.length === 1 && chunks[0] !== undefined ? asBuffer(chunks[0]) : Buffer.concat(chunks);
}

/**
 * Encodes a message as chunks, for a caller that copies or writes them itself. The message's large `bytes` fields are
 * among the chunks, so they must not change while the chunks are in use.
 */
export function encodeChunks<T>(codec: Codec<T>, message: T): Uint8Array[] {
  // If encoding throws, the writer is left in the middle of a message, and must not be used again.
  const writer = cachedWriter ?? new ChunkWriter();
  cachedWriter = null;
  codec.encode(message, writer);
  if (writer.capacity <= MAX_CACHED_BYTES) cachedWriter = writer;
  return writer.finishChunks();
}

/** Decodes a message, whose `bytes` fields share the memory of `bytes`. */
export function decode<T>(codec: Codec<T>, bytes: Uint8Array): T {
  return codec.decode(new NumberReader(bytes));
}

/** A protobuf reader that reads a 64-bit number without the `BigInt` that the library's reader makes of it. */
export class NumberReader extends BinaryReader {
  readonly #bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    super(bytes);
    this.#bytes = bytes;
  }

  override uint64(): bigint | string {
    const end = Math.min(this.len, this.pos + MAX_EXACT_VARINT_BYTES);
    for (let at = this.pos, value = 0, scale = 1; at < end; scale *= 0x80) {
      const byte = this.#bytes[at++] ?? 0;
      value += (byte & 0x7f) * scale;
      if (byte >= 0x80) continue;
      this.pos = at;
      return String(value);
    }
    return super.uint64();
  }
}

/** Views the bytes as a `Buffer`, without copying them. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
