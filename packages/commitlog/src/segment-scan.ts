/** Scans the frames of a segment file, to find where the valid ones end. */
import { type DiskFile, readUpToBadBlock } from "./disk.js";
import { frameEntry, frameLength } from "./frame.js";
import { SegmentIndex } from "./segment-index.js";

export const SCAN_CHUNK_BYTES = 4 * 1024 * 1024;

/** Extends the index over every valid frame that follows its end. */
export async function scan(file: DiskFile, size: number, segmentIndex: SegmentIndex): Promise<void> {
  for (let wanted = SCAN_CHUNK_BYTES; segmentIndex.end.position < size;) {
    const remaining = size - segmentIndex.end.position;
    const bytes = await readUpToBadBlock(file, segmentIndex.end.position, Math.min(wanted, remaining));
    let at = 0;
    let length = frameLength(bytes, at, segmentIndex.end.index);
    if (length === null || length > remaining) return;
    while (length !== null && at + length <= bytes.length) {
      const entry = frameEntry(bytes, at, length);
      if (entry === null) return;
      segmentIndex.add(entry, length);
      at += length;
      length = frameLength(bytes, at, segmentIndex.end.index);
    }
    if (at === 0 && bytes.length < Math.min(wanted, remaining)) return;
    wanted = Math.max(SCAN_CHUNK_BYTES, length ?? 0);
  }
}

/** Whether the file has lost the last frames that its index lists, and is only long enough because of its padding. */
export async function endsInZeros(file: DiskFile, size: number, segmentIndex: SegmentIndex): Promise<boolean> {
  if (size === segmentIndex.end.position) return false;
  const tail = new SegmentIndex(segmentIndex.span(segmentIndex.end.index - 1, 0).from);
  await scan(file, segmentIndex.end.position, tail);
  return tail.end.index < segmentIndex.end.index;
}
