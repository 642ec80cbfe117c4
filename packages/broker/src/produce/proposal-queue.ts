import { OrdoError } from "@ordomq/protocol";
import { costOf, OPERATION_OVERHEAD_BYTES, type Proposal } from "../leader/entry-builder.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { refused } from "../state/result.js";
import type { Admission, Cost, Release } from "./admission.js";
import { type DedupCheck, findDuplicates, withoutDuplicates } from "./deduplicate.js";

/** A producer's turn ends with the proposal that reaches either of these. */
const PER_TURN = { bytes: 256 * 1024, edits: 1024 } as const;
/** What the scheduler is charged, in its units of about a microsecond. */
const WORK = { perProposal: 2, perByte: 1 / 2048, perEdit: 3 } as const;

export interface QueuedProposal extends Proposal {
  /** The index edits that it causes beyond the few that every batch does. */
  readonly edits: number;
  /** Set for a batch whose messages may be stored already. */
  readonly dedup: DedupCheck | null;
}

/** Proposals that are admitted together, and whose dedup keys are looked up together. */
interface Run extends Cost {
  readonly proposals: readonly QueuedProposal[];
  /** The memory that they take while they wait. */
  readonly heldBytes: number;
}

export interface ProposalQueueListener {
  /** The queue has become shorter. */
  onProgress(): void;
  /** A look-up has failed. Nothing later is proposed. */
  onError(error: unknown): void;
}

/**
 * Proposes one producer's changes in call order, taking turns with the other producers. They wait here for their turn,
 * for admission, and while the leader looks up the dedup keys of those ahead. Their bytes count toward the leader's
 * backpressure meanwhile.
 */
export class ProposalQueue {
  readonly #leader: LeaderContext;
  readonly #admission: Admission;
  readonly #listener: ProposalQueueListener;
  readonly #admitted = { bytes: 0, edits: 0 };
  #waiting: { readonly proposal: QueuedProposal; readonly heldBytes: number }[] = [];
  #waitingBytes = 0;
  /** The queue waits for its turn, for admission or for a look-up, and will go on by itself. */
  #active = false;
  #closed = false;

  constructor(leader: LeaderContext, admission: Admission, listener: ProposalQueueListener) {
    this.#leader = leader;
    this.#admission = admission;
    this.#listener = listener;
  }

  get waitingBytes(): number {
    return this.#waitingBytes;
  }

  /** Nothing is proposed before the caller returns, so the batches of one frame are handled together. */
  add(proposal: QueuedProposal): void {
    // The records are a view of their frame and keep all of it in memory, so the first batch of a frame counts for all.
    const { buffer } = proposal.records;
    const frameBytes = buffer === this.#waiting.at(-1)?.proposal.records.buffer ? 0 : buffer.byteLength;
    const heldBytes = frameBytes + OPERATION_OVERHEAD_BYTES;
    this.#waiting.push({ proposal, heldBytes });
    this.#addWaitingBytes(heldBytes);
    if (!this.#active) this.#continue();
  }

  /** Drops what has not been admitted. */
  close(): void {
    this.#closed = true;
    this.#waiting = [];
    this.#addWaitingBytes(-this.#waitingBytes);
  }

  #continue(): void {
    this.#active = this.#waiting.length > 0;
    if (this.#active) this.#leader.scheduler.enqueue("produce", this, () => this.#requestAdmission());
  }

  #requestAdmission(): number {
    if (this.#closed) return 0;
    const run = this.#takeRun();
    const release = this.#admission.request(run, this.#admitted, (later) =>
      this.#leader.scheduler.enqueue("produce", this, () => this.#start(run, later)),
    );
    return release === null ? 0 : this.#start(run, release);
  }

  /** A run ends before a batch that repeats one of its dedup keys, since that batch must see the first one's outcome. */
  #takeRun(): Run {
    const lockNames = new Set<string>();
    const proposals = [];
    let [bytes, edits, held] = [0, 0, 0];
    for (const { proposal, heldBytes } of this.#waiting) {
      if (bytes >= PER_TURN.bytes || edits >= PER_TURN.edits) break;
      if (proposals.length > 0 && proposal.dedup?.lockNames.some((name) => lockNames.has(name))) break;
      proposal.dedup?.lockNames.forEach((name) => lockNames.add(name));
      bytes += costOf(proposal);
      edits += proposal.edits;
      held += heldBytes;
      proposals.push(proposal);
    }
    this.#waiting.splice(0, proposals.length);
    return { proposals, bytes, edits, heldBytes: held };
  }

  /** Proposes an admitted run, and returns the work that this causes. */
  #start({ proposals, bytes, edits, heldBytes }: Run, release: Release): number {
    if (this.#closed) {
      release();
      return 0;
    }
    this.#admitted.bytes += bytes;
    this.#admitted.edits += edits;
    const onApplied = (): void => {
      this.#admitted.bytes -= bytes;
      this.#admitted.edits -= edits;
      release();
    };
    const propose = (unique: readonly Proposal[], unlock?: () => void): void => {
      if (!this.#closed) this.#addWaitingBytes(-heldBytes);
      this.#propose(unique, () => {
        unlock?.();
        onApplied();
      });
    };
    const fail = (error: unknown): void => {
      onApplied();
      this.#listener.onError(error);
    };
    if (proposals.every(({ dedup }) => dedup === null)) propose(proposals);
    else this.#deduplicate(proposals).then(({ unique, unlock }) => propose(unique, unlock), fail);
    return proposals.length * WORK.perProposal + bytes * WORK.perByte + edits * WORK.perEdit;
  }

  /**
   * Call `unlock` only once the batches are applied. The index lacks their dedup keys until then, and the state machine may
   * still refuse a batch, which leaves its keys free.
   */
  async #deduplicate(queued: readonly QueuedProposal[]): Promise<{ unique: Proposal[]; unlock: () => void }> {
    const checks = queued.flatMap(({ dedup }) => dedup ?? []);
    const unlock = await this.#leader.locks.acquire(checks.flatMap(({ lockNames }) => lockNames));
    const duplicates = await findDuplicates(this.#leader, checks).catch((error: unknown) => {
      unlock();
      throw error;
    });
    const unique = queued.flatMap((proposal): Proposal | [] => {
      const { dedup, done } = proposal;
      const found = dedup && duplicates.get(dedup);
      if (!found) return proposal;
      const rest = withoutDuplicates(dedup, found);
      if (!(rest instanceof OrdoError)) return { ...rest, done };
      done(refused(rest.code, rest.message));
      return [];
    });
    return { unique, unlock };
  }

  #propose(proposals: readonly Proposal[], onApplied: () => void): void {
    const { leadership } = this.#leader;
    const last = proposals.at(-1);
    for (const proposal of proposals) {
      const { change, done, records } = proposal;
      const doneWithAll: Proposal["done"] = (result) => {
        onApplied();
        done(result);
      };
      leadership.propose(change, proposal === last ? doneWithAll : done, records);
    }
    if (last === undefined) onApplied();
    this.#continue();
    this.#listener.onProgress();
  }

  #addWaitingBytes(bytes: number): void {
    this.#waitingBytes += bytes;
    this.#leader.leadership.addPendingBytes(bytes);
  }
}
