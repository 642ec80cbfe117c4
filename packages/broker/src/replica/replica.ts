import type { CommitLog } from "@ordomq/commitlog";
import { coalesced, every, type Timer } from "@ordomq/protocol";
import { type Effect, type Entry, type LogIndex, type Message, type NodeId, Raft, type RaftStatus } from "@ordomq/raft";
import { membersOf } from "../config.js";
import type { Context } from "../context.js";

const MIB = 1024 * 1024;
const TICKS_PER_HEARTBEAT = 4;

export interface ReplicaOwner {
  send(message: Message): void;
  /** The status may have changed. */
  onProgress(): void;
  onReadReady(id: number, index: LogIndex): void;
}

/** Runs the Raft core against a real store and clock. Inputs gather for one turn of the event loop, then take effect. */
export class Replica {
  readonly #context: Context;
  readonly #store: CommitLog;
  readonly #owner: ReplicaOwner;
  readonly #raft: Raft;
  readonly #ticker: Timer;
  readonly #schedule: () => void;
  #nextReadId = 1;
  #stopped = false;

  constructor(context: Context, store: CommitLog, commitIndex: LogIndex, owner: ReplicaOwner) {
    const { config, clock, random } = context;
    const tickMs = config.heartbeatMs / TICKS_PER_HEARTBEAT;
    this.#context = context;
    this.#store = store;
    this.#owner = owner;
    this.#raft = new Raft(
      {
        id: config.nodeId,
        storeId: store.identity.storeId,
        voters: membersOf(config),
        heartbeatTicks: TICKS_PER_HEARTBEAT,
        electionTicks: Math.ceil(config.electionTimeoutMs / tickMs),
        maxAppendBytes: MIB,
        maxInflightBytes: 8 * MIB,
        cacheBytes: 32 * MIB,
        random: () => random.fraction(),
      },
      { hardState: store.hardState, termStarts: store.termStarts, lastIndex: store.lastIndex, commitIndex },
    );
    this.#schedule = coalesced(clock, () => this.#guarded(() => this.#carryOutEffects()));
    this.#ticker = every(clock, tickMs, () => this.#feed((raft) => raft.tick()));
    this.#schedule();
  }

  get status(): RaftStatus {
    return this.#raft.status;
  }

  step(message: Message): void {
    this.#feed((raft) => raft.step(message));
  }

  peerGone(id: NodeId): void {
    this.#feed((raft) => raft.peerGone(id));
  }

  peerConnected(id: NodeId): void {
    this.#feed((raft) => raft.peerConnected(id));
  }

  /** Returns the entry's index, or null unless this node leads in `term`. */
  propose(term: number, data: Uint8Array): LogIndex | null {
    this.#schedule();
    return this.status.term === term ? this.#raft.propose(data) : null;
  }

  /** Returns the id that `onReadReady` will name, if this node stays leader. */
  readIndex(): number {
    const id = this.#nextReadId++;
    this.#feed((raft) => raft.readIndex(id));
    return id;
  }

  /** Returns false when there is nobody to hand over to. */
  transferLeadership(): boolean {
    this.#schedule();
    return this.#raft.transferLeadership();
  }

  /** Committed entries from `index` to at most `through`: at least one, and up to about `maxBytes`. */
  async read(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[]> {
    return this.#raft.recentEntries(index, maxBytes, through) ?? this.#store.read(index, maxBytes, through);
  }

  stop(): void {
    this.#stopped = true;
    this.#ticker.cancel();
  }

  #feed(input: (raft: Raft) => void): void {
    this.#guarded(() => input(this.#raft));
    this.#schedule();
  }

  #guarded(action: () => void): void {
    try {
      if (!this.#stopped) action();
    } catch (error) {
      this.#context.halt(error);
    }
  }

  #carryOutEffects(): void {
    for (const effect of this.#raft.takeEffects()) this.#carryOut(effect);
    this.#owner.onProgress();
  }

  #carryOut(effect: Effect): void {
    switch (effect.kind) {
      case "send":
        return this.#owner.send(effect.message);
      case "readReady":
        return this.#owner.onReadReady(effect.id, effect.index);
      case "persist":
        this.#store.write(effect.write).then(() => this.#feed((raft) => raft.persisted(effect.id)), this.#context.halt);
        return;
      case "load":
        this.#store.read(effect.from, effect.maxBytes).then(
          (entries) => this.#feed((raft) => raft.loaded(effect.peer, effect.term, entries)),
          // A later leader may have truncated the file under this read, which is no sign of damage.
          (error: unknown) => this.status.term === effect.term && this.#context.halt(error),
        );
    }
  }
}
