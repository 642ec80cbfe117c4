/** Measures an LZ4 frame before it is decompressed, since the decoder takes no limit and a frame need not state its size. */

const MAGIC = 0x184d2204;
const FLAGS = { dictionary: 0x01, contentChecksum: 0x04, contentSize: 0x08, blockChecksums: 0x10 } as const;
const UNCOMPRESSED_BLOCK = 2 ** 31;
const MIN_MATCH_BYTES = 4;

/** Throws unless the bytes are exactly one frame. */
export function lz4ContentBytes(frame: Buffer): number {
  if (frame.length < 5 || frame.readUInt32LE(0) !== MAGIC) throw new Error("it is no LZ4 frame");
  const bytesIf = (flag: number, bytes: number): number => ((frame.readUInt8(4) & flag) === 0 ? 0 : bytes);
  let at = 7 + bytesIf(FLAGS.contentSize, 8) + bytesIf(FLAGS.dictionary, 4);
  let contentBytes = 0;
  for (;;) {
    if (at + 4 > frame.length) throw new Error("it is cut short");
    const header = frame.readUInt32LE(at);
    at += 4;
    if (header === 0) break;
    const block = frame.subarray(at, (at += header % UNCOMPRESSED_BLOCK));
    contentBytes += header >= UNCOMPRESSED_BLOCK ? block.length : blockContentBytes(block);
    at += bytesIf(FLAGS.blockChecksums, 4);
  }
  if (at + bytesIf(FLAGS.contentChecksum, 4) !== frame.length) throw new Error("it does not end where its frame does");
  return contentBytes;
}

/** A block is a run of sequences. Each has a token, literals and, unless it is the last, a match. */
function blockContentBytes(block: Buffer): number {
  let at = 0;
  const lengthFrom = (nibble: number): number => {
    let length = nibble;
    for (let more = nibble === 15 ? 255 : 0; more === 255; length += more) more = block[at++] ?? 0;
    return length;
  };
  let bytes = 0;
  while (at < block.length) {
    const token = block[at++] ?? 0;
    const literals = lengthFrom(token >> 4);
    bytes += literals;
    at += literals + 2;
    if (at <= block.length) bytes += MIN_MATCH_BYTES + lengthFrom(token & 15);
  }
  return bytes;
}
