/** The types that represent one call of `send`, `sendBatch` or `prepare` inside the producer. */
import type { Delay, OrdoError } from "@ordomq/protocol";
import type { QueueChoice } from "@ordomq/routing";
import type { Receipt } from "../receipt.js";
import type { OrderKey } from "./key-table.js";
import type { Link } from "../linked-list.js";

export const NO_DEDUP_KEYS: readonly string[] = [];

/** Makes an array without a literal, for the reason that `Send` gives. `Array.of` takes several times as long. */
export function listOf<T>(...items: T[]): T[] {
  return items;
}

/** The object in which a send waits: the `TopicRouter` while the route is looked up, and then a `QueueSender`. */
export interface SendHolder {
  /** Why the holder's sends are not getting through, for error messages. */
  readonly problem: string;
  /** Removes the send if no attempt of it can be stored. Returns false if one may be. */
  withdraw(send: Send): boolean;
  /**
   * Called when a send that cannot be withdrawn has timed out. Its outcome must be decided before any later send is
   * stored.
   */
  requestFence(): void;
}

/** A call that has been validated and encoded, but not yet accepted into the buffer. */
export interface SendRequest extends Omit<Send, "serial" | "key" | "deadlineAtMs" | "holder" | `${string}Link`> {
  readonly topic: string;
  readonly orderKey: string | undefined;
}

/**
 * An accepted call. A send is *reported* when its promise settles, and *decided* when it is known whether it is stored.
 * Only a send that fails with outcome `"unknown"` is reported before it is decided.
 *
 * What every send holds for its whole life is made by a class or by `listOf`, and not by a literal. Once V8 has seen the
 * objects of a literal survive a collection, as sends in flight do, it allocates all later ones in the old generation.
 * Each then keeps its promise and its buffers alive long after the send has ended.
 */
export class Send {
  /** Rises with each call. */
  readonly serial: number;
  /** One for each message. */
  readonly messageIds: readonly string[];
  readonly records: Buffer;
  readonly key: OrderKey<Send> | null;
  /** Sends that share a dedup key must go to the same broker group, but in different batches. */
  readonly dedupKeys: readonly string[];
  /** How many `keys` its messages have together. Each costs every replica an index record. */
  readonly lookupKeys: number;
  readonly queue: QueueChoice | null;
  /** Set for a scheduled message, which does not enter its queue at once. */
  readonly schedule: Delay | "transaction" | null;
  /** Set for a conditional send. It is empty if the key must have no message. */
  readonly expectedPosition: string | undefined;
  readonly deadlineAtMs: number;
  readonly resolve: (receipts: Receipt[]) => void;
  readonly reject: (error: OrdoError) => void;
  holder: SendHolder;
  /** The send's places among its holder's waiting sends, the unreported sends, and its key's undecided sends. */
  waitingLink: Link<Send> | null = null;
  unreportedLink: Link<Send> | null = null;
  undecidedLink: Link<Send> | null = null;

  constructor(request: SendRequest, serial: number, key: Send["key"], deadlineAtMs: number, holder: SendHolder) {
    this.serial = serial;
    this.messageIds = request.messageIds;
    this.records = request.records;
    this.key = key;
    this.dedupKeys = request.dedupKeys;
    this.lookupKeys = request.lookupKeys;
    this.queue = request.queue;
    this.schedule = request.schedule;
    this.expectedPosition = request.expectedPosition;
    this.deadlineAtMs = deadlineAtMs;
    this.resolve = request.resolve;
    this.reject = request.reject;
    this.holder = holder;
  }
}

/** Receives the final outcome of each send. */
export interface SendOutcomes {
  /** Records that the send is durably stored. There is one receipt for each of its messages. */
  onStored(send: Send, receipts: Receipt[]): void;
  /**
   * Records that no attempt of the send is or will be stored. Returns true when the caller should resend it under new
   * sequence numbers.
   */
  onNotStored(send: Send, refusal: OrdoError | null): boolean;
  /** Records that an attempt may be stored, and that there is no way left to find out. */
  onOutcomeLost(send: Send, cause: OrdoError): void;
}
