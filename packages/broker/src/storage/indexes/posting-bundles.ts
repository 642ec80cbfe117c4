/**
 * Keeps most postings of frequent keys out of the tree. The tree rewrites a posting on each level, and LevelDB compacts
 * the tree's scattered keys many times over. A bundle is written once, and its key follows those of earlier bundles.
 *
 * When the root spills, a frequent key's postings go into a bundle, which it shares with a few other keys. The tree gets
 * only the key's postings of its last entry, so a key's last message is found without a bundle, and one pointer.
 *
 * Key: "v", the last entry of the spill, the bundle's number.
 * Value: a run of postings for each key.
 *
 * A pointer is a posting of the key's last entry. Its queue id is -1 minus the bundle's number, so it counts as older
 * than the entry's other postings. Its offset is the last entry of the spill.
 */
import type { LogIndex } from "@ordomq/raft";
import { IndexCorrupted, type Pair } from "./index-store.js";
import { type IndexTable, numberAt, pack } from "./index-table.js";
import type { Candidate } from "./lookup-index.js";
import { readRun, writeRun } from "./posting-runs.js";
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

/** What becomes of a posting in a spill. */
const [UNDECIDED, KEPT, BUNDLED] = [0, 1, 2];

export function isPointer({ queueId }: Candidate): boolean {
  return queueId < 0;
}

export function lastEntryOfBundle([key]: Pair): LogIndex {
  return numberAt(key.subarray(1), 0);
}

/** The postings that a pointer stands for, newest first. */
export async function readBundle(
  table: IndexTable,
  { queueId, offset }: Candidate,
  hash: number,
): Promise<Candidate[]> {
  const [bundle] = await table.get([pack("v", offset, -1 - queueId)]);
  if (bundle) return readRun(bundle, hash);
  if (offset <= table.marks.expired) return [];
  throw new IndexCorrupted("a bundle of order keys is missing");
}

/** Puts the bundles of a root that is not empty into the table, and returns the postings that the tree must take. */
export function putBundles(table: IndexTable, root: PostingBuffer): Buffer {
  const postings = root.encodedAfter(0);
  const spillIndex = entryAt(postings, -1);
  const rest = Buffer.allocUnsafe(postings.length);
  const [source, target] = [viewOf(postings), viewOf(rest)];
  const bundles = new BundleWriter(table, spillIndex, source);
  const [fates, ofKey] = [new Uint8Array(root.count), new Uint32Array(root.count)];
  // The walk meets each key at its last posting, and fills `rest` from the end.
  let start = rest.length;
  for (let i = root.count - 1; i >= 0; i--) {
    if (fates[i] === BUNDLED) continue;
    const at = i * POSTING_BYTES;
    copyPosting(source, at, target, (start -= POSTING_BYTES));
    if (fates[i] !== UNDECIDED) continue;
    const [count, lastIndex] = [root.findSameHash(i, ofKey), entryIn(source, at)];
    let kept = count < MIN_BUNDLED ? count : 1;
    while (kept < count && entryIn(source, (ofKey[kept] ?? 0) * POSTING_BYTES) === lastIndex) kept++;
    for (let k = 1; k < count; k++) fates[ofKey[k] ?? 0] = k < kept ? KEPT : BUNDLED;
    if (kept === count) continue;
    const bundle = bundles.add(ofKey.subarray(kept, count));
    writePosting(target, (start -= POSTING_BYTES), hashIn(source, at), -1 - bundle, spillIndex, lastIndex);
  }
  bundles.finish();
  return rest.subarray(start);
}

/** Fills the bundles of one spill, one after the other. */
class BundleWriter {
  readonly #table: IndexTable;
  readonly #spillIndex: LogIndex;
  readonly #source: DataView;
  /** The table copies what it is given, so all bundles use these bytes. */
  readonly #bytes: Buffer;
  #number = 0;
  #length = 0;
  #count = 0;

  constructor(table: IndexTable, spillIndex: LogIndex, source: DataView) {
    this.#table = table;
    this.#spillIndex = spillIndex;
    this.#source = source;
    this.#bytes = Buffer.allocUnsafe(source.byteLength);
  }

  /** Adds the source's postings with these numbers, which are of one key. Returns the number of their bundle. */
  add(numbers: Uint32Array): number {
    if (this.#count + numbers.length > BUNDLE_POSTINGS) this.finish();
    this.#length = writeRun(this.#bytes, this.#length, this.#source, numbers);
    this.#count += numbers.length;
    return this.#number;
  }

  finish(): void {
    if (this.#count === 0) return;
    this.#table.put(pack("v", this.#spillIndex, this.#number++), this.#bytes.subarray(0, this.#length));
    this.#length = this.#count = 0;
  }
}
