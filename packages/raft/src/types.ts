/** The types that the Raft core shares with its host: entries, messages, effects, configuration and status. */

export type NodeId = string;
export type Term = number;
/** An entry's place in the log, counted from 1. */
export type LogIndex = number;

export interface LogPoint {
  readonly index: LogIndex;
  readonly term: Term;
}

export interface Entry extends LogPoint {
  /** A "members" entry holds the whole new membership, which takes effect as soon as the entry is appended. */
  readonly kind: "noop" | "command" | "members";
  readonly data: Uint8Array;
}

export interface Member {
  readonly id: NodeId;
  /** The address at which peers reach the member, or empty. The core only carries it. */
  readonly address: string;
  /**
   * A joining member is a learner that becomes a voter once it has caught up. A reader replicates and never votes.
   * These words are stored in membership entries.
   */
  readonly role: "voter" | "joining" | "reader";
}

/** Replaces every entry through its index. All of those are committed. */
export interface Snapshot extends LogPoint {
  readonly members: Member[];
  /** The host's state machine at that point. */
  readonly state: Uint8Array;
  /**
   * The index of the retention entry that called for this snapshot. The state is usable only with the log up to there.
   */
  readonly decidedAt: LogIndex;
}

/** What a node must remember across a power cut, apart from its log. */
export interface HardState {
  readonly term: Term;
  readonly vote: NodeId | null;
  /** The node has lost its term and vote, so it cannot know whom it voted for or what it acknowledged. */
  readonly recovering: boolean;
  /**
   * Where the log ended before corruption shortened it. Until the log is re-replicated that far, the node votes as if
   * it still ended there.
   */
  readonly repairTarget: LogPoint | null;
}

/**
 * The answer to a request for a vote. A node that lost entries to corruption gives only a conditional vote to a
 * candidate that has all of its remaining entries but may lack the lost ones. That vote counts only if every voter
 * answers and none refuses, which shows that no better log is left anywhere.
 */
export type VoteDecision = "refused" | "granted" | "grantedIfUnanimous";

/** Part of every reply to a leader: the sender's `recoveryId` while it is recovering, otherwise empty. */
interface RecoveryStatus {
  readonly recoveryId: string;
}

export type MessageBody =
  | { readonly kind: "preVote"; readonly lastIndex: LogIndex; readonly lastTerm: Term }
  | { readonly kind: "preVoteReply"; readonly decision: VoteDecision }
  | { readonly kind: "vote"; readonly lastIndex: LogIndex; readonly lastTerm: Term }
  | { readonly kind: "voteReply"; readonly decision: VoteDecision }
  | {
      readonly kind: "append";
      readonly previousIndex: LogIndex;
      readonly previousTerm: Term;
      readonly commitIndex: LogIndex;
      readonly entries: Entry[];
      /** The follower may put off its durable watermark, and must then send `appendSynced` without waiting for it. */
      readonly watermarkMayTrail: boolean;
    }
  /** Goes to a follower that needs entries which the leader has compacted. It is answered like an append. */
  | { readonly kind: "installSnapshot"; readonly snapshot: Snapshot | undefined }
  /** The entries are synced. Corruption could still take them without the follower noticing. */
  | ({ readonly kind: "appendSynced"; readonly matchIndex: LogIndex } & RecoveryStatus)
  /** The entries are synced, and under the follower's durable watermark. */
  | ({ readonly kind: "appendAccepted"; readonly matchIndex: LogIndex } & RecoveryStatus)
  | ({
      readonly kind: "appendRefused";
      readonly previousIndex: LogIndex;
      readonly hintIndex: LogIndex;
      readonly hintTerm: Term;
    } & RecoveryStatus)
  | {
      readonly kind: "heartbeat";
      readonly commitIndex: LogIndex;
      readonly commitTerm: Term;
      readonly round: number;
      /** The `recoveryId` of a recovering follower that may vote again, or empty. */
      readonly readmittedId: string;
    }
  | ({ readonly kind: "heartbeatReply"; readonly round: number; readonly holdsCommit: boolean } & RecoveryStatus)
  | { readonly kind: "timeoutNow" };

export type Message = MessageBody & { readonly from: NodeId; readonly to: NodeId; readonly term: Term };
export type MessageOf<Kind extends Message["kind"]> = Extract<Message, { kind: Kind }>;

/** A change to the store. Its parts take effect in the order of the fields. */
export interface Write {
  readonly hardState: HardState | null;
  readonly truncateFrom: LogIndex | null;
  /** The log begins after this snapshot. A log that does not hold the snapshot's last entry is deleted whole. */
  readonly snapshot?: Snapshot | undefined;
  readonly entries: readonly Entry[];
}

export type Effect =
  /** Send the message. The network may lose, repeat or reorder it. */
  | { readonly kind: "send"; readonly message: Message }
  /**
   * Make the write durable after every earlier write, raise the durable watermark over it, then call `persisted(id)`.
   * With `watermarkMayTrail` the write only appends. Call `synced(id)` once it is durable, and raise the watermark soon.
   */
  | { readonly kind: "persist"; readonly id: number; readonly write: Write; readonly watermarkMayTrail: boolean }
  /** Read entries that have left memory, then call `loaded(peer, term, entries)`. */
  | {
      readonly kind: "load";
      readonly peer: NodeId;
      readonly term: Term;
      readonly from: LogIndex;
      readonly maxBytes: number;
    }
  /** The node won through conditional votes, so committed entries may have been lost. Tell the operator. */
  | { readonly kind: "uncleanElection" }
  /** The read may be answered once `index` is applied. */
  | { readonly kind: "readReady"; readonly id: number; readonly index: LogIndex };

export interface RaftConfig {
  readonly id: NodeId;
  /** Identifies this run of the node while it is recovering. The id must never have been used before. */
  readonly recoveryId: string;
  /** The voters with which the Raft group was bootstrapped. The log has every change since. */
  readonly voters: readonly NodeId[];
  readonly heartbeatTicks: number;
  /** The minimum election timeout. Each actual timeout is a random 1 to 1.5 times this. */
  readonly electionTicks: number;
  readonly maxAppendBytes: number;
  /** How many bytes of entries may be in flight to one follower. */
  readonly maxInflightBytes: number;
  /**
   * How many bytes a follower that is far behind may get from disk in each tick, beyond the log's growth. The limit
   * does not apply while commits need that follower.
   */
  readonly catchUpBytesPerTick: number;
  /** How much of the durable log stays in memory. */
  readonly cacheBytes: number;
  /** Returns a number in [0, 1). */
  readonly random: () => number;
  /** Asked about a joining member that has caught up. It stays a learner for as long as this returns false. */
  readonly mayPromote?: (id: NodeId) => boolean;
}

/** What the store held when the node started. All of it must be durable, and under the durable watermark. */
export interface RestoredState {
  readonly hardState: HardState;
  readonly snapshot: Snapshot | null;
  /** The entries of kind "members" after the snapshot, in order. */
  readonly membershipChanges: readonly Entry[];
  /** The first entry of each term in the log, in order. */
  readonly termStarts: readonly LogPoint[];
  readonly lastIndex: LogIndex;
  /** An index that is known to be committed, such as that of a checkpoint. */
  readonly commitIndex: LogIndex;
  /**
   * Some entries up to the repair target survive on the disk beyond the corruption. A leader with a worse log would
   * destroy them, so the node gives no conditional vote.
   */
  readonly hasEntriesPastCorruption: boolean;
}

/** What a leader knows of another member. */
export interface FollowerStatus {
  readonly id: NodeId;
  readonly matchIndex: LogIndex;
  /** The follower has replied within the last election timeout. */
  readonly reachable: boolean;
  /** The follower has lost its store, and counts toward no quorum yet. */
  readonly recovering: boolean;
}

export interface RaftStatus {
  /** A learner is not a voter, or has lost its vote or part of its log and is still being repaired. */
  readonly role: "leader" | "follower" | "candidate" | "learner";
  readonly term: Term;
  readonly leader: NodeId | null;
  readonly lastIndex: LogIndex;
  readonly durableIndex: LogIndex;
  readonly commitIndex: LogIndex;
  /** On a leader that takes proposals, the index of the no-op that opened its term. Otherwise null. */
  readonly leaderStartIndex: LogIndex | null;
}
