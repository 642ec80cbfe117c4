export { Formation, type Founder, type Founding, type Introduction } from "./formation.js";
export { invariant } from "./invariant.js";
export { comparePoints, entryCost } from "./log.js";
export { reachedByQuorum } from "./quorum.js";
export { Raft } from "./raft.js";
export { TermStarts } from "./term-starts.js";
export type {
  Effect,
  Entry,
  HardState,
  LogIndex,
  LogPoint,
  Message,
  NodeId,
  RaftConfig,
  RaftStatus,
  Restored,
  Term,
  Write,
} from "./types.js";
