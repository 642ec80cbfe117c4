/**
 * Encodes and checks a frame, which is one log entry on disk: a 28-byte header, then the entry's data.
 *
 * Header: header CRC (u32, of the next 24 bytes), data CRC (u32), data length (u32), index (u48), term (u48), kind
 * (u8), three zeros.
 */
// Every byte of the log is checksummed here. This library uses the processor's instructions for that, and zlib does not.
import { crc32 } from "@node-rs/crc32";
import type { Entry, LogIndex } from "@ordomq/raft";

export const FRAME_HEADER_BYTES = 28;
const KINDS: readonly Entry["kind"][] = ["noop", "command", "members"];

export function frameHeader({ index, term, kind, data }: Entry): Buffer {
  const header = Buffer.allocUnsafe(FRAME_HEADER_BYTES);
  header.writeUInt32LE(crc32(data), 4);
  header.writeUInt32LE(data.length, 8);
  header.writeUIntLE(index, 12, 6);
  header.writeUIntLE(term, 18, 6);
  header.writeUInt32LE(KINDS.indexOf(kind), 24);
  header.writeUInt32LE(crc32(header.subarray(4)), 0);
  return header;
}

/** The whole length of the frame at `at`, or null unless it has a valid header for entry `index`. */
export function frameLength(bytes: Buffer, at: number, index: LogIndex): number | null {
  if (at + FRAME_HEADER_BYTES > bytes.length) return null;
  if (bytes.readUInt32LE(at) !== crc32(bytes.subarray(at + 4, at + FRAME_HEADER_BYTES))) return null;
  return bytes.readUIntLE(at + 12, 6) === index ? FRAME_HEADER_BYTES + bytes.readUInt32LE(at + 8) : null;
}

/** Whether a valid header of one of the entries `first` to `last` starts anywhere in `bytes`. */
export function holdsFrameHeader(bytes: Buffer, first: LogIndex, last: LogIndex): boolean {
  for (let at = 0; at + FRAME_HEADER_BYTES <= bytes.length; at++) {
    const index = bytes.readUIntLE(at + 12, 6);
    if (index >= first && index <= last && frameLength(bytes, at, index) !== null) return true;
  }
  return false;
}

/** The entry in a frame that `frameLength` has measured, or null when its data is cut short or corrupt. */
export function frameEntry(bytes: Buffer, at: number, length: number): Entry | null {
  if (at + length > bytes.length) return null;
  const data = bytes.subarray(at + FRAME_HEADER_BYTES, at + length);
  const kind = KINDS[bytes.readUInt32LE(at + 24)];
  if (kind === undefined || bytes.readUInt32LE(at + 4) !== crc32(data)) return null;
  return { index: bytes.readUIntLE(at + 12, 6), term: bytes.readUIntLE(at + 18, 6), kind, data };
}
