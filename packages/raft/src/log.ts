/** The in-memory part of the Raft log, and helpers that compare log positions and measure entries. */
import { invariant } from "./invariant.js";
import { decodeMembers, votersOf } from "./members.js";
import { TermStarts } from "./term-starts.js";
import type { Entry, LogIndex, LogPoint, Member, NodeId, RestoredState, Snapshot, Term } from "./types.js";

/** Every entry is charged this much beyond its data, so that limits in bytes also bound a flood of tiny entries. */
const ENTRY_OVERHEAD_BYTES = 256;

export function entryCost(entry: Entry): number {
  return entry.data.length + ENTRY_OVERHEAD_BYTES;
}

/** Positive when a log that ends at `a` is more up to date than one that ends at `b`. */
export function comparePoints(a: LogPoint, b: LogPoint): number {
  return a.term - b.term || a.index - b.index;
}

interface Membership {
  /** The index of the entry that set this membership, or of the snapshot. */
  readonly index: LogIndex;
  readonly members: Member[];
  readonly voters: readonly NodeId[];
}

function membershipOf(index: LogIndex, members: Member[]): Membership {
  return { index, members, voters: votersOf(members) };
}

/**
 * The Raft core's view of the log: the term of every entry, the memberships, and the newest entries themselves. An
 * entry stays in memory at least until it is durable, so every entry is either here or on disk.
 */
export class RaftLog {
  readonly #cacheBytes: number;
  readonly #termStarts: TermStarts;
  #snapshot: Snapshot | null;
  #baseMembership: Membership;
  #membershipChanges: Membership[];
  #appendedBytes = 0;
  #recent: Entry[] = [];
  #recentBytes = 0;
  #lastIndex: LogIndex;
  #durableIndex: LogIndex;
  #watermarkIndex: LogIndex;
  #commitIndex: LogIndex;

  constructor(restored: RestoredState, initialMembers: Member[], cacheBytes: number) {
    invariant(restored.commitIndex <= restored.lastIndex, "commit index beyond the log", restored);
    this.#cacheBytes = cacheBytes;
    this.#termStarts = new TermStarts(restored.termStarts);
    this.#lastIndex = restored.lastIndex;
    this.#durableIndex = this.#watermarkIndex = restored.lastIndex;
    this.#snapshot = restored.snapshot;
    this.#commitIndex = Math.max(restored.commitIndex, this.snapshotIndex);
    this.#baseMembership = membershipOf(this.snapshotIndex, restored.snapshot?.members ?? initialMembers);
    this.#membershipChanges = restored.membershipChanges.map(({ index, data }) =>
      membershipOf(index, decodeMembers(data)),
    );
  }

  get snapshot(): Snapshot | null {
    return this.#snapshot;
  }

  /** The log holds the entries after this index. */
  get snapshotIndex(): LogIndex {
    return this.#snapshot?.index ?? 0;
  }

  /** The newest membership, whether it is committed or not. */
  get membership(): Membership {
    return this.#membershipChanges.at(-1) ?? this.#baseMembership;
  }

  /** The total cost of the entries that were appended since this object was created. */
  get appendedBytes(): number {
    return this.#appendedBytes;
  }

  get lastIndex(): LogIndex {
    return this.#lastIndex;
  }

  get last(): LogPoint {
    return { index: this.#lastIndex, term: this.termAt(this.#lastIndex) };
  }

  /** The log is synced through this index. */
  get durableIndex(): LogIndex {
    return this.#durableIndex;
  }

  /** The durable watermark. If corruption takes an entry through this index, the node will know that it had it. */
  get watermarkIndex(): LogIndex {
    return this.#watermarkIndex;
  }

  get commitIndex(): LogIndex {
    return this.#commitIndex;
  }

  termAt(index: LogIndex): Term {
    invariant(index <= this.#lastIndex, "term asked beyond the log", { index });
    return this.#termStarts.termAt(index);
  }

  /**
   * Whether the log has an entry with this index and term. Entries before the snapshot are committed, so they match any
   * leader's.
   */
  holds(index: LogIndex, term: Term): boolean {
    return index < this.snapshotIndex || (index <= this.#lastIndex && this.termAt(index) === term);
  }

  membersAt(index: LogIndex): Member[] {
    return (this.#membershipChanges.findLast((change) => change.index <= index) ?? this.#baseMembership).members;
  }

  /**
   * Makes the log begin after the snapshot. If the log does not hold the snapshot's last entry, the whole log is
   * dropped, and nothing is durable until the snapshot is.
   */
  applySnapshot(snapshot: Snapshot): void {
    if (!this.holds(snapshot.index, snapshot.term)) {
      this.#termStarts.truncateFrom(1);
      this.#membershipChanges = [];
      this.#recent = [];
      this.#recentBytes = this.#durableIndex = this.#watermarkIndex = 0;
      this.#lastIndex = snapshot.index;
    }
    this.#snapshot = snapshot;
    this.#termStarts.compactTo(snapshot);
    this.#baseMembership = membershipOf(snapshot.index, snapshot.members);
    this.#membershipChanges = this.#membershipChanges.filter(({ index }) => index > snapshot.index);
    this.commitThrough(snapshot.index);
  }

  /** The last index at or before `index` at which this log could agree with one that has `term` there. */
  lastPossibleMatch(index: LogIndex, term: Term): LogIndex {
    const firstLater = this.#termStarts.points.find((start) => start.term > term);
    return Math.min(index, firstLater === undefined ? this.#lastIndex : firstLater.index - 1);
  }

  /** Entries from `from` on, up to about `maxBytes` but at least one, or null when `from` is only on disk. */
  recent(from: LogIndex, maxBytes: number, through: LogIndex = Infinity): Entry[] | null {
    const start = from - this.#firstRecentIndex;
    if (start < 0) return null;
    const entries: Entry[] = [];
    for (
      let bytes = 0, entry = this.#recent[start];
      entry !== undefined;
      entry = this.#recent[start + entries.length]
    ) {
      bytes += entryCost(entry);
      if (entry.index > through || (bytes > maxBytes && entries.length > 0)) break;
      entries.push(entry);
    }
    return entries;
  }

  recentEntry(index: LogIndex): Entry | null {
    const position = index - this.#firstRecentIndex;
    return position < 0 ? null : (this.#recent[position] ?? null);
  }

  append(entry: Entry): void {
    const lastTerm = this.#termStarts.termAt(this.#lastIndex);
    invariant(entry.index === this.#lastIndex + 1 && entry.term >= lastTerm, "entry does not follow the log");
    this.#termStarts.add(entry);
    this.#recent.push(entry);
    this.#recentBytes += entryCost(entry);
    this.#appendedBytes += entryCost(entry);
    this.#lastIndex = entry.index;
    if (entry.kind === "members") this.#membershipChanges.push(membershipOf(entry.index, decodeMembers(entry.data)));
  }

  truncateFrom(index: LogIndex): void {
    invariant(index > this.#commitIndex, "truncating a committed entry", { index, commitIndex: this.#commitIndex });
    for (const entry of this.#recent.splice(Math.max(0, index - this.#firstRecentIndex))) {
      this.#recentBytes -= entryCost(entry);
    }
    this.#termStarts.truncateFrom(index);
    this.#membershipChanges = this.#membershipChanges.filter((change) => change.index < index);
    this.#lastIndex = index - 1;
    this.#durableIndex = Math.min(this.#durableIndex, this.#lastIndex);
    this.#watermarkIndex = Math.min(this.#watermarkIndex, this.#lastIndex);
  }

  commitThrough(index: LogIndex): void {
    invariant(index <= this.#lastIndex, "committing beyond the log", { index });
    this.#commitIndex = Math.max(this.#commitIndex, index);
  }

  raiseWatermark(index: LogIndex): void {
    this.#watermarkIndex = Math.max(this.#watermarkIndex, index);
    this.markDurable(index);
  }

  markDurable(index: LogIndex): void {
    this.#durableIndex = Math.max(this.#durableIndex, index);
    this.#evict(this.#durableIndex, this.#cacheBytes, 0);
  }

  /** Keeps in memory the entry at `index`, all later ones, and at most `keptBytes` of the durable ones before it. */
  releaseBefore(index: LogIndex, keptBytes: number): void {
    if (this.#recentBytes <= keptBytes) return;
    const later = this.#recent.slice(Math.max(0, index - this.#firstRecentIndex));
    const laterBytes = later.reduce((sum, entry) => sum + entryCost(entry), 0);
    this.#evict(Math.min(index - 1, this.#durableIndex), keptBytes, laterBytes);
  }

  /** Drops the oldest entries, up to `through`, if the entries in memory take over `limitBytes + exemptBytes`. */
  #evict(through: LogIndex, limitBytes: number, exemptBytes: number): void {
    if (this.#recentBytes - exemptBytes <= limitBytes) return;
    // Evicting well below the limit spreads the cost of shifting the array over many entries.
    let evicted = 0;
    for (const entry of this.#recent) {
      if (entry.index > through || this.#recentBytes - exemptBytes <= limitBytes * 0.75) break;
      this.#recentBytes -= entryCost(entry);
      evicted++;
    }
    this.#recent = this.#recent.slice(evicted);
  }

  get #firstRecentIndex(): LogIndex {
    return this.#lastIndex - this.#recent.length + 1;
  }
}
