export type NodeId = string;
export type Term = number;
/** An entry's place in the log, counted from 1. */
export type LogIndex = number;

export interface LogPoint {
  readonly index: LogIndex;
  readonly term: Term;
}

export interface Entry extends LogPoint {
  readonly kind: "noop" | "command";
  readonly data: Uint8Array;
}

/** What a node must remember across a power cut, apart from its log. */
export interface HardState {
  readonly term: Term;
  readonly vote: NodeId | null;
  /** The node lost an earlier store, and with it the votes and entries that it had promised to keep. */
  readonly recovering: boolean;
}

/** Part of every reply to a leader: the id of the sender's store while it is recovering, otherwise empty. */
interface Standing {
  readonly recoveringStore: string;
}

export type MessageBody =
  | { readonly kind: "preVote"; readonly lastIndex: LogIndex; readonly lastTerm: Term }
  | { readonly kind: "preVoteReply"; readonly granted: boolean }
  | { readonly kind: "vote"; readonly lastIndex: LogIndex; readonly lastTerm: Term }
  | { readonly kind: "voteReply"; readonly granted: boolean }
  | {
      readonly kind: "append";
      readonly previousIndex: LogIndex;
      readonly previousTerm: Term;
      readonly commitIndex: LogIndex;
      readonly entries: Entry[];
    }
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
  /** The read may be answered once `index` is applied. */
  | { readonly kind: "readReady"; readonly id: number; readonly index: LogIndex };

export interface RaftConfig {
  readonly id: NodeId;
  readonly storeId: string;
  readonly voters: readonly NodeId[];
  readonly heartbeatTicks: number;
  /** A follower waits between one and one and a half of these for a silent leader. */
  readonly electionTicks: number;
  readonly maxAppendBytes: number;
  /** How much may be on its way to one follower. */
  readonly maxInflightBytes: number;
  /** How much of the durable log stays in memory. */
  readonly cacheBytes: number;
  /** Returns a number in [0, 1). */
  readonly random: () => number;
}

/** What the store held when the node started. All of it must be durable. */
export interface Restored {
  readonly hardState: HardState;
  /** The first entry of each term in the log, in order. */
  readonly termStarts: readonly LogPoint[];
  readonly lastIndex: LogIndex;
  /** An index that is known to be committed, such as that of a checkpoint. */
  readonly commitIndex: LogIndex;
}

export interface RaftStatus {
  readonly role: "leader" | "follower" | "candidate" | "learner";
  readonly term: Term;
  readonly leader: NodeId | null;
  readonly lastIndex: LogIndex;
  readonly durableIndex: LogIndex;
  readonly commitIndex: LogIndex;
  /** On a leader that takes proposals, the index of the no-op that opened its term. Otherwise null. */
  readonly leadsFrom: LogIndex | null;
}
