/** This module encodes protobuf messages, and reuses one writer between calls. */
import { BinaryWriter } from "@bufbuild/protobuf/wire";

/** The encoder and decoder that ts-proto generates for each message. */
export interface Codec<T> {
  encode(message: T, writer?: BinaryWriter): BinaryWriter;
  decode(bytes: Uint8Array): T;
}

const MAX_CACHED_BYTES = 4 * 1024 * 1024;

let cachedWriter: BinaryWriter | null = null;

/**
 * Encodes a message with the cached writer, whose buffer has already grown. A new writer would copy its buffer at each
 * doubling, up to the frame's size.
 */
export function encode<T>(codec: Codec<T>, message: T): Buffer {
  const writer = cachedWriter ?? new BinaryWriter();
  cachedWriter = null;
  const bytes = codec.encode(message, writer).finish();
  if (bytes.length <= MAX_CACHED_BYTES) cachedWriter = writer;
  return asBuffer(bytes);
}

/** Views the bytes as a `Buffer`, without copying them. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
