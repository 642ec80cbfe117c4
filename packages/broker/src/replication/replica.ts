/** Drives the Raft core: passes it messages and ticks, and performs the sends and disk writes that it asks for. */
import { type CommitLog, StoreCorrupted } from "@ordomq/commitlog";
import {
  type Effect,
  type Entry,
  type FollowerStatus,
  type LogIndex,
  type Member,
  type Message,
  type NodeId,
  Raft,
  type RaftStatus,
  type Snapshot,
} from "@ordomq/raft";
import { coalesced, Condition } from "@ordomq/runtime";
import type { NodeContext } from "../node-context.js";
import type { CommittedLog } from "../storage/entry-cache.js";
import { CommitTimer } from "./commit-timer.js";
import { LogWriter } from "./log-writer.js";
import { Scrubber } from "./scrubber.js";
import { SlidingWindowLimit } from "./sliding-window-limit.js";
import { Ticker } from "./ticker.js";

const MIB = 1024 * 1024;
/**
 * How much of the applied log stays in memory, for the consumers that keep up. Under load, an entry that stayed longer
 * would outlive two collections of V8's young generation, and only a full collection would then free its bytes.
 */
const APPLIED_CACHE_BYTES = 4 * MIB;
const TICKS_PER_HEARTBEAT = 4;
/** The ticker sleeps for at most this share of the election timeout, which is the most that a pause can count for. */
const MAX_SLEEP_SHARE = 1 / 3;
const MAX_REPAIRS = 10;

export interface ReplicaListener {
  /** Called before the run of effects that ends a turn. What it proposes goes out in that same run. */
  beforeEffects(): void;
  send(message: Message): void;
  /** The status may have changed. */
  onProgress(): void;
  onReadReady(id: number, index: LogIndex): void;
  /** Whether a joining member that has the log also has everything else that a voter needs. */
  mayPromote(id: NodeId): boolean;
}

/**
 * Runs the Raft core against a real store and clock. The effects of the broker's own calls run together at the end of
 * the event loop's turn. Those of a message, a tick or a finished write run at once, since an ack may wait for them.
 *
 * When the log turns out to be corrupt, a leader first transfers leadership. Then the core starts again from the valid
 * part of the log, exactly as after a crash, and the new leader re-replicates the rest.
 */
export class Replica implements CommittedLog {
  readonly #context: NodeContext;
  readonly #store: CommitLog;
  readonly #listener: ReplicaListener;
  readonly #ticker: Ticker;
  readonly #electionTicks: number;
  readonly #scrubber: Scrubber;
  readonly #repairs: SlidingWindowLimit;
  readonly #condition: Condition;
  readonly #commits: CommitTimer;
  readonly #schedule: () => void;
  #raft: Raft;
  /** Each core numbers its writes from the start, so each has its own writer. */
  #writer: LogWriter;
  /** False while the core's view of the store is out of date, until the core has been replaced. */
  #live = true;
  #repair: Promise<void> | null = null;
  #nextReadId = 1;
  #inBeforeEffects = false;
  #effectsQueued = false;
  #stopped = false;

  constructor(context: NodeContext, store: CommitLog, commitIndex: LogIndex, listener: ReplicaListener) {
    const { config, clock } = context;
    this.#context = context;
    this.#store = store;
    this.#listener = listener;
    this.#electionTicks = Math.ceil((config.electionTimeoutMs * TICKS_PER_HEARTBEAT) / config.heartbeatMs);
    this.#repairs = new SlidingWindowLimit(clock, MAX_REPAIRS);
    this.#condition = new Condition(clock);
    this.#commits = new CommitTimer(context);
    this.#raft = this.#restore(commitIndex, store.hasEntriesPastCorruption);
    this.#writer = this.#newWriter();
    this.#schedule = coalesced(clock, () => this.#guarded(() => this.#endTurn()));
    this.#ticker = new Ticker(clock, config.heartbeatMs / TICKS_PER_HEARTBEAT, (count) => this.#onTicks(count));
    this.#scrubber = new Scrubber(
      context,
      {
        first: (): LogIndex => store.segmentFirstIndexes[0] ?? Infinity,
        end: (): LogIndex => this.readableIndex,
        check: (index, maxBytes, through) =>
          store.scrub(index, maxBytes, through).catch((error) => this.#onScrubFailed(error)),
      },
      store.lastIndex,
    );
    this.#schedule();
  }

  get status(): RaftStatus {
    const { status } = this.#raft;
    if (this.#repair === null) return status;
    return this.#live
      ? { ...status, leaderStartIndex: null }
      : { ...status, role: "learner", leader: null, leaderStartIndex: null };
  }

  /** The log is committed, and durable on this node, through this index. It is 0 while corruption is being handled. */
  get readableIndex(): LogIndex {
    return this.#repair === null ? this.#raft.readableIndex : 0;
  }

  /** False from when corruption is found, or the store is lost, until the leader has repaired the loss. */
  get fullyRecovered(): boolean {
    return this.#repair === null && this.#raft.fullyRecovered;
  }

  get leaderIndex(): LogIndex | null {
    return this.fullyRecovered ? this.#raft.leaderIndex : null;
  }

  /** The newest membership. It is the same object until it changes. */
  get members(): readonly Member[] {
    return this.#raft.members;
  }

  get followers(): FollowerStatus[] {
    return this.#raft.followers;
  }

  get mayChangeMembers(): boolean {
    return this.#repair === null && this.#raft.mayChangeMembers;
  }

  /** Returns the entry's index, or null unless this node leads in `term` and may change the members now. */
  changeMembers(term: number, members: readonly Member[]): LogIndex | null {
    this.#schedule();
    return this.mayChangeMembers && this.status.term === term ? this.#raft.changeMembers(members) : null;
  }

  compact(snapshot: Omit<Snapshot, "members">): void {
    this.#request((raft) => raft.compact(snapshot));
  }

  pauseReplication(ids: readonly NodeId[]): void {
    this.#raft.pauseReplication(ids);
  }

  step(message: Message): void {
    this.#input((raft) => raft.step(message));
  }

  peerDown(id: NodeId): void {
    this.#input((raft) => raft.peerDown(id));
  }

  peerConnected(id: NodeId): void {
    this.#input((raft) => raft.peerConnected(id));
  }

  /** Schedules a run of effects for the end of the turn, and so a call of `beforeEffects`. */
  wake(): void {
    this.#schedule();
  }

  /** Returns the entry's index, or null unless this node leads in `term`. */
  propose(term: number, data: Uint8Array): LogIndex | null {
    if (!this.#inBeforeEffects) this.#schedule();
    const index = this.#repair === null && this.status.term === term ? this.#raft.propose(data) : null;
    if (index !== null) this.#commits.onProposed(index, term);
    return index;
  }

  /** Returns the id that `onReadReady` will name, if this node stays leader. */
  readIndex(): number {
    const id = this.#nextReadId++;
    this.#request((raft) => raft.readIndex(id));
    return id;
  }

  /** Returns false when no follower can take over. */
  transferLeadership(to?: NodeId): boolean {
    this.#schedule();
    this.#ticker.catchUp();
    return this.#live && this.#raft.transferLeadership(to);
  }

  /**
   * Transfers leadership, and resolves once another node leads or after two election timeouts. The caller must stay up
   * until then, because the successor may need this node's vote.
   */
  async transferLeadershipAndWait(): Promise<void> {
    const { config, log } = this.#context;
    if (!this.transferLeadership()) return;
    const succeeded = (): boolean => ![null, config.nodeId].includes(this.status.leader);
    await this.#condition.until(() => this.#stopped || succeeded(), 2 * config.electionTimeoutMs);
    if (succeeded()) log.info({ leader: this.status.leader }, "transferred leadership");
    else log.warn("the leadership transfer timed out");
  }

  /**
   * Reads committed entries from `index` to at most `through`: up to about `maxBytes`, and none if they have expired.
   * Returns null when corruption has made them unreadable. The node is then being repaired, or has stopped.
   */
  async read(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[] | null> {
    if (index > this.readableIndex) return null;
    const recent = this.#raft.recentEntries(index, maxBytes, through);
    return recent ?? this.#store.read(index, maxBytes, through).catch((error: unknown) => this.#onStoreFailed(error));
  }

  /** Call this when the applied index has moved. */
  onApplied(index: LogIndex): void {
    this.#raft.releaseBefore(index, APPLIED_CACHE_BYTES);
  }

  /** A committed entry, or null unless it is readable and still in memory. */
  recentEntry(index: LogIndex): Entry | null {
    return index > this.readableIndex ? null : this.#raft.recentEntry(index);
  }

  /** Part of a committed entry's data, which is not verified. See `CommitLog.readRange`. */
  readRange(index: LogIndex, start: number, length: number): Promise<Buffer | null> {
    if (index > this.readableIndex) return Promise.resolve(null);
    const data = this.#raft.recentEntry(index)?.data;
    if (data === undefined) return this.#store.readRange(index, start, length);
    const fits = start + length <= data.length;
    return Promise.resolve(fits ? Buffer.from(data.buffer, data.byteOffset + start, length) : null);
  }

  /** Resolves once no repair is touching the store. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#ticker.stop();
    this.#writer.stop();
    this.#scrubber.stop();
    this.#condition.notifyAll();
    await this.#repair;
  }

  #restore(commitIndex: LogIndex, hasEntriesPastCorruption: boolean): Raft {
    const { config, random } = this.#context;
    const { hardState, termStarts, lastIndex, snapshot, membershipChanges, identity } = this.#store;
    return new Raft(
      {
        id: config.nodeId,
        recoveryId: random.id(),
        voters: identity.clusterIdentity?.initialMembers.map(({ nodeId }) => nodeId) ?? [],
        heartbeatTicks: TICKS_PER_HEARTBEAT,
        electionTicks: this.#electionTicks,
        maxAppendBytes: MIB,
        maxInflightBytes: 8 * MIB,
        catchUpBytesPerTick: (config.recoveryBytesPerSecond * config.heartbeatMs) / TICKS_PER_HEARTBEAT / 1000,
        cacheBytes: 16 * MIB,
        random: () => random.fraction(),
        mayPromote: (id) => this.#listener.mayPromote(id),
      },
      {
        hardState,
        snapshot,
        membershipChanges,
        termStarts,
        lastIndex,
        commitIndex: Math.min(commitIndex, lastIndex),
        hasEntriesPastCorruption,
      },
    );
  }

  #newWriter(): LogWriter {
    return new LogWriter(this.#store, this.#context.clock, {
      onSynced: (id): void => this.#input((raft) => raft.synced(id)),
      onPersisted: (id): void => this.#input((raft) => raft.persisted(id)),
      onFailed: (error): void => void this.#onStoreFailed(error),
    });
  }

  /**
   * A single node has no replica to repair it, and corruption in data that nobody reads is no reason to stop serving.
   */
  #onScrubFailed(error: unknown): null {
    if (this.#store.repairable || !(error instanceof StoreCorrupted)) return this.#onStoreFailed(error);
    this.#context.log.error(
      { cause: error.message },
      "the scrub found corruption, and there is no replica to repair it from",
    );
    this.#scrubber.stop();
    return null;
  }

  #onStoreFailed(error: unknown): null {
    const { halt } = this.#context;
    if (!(error instanceof StoreCorrupted) || !this.#store.repairable) halt(error);
    else if (this.#repair === null && !this.#stopped) {
      if (this.#repairs.tryAcquire()) this.#repair = this.#repairLog(error).catch(halt);
      else halt(error);
    }
    return null;
  }

  async #repairLog(corruption: StoreCorrupted): Promise<void> {
    this.#context.log.error(
      { cause: corruption.message },
      "the log is corrupt; the node is a learner until the leader has repaired it",
    );
    this.#context.stats.repairs.log++;
    await this.transferLeadershipAndWait();
    if (this.#stopped) return;
    this.#live = false;
    this.#writer.stop();
    this.#listener.onProgress();
    await this.#store.recoverFromCorruption(corruption);
    // Beyond the durable index the disk can still hold entries that the core had replaced, and those are not committed.
    const { readableIndex } = this.#raft;
    // The core is told that entries survive past the corruption: the state machine still has them applied, and must not
    // run against a log that lacks them.
    this.#raft = this.#restore(readableIndex, true);
    this.#writer = this.#newWriter();
    this.#live = true;
    this.#repair = null;
    this.#schedule();
  }

  /** Passes on a call of the broker's. */
  #request(action: (raft: Raft) => void): void {
    this.#guarded(() => action(this.#raft));
    this.#schedule();
  }

  /** Passes on an event from the network or the disk. */
  #input(action: (raft: Raft) => void): void {
    this.#ticker.catchUp();
    this.#guarded(() => action(this.#raft));
    this.#queueEffects();
  }

  #onTicks(count: number): void {
    this.#guarded(() => {
      for (let i = 0; i < count; i++) this.#raft.tick();
    });
    this.#queueEffects();
  }

  /** The effects run in a microtask, so that the writes which shared a sync also share a reply. */
  #queueEffects(): void {
    if (this.#effectsQueued) return;
    this.#effectsQueued = true;
    void Promise.resolve().then(() => {
      this.#effectsQueued = false;
      return this.#guarded(() => this.#runEffects());
    });
  }

  #guarded(action: () => void): void {
    try {
      if (this.#live && !this.#stopped) action();
    } catch (error) {
      this.#context.halt(error);
    }
  }

  #endTurn(): void {
    this.#ticker.catchUp();
    this.#inBeforeEffects = true;
    this.#listener.beforeEffects();
    this.#inBeforeEffects = false;
    this.#runEffects();
  }

  #runEffects(): void {
    for (const effect of this.#raft.takeEffects()) this.#runEffect(effect);
    this.#ticker.sleep(Math.min(this.#raft.ticksUntilDue, Math.floor(this.#electionTicks * MAX_SLEEP_SHARE)));
    this.#commits.onProgress(this.#raft.status);
    this.#listener.onProgress();
    this.#condition.notifyAll();
  }

  #runEffect(effect: Effect): void {
    switch (effect.kind) {
      case "send":
        return this.#listener.send(effect.message);
      case "readReady":
        return this.#listener.onReadReady(effect.id, effect.index);
      case "uncleanElection":
        return this.#context.log.error(
          "a majority has lost the end of its log; this node leads with the best remaining log, which may lack acknowledged writes",
        );
      case "persist":
        return this.#writer.persist(effect);
      case "load":
        this.#store.read(effect.from, effect.maxBytes).then(
          (entries) => this.#input((raft) => raft.loaded(effect.peer, effect.term, entries)),
          // A later leader may have truncated the file under this read, which is no sign of corruption.
          (error: unknown) => this.status.term === effect.term && this.#onStoreFailed(error),
        );
    }
  }
}
