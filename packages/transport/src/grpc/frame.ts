/** This module lays out a message's gRPC frame so that its large fields go to the socket without being copied. */
import { isSmallPart } from "@ordomq/protocol";

/** A gRPC frame starts with a compression flag (u8) and its length (u32). */
export const PREFIX_BYTES = 5;
/** Each buffer of a write has a cost of its own, which is more than that of copying a shorter chunk. */
const MIN_UNCOPIED_BYTES = 8 * 1024;

/** Returns the buffers to write, in order, for the message that `chunks` encode. */
export function frameOf(chunks: readonly Uint8Array[]): Uint8Array[] {
  const prefix = Buffer.allocUnsafe(PREFIX_BYTES);
  prefix[0] = 0;
  prefix.writeUInt32BE(lengthOf(chunks), 1);
  const buffers: Uint8Array[] = [];
  let toCopy: Uint8Array[] = [prefix];
  for (const chunk of chunks) {
    // A chunk keeps all of its `ArrayBuffer` in memory until the peer has read it, and the memory limits count only
    // the chunk. So a small part of a large buffer is copied.
    if (chunk.length < MIN_UNCOPIED_BYTES || isSmallPart(chunk.length, chunk.buffer)) {
      toCopy.push(chunk);
      continue;
    }
    if (toCopy.length > 0) buffers.push(Buffer.concat(toCopy));
    buffers.push(chunk);
    toCopy = [];
  }
  if (toCopy.length > 0) buffers.push(Buffer.concat(toCopy));
  return buffers;
}

function lengthOf(chunks: readonly Uint8Array[]): number {
  return chunks.reduce((bytes, chunk) => bytes + chunk.length, 0);
}
