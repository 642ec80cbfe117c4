/**
 * Delayed and half messages.
 *
 * Timers, one for each that is pending. Key: "t", due time, entry index, position. Value: the protobuf `Held`.
 * Fates. Key: "h", topic id, message id. Value: fate (0 pending, 1 released, 2 discarded), offset, the deciding entry, `Held`.
 */
import { encode, type Fate, Held } from "@ordomq/protocol";
import { MAX_U48, numberAt, pack, type Table } from "./table.js";

const FATES: readonly Fate[] = ["pending", "released", "discarded"];

/** Timers are in the order of these fields. */
export type TimerPlace = Pick<Held, "dueAtMs" | "entryIndex" | "position">;

export interface HeldState {
  readonly held: Held;
  readonly fate: Fate;
  /** Once it is released. */
  readonly offset: number;
}

export class HeldIndex {
  readonly #table: Table;

  constructor(table: Table) {
    this.#table = table;
  }

  hold(held: Held): void {
    const encoded = encode(Held, held);
    this.#table.put(timerKey(held), encoded);
    this.#table.put(fateKey(held), pack(0, 0, MAX_U48, encoded));
  }

  postpone(before: Held, held: Held): void {
    this.#table.delete(timerKey(before));
    this.hold(held);
  }

  /** The offset is null if the message was discarded. */
  decide(held: Held, offset: number | null, entryIndex: number): void {
    this.#table.delete(timerKey(held));
    this.#table.put(fateKey(held), pack(offset === null ? 2 : 1, offset ?? 0, entryIndex, encode(Held, held)));
  }

  async find(topicId: number, messageId: string): Promise<HeldState | null> {
    const [value] = await this.#table.get([fateKey({ topicId, messageId })]);
    if (!value) return null;
    return {
      fate: FATES[numberAt(value, 0)] ?? "pending",
      offset: numberAt(value, 1),
      held: Held.decode(value.subarray(18)),
    };
  }

  /** Those of the messages whose timers are still set as they say. */
  async stillPending(messages: readonly Held[]): Promise<Held[]> {
    const timers = await this.#table.get(messages.map(timerKey));
    return timers.flatMap((value) => (value === null ? [] : Held.decode(value)));
  }

  /** Soonest first, of those that are flushed: from this timer on, and due by that time. */
  async due(from: TimerPlace, byMs: number, limit: number): Promise<Held[]> {
    const pairs = await this.#table.scan(timerKey(from), pack("t", Math.min(byMs, MAX_U48), MAX_U48), limit);
    return pairs.map(([, value]) => Held.decode(value));
  }
}

function fateKey({ topicId, messageId }: Pick<Held, "topicId" | "messageId">): Buffer {
  return pack("h", topicId, messageId);
}

function timerKey({ dueAtMs, entryIndex, position }: TimerPlace): Buffer {
  return pack("t", dueAtMs, entryIndex, position);
}
