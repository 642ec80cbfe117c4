/** A memory budget bounds the total size of the large request frames that a server holds at once. */

/** A request for a part of a budget. */
export interface Reservation {
  readonly bytes: number;
  readonly onGranted: () => void;
}

/** Grants reservations in the order of their requests. A reservation larger than the whole budget is granted alone. */
export class MemoryBudget {
  readonly #totalBytes: number;
  readonly #waiting = new Set<Reservation>();
  readonly #granted = new Set<Reservation>();
  #grantedBytes = 0;
  #progressCount = 0;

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
  get progressCount(): number {
    return this.#progressCount;
  }

  /** Records that the request behind a granted reservation has made progress. */
  noteProgress(reservation: Reservation): void {
    if (this.#granted.has(reservation)) this.#progressCount++;
  }

  isGranted(reservation: Reservation): boolean {
    return this.#granted.has(reservation);
  }

  request(reservation: Reservation): void {
    this.#waiting.add(reservation);
    this.#grant();
  }

  /** Releases a granted reservation, or withdraws one that is still waiting. */
  release(reservation: Reservation): void {
    this.#waiting.delete(reservation);
    if (this.#granted.delete(reservation)) this.#grantedBytes -= reservation.bytes;
    this.#grant();
  }

  #grant(): void {
    for (const reservation of this.#waiting) {
      if (this.#grantedBytes > 0 && this.#grantedBytes + reservation.bytes > this.#totalBytes) return;
      this.#waiting.delete(reservation);
      this.#granted.add(reservation);
      this.#grantedBytes += reservation.bytes;
      reservation.onGranted();
    }
  }
}
