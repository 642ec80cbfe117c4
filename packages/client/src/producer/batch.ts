/** Decides which sends share a batch, and converts between a batch's sends and its forms on the wire. */
import {
  type Batch as WireBatch,
  type BatchReceipt,
  batchTooLarge,
  bodyTooLarge,
  formatPosition,
  LIMITS,
  NO_POSITION,
  type OrdoError,
  type PlainBatch,
  type QueueAddress,
  recordBodyBytes,
  type TargetQueue,
} from "@ordomq/protocol";
import { type Receipt, receiptOfDuplicate } from "../receipt.js";
import { listOf, type Send } from "./send.js";

/**
 * A batch, and a frame, is closed once its messages have this many `keys`. Each key costs every replica an index record,
 * and the leader can put other producers' sends only between batches.
 */
export const MAX_LOOKUP_KEYS = 2000;

/** One attempt to store a batch. `bytes` is the size of all its parts. */
export type OutgoingBatch = PlainBatch &
  Pick<WireBatch, "delays" | "half" | "allOrNone" | "expectedPosition"> &
  Readonly<Record<"bytes" | "lookupKeys", number>>;

/** Consecutive sends to one queue, which are stored together or not at all. It must not change once it has gone out. */
export class Batch {
  readonly firstSequence: number;
  readonly sends = listOf<Send>();
  /** The number of messages, each of which takes one sequence number. */
  count = 0;
  bytes = 0;
  /** Why the leader refused the batch, if trying again would not help. */
  refusal: OrdoError | null = null;
  #lookupKeys = 0;
  #dedupKeys: Set<string> | null = null;

  constructor(firstSequence: number) {
    this.firstSequence = firstSequence;
  }

  get expectedPosition(): string | undefined {
    return this.sends[0]?.expectedPosition;
  }

  /** Whether the send may be added. An empty batch accepts any send. */
  accepts(send: Send): boolean {
    const first = this.sends[0];
    if (first === undefined) return true;
    if (this.bytes >= LIMITS.batchBytes || this.#lookupKeys >= MAX_LOOKUP_KEYS) return false;
    if (this.count + send.messageIds.length > LIMITS.batchMessages) return false;
    // A send that fills a batch by itself starts a new one, so that the sends before it need not wait for it.
    if (send.records.length >= LIMITS.batchBytes) return false;
    // The leader detects a duplicate only of an earlier batch, so one batch must not have a dedup key twice.
    for (const key of send.dedupKeys) if (this.#dedupKeys?.has(key) === true) return false;
    return kindOf(first) === kindOf(send) && !needsOwnBatch(first) && !needsOwnBatch(send);
  }

  add(send: Send): void {
    this.sends.push(send);
    for (const key of send.dedupKeys) (this.#dedupKeys ??= new Set()).add(key);
    this.count += send.messageIds.length;
    this.bytes += send.records.length;
    this.#lookupKeys += send.lookupKeys;
  }

  toOutgoing(queue: TargetQueue, resolvedBelow: number): OutgoingBatch {
    const { firstSequence, sends, count, bytes } = this;
    const kind = sends[0] && kindOf(sends[0]);
    return {
      queue,
      firstSequence,
      count,
      resolvedBelow,
      parts: sends.map((send) => send.records),
      bytes,
      lookupKeys: this.#lookupKeys,
      delays:
        kind === "delayed" ? sends.flatMap(({ schedule }) => (schedule === "transaction" ? [] : (schedule ?? []))) : [],
      half: kind === "half",
      allOrNone: sends.some(isDeduplicatedBatch) || undefined,
      expectedPosition: this.expectedPosition,
    };
  }

  /** Calls `onStored` for each send in order, with the receipts of its messages. */
  forEachStored(
    { brokerName, queueId }: QueueAddress,
    { offset, duplicates, generation = 0 }: BatchReceipt,
    onStored: (send: Send, receipts: Receipt[]) => void,
  ): void {
    const byPosition = duplicates.length === 0 ? null : new Map(duplicates.map((each) => [each.position, each]));
    let position = 0;
    let nextOffset = offset;
    for (const send of this.sends) {
      const receipts = send.messageIds.map((messageId): Receipt => {
        const earlier = byPosition?.get(position++);
        if (earlier !== undefined) return receiptOfDuplicate(brokerName, earlier);
        if (send.schedule !== null) return { messageId, brokerName, queueId, offset: -1, position: NO_POSITION };
        const at = nextOffset++;
        return { messageId, brokerName, queueId, offset: at, position: formatPosition(generation, at) };
      });
      onStored(send, receipts);
    }
  }
}

/** The error for a send that exceeds the brokers' `maxMessageSize`, or null. */
export function sizeError({ messageIds, records }: Send, maxBodyBytes: number): OrdoError | null {
  if (records.length <= maxBodyBytes) return null;
  if (messageIds.length > 1) return batchTooLarge(records.length, maxBodyBytes);
  const bodyBytes = recordBodyBytes(records, 0);
  return bodyBytes > maxBodyBytes ? bodyTooLarge(bodyBytes, maxBodyBytes) : null;
}

/** All sends of a batch must be of one kind. */
function kindOf({ schedule }: Send): "plain" | "half" | "delayed" {
  if (schedule === null) return "plain";
  return schedule === "transaction" ? "half" : "delayed";
}

/** A conflict refuses a whole batch, so a conditional send shares its batch with no other. */
function needsOwnBatch(send: Send): boolean {
  return send.expectedPosition !== undefined || isDeduplicatedBatch(send);
}

/**
 * Whether the send is a `sendBatch` with dedup keys. Its messages must be all new or all duplicates, which the leader
 * can check only if they share their batch with no other send.
 */
function isDeduplicatedBatch({ messageIds, dedupKeys }: Send): boolean {
  return messageIds.length > 1 && dedupKeys.length > 0;
}
