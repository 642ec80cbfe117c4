/** A memory budget bounds the total size of the large request frames that a server holds at once. */

/** A request for a part of a budget. */
export interface Claim {
  readonly bytes: number;
  readonly onGranted: () => void;
}

/** Grants reservations in the order of their requests. A reservation larger than the whole budget is granted alone. */
export class Budget {
  readonly #totalBytes: number;
  readonly #waiting = new Set<Claim>();
  readonly #granted = new Set<Claim>();
  #lentBytes = 0;
  #stirs = 0;

  constructor(totalBytes: number) {
    this.#totalBytes = totalBytes;
  }

  get contended(): boolean {
    return this.#waiting.size > 0;
  }

  /**
   * Counts progress by the requests that hold a reservation. Waiters compare it over time, to tell a busy server from a
   * stalled one.
   */
  get stirs(): number {
    return this.#stirs;
  }

  /** Records that the request behind a granted reservation has made progress. */
  stir(claim: Claim): void {
    if (this.#granted.has(claim)) this.#stirs++;
  }

  has(claim: Claim): boolean {
    return this.#granted.has(claim);
  }

  ask(claim: Claim): void {
    this.#waiting.add(claim);
    this.#grant();
  }

  /** Releases a granted reservation, or withdraws one that is still waiting. */
  release(claim: Claim): void {
    this.#waiting.delete(claim);
    if (this.#granted.delete(claim)) this.#lentBytes -= claim.bytes;
    this.#grant();
  }

  #grant(): void {
    for (const claim of this.#waiting) {
      if (this.#lentBytes > 0 && this.#lentBytes + claim.bytes > this.#totalBytes) return;
      this.#waiting.delete(claim);
      this.#granted.add(claim);
      this.#lentBytes += claim.bytes;
      claim.onGranted();
    }
  }
}
