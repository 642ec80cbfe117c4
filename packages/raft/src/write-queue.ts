import type { Effect, Entry, HardState, LogIndex, Message, MessageOf, Snapshot } from "./types.js";

interface PendingWrite {
  readonly id: number;
  readonly startedTick: number;
  readonly savesState: boolean;
  lastIndex: LogIndex;
  /** The write is durable, and waits only for the watermark. */
  synced: boolean;
  readonly onceDurable: Message[];
}

/**
 * Gathers changes to the log and the hard state into writes for the host. It also holds back each message that depends
 * on those changes until they are durable and under the durable watermark.
 */
export class WriteQueue {
  #hardState: HardState | null = null;
  #truncateFrom: LogIndex | null = null;
  #snapshot: Snapshot | undefined;
  #entries: Entry[] = [];
  #onceDurable: Message[] = [];
  readonly #pending: PendingWrite[] = [];
  #nextId = 1;

  get idle(): boolean {
    return !this.#dirty && this.#pending.length === 0;
  }

  /** A term or vote is not durable yet. */
  get savingHardState(): boolean {
    return this.#hardState !== null || this.#pending.some((write) => write.savesState);
  }

  /** The tick at which the oldest unfinished write was given to the host. */
  get oldestStartedTick(): number | null {
    return this.#pending[0]?.startedTick ?? null;
  }

  save(hardState: HardState): void {
    this.#hardState = hardState;
  }

  append(entry: Entry): void {
    this.#entries.push(entry);
  }

  truncateFrom(index: LogIndex): void {
    this.#entries = this.#entries.filter((entry) => entry.index < index);
    this.#truncateFrom = Math.min(this.#truncateFrom ?? index, index);
    // These writes began under an earlier leader and will complete with this truncation queued behind them. Their
    // completion must not mark the new entries at the same indexes as durable.
    for (const write of this.#pending) write.lastIndex = Math.min(write.lastIndex, index - 1);
  }

  /** Set `replacing` if the log does not hold the snapshot's last entry, so that the snapshot replaces the log. */
  saveSnapshot(snapshot: Snapshot, replacing: boolean): void {
    this.#snapshot = snapshot;
    if (!replacing) return;
    this.#entries = [];
    for (const write of this.#pending) write.lastIndex = 0;
  }

  /** Holds the message until all changes so far are durable. The queue must not be idle. */
  holdUntilDurable(message: Message): void {
    const pendingMessages = (this.#dirty ? undefined : this.#pending.at(-1)?.onceDurable) ?? this.#onceDurable;
    // One message of a kind for each peer keeps this list short while a disk hangs.
    const earlier = pendingMessages.findIndex((other) => other.kind === message.kind && other.to === message.to);
    if (earlier < 0) pendingMessages.push(message);
    else if (!supersedes(pendingMessages[earlier], message)) pendingMessages[earlier] = message;
  }

  /**
   * Turns the changes since the last call into one write. `lastIndex` is where the log ends once that write is done.
   */
  take(lastIndex: LogIndex, tick: number, watermarkMayTrail: boolean): Effect | null {
    if (!this.#dirty) return null;
    const id = this.#nextId++;
    const onlyAppends = this.#hardState === null && this.#truncateFrom === null && this.#snapshot === undefined;
    const write = {
      hardState: this.#hardState,
      truncateFrom: this.#truncateFrom,
      snapshot: this.#snapshot,
      entries: this.#entries,
    };
    this.#pending.push({
      id,
      startedTick: tick,
      savesState: write.hardState !== null,
      lastIndex,
      synced: false,
      onceDurable: this.#onceDurable,
    });
    this.#hardState = null;
    this.#truncateFrom = null;
    this.#snapshot = undefined;
    this.#entries = [];
    this.#onceDurable = [];
    return { kind: "persist", id, write, watermarkMayTrail: watermarkMayTrail && onlyAppends };
  }

  /** Notes that every write up to `id` is synced. Returns the replies to appends that go on waiting for the watermark. */
  synced(id: number): { durableIndex: LogIndex; held: MessageOf<"appendAccepted">[] } {
    let durableIndex = 0;
    const held: MessageOf<"appendAccepted">[] = [];
    for (const write of this.#pending) {
      if (write.id > id) break;
      if (write.synced) continue;
      write.synced = true;
      durableIndex = write.lastIndex;
      for (const message of write.onceDurable) if (message.kind === "appendAccepted") held.push(message);
    }
    return { durableIndex, held };
  }

  /** Completes every write up to `id`. */
  complete(id: number): { watermarkIndex: LogIndex; released: Message[] } {
    const done = this.#pending.splice(0, this.#pending.findLastIndex((write) => write.id <= id) + 1);
    return { watermarkIndex: done.at(-1)?.lastIndex ?? 0, released: done.flatMap((write) => write.onceDurable) };
  }

  get #dirty(): boolean {
    return (
      this.#hardState !== null ||
      this.#truncateFrom !== null ||
      this.#snapshot !== undefined ||
      this.#entries.length > 0
    );
  }
}

/** Whether `a` acknowledges more than `b` in the same term, so that `b` need not be sent. */
export function supersedes(a: Message | undefined, b: Message): boolean {
  if (a?.kind !== "appendAccepted" && a?.kind !== "appendSynced") return false;
  return b.kind === a.kind && a.term === b.term && a.matchIndex > b.matchIndex;
}
