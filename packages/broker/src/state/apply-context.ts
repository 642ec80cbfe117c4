import type { LogIndex } from "@ordomq/raft";
import type { RecordsRange } from "./entry-data.js";
import type { StateObserver } from "./observer.js";

/** Describes the operation that the state machine is applying, apart from its command. */
export interface ApplyContext extends RecordsRange {
  /** The index of the operation's log entry. */
  readonly index: LogIndex;
  /** The broker group's wall clock, as the entry records it. */
  readonly timeMs: number;
  /** The latest time at which the entry can have been written. */
  readonly latestMs: number;
  /** The message records that follow the command in the entry. */
  readonly records: Buffer;
  readonly observe: StateObserver;
}
