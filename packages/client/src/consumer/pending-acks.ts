import type { Failure } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";

/** What these need to know of the `PendingEmits` of the same assignment. */
interface PendingCalls {
  readonly first: { readonly serial: number } | undefined;
  readonly firstOffset: number;
  readonly lastSerial: number;
  has(offset: number): boolean;
  onConnectionLost(): void;
}

interface PendingFailure {
  readonly failure: Failure;
  readonly orderingGroupId: number;
  /** The failure is sent once the calls with emitted messages, through this serial number, are out of the way. */
  readonly afterCall: number;
}

/** The acks and failures of one assignment of a queue that the leader has not committed yet. */
export class PendingAcks {
  /** True once the assignment has ended, so the remaining acks and failures will never be committed. */
  invalidated = false;
  /** The acks that carry emitted messages, if the assignment has had any. */
  emits: PendingCalls | null = null;
  readonly #acks = new RangeSet();
  readonly #unsentAcks = new RangeSet();
  readonly #failures = new Map<number, PendingFailure>();
  #unsentFailures: PendingFailure[] = [];
  /** The failed offsets of each ordering group, except the unordered one (id 0). */
  readonly #failedByOrderingGroup = new Map<number, RangeSet>();

  get empty(): boolean {
    return this.#acks.empty && this.#failures.size === 0 && !this.hasEmits;
  }

  get hasPlainAcks(): boolean {
    return !this.#acks.empty;
  }

  get hasEmits(): boolean {
    return this.emits?.first !== undefined;
  }

  /** The lowest offset with a pending ack, or Infinity if there is none. */
  get firstAck(): number {
    return Math.min(this.#acks.first, this.emits?.firstOffset ?? Infinity);
  }

  get unsentCount(): number {
    return this.#unsentAcks.count;
  }

  has(offset: number): boolean {
    return this.#acks.has(offset) || this.#failures.has(offset) || this.emits?.has(offset) === true;
  }

  /**
   * Whether the message comes after a pending failure in its ordering group. The leader takes such messages back when
   * it commits the failure.
   */
  isBehindFailure(offset: number, orderingGroupId: number): boolean {
    return (this.#failedByOrderingGroup.get(orderingGroupId)?.first ?? Infinity) < offset;
  }

  acknowledge(offset: number): void {
    this.#acks.add(offset);
    this.#unsentAcks.add(offset);
  }

  fail(failure: Failure, orderingGroupId: number): void {
    const pending = { failure, orderingGroupId, afterCall: this.emits?.lastSerial ?? 0 };
    this.#failures.set(failure.offset, pending);
    this.#unsentFailures.push(pending);
    if (orderingGroupId === 0) return;
    const failed = this.#failedByOrderingGroup.get(orderingGroupId) ?? new RangeSet();
    failed.add(failure.offset);
    this.#failedByOrderingGroup.set(orderingGroupId, failed);
  }

  takeUnsent(): { ranges: number[]; failures: Failure[] } {
    const firstCall = this.emits?.first?.serial ?? Infinity;
    const ready = this.#unsentFailures.findLastIndex(({ afterCall }) => afterCall < firstCall) + 1;
    const failures = this.#unsentFailures.splice(0, ready).map(({ failure }) => failure);
    return { ranges: this.#unsentAcks.take(), failures };
  }

  /** Call when the connection is lost, since what was sent on it may not have arrived. */
  markAllUnsent(): void {
    this.#unsentAcks.addAll(this.#acks.bounds);
    this.#unsentFailures = [...this.#failures.values()];
    this.emits?.onConnectionLost();
  }

  onAcked(ranges: readonly number[]): void {
    this.#acks.deleteAll(ranges);
  }

  onFailed(offset: number): void {
    const orderingGroupId = this.#failures.get(offset)?.orderingGroupId ?? 0;
    const failed = this.#failedByOrderingGroup.get(orderingGroupId);
    this.#failures.delete(offset);
    failed?.delete(offset);
    if (failed?.empty) this.#failedByOrderingGroup.delete(orderingGroupId);
  }
}
