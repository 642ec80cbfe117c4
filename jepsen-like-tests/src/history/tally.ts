import type { Event } from "./events.js";

/** What a runner needs to know of its history while it runs. */
export class Tally {
  acked = 0;
  failed = 0;
  /** For each broker group, the leader of the highest term so far. It may have been lost since. */
  readonly leaders = new Map<number, { readonly node: string; readonly term: number }>();
  readonly #delivered = new Map<number, number>();

  add(event: Event): void {
    if (event.type === "ack") this.acked++;
    else if (event.type === "fail") this.failed++;
    else if (event.type === "leader" && event.term > this.termOf(event.group ?? 0))
      this.leaders.set(event.group ?? 0, event);
    else if (event.type === "deliver" || event.type === "missed") {
      const offset = event.offset - Number(event.type === "missed");
      this.#delivered.set(event.queue, Math.max(offset, this.#delivered.get(event.queue) ?? 0));
    }
  }

  termOf(group: number): number {
    return this.leaders.get(group)?.term ?? 0;
  }

  /** `offsets` has one for each queue. */
  hasDelivered(offsets: ReadonlyMap<number, number>): boolean {
    return [...offsets].every(([queue, offset]) => (this.#delivered.get(queue) ?? -1) >= offset);
  }
}
