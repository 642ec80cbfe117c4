/** Defines the events that applying a log entry emits for the indexes, the leader's services and the name servers. */
import type { GroupReset, KeptDedupKey, ScheduledMessage } from "@ordomq/protocol";
import type { LogIndex, Snapshot } from "@ordomq/raft";
import type { RecordsRange } from "./entry-data.js";

/** Locates consecutive messages of a queue that are stored in one log entry. */
export interface BatchLocation extends RecordsRange {
  readonly offset: number;
  readonly count: number;
  readonly bytes: number;
  readonly entryIndex: LogIndex;
  readonly timeMs: number;
  /** The latest time at which the batch can have been stored. Its age counts from then. */
  readonly latestMs: number;
  /** A running total of the queue's bytes before this batch. The log and the archives each have their own. */
  readonly bytesBefore: number;
}

export interface QueueId {
  readonly topic: string;
  readonly topicId: number;
  readonly queueId: number;
}

export type StateEvent =
  /** Messages were added to a queue. `fresh` is true if they come straight from a producer. */
  | {
      readonly kind: "stored";
      readonly queue: QueueId;
      readonly batch: BatchLocation;
      readonly records: Buffer;
      readonly fresh: boolean;
    }
  | {
      readonly kind: "scheduled";
      readonly scheduled: ScheduledMessage;
      readonly record: Buffer;
      readonly timeMs: number;
    }
  /** A scheduled message has a new due time or location. `record` is set if the message has moved to this entry. */
  | {
      readonly kind: "postponed";
      readonly before: ScheduledMessage;
      readonly scheduled: ScheduledMessage;
      readonly record?: Buffer;
    }
  /** This entry holds a copy of a scheduled message's record, because it moves or releases the message. */
  | { readonly kind: "copied"; readonly scheduled: ScheduledMessage; readonly record: Buffer; readonly timeMs: number }
  /**
   * At `timeMs`, a scheduled message was released at this offset, or discarded if the offset is null. An entry that holds
   * a copy of the decision emits the event again.
   */
  | {
      readonly kind: "decided";
      readonly scheduled: ScheduledMessage;
      readonly offset: number | null;
      readonly timeMs: number;
    }
  /** These dedup keys have moved to this entry. */
  | { readonly kind: "dedupKeysKept"; readonly keys: readonly KeptDedupKey[] }
  /** A message that was in flight with a POP receiver is acknowledged, dead-lettered, or due at another time. */
  | {
      readonly kind: "inFlightChanged";
      readonly group: string;
      readonly topic: string;
      readonly queueId: number;
      readonly offset: number;
    }
  /** This part of a client-assigned consumer group has changed. */
  | { readonly kind: "clientGroupChanged"; readonly group: string; readonly part: "members" | "locks" | "retries" }
  | { readonly kind: "clientsReset"; readonly reset: GroupReset }
  /** A client-assigned consumer group may have a message for its retry queue from this time on. */
  | { readonly kind: "retryScheduled"; readonly group: string; readonly dueAtMs: number }
  /** The log now begins after this snapshot. */
  | { readonly kind: "trimmed"; readonly start: Omit<Snapshot, "members"> }
  /** Archives were added, removed or uploaded. */
  | { readonly kind: "archives" }
  | { readonly kind: "clocksSetBack"; readonly byMs: number }
  /** The routes that the broker registers with the name servers have changed. */
  | { readonly kind: "routes" };

/** An observer only listens: it cannot affect the state. */
export type StateObserver = (event: StateEvent) => void;
