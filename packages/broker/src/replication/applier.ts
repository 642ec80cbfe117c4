/** Applies the committed log to the state machine, and maintains the indexes and the checkpoint. */
import type { Checkpoint, CommitLog } from "@ordomq/commitlog";
import type { Entry, LogIndex, LogPoint } from "@ordomq/raft";
import { Condition, type Timer, yieldToLoop } from "@ordomq/runtime";
import type { NodeContext } from "../node-context.js";
import { decodeEntry } from "../state/entry-data.js";
import type { StateEvent } from "../state/observer.js";
import { DONE, type Result } from "../state/result.js";
import { StateMachine } from "../state/state-machine.js";
import { IndexCorrupted, type IndexStore } from "../storage/indexes/index-store.js";
import { Indexes } from "../storage/indexes/indexes.js";
import type { AppliedState } from "../storage/message-reader.js";
import type { Replica } from "./replica.js";
import { SlidingWindowLimit } from "./sliding-window-limit.js";

const MIB = 1024 * 1024;
/** The applier yields to the event loop after the entry that reaches one of these. */
const PER_TURN = { bytes: 2 * MIB, operations: 2048, edits: 4096 } as const;
/** Entries that nobody waits for are applied this often, since many cost little more together than one does alone. */
const GATHER_MS = 20;
const FLUSH_AFTER_MS = 200;
/** With this many unwritten edits, a flush starts ahead of its time. */
const FLUSH_AT_EDITS = 8192;
/** With this many, applying waits for the index store. The leader holds back the sends that cause edits before that. */
const MAX_UNWRITTEN_EDITS = 32_768;
/** A restart after a crash replays at most about this much of the log. */
const CHECKPOINT_EVERY = { bytes: 128 * MIB, operations: 200_000 } as const;
const MAX_REBUILDS = 3;
const LOG_ORIGIN: LogPoint = { index: 0, term: 0 };

export interface ApplierListener {
  /** Called after each operation of an entry, in order, and once for an entry that has none. */
  onApplied(entry: Entry, result: Result): void;
  /** Called in the middle of applying an entry. */
  onEvent(event: StateEvent): void;
  /** The state is about to be discarded and built again. */
  onRebuild(): void;
  /** The applied index has moved. */
  onProgress(): void;
}

/**
 * Applies committed entries to the state machine, and keeps the indexes and the checkpoint in step with it.
 *
 * The applier takes only entries that are also durable on this node, so neither the indexes nor the checkpoint ever
 * describe an entry that a power cut could take back. It starts again from the snapshot when the index is missing or
 * corrupt, or when the leader has sent a snapshot beyond the applied index.
 */
export class Applier implements AppliedState {
  readonly index: Indexes;
  readonly #context: NodeContext;
  readonly #store: CommitLog;
  readonly #condition: Condition;
  readonly #rebuilds: SlidingWindowLimit;
  #state: StateMachine;
  #applied = LOG_ORIGIN;
  #checkpointIndex: LogIndex = 0;
  #sinceCheckpoint = { bytes: 0, operations: 0 };
  #editsSinceClean = 0;
  #corruption: IndexCorrupted | null = null;
  #flushTimer: Timer | null = null;
  /** Runs while entries gather. */
  #gatherTimer: Timer | null = null;
  /** The number of open calls of `until`. */
  #waiters = 0;
  #flushing: Promise<void> | null = null;
  #running: Promise<void> | null = null;
  /** This stays true if an operation throws, so that nothing is saved of an entry that is half applied. */
  #midEntry = false;
  #stopped = false;

  constructor(context: NodeContext, store: CommitLog, indexStore: IndexStore) {
    this.index = new Indexes(indexStore, store.identity.storeId, context.config.dedupWindowMs);
    this.#context = context;
    this.#store = store;
    this.#condition = new Condition(context.clock);
    this.#rebuilds = new SlidingWindowLimit(context.clock, MAX_REBUILDS);
    this.#state = this.#restore(null);
  }

  /** A rebuild replaces this object, so callers must not keep it. */
  get state(): StateMachine {
    return this.#state;
  }

  /** This is 0 from the moment that corruption is found, since the state is about to be discarded. */
  get appliedIndex(): LogIndex {
    return this.#corruption === null ? this.#applied.index : 0;
  }

  /** The term of the last applied entry. */
  get appliedTerm(): number {
    return this.#applied.term;
  }

  /** False while the state still refers to messages that this node's log has already deleted. */
  get coversSnapshot(): boolean {
    return this.#state.logStart >= (this.#store.snapshot?.index ?? 0);
  }

  /** Opens the indexes and loads the checkpoint. Returns a log index that is known to be committed. */
  async open(): Promise<LogIndex> {
    const hadOtherFormat = await this.index.open((point) => this.#store.holds(point));
    const checkpoint = await this.#store.loadCheckpoint();
    if (checkpoint !== null && checkpoint.point.index <= this.index.point.index) {
      this.#state = this.#restore(checkpoint);
    } else if (hadOtherFormat) {
      this.#context.log.info("the index has the format of another release; rebuilding it from the log");
    } else if (this.index.point.index < (checkpoint?.point.index ?? Math.min(1, this.#store.lastIndex))) {
      this.#context.log.warn("the index is missing or behind; rebuilding it from the log");
      this.#context.stats.repairs.index++;
    }
    return Math.max(this.index.point.index, checkpoint?.point.index ?? 0);
  }

  start(replica: Replica, listener: ApplierListener): void {
    this.#scheduleFlush();
    this.#running = this.#run(replica, listener).catch(this.#context.halt);
  }

  /** Call when the replica's status may have changed. */
  wake(): void {
    this.#condition.notifyAll();
  }

  /**
   * Like `wake`, but lets entries gather unless a reader waits for one. A follower that applied each entry on arrival
   * would compete for the processor with the sync and the reply that the next ack waits for.
   */
  wakeSoon(): void {
    if (this.#waiters > 0) return this.wake();
    if (this.#gatherTimer !== null || this.#stopped) return;
    this.#gatherTimer = this.#context.clock.after(GATHER_MS, () => {
      this.#gatherTimer = null;
      this.wake();
    });
  }

  /** Resolves true once the state satisfies `condition` or the applier has stopped, or false when the time is up. */
  async until(condition: (state: StateMachine) => boolean, timeoutMs: number): Promise<boolean> {
    if (condition(this.#state)) return true;
    this.#waiters++;
    this.wake();
    const met = await this.#condition.until(() => this.#stopped || condition(this.#state), timeoutMs);
    this.#waiters--;
    return met;
  }

  /** Resolves once a scan of the index sees all that is applied so far, or the index has turned out to be corrupt. */
  async flushIndex(): Promise<void> {
    await this.#flushing;
    if (!this.#stopped) await this.#flush();
  }

  rebuild(corruption: IndexCorrupted): void {
    this.#corruption ??= corruption;
    this.wake();
  }

  /** With `checkpoint`, the next start needs no replay. Pass false if the state or the disk may be corrupt. */
  async stop(checkpoint: boolean): Promise<void> {
    this.#stopped = true;
    this.#flushTimer?.cancel();
    this.#gatherTimer?.cancel();
    this.wake();
    await this.#running;
    await this.#flushing;
    if (checkpoint && this.#applied.index > this.#checkpointIndex) await this.#flush("checkpoint");
  }

  async #run(replica: Replica, listener: ApplierListener): Promise<void> {
    const hasWork = (): boolean =>
      this.#stopped || this.#corruption !== null || this.#applied.index < replica.readableIndex;
    for (await this.#condition.until(hasWork); !this.#stopped; await this.#condition.until(hasWork)) {
      if (this.#corruption !== null || this.#applied.index < (this.#store.snapshot?.index ?? 0)) {
        listener.onRebuild();
        await this.#rebuildFromSnapshot(this.#corruption);
        continue;
      }
      const through = replica.readableIndex;
      const entries = await replica.read(this.#applied.index + 1, PER_TURN.bytes, through);
      if (this.#stopped) return;
      const lastEdit = this.index.unwrittenEdits + PER_TURN.edits;
      const lastOperation = this.#sinceCheckpoint.operations + PER_TURN.operations;
      for (const entry of entries ?? []) {
        this.#apply(entry, listener);
        if (this.index.unwrittenEdits >= lastEdit || this.#sinceCheckpoint.operations >= lastOperation) break;
      }
      this.#scheduleFlush();
      listener.onProgress();
      this.#condition.notifyAll();
      if (this.index.unwrittenEdits >= MAX_UNWRITTEN_EDITS) await this.flushIndex();
      else if (this.#applied.index < through) await yieldToLoop(this.#context.clock);
    }
  }

  #apply(entry: Entry, listener: ApplierListener): void {
    const { index, term, kind, data } = entry;
    const decoded = kind === "command" ? decodeEntry(data) : null;
    // The listeners run between the operations, and what they read must count the entry as applied.
    this.#applied = { index, term };
    this.#sinceCheckpoint.bytes += data.length;
    this.#sinceCheckpoint.operations += decoded?.operations.length ?? 1;
    if (decoded === null) return listener.onApplied(entry, DONE);
    const observe = (event: StateEvent): void => {
      this.index.onEvent(index, event);
      listener.onEvent(event);
    };
    this.#midEntry = true;
    this.#state.apply(index, decoded, observe, (result) => listener.onApplied(entry, result));
    this.#midEntry = false;
  }

  /** Returns the state at the checkpoint, or else at the snapshot. */
  #restore(checkpoint: Checkpoint | null): StateMachine {
    const { snapshot } = this.#store;
    const { index, term } = checkpoint?.point ?? snapshot ?? LOG_ORIGIN;
    this.#applied = { index, term };
    this.#checkpointIndex = index;
    this.#sinceCheckpoint = { bytes: 0, operations: 0 };
    return new StateMachine(this.#context.config.brokerName, (checkpoint ?? snapshot)?.state ?? null);
  }

  async #rebuildFromSnapshot(corruption: IndexCorrupted | null): Promise<void> {
    const { log } = this.#context;
    if (corruption !== null && !this.#rebuilds.tryAcquire()) throw corruption;
    if (corruption !== null) this.#context.stats.repairs.index++;
    if (corruption !== null)
      log.warn({ cause: corruption.message }, "the index is corrupt; rebuilding it from the log");
    else
      log.info(
        { snapshotIndex: this.#store.snapshot?.index },
        "this node was behind retention, and has installed the leader's snapshot",
      );
    this.#corruption ??= new IndexCorrupted("the index is about to be replaced");
    await this.#flushing;
    await this.index.wipe();
    this.#state = this.#restore(null);
    this.#corruption = null;
  }

  #flush(extra?: "checkpoint" | "clean"): Promise<void> {
    this.#flushing ??= this.#save(extra)
      .catch((error: unknown) => (error instanceof IndexCorrupted ? this.rebuild(error) : this.#context.halt(error)))
      .finally(() => {
        this.#flushing = null;
        this.#scheduleFlush();
      });
    return this.#flushing;
  }

  /** An idle node sets no timer. */
  #scheduleFlush(): void {
    if (this.#stopped || this.#midEntry || this.#corruption !== null) return;
    const { unwrittenEdits, point, cleaner } = this.index;
    if (unwrittenEdits >= FLUSH_AT_EDITS) return void this.#flush("clean");
    if (this.#applied.index <= point.index && cleaner.isDoneThrough(this.#state.logStart)) return;
    this.#flushTimer ??= this.#context.clock.after(FLUSH_AFTER_MS, () => {
      this.#flushTimer = null;
      void this.#flush("clean");
    });
  }

  async #save(extra: "checkpoint" | "clean" | undefined): Promise<void> {
    if (this.#corruption !== null) return;
    this.#editsSinceClean += this.index.unwrittenEdits;
    const expiredThrough = Math.min(this.#state.logStart, this.#store.snapshot?.index ?? 0);
    if (this.index.orderKeys.isSpillDue) await this.index.orderKeys.spill(expiredThrough);
    if (extra === "clean") {
      const written = Math.min(MAX_UNWRITTEN_EDITS, this.#editsSinceClean);
      this.#editsSinceClean = 0;
      await this.index.cleaner.step(expiredThrough, written);
    }
    if (this.#midEntry) return;
    const point = this.#applied;
    const checkpointDue =
      extra === "checkpoint" ||
      this.#sinceCheckpoint.bytes >= CHECKPOINT_EVERY.bytes ||
      this.#sinceCheckpoint.operations >= CHECKPOINT_EVERY.operations;
    if (checkpointDue) {
      const state = this.#state.save();
      this.#checkpointIndex = point.index;
      this.#sinceCheckpoint = { bytes: 0, operations: 0 };
      // A checkpoint that is ahead of the index is of no use, so the index is synced first.
      await this.index.flush(point, true);
      await this.#store.saveCheckpoint({ point, state });
    } else if (point.index > this.index.point.index || this.index.unwrittenEdits > 0) {
      await this.index.flush(point, false);
    }
  }
}
