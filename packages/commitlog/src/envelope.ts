/**
 * Encodes and checks the envelope that begins every file of a store. Metadata files hold nothing but envelopes.
 *
 * Layout: magic (4 ASCII bytes), format version (u32), payload length (u32), payload, CRC-32 of all before it (u32).
 */
import { dirname } from "node:path";
import { crc32 } from "node:zlib";
import { type Disk, readUpToBadBlock, withFile } from "./disk.js";
import { StoreError } from "./store-error.js";

const STORE_FORMAT_VERSION = 1;
const HEADER_BYTES = 12;
export const ENVELOPE_BYTES = HEADER_BYTES + 4;

export type Magic = "OMQI" | "OMQV" | "OMQL" | "OMQS" | "OMQC" | "OMQB" | "OMQK";

/** Why a metadata file could not be read. */
export type ReadFailure = "missing" | "corrupt" | "unreadable";

export function describeReadFailure(failure: ReadFailure): string {
  return { missing: "is missing", corrupt: "fails its checksum", unreadable: "cannot be read" }[failure];
}

export function wrap(magic: Magic, payload: Uint8Array): Buffer {
  const bytes = Buffer.allocUnsafe(ENVELOPE_BYTES + payload.length);
  const end = HEADER_BYTES + payload.length;
  bytes.write(magic, 0, "latin1");
  bytes.writeUInt32LE(STORE_FORMAT_VERSION, 4);
  bytes.writeUInt32LE(payload.length, 8);
  bytes.set(payload, HEADER_BYTES);
  bytes.writeUInt32LE(crc32(bytes.subarray(0, end)), end);
  return bytes;
}

/** Returns the payload of the envelope at the start of `bytes`, or null when there is no valid envelope. */
export function unwrap(magic: Magic, bytes: Buffer, path: string): Buffer | null {
  if (bytes.length < ENVELOPE_BYTES || bytes.toString("latin1", 0, 4) !== magic) return null;
  const end = HEADER_BYTES + bytes.readUInt32LE(8);
  if (end + 4 > bytes.length || bytes.readUInt32LE(end) !== crc32(bytes.subarray(0, end))) return null;
  const version = bytes.readUInt32LE(4);
  if (version > STORE_FORMAT_VERSION) {
    const problem = `${path} has format version ${version}, and this OrdoMQ reads up to ${STORE_FORMAT_VERSION}`;
    throw new StoreError("STORE_TOO_NEW", `${problem}; run the newer OrdoMQ that wrote it`);
  }
  return bytes.subarray(HEADER_BYTES, end);
}

export async function readWrapped(disk: Disk, path: string, magic: Magic): Promise<Buffer | ReadFailure> {
  const content = await withFile(disk, path, async (file): Promise<Buffer | ReadFailure> => {
    const size = await file.size();
    const bytes = await readUpToBadBlock(file, 0, size);
    return bytes.length < size ? "unreadable" : (unwrap(magic, bytes, path) ?? "corrupt");
  });
  return content ?? "missing";
}

/**
 * Parses a payload whose checksum is valid. If parsing fails, a bug or another program wrote the payload that way. A
 * repair must not overwrite such a file, so the error keeps the node from starting.
 */
export function parseVerified<T>(path: string, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    const [why] = String(error instanceof Error ? error.message : error).split("\n");
    throw new StoreError(
      "STORE_DAMAGED",
      `the store is corrupt: ${path} has a valid checksum, but cannot be parsed (${why})`,
    );
  }
}

/**
 * Replaces a file atomically and durably. After a power cut the file has its old content or the new, never a mixture.
 */
export async function replaceFile(disk: Disk, path: string, content: Uint8Array): Promise<void> {
  const temporary = `${path}.tmp`;
  const file = await disk.create(temporary);
  try {
    await file.write(0, [content]);
    await file.sync();
  } finally {
    await file.close();
  }
  await disk.rename(temporary, path);
  await disk.syncDirectory(dirname(path));
}
