import type { Operation } from "../state/entry-data.js";
import type { Result } from "../state/result.js";

/** What the leader counts for an operation beyond its records, so that limits in bytes also bound tiny operations. */
export const OPERATION_OVERHEAD_BYTES = 512;
/**
 * An entry is closed once it reaches either of these. Followers write one entry while the next is on its way, and a node
 * applies an entry without yielding, so a larger one would gain little and delay more.
 */
const FULL_ENTRY = { recordBytes: 512 * 1024, operations: 1024 } as const;

export interface Proposal extends Operation {
  readonly done: (result: Result) => void;
}

/** The operations of one log entry. */
export interface EntryContents {
  readonly proposals: readonly Proposal[];
  readonly recordBytes: number;
}

/** Gathers the operations that will share the next log entry. */
export class EntryBuilder {
  #proposals: Proposal[] = [];
  #recordBytes = 0;

  get empty(): boolean {
    return this.#proposals.length === 0;
  }

  get full(): boolean {
    return this.#recordBytes >= FULL_ENTRY.recordBytes || this.#proposals.length >= FULL_ENTRY.operations;
  }

  /** Whether records of this size may join the entry. Large ones may not, or it could outgrow the frame that replicates it. */
  hasRoomFor(recordBytes: number): boolean {
    return this.empty || recordBytes < FULL_ENTRY.recordBytes;
  }

  add(proposal: Proposal): void {
    this.#proposals.push(proposal);
    this.#recordBytes += proposal.records.length;
  }

  take(): EntryContents {
    const contents = { proposals: this.#proposals, recordBytes: this.#recordBytes };
    this.#proposals = [];
    this.#recordBytes = 0;
    return contents;
  }
}

export function costOf({ records }: Operation): number {
  return records.length + OPERATION_OVERHEAD_BYTES;
}
