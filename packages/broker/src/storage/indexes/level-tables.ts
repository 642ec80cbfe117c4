/**
 * Checks LevelDB's table files against their own block checksums, before LevelDB opens them.
 *
 * LevelDB verifies those checksums only with its options `paranoid_checks` and `verify_checksums`, and classic-level
 * sets neither and offers no way to. An unverified block does harm in two ways. A zeroed sector usually makes LevelDB
 * abort the process, so a disposable index would crash the node at every start. A flipped bit in a key makes the record
 * vanish without any error, and with it a timer or a dedup key, which the checksums in our own values cannot show. So
 * the check runs at every start: a marker that asks for it only after a crash would catch the first kind alone.
 *
 * A table ends with a footer that locates its meta block and its index block, and the index block locates the data
 * blocks. Each block is followed by a compression type and a masked CRC-32C of both.
 */
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { BinaryReader } from "@bufbuild/protobuf/wire";
import crc32c from "crc-32/crc32c.js";

const FOOTER_BYTES = 48;
const FOOTER_MAGIC = "57fb808b247547db";
const TRAILER_BYTES = 5;
const CRC_MASK = 0xa282ead8;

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
    // Each entry has three lengths, the part of its key that the one before lacks, and the handle of a data block.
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

/** Reads a block handle, which is an offset and a size, and returns that block. Throws if it fails its checksum. */
function checkedBlock(table: Buffer, handle: BinaryReader): Buffer {
  const start = handle.uint32();
  const end = start + handle.uint32();
  const stored = table.readUInt32LE(end + TRAILER_BYTES - 4);
  const crc = crc32c.buf(table.subarray(start, end + 1));
  if ((((crc >>> 15) | (crc << 17)) + CRC_MASK) >>> 0 !== stored) throw new Error("a block fails its checksum");
  return table.subarray(start, end);
}
