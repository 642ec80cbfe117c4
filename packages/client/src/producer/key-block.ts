import { OrdoError, quoted } from "@ordomq/protocol";

/** What identifies a send within its order key. */
export interface SendRef {
  /** Rises with each call of the producer. */
  readonly serial: number;
  readonly dedupKeys: readonly string[];
}

/**
 * A send that is missing from the key's order. A resend is recognized by its dedup keys, so a gap without dedup keys
 * can be cleared only by `resume`.
 */
interface Gap extends SendRef {
  readonly id: string;
  /** A look-up has found the send stored, so no later send has to wait for it. */
  stored: boolean;
}

/**
 * The most entries in each of `#missing` and `#refused`. Any further gaps are recorded together, as one gap without
 * dedup keys.
 */
const MAX_GAPS = 1024;

/**
 * The state of an order key that is blocked after a failed send.
 *
 * The key's order has gaps: the send that failed, and those that were pending behind it. The block ends when the
 * application has resent these in their order, or calls `resume`.
 */
export class KeyBlock {
  /**
   * The serial of the send that failed. No later send may be stored. It is Infinity once the application has begun to
   * resend.
   */
  serial: number;
  readonly #keyDescription: string;
  readonly #cause: OrdoError;
  #missing: Gap[];
  /**
   * The sends that were refused since the key was blocked, by id and in order. The application has seen them fail, so
   * it is responsible for their order.
   */
  readonly #refused: Map<string, Gap>;
  #error: OrdoError | null = null;

  /**
   * `sends` begins with the send that failed. `later` is the key's existing block, if a later send has failed first.
   */
  constructor(keyDescription: string, cause: OrdoError, sends: readonly SendRef[], later: KeyBlock | null) {
    const missing = [...sends.slice(0, MAX_GAPS + 1).map(gapOf), ...(later === null ? [] : later.#missing)];
    this.serial = sends[0]?.serial ?? 0;
    this.#keyDescription = keyDescription;
    this.#cause = cause;
    this.#missing = missing.length > MAX_GAPS ? [...missing.slice(0, MAX_GAPS), unknownGap()] : missing;
    this.#refused = later === null ? new Map<string, Gap>() : later.#refused;
  }

  /** True once no send is missing. */
  get cleared(): boolean {
    return this.#missing.length === 0;
  }

  /** False if only `resume` can lift the block. */
  get clearableByResend(): boolean {
    return this.#missing[0]?.dedupKeys.length !== 0;
  }

  /** The `KEY_BLOCKED` error for sends that this block refuses. */
  get error(): OrdoError {
    if (this.#error !== null) return this.#error;
    const [first, second] = this.#missing[0]?.dedupKeys ?? [];
    const what = second === undefined ? "the message with" : "the batch that begins with";
    const repeat = first === undefined ? "" : ` or ${what} dedupKey ${quoted(first)} is sent again`;
    const problem = `${this.#keyDescription} is blocked until resume() is called${repeat}, since an earlier send failed`;
    return (this.#error = new OrdoError("KEY_BLOCKED", `${problem}: ${this.#cause.message}`, { cause: this.#cause }));
  }

  /** The dedup keys of the gaps that are not known to be stored. Look them up, and pass the result to `markStored`. */
  get unconfirmedDedupKeys(): string[] {
    return this.#gaps.flatMap(({ dedupKeys, stored }) => (stored ? [] : dedupKeys));
  }

  /**
   * Whether a send with these dedup keys is the next to be resent. It must be the first gap, or follow only gaps that
   * turned out to be stored. That happens when a handler's queue moved to another process, whose producer sent those
   * messages.
   */
  expectsNext(dedupKeys: readonly string[]): boolean {
    const { id } = gapOf({ serial: -1, dedupKeys });
    const gaps = this.#missing[0]?.stored === true ? this.#gaps : this.#missing;
    const next = gaps.find((gap) => gap.id === id || !gap.stored);
    // A replay of a message that was stored before the failure is not a resend of the failed one.
    return dedupKeys.length > 0 && next?.id === id && (!next.stored || this.#missing.includes(next));
  }

  /** Records that the expected resend has been accepted. */
  onResent(dedupKeys: readonly string[]): void {
    const { id } = gapOf({ serial: -1, dedupKeys });
    this.serial = Infinity;
    this.#refused.delete(id);
    this.#setMissing(this.#missing.filter((gap) => gap.id !== id && !gap.stored));
  }

  onRefused(dedupKeys: readonly string[]): void {
    const gap = this.#refused.size < MAX_GAPS ? gapOf({ serial: -1, dedupKeys }) : unknownGap();
    if (!this.#refused.has(gap.id)) this.#refused.set(gap.id, gap);
  }

  /**
   * Closes the gap of a send that was stored after all. The send that failed keeps its gap, since the application has
   * yet to act on that failure.
   */
  onStored({ serial }: SendRef): void {
    if (serial !== this.serial) this.#setMissing(this.#missing.filter((gap) => gap.serial !== serial));
  }

  markStored(isStored: (dedupKey: string) => boolean): void {
    for (const gap of this.#gaps) gap.stored ||= gap.dedupKeys.length > 0 && gap.dedupKeys.every(isStored);
  }

  get #gaps(): Gap[] {
    return [...this.#missing, ...this.#refused.values()];
  }

  #setMissing(gaps: Gap[]): void {
    if (gaps[0] !== this.#missing[0]) this.#error = null;
    this.#missing = gaps;
  }
}

function gapOf({ serial, dedupKeys }: SendRef): Gap {
  return { serial, dedupKeys, id: JSON.stringify(dedupKeys), stored: false };
}

function unknownGap(): Gap {
  return gapOf({ serial: -1, dedupKeys: [] });
}
