import type { LogIndex } from "@ordomq/raft";
import type { StateObserver } from "./observer.js";

/** Describes the log entry that the state machine is applying, apart from its command. */
export interface ApplyContext {
  readonly index: LogIndex;
  /** The broker group's wall clock, as the entry records it. */
  readonly timeMs: number;
  /** The message records that follow the command in the entry. */
  readonly records: Buffer;
  readonly observe: StateObserver;
}
