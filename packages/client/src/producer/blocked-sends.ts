/** Holds new sends on a blocked order key until each is known to be a duplicate, the expected resend, or neither. */
import type { OrdoError } from "@ordomq/protocol";
import { type Clock, coalesced, Condition } from "@ordomq/runtime";
import type { Receipt } from "../receipt.js";
import type { TimeSlicer } from "../time-slicer.js";
import type { KeyBlock } from "./key-block.js";
import { bufferedBytesOf, sendError } from "./pending-sends.js";
import type { SendRequest } from "./send.js";

export interface OrderKeyRef {
  readonly topic: string;
  readonly orderKey: string;
}

export interface BlockedSendsOptions {
  readonly clock: Clock;
  readonly timeSlicer: TimeSlicer;
  /** Resolves with the receipts of the messages that are stored under these dedup keys, by dedup key. */
  readonly findStored: (key: OrderKeyRef, dedupKeys: readonly string[]) => Promise<Map<string, Receipt>>;
  /** How many more bytes the producer may buffer, not counting the sends that wait here. */
  readonly freeBytes: () => number;
  readonly blockOf: (key: OrderKeyRef) => KeyBlock | null;
  /** Passes the send on to the normal send path. */
  readonly accept: (request: SendRequest) => void;
}

interface BlockedSend {
  /** Rises with each send that arrives here. */
  readonly number: number;
  readonly request: SendRequest;
  /**
   * An earlier send of the key was refused, and this one was made before the application could know that. So this one
   * must not be stored as a new message.
   */
  behindRefusal: boolean;
}

/** The sends that wait on one blocked key. */
interface KeyBacklog extends OrderKeyRef {
  /** In call order. */
  readonly waiting: BlockedSend[];
  /** A send of the key has been refused in this turn of the event loop. */
  refusedThisTick: boolean;
  refusal: OrdoError;
}

/**
 * Buffers new sends whose order key is blocked, if a resend can unblock that key.
 *
 * When a consumer's handler is retried, it repeats all its sends: first the messages that are already stored, and only
 * then the one that failed. Only a look-up of their dedup keys at the leader can tell the two apart. So each key's
 * sends wait here in call order. Each is then resolved as a duplicate, sent, or refused.
 */
export class BlockedSends {
  readonly #options: BlockedSendsOptions;
  readonly #changed: Condition;
  readonly #backlogs = new Map<string, KeyBacklog>();
  /** The waiting sends of all keys, in call order. */
  readonly #all = new Set<BlockedSend>();
  readonly #scheduleNotify: () => void;
  #count = 0;
  #bytes = 0;

  constructor(options: BlockedSendsOptions) {
    this.#options = options;
    this.#changed = new Condition(options.clock);
    this.#scheduleNotify = coalesced(options.clock, () => this.#changed.notifyAll());
  }

  /** The memory that the waiting sends take. */
  get bytes(): number {
    return this.#bytes;
  }

  /** Whether sends of this key wait here. If so, a later send of the key must wait behind them. */
  has(key: OrderKeyRef): boolean {
    return this.#backlogs.size > 0 && this.#backlogs.has(idOf(key));
  }

  /** Buffers a send. Call it only if the key is blocked, or already has sends here. */
  add(key: OrderKeyRef, request: SendRequest): void {
    const backlog = this.#backlogOf(key);
    if (backlog === undefined) return this.#options.accept(request);
    if (this.#bytes + bufferedBytesOf(request.records) > this.#options.freeBytes()) {
      backlog.refusedThisTick = true;
      return this.#refuse(backlog, request);
    }
    this.#bytes += bufferedBytesOf(request.records);
    const waiting = { number: ++this.#count, request, behindRefusal: backlog.refusedThisTick };
    this.#all.add(waiting);
    backlog.waiting.push(waiting);
  }

  /** Records that a send of the key was refused before it got here, as when it is invalid. */
  onRefused(key: OrderKeyRef): void {
    const backlog = this.#backlogOf(key);
    if (backlog !== undefined) backlog.refusedThisTick = true;
  }

  /** Refuses every waiting send of the key. Resolves once the application has seen the rejections. */
  async refuseAll(key: OrderKeyRef): Promise<void> {
    const backlog = this.#backlogs.get(idOf(key));
    if (backlog === undefined) return;
    this.#end(backlog);
    for (const waiting of backlog.waiting.splice(0)) {
      this.#refuse(backlog, waiting.request);
      this.#release(waiting);
    }
    await this.#options.timeSlicer.nextSlice(this);
  }

  /** Resolves once every send that waits here at the time of the call has been resolved, refused or passed on. */
  async drained(): Promise<void> {
    const last = this.#count;
    await this.#changed.until(() => {
      const [first] = this.#all;
      return first === undefined || first.number > last;
    });
  }

  #backlogOf(key: OrderKeyRef): KeyBacklog | undefined {
    const known = this.#backlogs.get(idOf(key));
    const block = this.#options.blockOf(key);
    if (known !== undefined || block === null) return known;
    const backlog = {
      topic: key.topic,
      orderKey: key.orderKey,
      waiting: [],
      refusedThisTick: false,
      refusal: block.error,
    };
    this.#backlogs.set(idOf(key), backlog);
    void this.#drain(backlog);
    return backlog;
  }

  async #drain(backlog: KeyBacklog): Promise<void> {
    do {
      await this.#options.timeSlicer.nextSlice(this);
      backlog.refusedThisTick = false;
      this.#decideWhile(backlog, ({ request }) => !this.#needsLookUp(backlog, request), null);
      if (backlog.waiting.length === 0) break;
      const last = this.#count;
      const originals = await this.#lookUp(backlog);
      this.#decideWhile(backlog, ({ number }) => originals === null || number <= last, originals);
    } while (backlog.waiting.length > 0);
    this.#end(backlog);
  }

  #needsLookUp(backlog: KeyBacklog, { dedupKeys }: SendRequest): boolean {
    return dedupKeys.length > 0 && this.#options.blockOf(backlog)?.expectsNext(dedupKeys) === false;
  }

  /** The receipts of the messages that are already stored, by dedup key. Null if the brokers cannot be asked. */
  async #lookUp(backlog: KeyBacklog): Promise<Map<string, Receipt> | null> {
    const { findStored, blockOf } = this.#options;
    const block = blockOf(backlog);
    const wanted = new Set([
      ...backlog.waiting.flatMap(({ request }) => request.dedupKeys),
      ...(block?.unconfirmedDedupKeys ?? []),
    ]);
    const originals = await findStored(backlog, [...wanted]).catch(() => null);
    if (originals !== null) block?.markStored((dedupKey) => originals.has(dedupKey));
    return originals;
  }

  #decideWhile(
    backlog: KeyBacklog,
    canDecide: (next: BlockedSend) => boolean,
    originals: Map<string, Receipt> | null,
  ): void {
    let [count, refused] = [0, false];
    for (let next = backlog.waiting[0]; next !== undefined && canDecide(next); next = backlog.waiting[++count]) {
      next.behindRefusal ||= refused;
      if (!this.#decide(backlog, next, originals)) refused = true;
    }
    backlog.waiting.splice(0, count);
    for (const later of refused ? backlog.waiting : []) later.behindRefusal = true;
  }

  /** Sends, resolves or refuses one send. Returns false if it is refused. */
  #decide(backlog: KeyBacklog, waiting: BlockedSend, originals: Map<string, Receipt> | null): boolean {
    const { request, behindRefusal } = waiting;
    const { blockOf, accept, clock } = this.#options;
    const block = blockOf(backlog);
    const admitted = block === null ? !behindRefusal : block.expectsNext(request.dedupKeys);
    const receipts = request.dedupKeys.flatMap((dedupKey) => originals?.get(dedupKey) ?? []);
    if (!admitted && receipts.length === request.messageIds.length) {
      // The caller may make a new send as soon as this one resolves, so it must see this turn's refusals first.
      clock.defer(() => {
        request.resolve(receipts);
        this.#release(waiting);
      });
      return true;
    }
    if (admitted) accept(request);
    else this.#refuse(backlog, request);
    this.#release(waiting);
    return admitted;
  }

  #refuse(backlog: KeyBacklog, { dedupKeys, messageIds, reject }: SendRequest): void {
    const block = this.#options.blockOf(backlog);
    block?.onRefused(dedupKeys);
    backlog.refusal = block?.error ?? backlog.refusal;
    reject(sendError(backlog.refusal, "refused", messageIds[0]));
  }

  #release(waiting: BlockedSend): void {
    this.#all.delete(waiting);
    this.#bytes -= bufferedBytesOf(waiting.request.records);
    this.#scheduleNotify();
  }

  #end(backlog: KeyBacklog): void {
    if (this.#backlogs.get(idOf(backlog)) === backlog) this.#backlogs.delete(idOf(backlog));
  }
}

function idOf({ topic, orderKey }: OrderKeyRef): string {
  return `${topic}/${orderKey}`;
}
