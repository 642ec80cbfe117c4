/** A request for a part of a budget. */
export interface Claim {
  readonly bytes: number;
  readonly onGranted: () => void;
}

/** Bytes that are lent in the order they were asked for. A claim for more than the whole is granted alone. */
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

  /** It grows for as long as those who have room get anywhere. */
  get stirs(): number {
    return this.#stirs;
  }

  /** The work that the claim is for has moved on. */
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

  /** Whether it was granted or not. */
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
