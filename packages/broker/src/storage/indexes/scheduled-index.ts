/**
 * Indexes scheduled messages, which are delayed and half messages, with two kinds of record.
 *
 * Each pending message has a timer. Key: "t", due time, entry index, position. Value: the protobuf `ScheduledMessage`.
 *
 * Each message has an outcome. Key: "h", topic id, message id. Value: the outcome (0 pending, 1 released, 2 discarded),
 * offset, the index of the last entry that has the decision, `ScheduledMessage`.
 */
import { encode, LIMITS, pendingPrefixOf, ScheduledMessage, type ScheduledOutcome } from "@ordomq/protocol";
import { IndexCorrupted } from "./index-store.js";
import { type IndexTable, MAX_U48, numberAt, pack } from "./index-table.js";

const OUTCOMES: readonly ScheduledOutcome[] = ["pending", "released", "discarded"];
const MAX_WITH_ONE_ID = 64;

/** The due time of a transaction that has used up its checks. It stays pending until somebody decides it. */
export const NEVER_MS = LIMITS.timeMs;

/** Timers are in the order of these fields. */
export type TimerPosition = Pick<ScheduledMessage, "dueAtMs" | "entryIndex" | "position">;

export interface ScheduledState {
  readonly scheduled: ScheduledMessage;
  readonly outcome: ScheduledOutcome;
  /** The message's offset in its queue, once it is released. */
  readonly offset: number;
  /** The last entry that has the decision, once there is one. */
  readonly decidedIn: number;
}

export type ScheduledId = Pick<ScheduledMessage, "topicId" | "messageId">;

export interface Page<Cursor> {
  readonly messages: ScheduledMessage[];
  /** Where the next page begins, or null if this is the last. */
  readonly next: Cursor | null;
}

export const FIRST_SCHEDULED_ID: ScheduledId = { topicId: 0, messageId: "" };

export function firstTimerAt(dueAtMs: number): TimerPosition {
  return { dueAtMs, entryIndex: 0, position: 0 };
}

export function isBefore(a: TimerPosition, b: TimerPosition): boolean {
  return (a.dueAtMs - b.dueAtMs || a.entryIndex - b.entryIndex || a.position - b.position) < 0;
}

export class ScheduledIndex {
  readonly #table: IndexTable;

  constructor(table: IndexTable) {
    this.#table = table;
  }

  add(scheduled: ScheduledMessage): void {
    const encoded = encode(ScheduledMessage, scheduled);
    this.#table.put(timerKey(scheduled), encoded);
    this.#table.put(outcomeKey(scheduled), pack(0, 0, MAX_U48, encoded));
  }

  postpone(before: ScheduledMessage, scheduled: ScheduledMessage): void {
    this.#table.delete(timerKey(before));
    this.add(scheduled);
  }

  /** The offset is null if the message was discarded. */
  decide(scheduled: ScheduledMessage, offset: number | null, entryIndex: number): void {
    this.#table.delete(timerKey(scheduled));
    this.#table.put(
      outcomeKey(scheduled),
      pack(offset === null ? 2 : 1, offset ?? 0, entryIndex, encode(ScheduledMessage, scheduled)),
    );
  }

  async find(topicId: number, messageId: string): Promise<ScheduledState | null> {
    const [value] = await this.#table.get([outcomeKey({ topicId, messageId })]);
    return value ? stateOf(value) : null;
  }

  /** Finds a flushed message that still has a pending id for this id of its own. It prefers one that is undecided. */
  async findByOwnId(topicId: number, messageId: string): Promise<ScheduledState | null> {
    const from = outcomeKey({ topicId, messageId: pendingPrefixOf(messageId) });
    const pairs = await this.#table.scan(from, pack(from, Buffer.of(0xff)), MAX_WITH_ONE_ID);
    const states = pairs.map(([, value]) => stateOf(value));
    return states.find(({ outcome }) => outcome === "pending") ?? states[0] ?? null;
  }

  /** The pending messages among the next `limit` outcome records that are flushed. */
  async pendingFrom(from: ScheduledId, limit: number): Promise<Page<ScheduledId>> {
    const states = (await this.#table.scan(outcomeKey(from), pack("i"), limit + 1)).map(([, value]) => stateOf(value));
    return { messages: pendingOf(states.slice(0, limit)), next: states[limit]?.scheduled ?? null };
  }

  /** Throws if one of the messages is pending and has no timer. */
  async verifyTimers(messages: readonly ScheduledId[]): Promise<void> {
    const pending = await this.#pendingAmong(messages);
    const timers = await this.#table.get(pending.map(timerKey));
    const suspects = pending.filter((_, i) => timers[i] === null);
    // An entry that was applied between the two reads may have decided or postponed them.
    const missing = new Set(suspects.map((each) => timerKey(each).toString("hex")));
    if ((await this.#pendingAmong(suspects)).some((each) => missing.has(timerKey(each).toString("hex"))))
      throw new IndexCorrupted("a scheduled message has lost its timer");
  }

  /** The messages among these whose timers are still set for the same time. */
  async stillPending(messages: readonly ScheduledMessage[]): Promise<ScheduledMessage[]> {
    const timers = await this.#table.get(messages.map(timerKey));
    return timers.flatMap((value) => (value === null ? [] : ScheduledMessage.decode(value)));
  }

  /** The flushed timers from `from` on that are due by `byMs`, soonest first. */
  async due(from: TimerPosition, byMs: number, limit: number): Promise<Page<TimerPosition>> {
    const pairs = await this.#table.scan(timerKey(from), pack("t", Math.min(byMs, MAX_U48), MAX_U48), limit);
    const messages = pairs.map(([, value]) => ScheduledMessage.decode(value));
    const last = messages[limit - 1];
    return { messages, next: last === undefined ? null : { ...last, position: last.position + 1 } };
  }

  async #pendingAmong(messages: readonly ScheduledId[]): Promise<ScheduledMessage[]> {
    const outcomes = await this.#table.get(messages.map(outcomeKey));
    return pendingOf(outcomes.flatMap((value) => (value === null ? [] : stateOf(value))));
  }
}

function stateOf(value: Buffer): ScheduledState {
  return {
    outcome: OUTCOMES[numberAt(value, 0)] ?? "pending",
    offset: numberAt(value, 1),
    decidedIn: numberAt(value, 2),
    scheduled: ScheduledMessage.decode(value.subarray(18)),
  };
}

function pendingOf(states: readonly ScheduledState[]): ScheduledMessage[] {
  return states.filter(({ outcome }) => outcome === "pending").map(({ scheduled }) => scheduled);
}

function outcomeKey({ topicId, messageId }: ScheduledId): Buffer {
  return pack("h", topicId, Buffer.from(messageId));
}

function timerKey({ dueAtMs, entryIndex, position }: TimerPosition): Buffer {
  return pack("t", dueAtMs, entryIndex, position);
}
