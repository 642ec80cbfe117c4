import type { CommitLog } from "@ordomq/commitlog";
import { Changes, every, type Timer } from "@ordomq/protocol";
import type { Entry, LogIndex, LogPoint } from "@ordomq/raft";
import type { Context } from "../context.js";
import { IndexDamaged, type IndexStore } from "../indexes/index-store.js";
import { Indexes } from "../indexes/indexes.js";
import { decodeCommand } from "../state/command.js";
import { DONE, type Result } from "../state/result.js";
import type { StateEvent } from "../state/observer.js";
import { StateMachine } from "../state/state-machine.js";
import { RepairLimit } from "./repair-limit.js";
import type { Replica } from "./replica.js";

const MIB = 1024 * 1024;
const BYTES_PER_TURN = 2 * MIB;
const FLUSH_EVERY_MS = 200;
const MAX_UNWRITTEN_EDITS = 20_000;
/** A restart after a crash applies at most about this much again. */
const CHECKPOINT_EVERY = { bytes: 128 * MIB, entries: 100_000 } as const;
const MAX_REBUILDS = 3;
const NOTHING: LogPoint = { index: 0, term: 0 };

export interface ApplierOwner {
  onApplied(entry: Entry, result: Result): void;
  /** Called in the middle of applying an entry. */
  onEvent(event: StateEvent): void;
  /** The state is about to be discarded and built again. */
  onRebuild(): void;
  /** The applied index has moved. */
  onProgress(): void;
}

/**
 * Applies committed entries to the state machine, and keeps the index and the checkpoint in step with it.
 *
 * It applies only what is also durable here, so neither ever describes an entry that a power cut could take back.
 * When the index is missing or damaged, it starts over from the first entry.
 */
export class Applier {
  readonly index: Indexes;
  readonly #context: Context;
  readonly #store: CommitLog;
  readonly #changes: Changes;
  readonly #rebuilds: RepairLimit;
  #state: StateMachine;
  #applied = NOTHING;
  #checkpointIndex: LogIndex = 0;
  #bytesSinceCheckpoint = 0;
  #damage: IndexDamaged | null = null;
  #flushTimer: Timer | null = null;
  #flushing: Promise<void> | null = null;
  #running: Promise<void> | null = null;
  #stopped = false;

  constructor(context: Context, store: CommitLog, indexStore: IndexStore) {
    this.index = new Indexes(indexStore, store.identity.storeId);
    this.#context = context;
    this.#store = store;
    this.#changes = new Changes(context.clock);
    this.#rebuilds = new RepairLimit(context.clock, MAX_REBUILDS);
    this.#state = new StateMachine(context.config.brokerName, null);
  }

  /** Replaced by a rebuild, so do not keep it. */
  get state(): StateMachine {
    return this.#state;
  }

  /** 0 from the moment that damage is found, since the state is about to be discarded. */
  get appliedIndex(): LogIndex {
    return this.#damage === null ? this.#applied.index : 0;
  }

  /** Returns an index that is known to be committed. */
  async open(): Promise<LogIndex> {
    await this.index.open((point) => this.#store.holds(point));
    const checkpoint = await this.#store.loadCheckpoint();
    if (checkpoint !== null && checkpoint.point.index <= this.index.point.index) {
      this.#state = new StateMachine(this.#context.config.brokerName, checkpoint.state);
      this.#applied = checkpoint.point;
      this.#checkpointIndex = checkpoint.point.index;
    } else if (this.index.point.index < (checkpoint?.point.index ?? Math.min(1, this.#store.lastIndex))) {
      this.#context.log.warn("the index is missing or behind; rebuilding it from the log");
    }
    return Math.max(this.index.point.index, checkpoint?.point.index ?? 0);
  }

  start(replica: Replica, owner: ApplierOwner): void {
    this.#flushTimer = every(this.#context.clock, FLUSH_EVERY_MS, () => void this.#flush());
    this.#running = this.#run(replica, owner).catch(this.#context.halt);
  }

  /** Call when the replica's status may have changed. */
  wake(): void {
    this.#changes.announce();
  }

  /** Resolves true once `condition` holds of the state, or false when the time is up. */
  until(condition: (state: StateMachine) => boolean, timeoutMs: number): Promise<boolean> {
    return this.#changes.until(() => this.#stopped || condition(this.#state), timeoutMs);
  }

  /** Resolves once a scan of the index sees all that is applied now, or the index has turned out to be damaged. */
  async flushIndex(): Promise<void> {
    await this.#flushing;
    if (!this.#stopped) await this.#flush();
  }

  rebuild(damage: IndexDamaged): void {
    this.#damage ??= damage;
    this.wake();
  }

  /** `checkpoint` spares the next start a replay. Leave it out when the state or the disk is in doubt. */
  async stop(checkpoint: boolean): Promise<void> {
    this.#stopped = true;
    this.#flushTimer?.cancel();
    this.wake();
    await this.#running;
    await this.#flushing;
    if (checkpoint && this.#applied.index > this.#checkpointIndex) await this.#flush(true);
  }

  async #run(replica: Replica, owner: ApplierOwner): Promise<void> {
    const observer = (event: StateEvent): void => {
      this.index.note(this.#applied.index + 1, event);
      owner.onEvent(event);
    };
    const hasWork = (): boolean =>
      this.#stopped || this.#damage !== null || this.#applied.index < replica.readableIndex;
    for (await this.#changes.until(hasWork); !this.#stopped; await this.#changes.until(hasWork)) {
      if (this.#damage !== null) {
        owner.onRebuild();
        await this.#startOver(this.#damage);
        continue;
      }
      const through = replica.readableIndex;
      const entries = await replica.read(this.#applied.index + 1, BYTES_PER_TURN, through);
      if (this.#stopped) return;
      for (const entry of entries ?? []) {
        const result =
          entry.kind === "noop" ? DONE : this.#state.apply(entry.index, decodeCommand(entry.data), observer);
        this.#applied = { index: entry.index, term: entry.term };
        this.#bytesSinceCheckpoint += entry.data.length;
        owner.onApplied(entry, result);
        if (this.index.unwrittenEdits >= MAX_UNWRITTEN_EDITS) break;
      }
      owner.onProgress();
      this.#changes.announce();
      if (this.index.unwrittenEdits >= MAX_UNWRITTEN_EDITS) await this.flushIndex();
      else if (this.#applied.index < through) await new Promise<void>((resolve) => this.#context.clock.defer(resolve));
    }
  }

  async #startOver(damage: IndexDamaged): Promise<void> {
    const { config, log } = this.#context;
    if (!this.#rebuilds.allows()) throw damage;
    log.warn({ cause: damage.message }, "the index is damaged; rebuilding it from the log");
    await this.#flushing;
    await this.index.wipe();
    this.#state = new StateMachine(config.brokerName, null);
    this.#applied = NOTHING;
    this.#checkpointIndex = this.#bytesSinceCheckpoint = 0;
    this.#damage = null;
  }

  #flush(checkpoint = false): Promise<void> {
    this.#flushing ??= this.#save(checkpoint)
      .catch((error: unknown) => (error instanceof IndexDamaged ? this.rebuild(error) : this.#context.halt(error)))
      .finally(() => (this.#flushing = null));
    return this.#flushing;
  }

  async #save(forceCheckpoint: boolean): Promise<void> {
    if (this.#damage !== null) return;
    const point = this.#applied;
    const checkpointDue =
      forceCheckpoint ||
      this.#bytesSinceCheckpoint >= CHECKPOINT_EVERY.bytes ||
      point.index - this.#checkpointIndex >= CHECKPOINT_EVERY.entries;
    if (checkpointDue) {
      const state = this.#state.save();
      this.#checkpointIndex = point.index;
      this.#bytesSinceCheckpoint = 0;
      // A checkpoint that is ahead of the index is of no use, so the index is synced first.
      await this.index.flush(point, true);
      await this.#store.saveCheckpoint({ point, state });
    } else if (point.index > this.index.point.index) {
      await this.index.flush(point, false);
    }
  }
}
