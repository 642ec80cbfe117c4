import type { Failure } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";

/** The acks and failures of one assignment of a queue that the leader has not committed yet. */
export class PendingAcks {
  /** True once the assignment has ended, so the remaining acks and failures will never be committed. */
  invalidated = false;
  readonly #acks = new RangeSet();
  readonly #unsentAcks = new RangeSet();
  readonly #failures = new Map<number, { readonly failure: Failure; readonly orderingGroupId: number }>();
  #unsentFailures: Failure[] = [];
  /** The failed offsets of each ordering group, except the unordered one (id 0). */
  readonly #failedByOrderingGroup = new Map<number, RangeSet>();

  get empty(): boolean {
    return this.#acks.empty && this.#failures.size === 0;
  }

  /** The lowest offset with a pending ack, or Infinity if there is none. */
  get firstAck(): number {
    return this.#acks.first;
  }

  get unsentCount(): number {
    return this.#unsentAcks.count;
  }

  has(offset: number): boolean {
    return this.#acks.has(offset) || this.#failures.has(offset);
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
    this.#failures.set(failure.offset, { failure, orderingGroupId });
    this.#unsentFailures.push(failure);
    if (orderingGroupId === 0) return;
    const failed = this.#failedByOrderingGroup.get(orderingGroupId) ?? new RangeSet();
    failed.add(failure.offset);
    this.#failedByOrderingGroup.set(orderingGroupId, failed);
  }

  takeUnsent(): { ranges: number[]; failures: Failure[] } {
    return { ranges: this.#unsentAcks.take(), failures: this.#unsentFailures.splice(0) };
  }

  /** Call when the connection is lost, since what was sent on it may not have arrived. */
  markAllUnsent(): void {
    this.#unsentAcks.addAll(this.#acks.bounds);
    this.#unsentFailures = [...this.#failures.values()].map(({ failure }) => failure);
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
