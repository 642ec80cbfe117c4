/** Decompresses the bodies of RocketMQ's clients. They are stored uncompressed, so that every consumer can read them. */
import { promisify } from "node:util";
import { inflate } from "node:zlib";
import { asBuffer, invalid, messageOf, OrdoError } from "@ordomq/protocol";
import type { ZSTDDecoder } from "zstddec";
import { lz4ContentBytes } from "./lz4-size.js";

const COMPRESSED = 1;

interface Codec {
  readonly name: string;
  /** Resolves with null if the body is too large. */
  readonly decompress: (body: Buffer, maxBytes: number) => Promise<Buffer | null>;
}

const ZLIB = { name: "zlib", decompress: fromZlib };
/** By bits 8 to 10 of the sysFlag. */
const CODECS: readonly Codec[] = [
  ZLIB,
  { name: "LZ4", decompress: fromLz4 },
  { name: "zstd", decompress: fromZstd },
  ZLIB,
];

/** Few clients use LZ4 or zstd, so their decoders are loaded on first use. */
let zstd: Promise<ZSTDDecoder> | undefined;

export function isCompressed(sysFlag: number): boolean {
  return (sysFlag & COMPRESSED) !== 0;
}

/** Rejects with an `OrdoError` if the body is damaged or too large. It never holds more than `maxBytes` of output. */
export async function plainBodyOf(body: Buffer, sysFlag: number, maxBytes: number): Promise<Buffer> {
  if (!isCompressed(sysFlag)) return body;
  const type = (sysFlag >> 8) & 7;
  const codec = CODECS[type];
  if (codec === undefined) throw invalid(`the body has the unknown compression type ${type}`);
  const plain = await codec.decompress(body, maxBytes).catch((error: unknown) => {
    throw invalid(`the ${codec.name} body does not decompress: ${messageOf(error)}`);
  });
  if (plain !== null) return plain;
  const problem = `the body decompresses to over ${maxBytes} bytes (the brokers' maxMessageSize)`;
  throw new OrdoError("MESSAGE_TOO_LARGE", problem);
}

async function fromZlib(body: Buffer, maxBytes: number): Promise<Buffer | null> {
  try {
    return await promisify(inflate)(body, { maxOutputLength: maxBytes });
  } catch (error) {
    if (error instanceof RangeError) return null;
    throw error;
  }
}

async function fromLz4(body: Buffer, maxBytes: number): Promise<Buffer | null> {
  if (lz4ContentBytes(body) > maxBytes) return null;
  return (await import("lz4-napi")).decompressFrame(body);
}

async function fromZstd(body: Buffer, maxBytes: number): Promise<Buffer> {
  zstd ??= import("zstddec").then(async ({ ZSTDDecoder }) => {
    const decoder = new ZSTDDecoder();
    await decoder.init();
    return decoder;
  });
  const plain = (await zstd).decode(body, maxBytes);
  // The decoder reports every failure as an empty result. No client compresses an empty body.
  if (plain.length > 0) return asBuffer(plain);
  throw new Error(`it is damaged, or has over ${maxBytes} bytes (the brokers' maxMessageSize)`);
}
