import { invariant } from "./invariant.js";
import { comparePoints, RaftLog } from "./log.js";
import { initialMembers } from "./members.js";
import type {
  Effect,
  Entry,
  HardState,
  LogIndex,
  Message,
  MessageBody,
  NodeId,
  RaftConfig,
  RestoredState,
  Snapshot,
  Term,
} from "./types.js";
import { supersedes, WriteQueue } from "./write-queue.js";

/** A write that takes this many election timeouts means a hung disk. */
const HUNG_WRITE_TIMEOUTS = 5;

/**
 * The state that a node has in every role: its log, its hard state and its recovery from a lost or corrupt store.
 * Every change to the log or the hard state goes through this class, which turns it into a write for the host and
 * orders outgoing messages after the writes that they depend on.
 */
export class RaftState {
  readonly config: RaftConfig;
  readonly log: RaftLog;
  /** See `RestoredState.hasEntriesPastCorruption`. */
  readonly hasEntriesPastCorruption: boolean;
  /** Whether the leader, which may be this node, lets the durable watermark trail the appends. */
  watermarkMayTrail = false;
  readonly #onOwnMessage: (message: Message) => void;
  readonly #writes = new WriteQueue();
  #hardState: HardState;
  #effects: Effect[] = [];
  #ticks = 0;
  /**
   * The end of this node's recovery is not durable yet. Until it is, the leader must not hear of it, or it would count
   * the node toward quorums although a restart would put the node back into recovery.
   */
  #savingReadmission = false;

  /** `onOwnMessage` receives what the node sends to itself, such as its own vote once that is durable. */
  constructor(config: RaftConfig, restored: RestoredState, onOwnMessage: (message: Message) => void) {
    this.config = config;
    this.log = new RaftLog(restored, initialMembers(config.voters), config.cacheBytes);
    this.hasEntriesPastCorruption = restored.hasEntriesPastCorruption;
    this.#onOwnMessage = onOwnMessage;
    this.#hardState = restored.hardState;
    this.#clearRepairTarget();
  }

  get hardState(): HardState {
    return this.#hardState;
  }

  get term(): Term {
    return this.#hardState.term;
  }

  get voters(): readonly NodeId[] {
    return this.log.membership.voters;
  }

  /** False while the node has lost its vote or a part of its log. */
  get fullyRecovered(): boolean {
    return !this.#hardState.recovering && this.#hardState.repairTarget === null;
  }

  /** The id that replies to the leader carry while this node is recovering. Otherwise it is empty. */
  get recoveryId(): string {
    return this.#hardState.recovering || this.#savingReadmission ? this.config.recoveryId : "";
  }

  /** A term or vote is not durable yet. */
  get savingHardState(): boolean {
    return this.#writes.savingHardState;
  }

  get diskHung(): boolean {
    return this.#oldestWriteTicks > HUNG_WRITE_TIMEOUTS * this.config.electionTicks;
  }

  tick(): void {
    this.#ticks++;
  }

  saveHardState(change: Partial<HardState>): void {
    this.#hardState = { ...this.#hardState, ...change };
    this.#writes.save(this.#hardState);
  }

  /** Ends the recovery from a lost store, once `leader` has readmitted this node. */
  finishRecovery(leader: NodeId): void {
    // The lost store may have voted in this term. Recording a vote for the leader rules out a second vote.
    this.saveHardState({ vote: leader, recovering: false });
    this.#savingReadmission = true;
  }

  append(entry: Entry): void {
    this.log.append(entry);
    this.#writes.append(entry);
  }

  /** Appends a new entry in the current term, and returns its index. */
  appendOwn(kind: Entry["kind"], data: Uint8Array): LogIndex {
    const index = this.log.lastIndex + 1;
    this.append({ index, term: this.term, kind, data });
    return index;
  }

  truncateFrom(index: LogIndex): void {
    this.log.truncateFrom(index);
    this.#writes.truncateFrom(index);
  }

  /** Replaces the entries through the snapshot's index. It does nothing unless they are committed and durable here. */
  compact(snapshot: Omit<Snapshot, "members">): void {
    const { log } = this;
    if (snapshot.index <= log.snapshotIndex || snapshot.index > Math.min(log.commitIndex, log.durableIndex)) return;
    invariant(log.holds(snapshot.index, snapshot.term), "a snapshot that is not in the log", { index: snapshot.index });
    this.applySnapshot({ ...snapshot, members: log.membersAt(snapshot.index) });
  }

  applySnapshot(snapshot: Snapshot): void {
    this.#writes.saveSnapshot(snapshot, !this.log.holds(snapshot.index, snapshot.term));
    this.log.applySnapshot(snapshot);
  }

  send(to: NodeId, body: MessageBody, term: Term = this.term): void {
    this.#deliver(this.#address(body, to, term));
  }

  /** Sends a message that asserts this node's term, vote or log, once those are persisted. */
  sendAfterPersist(to: NodeId, body: MessageBody): void {
    const message = this.#address(body, to, this.term);
    if (this.#writes.idle) this.#deliver(message);
    else this.#writes.holdUntilDurable(message);
  }

  emit(effect: Effect): void {
    this.#effects.push(effect);
  }

  /** Records that every write up to `id` is durable, and tells the leader so ahead of the watermark. */
  synced(id: number): void {
    const { durableIndex, held } = this.#writes.synced(id);
    this.log.markDurable(durableIndex);
    for (const { to, term, matchIndex, recoveryId } of held)
      if (term === this.term) this.send(to, { kind: "appendSynced", matchIndex, recoveryId });
  }

  /** Records that every write up to `id` is under the watermark, and sends the messages that waited for that. */
  persisted(id: number): void {
    const { watermarkIndex, released } = this.#writes.complete(id);
    this.log.raiseWatermark(watermarkIndex);
    this.#savingReadmission &&= this.#writes.savingHardState;
    for (const message of released) if (message.term === this.term) this.#deliver(message);
    this.#clearRepairTarget();
  }

  takeEffects(): Effect[] {
    const effects = this.#effects;
    this.#effects = [];
    // A node whose watermark is stuck stops reporting syncs. Otherwise nothing would bound its unfinished writes.
    const mayTrail = this.watermarkMayTrail && this.#oldestWriteTicks <= this.config.heartbeatTicks;
    const persist = this.#writes.take(this.log.lastIndex, this.#ticks, mayTrail);
    if (persist !== null) effects.push(persist);
    return effects;
  }

  get #oldestWriteTicks(): number {
    return this.#ticks - (this.#writes.oldestStartedTick ?? this.#ticks);
  }

  /**
   * Clears the repair target once the watermark reaches it. A log that ends in a later term also qualifies, since it
   * holds every entry up to the target that was committed.
   */
  #clearRepairTarget(): void {
    const { repairTarget } = this.#hardState;
    const index = this.log.watermarkIndex;
    if (repairTarget !== null && comparePoints({ index, term: this.log.termAt(index) }, repairTarget) >= 0)
      this.saveHardState({ repairTarget: null });
  }

  /** The spread comes last, because V8 builds an object that begins with one up to seven times more slowly. */
  #address(body: MessageBody, to: NodeId, term: Term): Message {
    return { from: this.config.id, to, term, ...body };
  }

  #deliver(message: Message): void {
    if (message.to === this.config.id) return this.#onOwnMessage(message);
    // One fsync completes many writes. Only the reply with the highest index needs to be sent.
    const last = this.#effects.at(-1);
    if (last?.kind === "send" && supersedes(message, last.message)) this.#effects.pop();
    this.#effects.push({ kind: "send", message });
  }
}
