import { BrokerDefinition, type Delivery, type OrdoError, type QueueEvent, toOrdoError } from "@ordomq/protocol";
import type { BrokerGroup } from "@ordomq/routing";
import type { Clock } from "@ordomq/runtime";

const READ_DEADLINE_MS = 10_000;

export interface EventSink {
  onEvent(event: QueueEvent): void;
  /** Called when no replica could supply the messages. The reader has then stopped. */
  onUnreadable(error: OrdoError): void;
}

/**
 * Implements `readFrom: "follower"` for one connection. The leader's deliveries then carry only offsets, so this class
 * reads their records from a follower, and passes all events on in their original order. The leader itself sends the
 * records of messages that are no longer in the log.
 */
export class FollowerReader {
  readonly #clock: Clock;
  readonly #brokerGroup: BrokerGroup;
  readonly #topic: string;
  #sink: EventSink | null;
  /** The leader's delivery window bounds this list. */
  readonly #events: QueueEvent[] = [];
  #running = false;

  constructor(clock: Clock, brokerGroup: BrokerGroup, topic: string, sink: EventSink) {
    this.#clock = clock;
    this.#brokerGroup = brokerGroup;
    this.#topic = topic;
    this.#sink = sink;
  }

  add(events: readonly QueueEvent[]): void {
    for (const event of events) if (!tryMerge(this.#events.at(-1), event)) this.#events.push(event);
    if (!this.#running) this.#run().catch((error: unknown) => this.#sink?.onUnreadable(toOrdoError(error)));
  }

  stop(): void {
    this.#sink = null;
  }

  async #run(): Promise<void> {
    this.#running = true;
    for (let event = this.#events.shift(); event !== undefined; event = this.#events.shift()) {
      if (event.what?.$case === "delivered" && event.what.value.records.length === 0)
        await this.#deliver(event, event.what.value);
      else this.#sink?.onEvent(event);
    }
    this.#running = false;
  }

  async #deliver({ queueId, epoch }: QueueEvent, { firstOffset, count, attempt, redriven }: Delivery): Promise<void> {
    const queue = { header: this.#brokerGroup.header, topic: this.#topic, queueId, fromReplica: true };
    for (let offset = firstOffset; offset < firstOffset + count && this.#sink !== null;) {
      const { deliveries } = await this.#brokerGroup.callReplica(
        BrokerDefinition.methods.read,
        { ...queue, from: { at: { $case: "offset", value: offset } }, maxMessages: firstOffset + count - offset },
        this.#clock.now() + READ_DEADLINE_MS,
      );
      for (const delivery of deliveries) {
        this.#sink?.onEvent({
          queueId,
          epoch,
          what: { $case: "delivered", value: { ...delivery, attempt, redriven } },
        });
        offset += delivery.count;
      }
    }
  }
}

/** Merges a delivery into the previous one if their offsets are consecutive, so that one read serves both. */
function tryMerge(last: QueueEvent | undefined, { queueId, epoch, what }: QueueEvent): boolean {
  if (last?.what?.$case !== "delivered" || what?.$case !== "delivered") return false;
  const [before, after] = [last.what.value, what.value];
  const sameKind =
    before.records.length + after.records.length === 0 &&
    last.queueId === queueId &&
    last.epoch === epoch &&
    before.attempt === after.attempt &&
    before.redriven === after.redriven;
  if (!sameKind || before.firstOffset + before.count !== after.firstOffset) return false;
  before.count += after.count;
  return true;
}
