import { type Failure, RangeSet } from "@ordomq/protocol";

/** What a consumer has to say of the messages of one lease, until the leader has committed it. */
export class Reports {
  /** The lease is over, so what is still here will never be committed. */
  void = false;
  readonly #acks = new RangeSet();
  readonly #unsentAcks = new RangeSet();
  readonly #failures = new Map<number, { readonly failure: Failure; readonly lane: number }>();
  #unsentFailures: Failure[] = [];
  /** The offsets that have failed in each ordered lane. */
  readonly #failedByLane = new Map<number, RangeSet>();

  get empty(): boolean {
    return this.#acks.empty && this.#failures.size === 0;
  }

  /** Infinity if there is none. */
  get firstAck(): number {
    return this.#acks.first;
  }

  has(offset: number): boolean {
    return this.#acks.has(offset) || this.#failures.has(offset);
  }

  /** Whether the message lies behind a failure in its lane. The leader takes those back as it commits the failure. */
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

  /** What went out on a connection that is lost must go out again. */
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
