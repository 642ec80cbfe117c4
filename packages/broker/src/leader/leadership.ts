/** The leader's access to Raft for one period of leadership: proposals, linearizable reads and backpressure. */
import { isTransient, OrdoError } from "@ordomq/protocol";
import type { Entry, LogIndex, Member, Term } from "@ordomq/raft";
import { type Clock, Condition } from "@ordomq/runtime";
import type { Applier } from "../replication/applier.js";
import type { Replica } from "../replication/replica.js";
import { type Change, isShareable, SHARED_ENTRY_FORMAT, type Stamp } from "../state/command.js";
import { encodeShared, encodeSingle, NO_RECORDS, type Operation } from "../state/entry-data.js";
import { errorOf, type Result } from "../state/result.js";
import type { StateMachine } from "../state/state-machine.js";
import { costOf, EntryBuilder, type EntryContents, OPERATION_OVERHEAD_BYTES, type Proposal } from "./entry-builder.js";
import type { Timestamper } from "./timestamper.js";

/** Limits on the bytes that are accepted and not yet applied, and on the answers that wait for a slave. */
const BUSY = { pendingBytes: 16 * 1024 * 1024, slaveWaiters: 100_000 } as const;
const FULL = { pendingBytes: 128 * 1024 * 1024, slaveWaiters: 200_000 } as const;
const MAX_PENDING_READS = 10_000;
const TICK: Change = { $case: "tick", value: true };

/** A proposed entry that is not completely applied. */
interface PendingEntry {
  /** One for each operation, in order. */
  readonly callbacks: readonly Proposal["done"][];
  readonly bytes: number;
  appliedCount: number;
}

export function notLeader(): OrdoError {
  return new OrdoError("NOT_LEADER", "this node is not the leader of its broker group");
}

/**
 * Runs work of the leader that nobody awaits. The work may fail when leadership ends; any other failure halts the node.
 */
export function inBackground(work: Promise<void>, halt: (cause: unknown) => void): void {
  work.catch((error: unknown) => (error instanceof OrdoError && isTransient(error)) || halt(error));
}

/** Anything that must end when the leadership does, such as a client's session. */
export interface LeadershipListener {
  onLeadershipEnd(): void;
  /** The leader has stopped being `busy`, or `full`. */
  onCapacity?(): void;
}

/**
 * One unbroken period in which this node serves as leader. The leader's services propose entries and make linearizable
 * reads through it. It begins once every earlier entry is applied, so the only unapplied entries are its own proposals.
 *
 * When a leadership ends, its open proposals get no result. A later leader may still commit them, so none of them may
 * be reported as refused.
 */
export class Leadership {
  readonly term: Term;
  /** Sees each operation as it is proposed. */
  onProposed: ((operation: Operation) => void) | null = null;
  readonly #replica: Replica;
  readonly #applier: Applier;
  readonly #timestamper: Timestamper;
  readonly #nextEntry = new EntryBuilder();
  readonly #pendingEntries = new Map<LogIndex, PendingEntry>();
  readonly #reads = new Map<number, { index: LogIndex | null; readonly done: () => void }>();
  /** On a SYNC_MASTER: answers that wait until a slave has the log through their index. */
  readonly #slaveWaiters: { readonly index: LogIndex; readonly done: () => void }[] | null;
  readonly #listeners = new Set<LeadershipListener>();
  readonly #endedCondition: Condition;
  /** Each waits until `#appliedCount` has reached its count. */
  readonly #applyWaiters: { readonly count: number; readonly done: () => void }[] = [];
  #proposedCount = 0;
  #appliedCount = 0;
  #pendingBytes = 0;
  #ended = false;

  constructor(replica: Replica, applier: Applier, timestamper: Timestamper, clock: Clock, awaitsSlave: boolean) {
    this.#slaveWaiters = awaitsSlave ? [] : null;
    this.term = replica.status.term;
    this.#replica = replica;
    this.#applier = applier;
    this.#timestamper = timestamper;
    this.#endedCondition = new Condition(clock);
  }

  get state(): StateMachine {
    return this.#applier.state;
  }

  /** The wall time that a majority's clocks have reached. Unlike log time, it follows them back after a jump. */
  get wallMs(): number {
    return this.#timestamper.wallMs;
  }

  /** The time from which a message's delay is measured. */
  get startOfDelayMs(): number {
    return this.#timestamper.startOfDelayMs;
  }

  get ended(): boolean {
    return this.#ended;
  }

  /** While busy, the leader reads only from producers that have few unanswered bytes. */
  get busy(): boolean {
    return this.#reaches(BUSY);
  }

  /** While full, the leader reads from no producer. */
  get full(): boolean {
    return this.#reaches(FULL);
  }

  /** Grows for as long as the broker group makes progress. */
  get appliedIndex(): LogIndex {
    return this.#applier.appliedIndex;
  }

  /** The index edits that this node has yet to write. */
  get unwrittenEdits(): number {
    return this.#applier.index.unwrittenEdits;
  }

  /** Counts bytes that wait to be proposed toward backpressure. Pass a negative number when they stop waiting. */
  addPendingBytes(bytes: number): void {
    if (bytes >= 0 || !this.busy) this.#pendingBytes += bytes;
    else this.#notifyingCapacity(() => (this.#pendingBytes += bytes));
  }

  addListener(listener: LeadershipListener): void {
    this.assertActive();
    this.#listeners.add(listener);
  }

  removeListener(listener: LeadershipListener): void {
    this.#listeners.delete(listener);
  }

  /** Resolves true after `ms`, or false as soon as the leadership ends. */
  async sleep(ms: number): Promise<boolean> {
    return !(await this.#endedCondition.until(() => this.#ended, ms));
  }

  /**
   * Calls `done` once the change is committed and applied, or never if the leadership ends first. Changes are applied in
   * call order. The sends and acks of one turn of the event loop share an entry.
   */
  propose(change: Change, done: (result: Result) => void, records: Uint8Array = NO_RECORDS): void {
    if (this.#ended) return;
    const proposal = { change, records, done };
    this.#proposedCount++;
    this.onProposed?.(proposal);
    const shares = isShareable(change) && this.state.format >= SHARED_ENTRY_FORMAT;
    this.#pendingBytes += costOf(proposal);
    if (!shares || !this.#nextEntry.hasRoomFor(records.length)) this.closeEntry();
    if (!shares) return this.#appendAlone(proposal);
    if (this.#nextEntry.empty) this.#replica.wake();
    this.#nextEntry.add(proposal);
    if (this.#nextEntry.full) this.closeEntry();
  }

  /**
   * Commits operations in one entry, so that every node applies all of them or none. It needs a log format with shared
   * entries. `onApplied` gets the result of the first operation, and runs before any later change is applied.
   */
  commitTogether<T>(operations: readonly Operation[], onApplied: (result: Result) => T): Promise<T> {
    return this.#whileServing<T>((resolve) => {
      const recordBytes = operations.reduce((sum, { records }) => sum + records.length, 0);
      if (!this.#nextEntry.hasRoomFor(recordBytes)) this.closeEntry();
      if (this.#ended) return;
      if (this.#nextEntry.empty) this.#replica.wake();
      let first: Result | undefined;
      let left = operations.length;
      const done = (result: Result): void => {
        first ??= result;
        if (--left === 0) resolve(onApplied(first));
      };
      for (const { change, records } of operations) {
        const proposal = { change, records, done };
        this.#proposedCount++;
        this.onProposed?.(proposal);
        this.#pendingBytes += costOf(proposal);
        this.#nextEntry.add(proposal);
      }
      if (this.#nextEntry.full) this.closeEntry();
    });
  }

  /** Hands the gathered operations to Raft, as one entry. The replica calls it at the end of the turn. */
  closeEntry(): void {
    if (this.#nextEntry.empty) return;
    const contents = this.#nextEntry.take();
    this.#append(contents, (stamp) => encodeShared(stamp, contents.proposals));
  }

  /** Proposes an empty entry if the log needs a fresh timestamp. Call it periodically. */
  tick(): void {
    if (this.#timestamper.tickIsDue) this.propose(TICK, () => {});
  }

  /** Like `propose`, but rejects if the leadership ends first or the change is refused. */
  async commit(change: Change, records?: Uint8Array): Promise<void> {
    const result = await this.commitThen(change, (applied) => applied, records);
    if (result.kind === "refused") throw errorOf(result);
  }

  /** `onApplied` runs before any later change is applied, and gives the promise its value. */
  commitThen<T>(change: Change, onApplied: (result: Result) => T, records?: Uint8Array): Promise<T> {
    return this.#whileServing<T>((resolve) => this.propose(change, (result) => resolve(onApplied(result)), records));
  }

  /** Commits a new membership. Rejects with a transient error while another membership change is under way. */
  commitMembers(members: readonly Member[]): Promise<void> {
    return this.#whileServing<void>((resolve) => {
      this.closeEntry();
      const index = this.#replica.changeMembers(this.term, members);
      if (index === null) throw new OrdoError("UNAVAILABLE", "another change of members is under way");
      this.#proposedCount++;
      this.#pendingEntries.set(index, { callbacks: [(): void => resolve()], bytes: 0, appliedCount: 0 });
    });
  }

  /**
   * On a SYNC_MASTER, calls `done` once a slave has every entry applied so far, which may never happen. In other modes,
   * calls `done` at once.
   */
  whenSlaveAcked(done: () => void): void {
    if (this.#slaveWaiters === null) return done();
    this.#slaveWaiters.push({ index: this.#applier.appliedIndex, done });
  }

  releaseSlaveWaiters(): void {
    if (this.#slaveWaiters === null || this.#slaveWaiters.length === 0) return;
    const slaveIndex = Math.max(0, ...this.#replica.followers.map(({ matchIndex }) => matchIndex));
    const ready = this.#slaveWaiters.findLastIndex(({ index }) => index <= slaveIndex) + 1;
    this.#notifyingCapacity(() => this.#slaveWaiters?.splice(0, ready).forEach(({ done }) => done()));
  }

  slaveAcked(): Promise<void> {
    return this.#whileServing<void>((resolve) => {
      this.whenSlaveAcked(resolve);
      this.releaseSlaveWaiters();
    });
  }

  /** Resolves once everything that has been proposed so far is applied. It costs no entry of its own. */
  proposalsApplied(): Promise<void> {
    return this.#whileServing<void>((done) => {
      if (this.#appliedCount === this.#proposedCount) done();
      else this.#applyWaiters.push({ count: this.#proposedCount, done });
    });
  }

  /** Throws if the leadership has ended. Whatever was read from the index before an `await` may be stale then. */
  assertActive(): void {
    if (this.#ended) throw notLeader();
  }

  /** Raft's read index: resolves once the state shows all that any leader had acknowledged before the call. */
  async readBarrier(): Promise<void> {
    if (this.#reads.size >= MAX_PENDING_READS) throw new OrdoError("UNAVAILABLE", "too many reads are waiting");
    await this.#whileServing<void>((done) => this.#reads.set(this.#replica.readIndex(), { index: null, done }));
  }

  onReadReady(id: number, index: LogIndex): void {
    const read = this.#reads.get(id);
    if (read !== undefined) read.index = index;
  }

  /** Call it after each operation of the entry, in order. */
  onApplied(entry: Entry, result: Result): void {
    const pending = this.#pendingEntries.get(entry.index);
    if (pending === undefined) return;
    if (entry.term !== this.term) return this.end();
    this.#appliedCount++;
    pending.callbacks[pending.appliedCount++]?.(result);
    while (this.#applyWaiters[0]?.count === this.#appliedCount) this.#applyWaiters.shift()?.done();
    if (pending.appliedCount < pending.callbacks.length) return;
    this.#pendingEntries.delete(entry.index);
    this.addPendingBytes(-pending.bytes);
  }

  releaseReads(): void {
    for (const [id, { index, done }] of this.#reads) {
      if (index === null || index > this.#applier.appliedIndex) return;
      this.#reads.delete(id);
      done();
    }
  }

  end(): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#nextEntry.take();
    this.#pendingEntries.clear();
    this.#reads.clear();
    for (const listener of this.#listeners) listener.onLeadershipEnd();
    this.#listeners.clear();
    this.#endedCondition.notifyAll();
  }

  #appendAlone(proposal: Proposal): void {
    const { change, records } = proposal;
    this.#append({ proposals: [proposal], recordBytes: records.length }, (stamp) =>
      encodeSingle(stamp, change, records),
    );
  }

  #append({ proposals, recordBytes }: EntryContents, encode: (stamp: Stamp) => Buffer): void {
    if (this.#ended) return;
    const { correction, stamp } = this.#timestamper.next();
    if (correction !== null) this.#replica.propose(this.term, encodeSingle(correction, TICK));
    const data = encode(stamp);
    const index = this.#replica.propose(this.term, data);
    if (index === null) return this.end();
    // The commands count from here on, since their size was not known before.
    this.#pendingBytes += data.length - recordBytes;
    const bytes = data.length + proposals.length * OPERATION_OVERHEAD_BYTES;
    this.#pendingEntries.set(index, { callbacks: proposals.map(({ done }) => done), bytes, appliedCount: 0 });
  }

  #reaches({ pendingBytes, slaveWaiters }: typeof BUSY | typeof FULL): boolean {
    return this.#pendingBytes >= pendingBytes || (this.#slaveWaiters?.length ?? 0) >= slaveWaiters;
  }

  #notifyingCapacity(action: () => void): void {
    const { busy, full } = this;
    action();
    if ((busy && !this.busy) || (full && !this.full)) for (const listener of this.#listeners) listener.onCapacity?.();
  }

  #whileServing<T>(start: (resolve: (value: T) => void) => void): Promise<T> {
    return new Promise((resolve, reject) => {
      const listener = { onLeadershipEnd: (): void => reject(notLeader()) };
      this.addListener(listener);
      try {
        start((value) => {
          this.removeListener(listener);
          resolve(value);
        });
      } catch (error) {
        this.removeListener(listener);
        throw error;
      }
    });
  }
}
