import type { AckAndEmit, AddToOutbox, LocalTarget, StoreEmitted } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { ApplyContext } from "./apply-context.js";
import { enqueue } from "./message-commands.js";
import type { Outbox } from "./outbox.js";
import { DONE, refused, type Result } from "./result.js";
import { keyOf, type Subscriptions } from "./subscriptions.js";
import type { Topics } from "./topics.js";

/**
 * Applies an ack together with the messages that were emitted with it. The ack comes first in its entry and makes every
 * check, so the operations that follow it either all take effect, or none does.
 */
export class EmitCommands {
  readonly #topics: Topics;
  readonly #subscriptions: Subscriptions;
  readonly #outbox: Outbox;
  /** The subscription of the last ack, or null if that was refused. It is not saved, since no entry ends before its emits. */
  #source: string | null = null;

  constructor(topics: Topics, subscriptions: Subscriptions, outbox: Outbox) {
    this.#topics = topics;
    this.#subscriptions = subscriptions;
    this.#outbox = outbox;
  }

  acknowledge(command: AckAndEmit, writeProtected: boolean): Result {
    const { subscriber, sourceTopic, consumerId, ack, localTargets, repeatedRanges } = command;
    const name = { group: subscriber?.group ?? "", topic: sourceTopic, instance: subscriber?.instance ?? "" };
    const queue = ack && this.#subscriptions.queues(name)[ack.queueId];
    this.#source = null;
    if (ack === undefined || queue?.isOwnedBy(consumerId, ack.epoch) !== true)
      return refused("QUEUE_LOST", "the queue has moved or was reset");
    for (const [from, to] of RangeSet.pairs(ack.ranges)) {
      for (let offset = from; offset < to; offset++)
        if (!queue.needsDelivery(offset)) return refused("ALREADY_DECIDED", `offset ${offset} is acknowledged already`);
    }
    if (localTargets.some((target) => writeProtected || !takesEmitsDirectly(this.#topics, this.#outbox, target)))
      return refused("LAYOUT_CHANGED", "a topic has changed since the entry was proposed");
    queue.unreportedExpired = 0;
    for (const [from, to] of RangeSet.pairs(ack.ranges)) queue.markAcked(from, to);
    const stored = new RangeSet(ack.ranges);
    stored.addAll(repeatedRanges);
    queue.lastEmittingAck = [...stored.bounds];
    this.#source = keyOf(name);
    return DONE;
  }

  store({ topic, queueId, count }: StoreEmitted, entry: ApplyContext): Result {
    const hosted = this.#topics.get(topic);
    if (this.#source !== null && hosted !== undefined) enqueue(hosted, queueId, count, entry, true);
    return DONE;
  }

  addToOutbox({ target, ...item }: AddToOutbox, { records, timeMs }: ApplyContext): Result {
    const source = this.#source;
    if (source !== null) this.#outbox.add(target, item.hosts, { ...item, source, records, addedAtMs: timeMs });
    return DONE;
  }
}

/** Whether emitted messages may go straight into these queues. They must not overtake any that wait in the outbox. */
export function takesEmitsDirectly(
  topics: Topics,
  outbox: Outbox,
  { topic, queueMapId, queueIds }: LocalTarget,
): boolean {
  if (outbox.get(topic) !== undefined) return false;
  return queueIds.every((queueId) => !("kind" in topics.writable(topic, queueMapId, queueId)));
}
