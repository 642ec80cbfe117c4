import type { Operation } from "../state/entry-data.js";
import type { Result } from "../state/result.js";

/** What the leader counts for an operation beyond its records, so that limits in bytes also bound tiny operations. */
export const OPERATION_OVERHEAD_BYTES = 512;
/**
 * An entry is closed once it reaches this size. Followers write one entry while the next is on its way, and a node
 * applies an entry without yielding, so a larger one would gain little and delay more.
 */
const FULL_ENTRY_BYTES = 512 * 1024;

export interface Proposal extends Operation {
  readonly done: (result: Result) => void;
}

/** Gathers the operations that will share the next log entry. */
export class EntryBuilder {
  #proposals: Proposal[] = [];
  #bytes = 0;

  get empty(): boolean {
    return this.#proposals.length === 0;
  }

  get full(): boolean {
    return this.#bytes >= FULL_ENTRY_BYTES;
  }

  /** Whether these records may join the entry. Large ones may not, or it could outgrow the frame that replicates it. */
  hasRoomFor(records: Uint8Array): boolean {
    return this.empty || records.length < FULL_ENTRY_BYTES;
  }

  add(proposal: Proposal): void {
    this.#proposals.push(proposal);
    this.#bytes += costOf(proposal);
  }

  take(): Proposal[] {
    const proposals = this.#proposals;
    this.#proposals = [];
    this.#bytes = 0;
    return proposals;
  }
}

export function costOf({ records }: Operation): number {
  return records.length + OPERATION_OVERHEAD_BYTES;
}
