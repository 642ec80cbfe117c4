import { invalid, type QueueAddress, queuesOf, slotOfKey, type Topic } from "@ordomq/protocol";
import { resolveQueue } from "@ordomq/routing";
import type { PinnedSender } from "./key-table.js";
import type { QueueSender } from "./queue-sender.js";
import type { Send } from "./send.js";

export type SenderLookup = (topic: Topic, queue: QueueAddress) => QueueSender;

/** Selects the queue for each send, within one queue map of a topic. */
export class QueueSelector {
  readonly topic: Topic;
  /** One sender for each queue of the queue map, whether its broker group is up or not. */
  readonly senders: readonly QueueSender[];
  readonly #senderFor: SenderLookup;
  #avoided: ReadonlySet<string> = new Set();
  /**
   * The senders for a send that may go to any queue: those that are available, or else those that are up, or else all.
   */
  #preferred: readonly QueueSender[];
  #roundRobin: number;

  constructor(topic: Topic, senderFor: SenderLookup, roundRobin: number) {
    this.topic = topic;
    this.senders = this.#preferred = queuesOf(topic).map((queue) => senderFor(topic, queue));
    this.#senderFor = senderFor;
    this.#roundRobin = roundRobin;
  }

  /** Whether some broker group of the topic is up and not avoided. */
  get hasAvailableQueue(): boolean {
    return this.#preferred.some((sender) => this.#isAvailable(sender));
  }

  /** Sets the broker groups to avoid. Also call it whenever a broker group goes down or comes back. */
  avoid(brokerNames: Iterable<string>): void {
    this.#avoided = new Set(brokerNames);
    const choices = [
      this.senders.filter((sender) => this.#isAvailable(sender)),
      this.senders.filter(({ down }) => !down),
    ];
    this.#preferred = choices.find((senders) => senders.length > 0) ?? this.senders;
  }

  /** Whether the send may go to any queue. */
  isMovable({ key, queue, dedupKeys }: Send): boolean {
    return queue === null && dedupKeys.length === 0 && (key === null || this.topic.order !== "strict");
  }

  /** Returns the sender for the send's queue, or throws if the send must be refused. */
  select({ key, queue, schedule, dedupKeys }: Send): PinnedSender<Send> {
    const { topic, senders } = this;
    const strict = key !== null && topic.order === "strict";
    if (strict && (queue !== null || schedule !== null)) {
      const what = queue === null ? "a delay or a transaction" : "a queueId";
      throw invalid(
        `topic ${topic.name} is strictly ordered, and ${what} would take a message out of its orderKey's order`,
      );
    }
    if (queue !== null) return this.#senderFor(topic, resolveQueue(topic, queue, "write"));
    const dedupKey = dedupKeys[0];
    if (key === null)
      return dedupKey === undefined
        ? nth(this.#preferred, this.#roundRobin++ % this.#preferred.length)
        : senderForDedupKeys(topic, senders, dedupKey, dedupKeys);
    if (strict) return (key.sender ??= senderByHash(senders, key.name));
    // A resend must reach the broker group that may have stored the first copy.
    if (dedupKey !== undefined) return senderByHash(senders, key.name);
    if (key.sender?.down === false) return key.sender;
    const hashed = senderByHash(senders, key.name);
    const stays = this.#isAvailable(hashed) || (!hashed.down && !this.#isAvailable(nth(this.#preferred, 0)));
    return (key.sender = stays ? hashed : senderByHash(this.#preferred, key.name));
  }

  #isAvailable({ down, brokerName }: QueueSender): boolean {
    return !down && !this.#avoided.has(brokerName);
  }
}

/**
 * A broker group knows only the dedup keys that it has stored itself, so each dedup key must always go to the same
 * broker group.
 */
function senderForDedupKeys(
  topic: Topic,
  senders: readonly QueueSender[],
  first: string,
  dedupKeys: readonly string[],
): QueueSender {
  if (dedupKeys.length === 1 || topic.shards.length === 1) return senderByHash(senders, first);
  throw invalid(
    `topic ${topic.name} is on several broker groups, so a batch with dedup keys needs an orderKey or a queue`,
  );
}

function senderByHash(senders: readonly QueueSender[], key: string): QueueSender {
  return nth(senders, slotOfKey(key, senders.length));
}

function nth(senders: readonly QueueSender[], slot: number): QueueSender {
  const sender = senders[slot];
  if (sender === undefined) throw new Error("a topic has no queues");
  return sender;
}
