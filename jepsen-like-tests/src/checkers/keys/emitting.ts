/** Checks `emit`: what a handler emits is stored if and only if its ack is, once, and in order. */
import { type EventOf, eventsOf } from "../../history/events.js";
import { type Anomaly, grouped } from "../indexed-history.js";
import type { KeyHistory, Stored } from "./key-history.js";

type Attempt = EventOf<"emit">;

/** Returns, for each input, its attempts of which anything is stored. */
export function effectiveAttemptsOf(history: KeyHistory): Map<number | null | undefined, Attempt[]> {
  const effective = eventsOf(history.events, "emit").filter(({ outputs }) =>
    outputs.some((value) => history.storedOf(value)),
  );
  return new Map(grouped(effective, ({ input }) => input ?? -1).map((attempts) => [attempts[0]?.input, attempts]));
}

/** Exactly one attempt at each input takes effect, as a whole, and it is one that succeeded. */
export function* emittedOnce(history: KeyHistory): Iterable<Anomaly> {
  const answers = new Map(eventsOf(history.events, "emitted").map((answer) => [answer.id, answer]));
  const effective = effectiveAttemptsOf(history);
  const finished = new Set(effective.keys());
  for (const attempt of eventsOf(history.events, "emit")) {
    const { input, outputs, succeeds } = attempt;
    const answer = answers.get(attempt.id);
    const stored = outputs.flatMap((value) => history.storedOf(value) ?? []);
    const [first] = effective.get(input) ?? [];
    const report = (kind: string, problem: string): Anomaly =>
      history.anomaly(kind, input, problem, first, attempt, answer, ...stored);
    if (succeeds && outputs.length === 0) finished.add(input);
    if (history.storedOf(input) === undefined) yield report("lost write", "was handled, and is in no queue");
    if (stored.length > 0 && (!succeeds || answer?.outcome === "refused"))
      yield report("emit of a failed attempt", "has stored outputs from an attempt that failed");
    else if (stored.length > 0 && first !== attempt)
      yield report("duplicate emit", "has stored outputs from two attempts");
    else if (stored.length < outputs.length && (stored.length > 0 || answer?.outcome === "done"))
      yield report(
        "lost emit",
        `was acknowledged with ${outputs.length} outputs, of which ${stored.length} are stored`,
      );
  }
  const attempts = eventsOf(history.events, "emit");
  for (const { topic, value } of history.stored) {
    if (!history.settings.audiences.includes(topic) || finished.has(value)) continue;
    const last = attempts.findLast(({ input, succeeds }) => input === value && succeeds);
    if (last === undefined) yield history.anomaly("never delivered", value, `of ${topic} was never handled`);
    else yield history.anomaly("lost emit", value, `of ${topic} was handled, and none of its outputs is stored`, last);
  }
}

/** The outputs that one key sends to another are stored in the order of their inputs, and then of the calls of `emit`. */
export function* emittedOutOfOrder(history: KeyHistory): Iterable<Anomaly> {
  const effective = effectiveAttemptsOf(history);
  for (const inputs of history.histories) {
    const lastOutputs = new Map<string, Stored>();
    for (const input of inputs) {
      const [attempt] = effective.get(input.value) ?? [];
      for (const output of attempt?.outputs.flatMap((value) => history.storedOf(value) ?? []) ?? []) {
        const earlier = lastOutputs.get(`${output.topic} ${output.key}`);
        lastOutputs.set(`${output.topic} ${output.key}`, output);
        if (earlier === undefined || earlier.position <= output.position) continue;
        const problem = `was emitted after message ${earlier.value}, and is stored before it`;
        yield history.anomaly("reordering", output.value, problem, earlier, input, attempt);
      }
    }
  }
}
