import type { Event } from "./events.js";

/** Summarises the history while a run is under way: counts of sends, the leaders, and how far delivery has come. */
export class RunProgress {
  acked = 0;
  failed = 0;
  /** For each broker group, the leader of the highest term so far. That node may no longer be the leader. */
  readonly leaders = new Map<number, { readonly node: string; readonly term: number }>();
  readonly #delivered = new Map<number, number>();
  /**
   * The offsets that were delivered beyond a gap. It is null for the SDK's consumers, which get each queue in order.
   */
  #ahead: Set<string> | null = null;

  add(event: Event): void {
    if (event.type === "ack") this.acked++;
    else if (event.type === "fail") this.failed++;
    else if (event.type === "leader" && event.term > this.termOf(event.group ?? 0))
      this.leaders.set(event.group ?? 0, event);
    else if (event.type === "rocketmq") this.#ahead = new Set();
    else if (event.type === "deliver" && this.#ahead !== null) {
      let last = this.#delivered.get(event.queue) ?? -1;
      if (event.offset > last) this.#ahead.add(`${event.queue}/${event.offset}`);
      while (this.#ahead.delete(`${event.queue}/${last + 1}`)) last++;
      this.#delivered.set(event.queue, last);
    } else if (event.type === "deliver" || event.type === "missed") {
      const offset = event.offset - Number(event.type === "missed");
      this.#delivered.set(event.queue, Math.max(offset, this.#delivered.get(event.queue) ?? 0));
    }
  }

  termOf(group: number): number {
    return this.leaders.get(group)?.term ?? 0;
  }

  /** Whether each queue has been delivered through its offset in `offsets`. */
  hasDelivered(offsets: ReadonlyMap<number, number>): boolean {
    return [...offsets].every(([queue, offset]) => (this.#delivered.get(queue) ?? -1) >= offset);
  }
}
