/** The Raft core: a pure state machine with no I/O, timers or promises. Start reading at raft.ts. */

export { Bootstrap, type ClusterIdentity, type InitialMember, type IntroduceReply } from "./bootstrap.js";
export { invariant } from "./invariant.js";
export { comparePoints, entryCost } from "./log.js";
export { decodeMembers, encodeMembers, initialMembers, votersOf } from "./members.js";
export { quorumOf, reachedByQuorum } from "./quorum.js";
export { Raft } from "./raft.js";
export { TermStarts } from "./term-starts.js";
export type {
  Effect,
  Entry,
  FollowerStatus,
  HardState,
  LogIndex,
  LogPoint,
  Member,
  Message,
  NodeId,
  RaftConfig,
  RaftStatus,
  RestoredState,
  Snapshot,
  Term,
  Write,
} from "./types.js";
