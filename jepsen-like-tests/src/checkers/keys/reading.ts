/** Checks `readKey` and `readTopic`, which read without a consumer group. */
import { type Anomaly, grouped } from "../indexed-history.js";
import type { KeyHistory } from "./key-history.js";

/**
 * A read gives each key's history from its start, or from just past `after`, in order and with no gap. One that is
 * complete has every message that was acknowledged before it began.
 */
export function* wrongHistories(history: KeyHistory): Iterable<Anomaly> {
  const kind = "wrong key history";
  for (const { start, end } of history.reads) {
    const { by, key, after = "" } = start;
    if (by === "lastMessage") continue;
    const got = end.messages.flatMap(({ value }) => history.storedOf(value) ?? []);
    const byKey = new Map(grouped(got, (stored) => stored.key).map((messages) => [messages[0]?.key, messages]));
    for (const messages of history.histories) {
      const due = messages.filter((stored) => stored.key === (key ?? stored.key) && stored.position > after);
      const given = byKey.get(messages[0]?.key) ?? [];
      const wrong = given.find((stored, i) => stored !== due[i]);
      const missing = due.slice(given.length).find(({ value }) => history.precedes(history.receipts.get(value), start));
      if (wrong !== undefined) yield history.anomaly(kind, wrong.value, `was given out of turn by ${by}`, start, end);
      else if (missing !== undefined && end.complete)
        yield history.anomaly(kind, missing.value, `was left out by ${by}`, start, end);
    }
  }
}
