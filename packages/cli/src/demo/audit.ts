/** This module checks the messages that the demo's consumer received against those that its producer sent. */
import type { Message } from "@ordomq/client";

export interface DemoEvent {
  readonly orderKey: string;
  readonly body: Buffer;
}

export interface AuditResult {
  readonly sent: number;
  readonly failed: number;
  readonly received: number;
  /** These messages were acknowledged and never received. */
  readonly lost: number;
  /** These messages were stored more than once. */
  readonly duplicated: number;
  /** These messages were received after a later event of the same key. */
  readonly outOfOrder: number;
  /** These messages were received with a different key or body than was sent. */
  readonly altered: number;
  /** These are repeated deliveries of one stored message, which at-least-once delivery allows. */
  readonly redelivered: number;
}

export function countAnomalies({ failed, lost, duplicated, outOfOrder, altered }: AuditResult): number {
  return failed + lost + duplicated + outOfOrder + altered;
}

/** Counts lost, duplicated, reordered and altered messages. An event is identified by its position in the stream. */
export class DeliveryAudit {
  readonly #events: readonly DemoEvent[];
  readonly #acknowledged = new Set<number>();
  readonly #received = new Set<number>();
  readonly #deliveries = new Set<string>();
  readonly #latestOfKey = new Map<string, number>();
  readonly #counts = { failed: 0, duplicated: 0, outOfOrder: 0, altered: 0, redelivered: 0 };

  constructor(events: readonly DemoEvent[]) {
    this.#events = events;
  }

  get result(): AuditResult {
    const lost = [...this.#acknowledged].filter((position) => !this.#received.has(position)).length;
    return {
      ...this.#counts,
      sent: this.#acknowledged.size + this.#counts.failed,
      received: this.#received.size,
      lost,
    };
  }

  acknowledged(position: number): void {
    this.#acknowledged.add(position);
  }

  failed(): void {
    this.#counts.failed++;
  }

  received(
    position: number,
    { orderKey, body, queueId, offset }: Pick<Message, "orderKey" | "body" | "queueId" | "offset">,
  ): void {
    const event = this.#events[position];
    const delivery = `${position}@${queueId}/${offset}`;
    if (event === undefined || event.orderKey !== orderKey || !event.body.equals(body)) this.#counts.altered++;
    else if (this.#deliveries.has(delivery)) this.#counts.redelivered++;
    else if (this.#received.has(position)) this.#counts.duplicated++;
    else if (position < (this.#latestOfKey.get(orderKey) ?? -1)) this.#counts.outOfOrder++;
    else this.#latestOfKey.set(orderKey, position);
    this.#deliveries.add(delivery);
    this.#received.add(position);
  }
}
