import { type Duplicate, OrdoError } from "@ordomq/protocol";
import { costOf, OPERATION_OVERHEAD_BYTES, type Proposal } from "../leader/entry-builder.js";
import type { LockName } from "../leader/keyed-mutex.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { refused } from "../state/result.js";
import type { Admission, Cost, Release } from "./admission.js";
import type { ConditionalProposal, Conditions } from "./conditions.js";
import { type DedupCheck, findDuplicates, withoutDuplicates } from "./deduplicate.js";

/** A producer's turn ends with the proposal that reaches either of these. */
const PER_TURN = { bytes: 256 * 1024, edits: 1024 } as const;
/** What the scheduler is charged, in its units of about a microsecond. */
const WORK = { perProposal: 2, perByte: 1 / 2048, perEdit: 3 } as const;

export interface QueuedProposal extends ConditionalProposal {
  /** The index edits that it causes beyond the few that every batch does. */
  readonly edits: number;
  /** Set for a batch whose messages may be stored already. */
  readonly dedup: DedupCheck | null;
}

/** Proposals that are admitted together, and whose dedup keys are looked up together. */
interface Run extends Cost {
  readonly proposals: readonly QueuedProposal[];
  readonly checks: readonly DedupCheck[];
  /** The lock names of all the checks. */
  readonly lockNames: readonly LockName[];
  /** The memory that the proposals take while they wait. */
  readonly heldBytes: number;
}

/** What a run holds from its admission until it is applied. It does not refer to the run, whose records may then go. */
interface Reservation extends Cost {
  readonly release: Release;
  /** The index lacks the run's dedup keys until it is applied, and the state machine may still refuse a batch. */
  unlock: (() => void) | null;
}

interface Waiting {
  readonly proposal: QueuedProposal;
  /** The memory of which the proposal's records are a view. */
  readonly frame: ArrayBufferLike;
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
 * for admission, and while the leader looks up the dedup keys and conditions of those ahead. Their bytes count toward
 * the leader's backpressure meanwhile.
 */
export class ProposalQueue {
  readonly #leader: LeaderContext;
  readonly #admission: Admission;
  readonly #conditions: Conditions;
  readonly #listener: ProposalQueueListener;
  readonly #admitted = { bytes: 0, edits: 0 };
  #waiting: Waiting[] = [];
  #waitingBytes = 0;
  /** The queue waits for its turn, for admission or for a look-up, and will go on by itself. */
  #active = false;
  #closed = false;

  constructor(leader: LeaderContext, admission: Admission, conditions: Conditions, listener: ProposalQueueListener) {
    this.#leader = leader;
    this.#admission = admission;
    this.#conditions = conditions;
    this.#listener = listener;
  }

  get waitingBytes(): number {
    return this.#waitingBytes;
  }

  /** Nothing is proposed before the caller returns, so the batches of one frame are handled together. */
  add(proposal: QueuedProposal): void {
    // The records are a view of their frame and keep all of it in memory, so the first batch of a frame counts for all.
    const frame = proposal.records.buffer;
    const heldBytes = (frame === this.#waiting.at(-1)?.frame ? 0 : frame.byteLength) + OPERATION_OVERHEAD_BYTES;
    this.#waiting.push({ proposal, frame, heldBytes });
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
    const lockNames = new Set<LockName>();
    const isTaken = (name: LockName): boolean => lockNames.has(name);
    const proposals = [];
    const checks = [];
    let [bytes, edits, held] = [0, 0, 0];
    for (const { proposal, heldBytes } of this.#waiting) {
      if (bytes >= PER_TURN.bytes || edits >= PER_TURN.edits) break;
      if (proposal.dedup !== null) {
        if (proposal.dedup.lockNames.some(isTaken)) break;
        for (const name of proposal.dedup.lockNames) lockNames.add(name);
        checks.push(proposal.dedup);
      }
      bytes += costOf(proposal);
      edits += proposal.edits;
      held += heldBytes;
      proposals.push(proposal);
    }
    this.#waiting.splice(0, proposals.length);
    return { proposals, checks, lockNames: [...lockNames], bytes, edits, heldBytes: held };
  }

  /** Proposes an admitted run, and returns the work that this causes. */
  #start(run: Run, release: Release): number {
    if (this.#closed) {
      release();
      return 0;
    }
    const { proposals, bytes, edits } = run;
    const reservation = { bytes, edits, release, unlock: null };
    this.#admitted.bytes += bytes;
    this.#admitted.edits += edits;
    if (run.checks.length === 0 && !proposals.some(hasCondition)) this.#propose(proposals, run.heldBytes, reservation);
    else void this.#proposeAfterLookUps(run, reservation);
    return proposals.length * WORK.perProposal + bytes * WORK.perByte + edits * WORK.perEdit;
  }

  /** Duplicates go first, so that a resend of a conditional send that has won gets its receipt, and no conflict. */
  async #proposeAfterLookUps(run: Run, reservation: Reservation): Promise<void> {
    const { leadership, locks } = this.#leader;
    try {
      reservation.unlock = await locks.acquire(run.lockNames);
      const duplicates = run.checks.length === 0 ? null : await findDuplicates(this.#leader, run.checks);
      const unique = run.proposals.flatMap((proposal) => withoutStored(proposal, duplicates));
      if (!unique.some(hasCondition)) return this.#propose(unique, run.heldBytes, reservation);
      await this.#conditions.decide(unique, ({ change, done, records }) => leadership.propose(change, done, records));
    } catch (error) {
      this.#releaseOnceApplied(reservation);
      return this.#listener.onError(error);
    }
    this.#releaseOnceApplied(reservation);
    this.#onProposed(run.heldBytes);
  }

  #releaseOnceApplied(reservation: Reservation): void {
    const release = (): void => this.#release(reservation);
    this.#leader.leadership.proposalsApplied().then(release, release);
  }

  #propose(proposals: readonly Proposal[], heldBytes: number, reservation: Reservation): void {
    const { leadership } = this.#leader;
    const last = proposals.at(-1);
    for (const proposal of proposals) {
      const { change, done, records } = proposal;
      leadership.propose(change, proposal === last ? this.#releasingBefore(done, reservation) : done, records);
    }
    if (last === undefined) this.#release(reservation);
    this.#onProposed(heldBytes);
  }

  #onProposed(heldBytes: number): void {
    if (!this.#closed) this.#addWaitingBytes(-heldBytes);
    this.#continue();
    this.#listener.onProgress();
  }

  #releasingBefore(done: Proposal["done"], reservation: Reservation): Proposal["done"] {
    return (result): void => {
      this.#release(reservation);
      done(result);
    };
  }

  #release({ bytes, edits, release, unlock }: Reservation): void {
    unlock?.();
    this.#admitted.bytes -= bytes;
    this.#admitted.edits -= edits;
    release();
  }

  #addWaitingBytes(bytes: number): void {
    this.#waitingBytes += bytes;
    this.#leader.leadership.addPendingBytes(bytes);
  }
}

function hasCondition({ condition }: ConditionalProposal): boolean {
  return condition !== null;
}

/** What is left to propose without the duplicates. A batch that must be refused is answered here, and leaves nothing. */
function withoutStored(
  proposal: QueuedProposal,
  duplicates: ReadonlyMap<DedupCheck, Duplicate[] | OrdoError> | null,
): ConditionalProposal | [] {
  const { dedup, done, condition } = proposal;
  const found = dedup && duplicates?.get(dedup);
  if (!found) return proposal;
  const rest = found instanceof OrdoError ? found : withoutDuplicates(dedup, found);
  if (!(rest instanceof OrdoError)) return { ...rest, done, condition: rest.records.length === 0 ? null : condition };
  done(refused(rest.code, rest.message));
  return [];
}
