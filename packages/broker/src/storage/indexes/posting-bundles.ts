/**
 * Keeps most postings of frequent keys out of the tree. The tree rewrites a posting on each level, and LevelDB compacts
 * the tree's scattered keys many times over. A bundle is written once, and its key follows those of earlier bundles.
 *
 * When the root spills, a frequent key's postings go into a bundle, which it shares with a few other keys. The tree gets
 * only the key's postings of its last entry, so a key's last message is found without a bundle, and one pointer.
 *
 * Key: "v", the last entry of the spill, the bundle's number. Value: postings.
 *
 * A pointer is a posting of the key's last entry. Its queue id is -1 minus the bundle's number, so it counts as older
 * than the entry's other postings. Its offset is the last entry of the spill.
 */
import type { LogIndex } from "@ordomq/raft";
import { IndexCorrupted, type Pair } from "./index-store.js";
import { type IndexTable, numberAt, pack } from "./index-table.js";
import type { Candidate } from "./lookup-index.js";
import {
  copyPosting,
  entryAt,
  entryIn,
  hashIn,
  POSTING_BYTES,
  type PostingBuffer,
  viewOf,
  writePosting,
} from "./postings.js";

/** A key with fewer postings in one spill would gain little. */
const MIN_BUNDLED = 4;
/** A key with more postings than this has a bundle to itself, so it slows no other key's look-ups. */
const BUNDLE_POSTINGS = 512;

export function isPointer({ queueId }: Candidate): boolean {
  return queueId < 0;
}

export function lastEntryOfBundle([key]: Pair): LogIndex {
  return numberAt(key.subarray(1), 0);
}

export async function readBundle(table: IndexTable, { queueId, offset }: Candidate): Promise<Buffer> {
  const [postings] = await table.get([pack("v", offset, -1 - queueId)]);
  if (!postings) throw new IndexCorrupted("a bundle of order keys is missing");
  return postings;
}

/** Puts the bundles of a root that is not empty into the table, and returns the postings that the tree must take. */
export function putBundles(table: IndexTable, root: PostingBuffer): Buffer {
  const postings = root.encodedAfter(0);
  const spillIndex = entryAt(postings, -1);
  // A key is named by the number of its first posting. These arrays go by that number.
  const keys = root.firstWithSameHash();
  const [counts, lasts, bundleOf] = [
    new Uint32Array(keys.length),
    new Uint32Array(keys.length),
    new Uint16Array(keys.length),
  ];
  for (let i = 0; i < keys.length; i++) {
    const key = keys[i] ?? 0;
    counts[key] = (counts[key] ?? 0) + 1;
    lasts[key] = i;
  }
  const [rest, bundled] = [Buffer.allocUnsafe(postings.length), Buffer.allocUnsafe(postings.length)];
  const [source, restView, bundledView] = [viewOf(postings), viewOf(rest), viewOf(bundled)];
  /** Byte ranges of `bundled`. */
  const bundles = [{ start: 0, end: 0 }];
  let [restBytes, reservedBytes] = [0, 0];
  for (let i = 0; i < keys.length; i++) {
    const [at, key] = [i * POSTING_BYTES, keys[i] ?? 0];
    const [count, last] = [counts[key] ?? 0, lasts[key] ?? 0];
    const lastIndex = count < MIN_BUNDLED ? 0 : entryIn(source, last * POSTING_BYTES);
    if (entryIn(source, at) >= lastIndex) {
      restBytes = copyPosting(source, at, restView, restBytes);
      if (i === last && entryIn(source, key * POSTING_BYTES) < lastIndex)
        restBytes = writePosting(
          restView,
          restBytes,
          hashIn(source, at),
          -1 - (bundleOf[key] ?? 0),
          spillIndex,
          lastIndex,
        );
      continue;
    }
    if (i === key) {
      const filled = (reservedBytes - (bundles.at(-1)?.start ?? 0)) / POSTING_BYTES;
      if (filled > 0 && filled + count > BUNDLE_POSTINGS) bundles.push({ start: reservedBytes, end: reservedBytes });
      bundleOf[key] = bundles.length - 1;
      reservedBytes += count * POSTING_BYTES;
    }
    const bundle = bundles[bundleOf[key] ?? 0];
    if (bundle !== undefined) bundle.end = copyPosting(source, at, bundledView, bundle.end);
  }
  for (const [number, { start, end }] of bundles.entries())
    if (end > start) table.put(pack("v", spillIndex, number), bundled.subarray(start, end));
  return rest.subarray(0, restBytes);
}
