import { Changes, coalesced, type OrdoError } from "@ordomq/protocol";
import type { Cluster } from "../cluster/cluster.js";
import type { KeyBlock } from "./key-block.js";
import { costOf, sendError } from "./ledger.js";
import type { Receipt } from "./message.js";
import { findOriginals } from "./originals.js";
import type { Draft } from "./send.js";

const LOOK_UP_MS = 5000;

export interface KeyName {
  readonly topic: string;
  readonly orderKey: string;
}

export interface BlockedSendsOptions {
  readonly cluster: Cluster;
  readonly deadlineMs: number;
  /** How many more bytes the producer may buffer, not counting the sends that wait here. */
  readonly room: () => number;
  readonly blockOf: (key: KeyName) => KeyBlock | null;
  /** Passes the send on to the normal send path. */
  readonly post: (draft: Draft) => void;
}

interface Waiting {
  /** Rises with each send that arrives here. */
  readonly number: number;
  readonly draft: Draft;
  /**
   * An earlier send of the key was refused, and this one was made before the application could know that. So this one
   * must not be stored as a new message.
   */
  behindRefusal: boolean;
}

/** The sends that wait on one blocked key. */
interface Line extends KeyName {
  /** In call order. */
  readonly waiting: Waiting[];
  /** A send of the key has been refused in this turn of the event loop. */
  refusing: boolean;
  refusal: OrdoError;
}

/**
 * Buffers new sends on blocked order keys that a resend can unblock.
 *
 * A handler that is retried first resends messages that are already stored, and only then the one that failed. Only a
 * look-up of their dedup keys at the leader can tell the two apart. So each key's sends wait here in call order. Each
 * is then resolved as a duplicate, sent, or refused.
 */
export class BlockedSends {
  readonly #options: BlockedSendsOptions;
  readonly #changes: Changes;
  readonly #lines = new Map<string, Line>();
  /** The waiting sends of all keys, in call order. */
  readonly #open = new Set<Waiting>();
  readonly #announce: () => void;
  #count = 0;
  #bytes = 0;

  constructor(options: BlockedSendsOptions) {
    this.#options = options;
    this.#changes = new Changes(options.cluster.clock);
    this.#announce = coalesced(options.cluster.clock, () => this.#changes.announce());
  }

  /** The memory that the waiting sends take. */
  get bytes(): number {
    return this.#bytes;
  }

  /** Whether sends of this key wait here. If so, a later send of the key must wait behind them. */
  has(key: KeyName): boolean {
    return this.#lines.size > 0 && this.#lines.has(idOf(key));
  }

  /** Buffers a send. Call it only if the key is blocked, or already has sends here. */
  add(key: KeyName, draft: Draft): void {
    const line = this.#lineOf(key);
    if (line === undefined) return this.#options.post(draft);
    if (this.#bytes + costOf(draft.records) > this.#options.room()) {
      line.refusing = true;
      return this.#refuse(line, draft);
    }
    this.#bytes += costOf(draft.records);
    const waiting = { number: ++this.#count, draft, behindRefusal: line.refusing };
    this.#open.add(waiting);
    line.waiting.push(waiting);
  }

  /** Records that a send of the key was refused before it got here, as when it is invalid. */
  onRefused(key: KeyName): void {
    const line = this.#lineOf(key);
    if (line !== undefined) line.refusing = true;
  }

  /** Refuses every waiting send of the key. Resolves once the application has seen the rejections. */
  async refuseAll(key: KeyName): Promise<void> {
    const line = this.#lines.get(idOf(key));
    if (line === undefined) return;
    this.#end(line);
    for (const waiting of line.waiting.splice(0)) {
      this.#refuse(line, waiting.draft);
      this.#release(waiting);
    }
    await this.#options.cluster.turns.next();
  }

  /** Resolves once every send that waits here at the time of the call has been resolved, refused or passed on. */
  async passed(): Promise<void> {
    const last = this.#count;
    await this.#changes.until(() => {
      const [first] = this.#open;
      return first === undefined || first.number > last;
    });
  }

  #lineOf(key: KeyName): Line | undefined {
    const known = this.#lines.get(idOf(key));
    const block = this.#options.blockOf(key);
    if (known !== undefined || block === null) return known;
    const line = { topic: key.topic, orderKey: key.orderKey, waiting: [], refusing: false, refusal: block.error };
    this.#lines.set(idOf(key), line);
    void this.#serve(line);
    return line;
  }

  async #serve(line: Line): Promise<void> {
    do {
      await this.#options.cluster.turns.next();
      line.refusing = false;
      this.#decideWhile(line, ({ draft }) => !this.#needsLookUp(line, draft), null);
      if (line.waiting.length === 0) break;
      const last = this.#count;
      const originals = await this.#lookUp(line);
      this.#decideWhile(line, ({ number }) => originals === null || number <= last, originals);
    } while (line.waiting.length > 0);
    this.#end(line);
  }

  #needsLookUp(line: Line, { dedupKeys }: Draft): boolean {
    return dedupKeys.length > 0 && this.#options.blockOf(line)?.awaits(dedupKeys) === false;
  }

  /** The receipts of the messages that are already stored, by dedup key. Null if the brokers cannot be asked. */
  async #lookUp(line: Line): Promise<Map<string, Receipt> | null> {
    const { cluster, deadlineMs, blockOf } = this.#options;
    const block = blockOf(line);
    const wanted = new Set([
      ...line.waiting.flatMap(({ draft }) => draft.dedupKeys),
      ...(block?.awaitedDedupKeys ?? []),
    ]);
    const deadlineAtMs = cluster.clock.now() + Math.min(LOOK_UP_MS, deadlineMs);
    const originals = await findOriginals(cluster, line, [...wanted], deadlineAtMs).catch(() => null);
    if (originals !== null) block?.markStored((dedupKey) => originals.has(dedupKey));
    return originals;
  }

  #decideWhile(line: Line, isDue: (next: Waiting) => boolean, originals: Map<string, Receipt> | null): void {
    let [count, refused] = [0, false];
    for (let next = line.waiting[0]; next !== undefined && isDue(next); next = line.waiting[++count]) {
      next.behindRefusal ||= refused;
      if (!this.#decide(line, next, originals)) refused = true;
    }
    line.waiting.splice(0, count);
    for (const later of refused ? line.waiting : []) later.behindRefusal = true;
  }

  /** Sends, resolves or refuses one send. Returns false if it is refused. */
  #decide(line: Line, waiting: Waiting, originals: Map<string, Receipt> | null): boolean {
    const { draft, behindRefusal } = waiting;
    const { blockOf, post, cluster } = this.#options;
    const block = blockOf(line);
    const admitted = block === null ? !behindRefusal : block.awaits(draft.dedupKeys);
    const receipts = draft.dedupKeys.flatMap((dedupKey) => originals?.get(dedupKey) ?? []);
    if (!admitted && receipts.length === draft.messageIds.length) {
      // The caller may make a new send as soon as this one resolves, so it must see this turn's refusals first.
      cluster.clock.defer(() => {
        draft.resolve(receipts);
        this.#release(waiting);
      });
      return true;
    }
    if (admitted) post(draft);
    else this.#refuse(line, draft);
    this.#release(waiting);
    return admitted;
  }

  #refuse(line: Line, { dedupKeys, messageIds, reject }: Draft): void {
    const block = this.#options.blockOf(line);
    block?.onRefused(dedupKeys);
    line.refusal = block?.error ?? line.refusal;
    reject(sendError(line.refusal, "refused", messageIds[0]));
  }

  #release(waiting: Waiting): void {
    this.#open.delete(waiting);
    this.#bytes -= costOf(waiting.draft.records);
    this.#announce();
  }

  #end(line: Line): void {
    if (this.#lines.get(idOf(line)) === line) this.#lines.delete(idOf(line));
  }
}

function idOf({ topic, orderKey }: KeyName): string {
  return `${topic}/${orderKey}`;
}
