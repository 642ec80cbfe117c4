/**
 * A run holds the postings of one hash in about four bytes each. It is a row of varints: the hash, the number of postings,
 * and for each posting its queue id, offset and entry index. The last two are the differences from the posting before,
 * or from 0, in zigzag form.
 */
import { IndexCorrupted } from "./index-store.js";
import type { Candidate } from "./lookup-index.js";
import { entryIn, hashIn, offsetIn, POSTING_BYTES, queueIn } from "./postings.js";

/**
 * Writes the source's postings with these numbers, and returns the position after them. The run takes less room than
 * they and one more posting do in the source.
 */
export function writeRun(bytes: Buffer, start: number, source: DataView, numbers: Uint32Array): number {
  let end = writeVarint(bytes, start, hashIn(source, (numbers[0] ?? 0) * POSTING_BYTES));
  end = writeVarint(bytes, end, numbers.length);
  let [lastOffset, lastIndex] = [0, 0];
  for (const number of numbers) {
    const at = number * POSTING_BYTES;
    const offset = offsetIn(source, at);
    const entryIndex = entryIn(source, at);
    end = writeVarint(bytes, end, queueIn(source, at));
    end = writeVarint(bytes, end, toZigzag(offset - lastOffset));
    end = writeVarint(bytes, end, toZigzag(entryIndex - lastIndex));
    lastOffset = offset;
    lastIndex = entryIndex;
  }
  return end;
}

/** Finds the run of this hash in a row of runs, and returns its postings in the order in which they were written. */
export function readRun(bytes: Buffer, hash: number): Candidate[] {
  let at = 0;
  const next = (): number => {
    for (let number = 0, scale = 1; ; scale *= 128) {
      const byte = bytes[at++] ?? 0;
      number += (byte & 127) * scale;
      if (byte < 128) return number;
    }
  };
  while (at < bytes.length) {
    const isWanted = next() === hash;
    const postings = [];
    for (let left = next(), offset = 0, entryIndex = 0; left > 0; left--) {
      const queueId = next();
      offset += fromZigzag(next());
      entryIndex += fromZigzag(next());
      if (isWanted) postings.push({ queueId, offset, entryIndex });
    }
    if (isWanted) return postings;
  }
  throw new IndexCorrupted("a bundle of order keys lacks a key");
}

/** Protobuf's writer would make an object or two for each number, and a bigint for one of over 32 bits. */
function writeVarint(bytes: Buffer, start: number, number: number): number {
  let at = start;
  let rest = number;
  for (; rest >= 128; rest = Math.floor(rest / 128)) bytes[at++] = rest | 128;
  bytes[at] = rest;
  return at + 1;
}

function toZigzag(number: number): number {
  return number < 0 ? -2 * number - 1 : 2 * number;
}

function fromZigzag(number: number): number {
  return number % 2 === 1 ? -(number + 1) / 2 : number / 2;
}
