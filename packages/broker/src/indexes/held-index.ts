/**
 * Indexes scheduled messages, which are delayed and half messages, with two kinds of record.
 *
 * Each pending message has a timer. Key: "t", due time, entry index, position. Value: the protobuf `ScheduledMessage`.
 *
 * Each message has an outcome. Key: "h", topic id, message id. Value: the outcome (0 pending, 1 released, 2 discarded),
 * offset, the index of the deciding entry, `ScheduledMessage`.
 */
import { encode, type Fate, Held, LIMITS } from "@ordomq/protocol";
import { IndexDamaged } from "./index-store.js";
import { MAX_U48, numberAt, pack, type Table } from "./table.js";

const FATES: readonly Fate[] = ["pending", "released", "discarded"];

/** The due time of a transaction that has used up its checks. It stays pending until somebody decides it. */
export const NEVER_MS = LIMITS.timeMs;

/** Timers are in the order of these fields. */
export type TimerPlace = Pick<Held, "dueAtMs" | "entryIndex" | "position">;

export interface HeldState {
  readonly held: Held;
  readonly fate: Fate;
  /** The message's offset in its queue, once it is released. */
  readonly offset: number;
}

export type HeldId = Pick<Held, "topicId" | "messageId">;

export interface Page<Place> {
  readonly messages: Held[];
  /** Where the next page begins, or null if this is the last. */
  readonly next: Place | null;
}

export const FIRST_HELD_ID: HeldId = { topicId: 0, messageId: "" };

export function firstPlaceAt(dueAtMs: number): TimerPlace {
  return { dueAtMs, entryIndex: 0, position: 0 };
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
    return value ? stateOf(value) : null;
  }

  /** The pending messages among the next `limit` outcome records that are flushed. */
  async pendingFrom(from: HeldId, limit: number): Promise<Page<HeldId>> {
    const states = (await this.#table.scan(fateKey(from), pack("i"), limit + 1)).map(([, value]) => stateOf(value));
    return { messages: pendingOf(states.slice(0, limit)), next: states[limit]?.held ?? null };
  }

  /** Throws if one of the messages is pending and has no timer. */
  async verifyTimers(messages: readonly HeldId[]): Promise<void> {
    const pending = await this.#pendingAmong(messages);
    const timers = await this.#table.get(pending.map(timerKey));
    const suspects = pending.filter((_, i) => timers[i] === null);
    // An entry that was applied between the two reads may have decided or postponed them.
    const missing = new Set(suspects.map((each) => timerKey(each).toString("hex")));
    if ((await this.#pendingAmong(suspects)).some((each) => missing.has(timerKey(each).toString("hex"))))
      throw new IndexDamaged("a held message has lost its timer");
  }

  /** The messages among these whose timers are still set for the same time. */
  async stillPending(messages: readonly Held[]): Promise<Held[]> {
    const timers = await this.#table.get(messages.map(timerKey));
    return timers.flatMap((value) => (value === null ? [] : Held.decode(value)));
  }

  /** The flushed timers from `from` on that are due by `byMs`, soonest first. */
  async due(from: TimerPlace, byMs: number, limit: number): Promise<Page<TimerPlace>> {
    const pairs = await this.#table.scan(timerKey(from), pack("t", Math.min(byMs, MAX_U48), MAX_U48), limit);
    const messages = pairs.map(([, value]) => Held.decode(value));
    const last = messages[limit - 1];
    return { messages, next: last === undefined ? null : { ...last, position: last.position + 1 } };
  }

  async #pendingAmong(messages: readonly HeldId[]): Promise<Held[]> {
    const fates = await this.#table.get(messages.map(fateKey));
    return pendingOf(fates.flatMap((value) => (value === null ? [] : stateOf(value))));
  }
}

function stateOf(value: Buffer): HeldState {
  return {
    fate: FATES[numberAt(value, 0)] ?? "pending",
    offset: numberAt(value, 1),
    held: Held.decode(value.subarray(18)),
  };
}

function pendingOf(states: readonly HeldState[]): Held[] {
  return states.filter(({ fate }) => fate === "pending").map(({ held }) => held);
}

function fateKey({ topicId, messageId }: HeldId): Buffer {
  return pack("h", topicId, messageId);
}

function timerKey({ dueAtMs, entryIndex, position }: TimerPlace): Buffer {
  return pack("t", dueAtMs, entryIndex, position);
}
