import { type Failure, RangeSet } from "@ordomq/protocol";

/** The acks and failures of one assignment of a queue that the leader has not committed yet. */
export class Reports {
  /** True once the assignment has ended, so what is still here will never be committed. */
  void = false;
  readonly #acks = new RangeSet();
  readonly #unsentAcks = new RangeSet();
  readonly #failures = new Map<number, { readonly failure: Failure; readonly lane: number }>();
  #unsentFailures: Failure[] = [];
  /** The failed offsets of each ordering group, but for the unordered one. */
  readonly #failedByLane = new Map<number, RangeSet>();

  get empty(): boolean {
    return this.#acks.empty && this.#failures.size === 0;
  }

  /** The lowest offset with a pending ack, or Infinity if there is none. */
  get firstAck(): number {
    return this.#acks.first;
  }

  has(offset: number): boolean {
    return this.#acks.has(offset) || this.#failures.has(offset);
  }

  /**
   * Whether the message comes after a pending failure in its ordering group. The leader takes such messages back when
   * it commits the failure.
   */
  isOvertaken(offset: number, lane: number): boolean {
    return (this.#failedByLane.get(lane)?.first ?? Infinity) < offset;
  }

  acknowledge(offset: number): void {
    this.#acks.add(offset);
    this.#unsentAcks.add(offset);
  }

  fail(failure: Failure, lane: number): void {
    this.#failures.set(failure.offset, { failure, lane });
    this.#unsentFailures.push(failure);
    if (lane === 0) return;
    const failed = this.#failedByLane.get(lane) ?? new RangeSet();
    failed.add(failure.offset);
    this.#failedByLane.set(lane, failed);
  }

  takeUnsent(): { ranges: number[]; failures: Failure[] } {
    return { ranges: this.#unsentAcks.take(), failures: this.#unsentFailures.splice(0) };
  }

  /** Call when the connection is lost, since what was sent on it may not have arrived. */
  rewind(): void {
    this.#unsentAcks.addAll(this.#acks.bounds);
    this.#unsentFailures = [...this.#failures.values()].map(({ failure }) => failure);
  }

  onAcked(ranges: readonly number[]): void {
    this.#acks.deleteAll(ranges);
  }

  onFailed(offset: number): void {
    const lane = this.#failures.get(offset)?.lane ?? 0;
    const failed = this.#failedByLane.get(lane);
    this.#failures.delete(offset);
    failed?.delete(offset);
    if (failed?.empty) this.#failedByLane.delete(lane);
  }
}
