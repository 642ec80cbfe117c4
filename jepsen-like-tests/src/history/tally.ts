import type { Event } from "./events.js";

/** What a runner needs to know of its history while it runs. */
export class Tally {
  acked = 0;
  failed = 0;
  /** The leader of the highest term so far. It may have been lost since. */
  leader: { readonly node: string; readonly term: number } | null = null;
  readonly #delivered = new Map<number, number>();

  add(event: Event): void {
    if (event.type === "ack") this.acked++;
    else if (event.type === "fail") this.failed++;
    else if (event.type === "leader" && event.term > (this.leader?.term ?? 0)) this.leader = event;
    else if (event.type === "deliver") {
      this.#delivered.set(event.queue, Math.max(event.offset, this.#delivered.get(event.queue) ?? 0));
    }
  }

  /** `offsets` has one for each queue. */
  hasDelivered(offsets: ReadonlyMap<number, number>): boolean {
    return [...offsets].every(([queue, offset]) => (this.#delivered.get(queue) ?? -1) >= offset);
  }
}
