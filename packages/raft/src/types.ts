export type NodeId = string;
export type Term = number;
/** An entry's place in the log, counted from 1. */
export type LogIndex = number;

export interface LogPoint {
  readonly index: LogIndex;
  readonly term: Term;
}

export interface Entry extends LogPoint {
  /** The data of "members" is the whole new membership, which counts from the moment that a log holds it. */
  readonly kind: "noop" | "command" | "members";
  readonly data: Uint8Array;
}

export interface Member {
  readonly id: NodeId;
  /** Where its peers reach it, or empty. The core only carries this. */
  readonly address: string;
  /** One that is joining becomes a voter once it has caught up. A reader never does. */
  readonly seat: "voter" | "joining" | "reader";
}

/** Stands for every entry through its point, all of them committed. */
export interface LogStart extends LogPoint {
  readonly members: Member[];
  /** The host's state machine at that point. */
  readonly state: Uint8Array;
  /** The entry that decided on this start. The state is of no use without the log up to there. */
  readonly decidedAt: LogIndex;
}

/** What a node must remember across a power cut, apart from its log. */
export interface HardState {
  readonly term: Term;
  readonly vote: NodeId | null;
  /** The node has lost its term and vote, so it cannot know what it had promised. */
  readonly recovering: boolean;
  /** Where the log ended before damage shortened it. Until it is refilled that far, the node votes as if it were. */
  readonly owed: LogPoint | null;
}

/**
 * A voter concedes to a log that is as good as what is left of its own, but short of what it owes. That counts only
 * when every member grants or concedes, which shows that no better log is left anywhere.
 */
export type Verdict = "refused" | "granted" | "conceded";

/** Part of every reply to a leader: the sender's `recoveryId` while it is recovering, otherwise empty. */
interface Standing {
  readonly recoveringStore: string;
}

export type MessageBody =
  | { readonly kind: "preVote"; readonly lastIndex: LogIndex; readonly lastTerm: Term }
  | { readonly kind: "preVoteReply"; readonly verdict: Verdict }
  | { readonly kind: "vote"; readonly lastIndex: LogIndex; readonly lastTerm: Term }
  | { readonly kind: "voteReply"; readonly verdict: Verdict }
  | {
      readonly kind: "append";
      readonly previousIndex: LogIndex;
      readonly previousTerm: Term;
      readonly commitIndex: LogIndex;
      readonly entries: Entry[];
    }
  /** For a follower that needs entries from before the leader's start. It is answered as an append is. */
  | { readonly kind: "install"; readonly start: LogStart | undefined }
  | ({ readonly kind: "appendAccepted"; readonly matchIndex: LogIndex } & Standing)
  | ({
      readonly kind: "appendRefused";
      readonly previousIndex: LogIndex;
      readonly hintIndex: LogIndex;
      readonly hintTerm: Term;
    } & Standing)
  | {
      readonly kind: "heartbeat";
      readonly commitIndex: LogIndex;
      readonly commitTerm: Term;
      readonly round: number;
      /** The recovering store that may vote again, or empty. */
      readonly readmittedStore: string;
    }
  | ({ readonly kind: "heartbeatReply"; readonly round: number; readonly holdsCommit: boolean } & Standing)
  | { readonly kind: "timeoutNow" };

export type Message = MessageBody & { readonly from: NodeId; readonly to: NodeId; readonly term: Term };
export type MessageOf<Kind extends Message["kind"]> = Extract<Message, { kind: Kind }>;

/** A change to the store. Its parts take effect in the order of the fields. */
export interface Write {
  readonly hardState: HardState | null;
  readonly truncateFrom: LogIndex | null;
  /** The log begins after this from now on. Unless it holds that point, all of it goes. */
  readonly start?: LogStart | undefined;
  readonly entries: readonly Entry[];
}

export type Effect =
  /** The network may lose, repeat or reorder it. */
  | { readonly kind: "send"; readonly message: Message }
  /** Make it durable after every earlier write, then call `persisted(id)`. */
  | { readonly kind: "persist"; readonly id: number; readonly write: Write }
  /** Read entries that have left memory, then call `loaded(peer, term, entries)`. */
  | {
      readonly kind: "load";
      readonly peer: NodeId;
      readonly term: Term;
      readonly from: LogIndex;
      readonly maxBytes: number;
    }
  /** The node leads with the best log that is left, though a majority once had more. The operator must be told. */
  | { readonly kind: "lastResort" }
  /** The read may be answered once `index` is applied. */
  | { readonly kind: "readReady"; readonly id: number; readonly index: LogIndex };

export interface RaftConfig {
  readonly id: NodeId;
  /** Names this run of the node while it is recovering. It must never have been used before. */
  readonly recoveryId: string;
  /** Those that the group was founded with. The log has every change since. */
  readonly voters: readonly NodeId[];
  readonly heartbeatTicks: number;
  /** A follower waits between one and one and a half of these for a silent leader. */
  readonly electionTicks: number;
  readonly maxAppendBytes: number;
  /** How much may be on its way to one follower. */
  readonly maxInflightBytes: number;
  /** How much a follower that is far behind may gain on the log in a tick, while the group commits without it. */
  readonly refillBytesPerTick: number;
  /** How much of the durable log stays in memory. */
  readonly cacheBytes: number;
  /** Returns a number in [0, 1). */
  readonly random: () => number;
}

/** What the store held when the node started. All of it must be durable. */
export interface Restored {
  readonly hardState: HardState;
  readonly start: LogStart | null;
  /** The entries of kind "members" after the start, in order. */
  readonly changes: readonly Entry[];
  /** The first entry of each term in the log, in order. */
  readonly termStarts: readonly LogPoint[];
  readonly lastIndex: LogIndex;
  /** An index that is known to be committed, such as that of a checkpoint. */
  readonly commitIndex: LogIndex;
  /** Some of what is owed survives beyond the damage. A worse log would destroy it, so the node concedes to none. */
  readonly stranded: boolean;
}

/** What a leader knows of another member. */
export interface FollowerStatus {
  readonly id: NodeId;
  readonly matchIndex: LogIndex;
  /** It has answered one of the last few heartbeats. */
  readonly answering: boolean;
  /** It has lost its store, and counts toward no quorum yet. */
  readonly recovering: boolean;
}

export interface RaftStatus {
  /** A learner is no voter, or has lost its vote or part of its log and is being refilled. */
  readonly role: "leader" | "follower" | "candidate" | "learner";
  readonly term: Term;
  readonly leader: NodeId | null;
  readonly lastIndex: LogIndex;
  readonly durableIndex: LogIndex;
  readonly commitIndex: LogIndex;
  /** On a leader that takes proposals, the index of the no-op that opened its term. Otherwise null. */
  readonly leadsFrom: LogIndex | null;
}
