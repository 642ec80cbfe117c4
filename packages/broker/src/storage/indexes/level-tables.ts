/**
 * Checks LevelDB's table files against their own block checksums.
 *
 * classic-level never has LevelDB verify them, and LevelDB aborts the whole process on some damaged blocks. Unchecked,
 * one bad sector in a disposable index would crash the node at every start.
 *
 * A table ends with a footer that locates its meta block and its index block; the index block locates the data blocks.
 * Each block is followed by a compression type and a masked CRC-32C of both.
 */
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { BinaryReader } from "@bufbuild/protobuf/wire";

const FOOTER_BYTES = 48;
const FOOTER_MAGIC = "57fb808b247547db";
const TRAILER_BYTES = 5;
const CRC_MASK = 0xa282ead8;

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

export async function tablesAreValid(directory: string): Promise<boolean> {
  for (const name of await readdir(directory).catch(() => [])) {
    if (name.endsWith(".ldb") && !(await readFile(join(directory, name)).then(isValid, () => false))) return false;
  }
  return true;
}

function isValid(table: Buffer): boolean {
  // A crash during a compaction leaves a table without a footer. LevelDB deletes it, or refuses it with a plain error.
  if (table.length < FOOTER_BYTES || table.toString("hex", table.length - 8) !== FOOTER_MAGIC) return true;
  try {
    const footer = new BinaryReader(table.subarray(-FOOTER_BYTES));
    checkedBlock(table, footer);
    const index = checkedBlock(table, footer);
    const restarts = index.readUInt32LE(index.length - 4);
    // Each entry has three lengths, the part of its key that the one before lacks, and the place of a data block.
    for (const entries = new BinaryReader(index.subarray(0, -4 * (restarts + 1))); entries.pos < entries.len;) {
      const [, keyBytes] = [entries.uint32(), entries.uint32(), entries.uint32()];
      entries.pos += keyBytes;
      checkedBlock(table, entries);
    }
    return true;
  } catch {
    return false;
  }
}

/** The block whose offset and size `handle` reads next. Throws when it fails its checksum. */
function checkedBlock(table: Buffer, handle: BinaryReader): Buffer {
  const start = handle.uint32();
  const end = start + handle.uint32();
  const stored = table.readUInt32LE(end + TRAILER_BYTES - 4);
  let crc = -1;
  for (let at = start; at <= end; at++) crc = (crc >>> 8) ^ (CRC_TABLE[(crc ^ (table[at] ?? 0)) & 0xff] ?? 0);
  crc = ~crc;
  if ((((crc >>> 15) | (crc << 17)) + CRC_MASK) >>> 0 !== stored) throw new Error("a block fails its checksum");
  return table.subarray(start, end);
}
