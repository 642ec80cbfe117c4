import { type Delivery, keyHashOf, type Ordering, orderingGroupOf, withOwnMemory } from "@ordomq/protocol";
import type { MessageSlice } from "../../storage/batch-reader.js";
import { splitSlice } from "../../storage/message-reader.js";
import type { DeliveryCursor } from "../dispatch/delivery-cursor.js";

export interface PrefetchedMessage {
  readonly queueId: number;
  readonly offset: number;
  readonly keyHash: number;
  /** Messages with the same ordering group must go to one receive, in order. Null for a message that has no order. */
  readonly orderingGroup: string | null;
  readonly slice: MessageSlice;
  readonly cursor: DeliveryCursor;
}

/** Holds the messages that a POP subscription has read ahead and not yet delivered to a receiver. */
export class PopPrefetchBuffer {
  readonly #ordering: Ordering;
  /** The messages by queue and offset. A message is valid only while its cursor has it in the state "dispatched". */
  readonly #byQueue = new Map<number, Map<number, PrefetchedMessage>>();

  constructor(ordering: Ordering) {
    this.#ordering = ordering;
  }

  add(queueId: number, cursor: DeliveryCursor, delivery: Delivery): void {
    const buffered = this.#byQueue.get(queueId) ?? new Map<number, PrefetchedMessage>();
    this.#byQueue.set(queueId, buffered);
    // The records can wait here for long, and must not keep a whole log entry in memory meanwhile.
    const records = withOwnMemory(delivery.records);
    for (const slice of splitSlice({ ...delivery, records })) {
      const { firstOffset: offset } = slice;
      const keyHash = keyHashOf(slice.records, 0);
      const id = orderingGroupOf(this.#ordering, keyHash);
      const orderingGroup = id === 0 ? null : `${queueId}/${id}`;
      // A message that is dispatched again must move behind those that were dispatched before it.
      buffered.delete(offset);
      buffered.set(offset, { queueId, offset, keyHash, orderingGroup, slice, cursor });
    }
  }

  /**
   * Lists each queue's messages in order. For fairness, the queue that comes first in one call comes last in the next.
   */
  *messages(): Generator<PrefetchedMessage> {
    const queues = [...this.#byQueue];
    for (const [queueId, buffered] of queues.slice(0, 1)) {
      this.#byQueue.delete(queueId);
      this.#byQueue.set(queueId, buffered);
    }
    for (const [queueId, buffered] of queues) {
      for (const message of buffered.values()) {
        const { cursor, offset } = message;
        if (cursor.delivering && cursor.stateOf(offset) === "dispatched") yield message;
        else buffered.delete(offset);
      }
      if (buffered.size === 0) this.#byQueue.delete(queueId);
    }
  }

  dropQueue(queueId: number): void {
    this.#byQueue.delete(queueId);
  }

  clear(): void {
    this.#byQueue.clear();
  }
}
