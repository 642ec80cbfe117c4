import type { Connection } from "@ordomq/rocketmq";

/**
 * Keeps the sends of one connection to one topic in their order of arrival, although some must wait before they can be
 * handed to the forwarding producer. From there on, the producer keeps the order. The connection's budget of memory
 * bounds what waits here.
 */
export class ArrivalOrder {
  /** By topic. Each promise resolves once the last waiting send has been handed over, or has failed. */
  readonly #lasts = new WeakMap<Connection, Map<string, Promise<unknown>>>();

  hasWaiting(connection: Connection, topic: string): boolean {
    return this.#lasts.get(connection)?.has(topic) === true;
  }

  /** Runs `prepare` and then `handOver` once the earlier sends are handed over. The next send does not await the result. */
  async enqueue<Prepared, Result>(
    connection: Connection,
    topic: string,
    prepare: () => Promise<Prepared>,
    handOver: (prepared: Prepared) => Promise<Result>,
  ): Promise<Result> {
    const lasts = this.#lasts.get(connection) ?? new Map<string, Promise<unknown>>();
    this.#lasts.set(connection, lasts);
    const handedOver = (lasts.get(topic) ?? Promise.resolve())
      .then(prepare)
      .then((prepared) => ({ result: handOver(prepared) }));
    const leave = (): boolean => lasts.get(topic) === last && lasts.delete(topic);
    const last: Promise<unknown> = handedOver.then(leave, leave);
    lasts.set(topic, last);
    return (await handedOver).result;
  }
}
