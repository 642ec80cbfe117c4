import {
  asBuffer,
  type ConsumerHello,
  type Delivery,
  keyHashOf,
  orderingGroupOf,
  type QueueAssignment,
  type Topic,
} from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import { type MessageSlice, splitSlice } from "../../storage/message-reader.js";
import { AckCommitter } from "../dispatch/ack-committer.js";
import { ConsumerDispatcher } from "../dispatch/consumer-dispatcher.js";
import type { DeliveryCursor } from "../dispatch/delivery-cursor.js";
import type { GroupMember } from "../membership/rebalancer.js";

/** A message that may be lent now. */
export interface PrefetchedMessage {
  readonly queueId: number;
  readonly offset: number;
  readonly keyHash: number;
  /** Items with one lane must go to one borrower, in order. Null for an item that can go anywhere. */
  readonly orderingGroup: string | null;
  readonly slice: MessageSlice;
  readonly cursor: DeliveryCursor;
}

export interface PrefetchListener {
  /** Nothing is read, or passed over by the filter, while nobody waits. */
  readonly hasDemand: boolean;
  onPrefetched(): void;
  onReleased(): void;
  onTopic(topic: Topic | undefined): void;
  onEvicted(): void;
}

/** What a lender's feeds have sent it, and it has not handed on. */
export class PopPrefetchBuffer implements GroupMember {
  readonly queueIds: readonly number[] = [];
  readonly #leader: LeaderContext;
  readonly #hello: ConsumerHello;
  readonly #listener: PrefetchListener;
  readonly #dispatcher: ConsumerDispatcher;
  /** By queue and offset, in the order of their turns. An item counts only while its feed says that it was sent. */
  readonly #byQueue = new Map<number, Map<number, PrefetchedMessage>>();

  constructor(leader: LeaderContext, hello: ConsumerHello, listener: PrefetchListener) {
    this.#leader = leader;
    this.#hello = hello;
    this.#listener = listener;
    const ackCommitter = new AckCommitter(leader, hello, { onAcked: (): void => {}, onFailed: (): void => {} });
    this.#dispatcher = new ConsumerDispatcher(leader, hello, {
      hasRoom: (): boolean => listener.hasDemand,
      deliver: (assignment, delivery): void => this.#add(assignment, delivery),
      skip: (assignment, from, to): void => ackCommitter.acknowledge(assignment, [from, to]),
    });
  }

  get filling(): boolean {
    return this.#dispatcher.reading;
  }

  /** Each queue's items in order. The queue that begins one listing ends the next. */
  *items(): Generator<PrefetchedMessage> {
    const shelves = [...this.#byQueue];
    for (const [queueId, buffered] of shelves.slice(0, 1)) {
      this.#byQueue.delete(queueId);
      this.#byQueue.set(queueId, buffered);
    }
    for (const [queueId, buffered] of shelves) {
      for (const item of buffered.values()) {
        if (item.cursor.delivering && item.cursor.hasSent(item.offset)) yield item;
        else buffered.delete(item.offset);
      }
      if (buffered.size === 0) this.#byQueue.delete(queueId);
    }
  }

  /** An entry about the item has been applied. Whatever came of it, the feed goes by the queue's progress from here. */
  takeBack({
    queueId,
    offset,
    keyHash,
    cursor,
  }: Pick<PrefetchedMessage, "queueId" | "offset" | "keyHash" | "cursor">): void {
    cursor.onFailed({ offset, keyHash }, this.#leader.context.clock.now());
    this.onStored(queueId);
  }

  refill(): void {
    this.#dispatcher.wake();
  }

  close(): void {
    this.#dispatcher.close();
    this.#byQueue.clear();
  }

  assign(queueId: number, progress: QueueConsumeState): void {
    if (this.#dispatcher.start(queueId, progress)) this.#byQueue.delete(queueId);
  }

  /** There is nothing to wait for: the next owner finds the loans in the queue's progress. */
  revoke(queueId: number): void {
    const cursor = this.#dispatcher.cursorOf(queueId);
    if (cursor?.phase !== "delivering") return;
    this.#dispatcher.release([{ queueId, epoch: cursor.epoch }]);
    this.#byQueue.delete(queueId);
    this.#listener.onReleased();
  }

  hasReleased({ queueId, epoch }: QueueAssignment): boolean {
    return this.#dispatcher.cursorOf(queueId, epoch)?.phase === "released";
  }

  inFlight(): number {
    return 0;
  }

  onStored(queueId: number): void {
    this.#dispatcher.wake(queueId);
  }

  onWithdrawn(queueId: number, offset: number): void {
    this.#dispatcher.cursorOf(queueId)?.onAcked(offset, offset + 1);
    this.onStored(queueId);
  }

  /** The later messages of its key come off the shelf, or one loan could hold them ahead of it. */
  onRedriven(queueId: number, offset: number): void {
    this.onRescheduled(queueId, offset);
  }

  onRescheduled(queueId: number, offset: number): void {
    const cursor = this.#dispatcher.cursorOf(queueId);
    const retry = cursor?.progress.pending.get(offset);
    if (cursor === undefined || retry === undefined) return;
    this.takeBack({ ...retry, queueId, cursor });
    cursor.onRescheduled(offset, this.#leader.context.clock.now());
  }

  onTopic(topic: Topic | undefined): void {
    this.#listener.onTopic(topic);
  }

  evict(): void {
    this.#listener.onEvicted();
  }

  #add({ queueId, epoch }: QueueAssignment, delivery: Delivery): void {
    const cursor = this.#dispatcher.cursorOf(queueId, epoch);
    if (cursor === undefined) return;
    const buffered = this.#byQueue.get(queueId) ?? new Map<number, PrefetchedMessage>();
    this.#byQueue.set(queueId, buffered);
    for (const slice of splitSlice({ ...delivery, records: asBuffer(delivery.records) })) {
      const { firstOffset: offset } = slice;
      const keyHash = keyHashOf(slice.records, 0);
      const orderingGroup = orderingGroupOf(this.#hello.options?.ordering ?? "concurrent", keyHash);
      buffered.delete(offset);
      buffered.set(offset, {
        queueId,
        offset,
        keyHash,
        orderingGroup: orderingGroup === 0 ? null : `${queueId}/${orderingGroup}`,
        slice,
        cursor,
      });
    }
    this.#listener.onPrefetched();
  }
}
