/** Tracks a producer's order keys on one topic: the sends of each key, and whether a failure has blocked it. */
import { OrdoError, quoted } from "@ordomq/protocol";
import type { Receipt } from "../receipt.js";
import { KeyBlock, type SendRef } from "./key-block.js";
import { LinkedList } from "../linked-list.js";

/**
 * The final outcomes of a key's sends that failed with `outcome: "unknown"`. Each list is in the order of the `send`
 * calls.
 */
export interface ResumeResult {
  /** Receipts of the messages that were stored after all. Do not send these again. */
  stored: Receipt[];
  /** Ids of the messages that are not stored, and never will be. It is safe to send these again. */
  notStored: string[];
  /**
   * Ids of the messages whose outcome cannot be learnt, because the producer was disconnected until its session
   * expired.
   */
  unknown: string[];
}

/** The sender of the queue that an order key's sends go to. */
export interface PinnedSender<S> {
  readonly down: boolean;
  enqueue(send: S): void;
}

/** An order key that has undecided sends, or is blocked. `S` is the producer's record of a send. */
export class OrderKey<S extends SendRef> {
  readonly name: string;
  readonly table: KeyTable<S>;
  /** In call order. */
  readonly undecided = new LinkedList<S>();
  /** The key stays with this sender while it has sends, so that a change of route cannot let a later send overtake. */
  sender: PinnedSender<S> | null = null;
  block: KeyBlock | null = null;
  /**
   * Collects what `resume` returns. It is set from the first failure until the key is resumed, or the failed message is
   * stored after all.
   */
  resumeResult: ResumeResult | null = null;
  /** The number of `resume` calls that wait. The key accepts no resend meanwhile. */
  resuming = 0;

  constructor(name: string, table: KeyTable<S>) {
    this.name = name;
    this.table = table;
  }
}

const MAX_BLOCKED_KEYS = 100_000;

/**
 * The order keys that one producer is using on one topic. On a strict topic, the table blocks a key when one of its
 * sends fails, so that no later send is stored ahead of the failed one.
 */
export class KeyTable<S extends SendRef> {
  readonly #topic: string;
  readonly #keys = new Map<string, OrderKey<S>>();
  /**
   * Sends that were behind a conditional send that lost, or were still undecided behind a failure when the application
   * began to resend them. The SDK retries none of these.
   */
  readonly #superseded = new WeakMap<S, OrdoError>();
  /** The topic counts as strict until its route says otherwise. */
  #strict = true;
  #blockedCount = 0;
  #overflowed = false;

  constructor(topic: string) {
    this.#topic = topic;
  }

  get empty(): boolean {
    return this.#keys.size === 0;
  }

  get hasBlockedKey(): boolean {
    return this.#blockedCount > 0;
  }

  get strict(): boolean {
    return this.#strict;
  }

  setStrict(strict: boolean): void {
    this.#strict = strict;
    if (!strict) for (const key of this.#keys.values()) this.unblock(key);
  }

  undecided(): S[] {
    return [...this.#keys.values()].flatMap((key) => key.undecided.toArray());
  }

  find(name: string): OrderKey<S> | undefined {
    return this.#keys.get(name);
  }

  /**
   * Returns the key for a new send, or throws if the send must be refused. A blocked key accepts only resends of its
   * missing messages, in order.
   */
  admit(name: string, dedupKeys: readonly string[] = []): OrderKey<S> {
    if (this.#overflowed && this.#strict) {
      const problem = `over ${MAX_BLOCKED_KEYS} keys of topic ${this.#topic} were blocked at once`;
      throw new OrdoError(
        "LIMIT_EXCEEDED",
        `${problem}, so this producer accepts no more order keys for it; create a new producer`,
      );
    }
    let key = this.#keys.get(name);
    if (key?.block) this.#admitResend(key, key.block, dedupKeys);
    if (key === undefined) this.#keys.set(name, (key = new OrderKey(name, this)));
    return key;
  }

  /** The reason not to retry the send, if an earlier send of its key has failed. */
  refusalOf({ block }: OrderKey<S>, send: S): OrdoError | null {
    return this.#superseded.get(send) ?? (block && block.serial < send.serial ? block.error : null);
  }

  /** The failure of a superseded send blocks nothing, since the application has moved on from it. */
  isSuperseded(send: S): boolean {
    return this.#superseded.has(send);
  }

  /** Refuses the sends behind a conditional send that has lost, since they were made on the same outdated knowledge. */
  supersedeBehind(key: OrderKey<S>, { serial }: SendRef, conflict: OrdoError): void {
    const error = new OrdoError(conflict.code, `an earlier send of this key has lost: ${conflict.message}`);
    for (const send of key.undecided.toArray())
      if (send.serial > serial && !this.isSuperseded(send)) this.#superseded.set(send, error);
  }

  /** Blocks the key at a send that has failed. Returns true if that blocks later sends that were not blocked before. */
  block(key: OrderKey<S>, { serial, dedupKeys }: SendRef, cause: OrdoError): boolean {
    const laterSerial = key.block?.serial ?? Infinity;
    if (!this.#strict || laterSerial <= serial) return false;
    // The same batch would be refused again, so a resend cannot unblock the key.
    const failed = { serial, dedupKeys: cause.code === "PARTLY_DUPLICATE" ? [] : dedupKeys };
    const behind = key.undecided
      .toArray()
      .filter((send) => send.serial > serial && send.serial < laterSerial && !this.isSuperseded(send));
    if (key.block === null && ++this.#blockedCount >= MAX_BLOCKED_KEYS) this.#overflowed = true;
    key.block = new KeyBlock(
      `order key ${quoted(key.name)} of topic ${this.#topic}`,
      cause,
      [failed, ...behind],
      key.block,
    );
    key.resumeResult ??= { stored: [], notStored: [], unknown: [] };
    return true;
  }

  /**
   * Records that a send is stored. If it had failed with outcome `"unknown"` and has no dedup key, its key stays
   * blocked until `resume`, since nothing else tells the application its outcome.
   */
  onStored(key: OrderKey<S>, send: S, acknowledged: boolean): void {
    if (acknowledged || send.dedupKeys.length > 0) key.block?.onStored(send);
    if (key.block?.cleared) this.#clearBlock(key);
    if (key.block === null && !this.isSuperseded(send)) key.resumeResult = null;
  }

  unblock(key: OrderKey<S>): void {
    this.#clearBlock(key);
    key.resumeResult = null;
    this.deleteIfIdle(key);
  }

  deleteIfIdle(key: OrderKey<S>): void {
    if (key.block === null && key.undecided.size === 0) this.#keys.delete(key.name);
  }

  /**
   * A resend goes to the same queue as the first attempt, and that queue is fenced first. So the resend is either
   * stored in the first attempt's place, or found to be its duplicate.
   */
  #admitResend(key: OrderKey<S>, block: KeyBlock, dedupKeys: readonly string[]): void {
    const { error } = block;
    if (!block.expectsNext(dedupKeys)) {
      block.onRefused(dedupKeys);
      throw error;
    }
    for (const send of block.serial === Infinity ? [] : key.undecided.toArray()) {
      if (send.serial >= block.serial && !this.isSuperseded(send)) this.#superseded.set(send, error);
    }
    block.onResent(dedupKeys);
    if (block.cleared) this.#clearBlock(key);
  }

  #clearBlock(key: OrderKey<S>): void {
    if (key.block !== null) this.#blockedCount--;
    key.block = null;
  }
}
