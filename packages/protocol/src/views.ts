/** A view of a buffer keeps all of that buffer in memory. This module decides when a view is worth copying. */
import { asBuffer } from "./codec.js";

/** Whether views of this total size would use less than `share` of the memory that they keep. */
export function isSmallPart(bytes: number, { byteLength }: ArrayBufferLike, share: number = 1 / 2): boolean {
  return bytes < share * byteLength;
}

/** Copies a small view of a large buffer, so that keeping it does not keep that buffer in memory. */
export function withOwnMemory(view: Uint8Array): Buffer {
  return isSmallPart(view.length, view.buffer) ? Buffer.from(view) : asBuffer(view);
}
