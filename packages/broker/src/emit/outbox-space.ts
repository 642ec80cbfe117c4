import { Condition } from "@ordomq/runtime";
import type { LeaderContext } from "../leader/leader-context.js";

const MIB = 1024 * 1024;
const MAX_TOTAL_BYTES = 32 * MIB;
/**
 * A topic's outbox takes more while it holds less than this. The second limit applies while all of them together are half
 * full, so that a few topics whose broker groups are down leave room for the others.
 */
const MAX_TOPIC_BYTES = { normal: 4 * MIB, tight: MIB / 16 } as const;

/** Keeps the outbox within its limits. It counts the entries that are proposed and not yet applied too. */
export class OutboxSpace {
  /** Notified when the outbox may have more room. */
  readonly changed: Condition;
  readonly #leader: LeaderContext;
  readonly #reserved = new Map<string, number>();
  #reservedTotal = 0;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
    this.changed = new Condition(leader.context.clock);
  }

  /** Whether messages for this topic are on their way into the outbox. */
  isReserved(topic: string): boolean {
    return this.#reserved.has(topic);
  }

  hasRoomFor(bytesByTopic: ReadonlyMap<string, number>): boolean {
    const { outbox } = this.#leader.leadership.state;
    let total = outbox.bytes + this.#reservedTotal;
    const maxBytes = total < MAX_TOTAL_BYTES / 2 ? MAX_TOPIC_BYTES.normal : MAX_TOPIC_BYTES.tight;
    for (const [topic, bytes] of bytesByTopic) {
      const held = (outbox.get(topic)?.bytes ?? 0) + (this.#reserved.get(topic) ?? 0);
      if (held >= maxBytes || (total += bytes) > MAX_TOTAL_BYTES) return false;
    }
    return true;
  }

  /** Call it with 1 as an entry is proposed, and with -1 once that is applied. */
  reserve(bytesByTopic: ReadonlyMap<string, number>, sign: 1 | -1): void {
    for (const [topic, bytes] of bytesByTopic) {
      const reserved = (this.#reserved.get(topic) ?? 0) + sign * bytes;
      if (reserved === 0) this.#reserved.delete(topic);
      else this.#reserved.set(topic, reserved);
      this.#reservedTotal += sign * bytes;
    }
  }
}
