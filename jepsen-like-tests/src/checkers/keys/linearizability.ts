/**
 * Checks that each key behaves as a register with compare-and-set, whose state is the number of its stored messages.
 *
 * The key's history gives the order of the writes, so nothing has to be searched. Each call that has ended shows that
 * the register had reached some state, and a call that begins later must take effect in that state or after it. It must
 * also take effect in a state whose writes had all begun by the time that it ended. The earliest such state is always
 * the best choice, because it asks the least of later calls.
 */
import { type Event, type EventOf, eventsOf } from "../../history/events.js";
import type { Anomaly } from "../indexed-history.js";
import type { KeyHistory, Stored } from "./key-history.js";

const KIND = "not linearizable";

/** A state that the register has reached, and the answer that showed it. */
interface Floor {
  readonly state: number;
  readonly shownBy?: Event;
}

export function* notLinearizable(history: KeyHistory): Iterable<Anomaly> {
  const keys = new Set(eventsOf(history.events, "write", "keyRead").map(({ key }) => key));
  for (const key of keys) {
    const register = new Register(history, history.histories.find(([first]) => first?.key === key) ?? []);
    const reads = new Map(history.reads.filter(({ start }) => start.key === key).map(({ start }) => [start.id, start]));
    for (const event of eventsOf(history.events, "write", "written", "keyRead", "keyReadEnd")) {
      if (event.type === "write" || event.type === "keyRead") {
        if (event.key === key) yield* register.begin(event);
      } else if (event.type === "written") {
        const write = history.writes.get(event.value);
        if (write !== undefined && write.key === key) yield* register.endWrite(write, event);
      } else {
        const read = reads.get(event.id);
        if (read?.by === "lastMessage" && event.complete) yield* register.endRead(read, event);
      }
    }
  }
}

class Register {
  readonly #history: KeyHistory;
  readonly #messages: readonly Stored[];
  readonly #floorsAtStart = new Map<Event, Floor>();
  #floor: Floor = { state: 0 };
  /** The writes of this many messages of the history have all begun. */
  #ceiling = 0;

  constructor(history: KeyHistory, messages: readonly Stored[]) {
    this.#history = history;
    this.#messages = messages;
  }

  *begin(call: EventOf<"write" | "keyRead">): Iterable<Anomaly> {
    const history = this.#history;
    this.#floorsAtStart.set(call, this.#floor);
    for (
      let next = this.#writeAt(this.#ceiling);
      next && this.#floorsAtStart.has(next);
      next = this.#writeAt(this.#ceiling)
    )
      this.#ceiling++;
    if (call.type === "keyRead" || history.storedOf(call.value) === undefined) return;
    const index = history.indexOf(call.value);
    const previous = this.#messages[index - 1];
    if (call.expects !== undefined && call.expects !== (previous?.position ?? null)) {
      const problem = `expected ${call.expects}, and is stored after ${previous?.position ?? "nothing"}`;
      yield history.anomaly("lost update", call.value, problem, previous);
    } else if (index < this.#floor.state)
      yield history.anomaly(
        KIND,
        call.value,
        "is stored before a state that was seen before its send",
        this.#floor.shownBy,
      );
  }

  *endWrite(write: EventOf<"write">, answer: EventOf<"written">): Iterable<Anomaly> {
    const { value, expects, behind, follows } = write;
    const history = this.#history;
    if (answer.outcome === "done") return this.#raise(this.#endOfBatch(history.indexOf(value) + 1), answer);
    // A send that was queued behind another may be refused because of that one.
    if (behind !== undefined || follows !== undefined) return;
    if (answer.code === "KEY_BLOCKED")
      yield history.anomaly("blocked key", value, "was refused, though its key needed no resume", answer);
    if (answer.code !== "POSITION_CONFLICT") return;
    const expected = this.#messages.findIndex(({ position }) => position === expects) + 1;
    const { state: earliest } = this.#floorsAtStart.get(write) ?? this.#floor;
    const state = earliest === expected ? this.#endOfBatch(expected + 1) : earliest;
    if (expects !== undefined && state <= this.#ceiling) this.#raise(state, answer);
    else
      yield history.anomaly(
        KIND,
        value,
        "lost a conflict, though no other write came between",
        answer,
        this.#messages[expected],
      );
  }

  *endRead(read: EventOf<"keyRead">, answer: EventOf<"keyReadEnd">): Iterable<Anomaly> {
    const value = answer.messages[0]?.value ?? null;
    const state = this.#history.indexOf(value) + 1;
    const floor = this.#floorsAtStart.get(read) ?? this.#floor;
    const report = (problem: string): Anomaly => ({
      kind: KIND,
      summary: `lastMessage of key ${read.key} gave ${value === null ? "nothing" : `message ${value}`}, ${problem}`,
      evidence: [floor.shownBy ?? [], read, answer].flat(),
    });
    if (value !== null && this.#messages[state - 1]?.value !== value)
      yield report("which is not in that key's history");
    else if (state < floor.state)
      yield report(`after message ${this.#messages[floor.state - 1]?.value} was known to be stored`);
    else if (state > this.#ceiling) yield report("before an earlier message of its history was sent");
    else if (state !== this.#endOfBatch(state)) yield report("which is in the middle of a batch");
    else this.#raise(state, answer);
  }

  #writeAt(index: number): EventOf<"write"> | undefined {
    return this.#history.writes.get(this.#messages[index]?.value ?? null);
  }

  /** A batch takes effect at once, so the register is never in a state inside one. */
  #endOfBatch(state: number): number {
    return this.#writeAt(state)?.follows === undefined ? state : this.#endOfBatch(state + 1);
  }

  #raise(state: number, shownBy: Event): void {
    if (state > this.#floor.state) this.#floor = { state, shownBy };
  }
}
