/** Checks storage: acknowledged messages are durable and stored once, refused ones are absent, and replicas agree. */
import { eventsOf } from "../history/events.js";
import { isClockUnreliable } from "./clocks.js";
import { type Anomaly, grouped, type IndexedHistory, type Observation, placeOf } from "./indexed-history.js";

/**
 * Finds acknowledged or delivered messages that a replica lacks. Deliveries count too, since nothing may be delivered
 * that can still be lost. Messages before a queue's first offset are checked by `earlyExpiries`.
 */
export function* lostWrites(history: IndexedHistory): Iterable<Anomaly> {
  const replicas = [...history.replicas].map(([name, seen]) => ({
    name,
    values: new Set(seen.map(({ value }) => value)),
    lastOffsets: new Map(seen.map(({ queue, offset }) => [queue, offset])),
  }));
  const reported = new Set<number | null>([null]);
  for (const confirmed of [...history.receipts, ...history.deliveries]) {
    const { value, queue, offset, event } = confirmed;
    const delivered = event.type === "deliver";
    // Reading stops at the last acknowledged message, and a send of unknown outcome can still be stored after it.
    const lacking = replicas
      .filter(({ name }) => offset >= (history.startOf(name, queue) ?? Infinity))
      .filter(
        ({ values, lastOffsets }) => !values.has(value) && !(delivered && offset > (lastOffsets.get(queue) ?? -1)),
      )
      .map(({ name }) => name);
    if (lacking.length === 0 || reported.has(value)) continue;
    reported.add(value);
    const summary = `message ${value} was ${delivered ? "delivered" : "acknowledged"} at ${placeOf(confirmed)}, and is missing from ${lacking.join(", ")}`;
    yield { kind: "lost write", summary, evidence: history.evidenceOf(value, confirmed) };
  }
}

export function* lostTopicsAndGroups({ events }: IndexedHistory): Iterable<Anomaly> {
  for (const [created, lookedUp] of grouped(eventsOf(events, "created", "lookedUp"), ({ name }) => name)) {
    if (created === undefined || lookedUp?.type !== "lookedUp" || lookedUp.found) continue;
    if (lookedUp.expires && isClockUnreliable(events)) continue;
    yield {
      kind: "lost write",
      summary: `${created.name} was acknowledged, and is gone`,
      evidence: [created, lookedUp],
    };
  }
}

export function* duplicates(history: IndexedHistory): Iterable<Anomaly> {
  const firsts = new Map<number | null, Observation | null>([[null, null]]);
  for (const seen of [...history.reads, ...history.deliveries]) {
    const first = firsts.get(seen.value);
    if (first === undefined) firsts.set(seen.value, seen);
    if (!first || (first.queue === seen.queue && first.offset === seen.offset)) continue;
    firsts.set(seen.value, null);
    const summary = `message ${seen.value} is at ${placeOf(first)}, and again at ${placeOf(seen)}`;
    yield { kind: "duplicate", summary, evidence: history.evidenceOf(seen.value, first, seen) };
  }
}

export function* refusedWritesSeen(history: IndexedHistory): Iterable<Anomaly> {
  const reported = new Set<number | null>();
  for (const seen of history.observations()) {
    const refusal = seen.value === null ? undefined : history.refusals.get(seen.value);
    if (refusal === undefined || reported.has(seen.value)) continue;
    reported.add(seen.value);
    const summary = `message ${seen.value} was reported as not stored, and is at ${placeOf(seen)}`;
    yield { kind: "refused write seen", summary, evidence: history.evidenceOf(seen.value, refusal, seen) };
  }
}

export function* corruptMessages(history: IndexedHistory): Iterable<Anomaly> {
  for (const seen of history.observations()) {
    if (seen.value !== null && history.sends.has(seen.value)) continue;
    const summary = `the message at ${placeOf(seen)} is not one that was sent`;
    yield { kind: "corrupt message", summary, evidence: history.evidenceOf(null, seen) };
  }
}

export function* inconsistentOffsets(history: IndexedHistory): Iterable<Anomaly> {
  const kind = "inconsistent offsets";
  for (const inQueue of grouped(history.observations(), ({ queue }) => queue)) {
    const firsts = new Map<number, Observation | null>();
    for (const seen of inQueue) {
      if (seen.value === null) continue;
      const first = firsts.get(seen.offset);
      if (first === undefined) firsts.set(seen.offset, seen);
      if (!first || first.value === seen.value) continue;
      firsts.set(seen.offset, null);
      const summary = `${placeOf(seen)} holds both message ${first.value} and message ${seen.value}`;
      yield { kind, summary, evidence: history.evidenceOf(null, first, seen) };
    }
  }
  for (const [name, replica] of history.replicas) {
    const ends = new Map<number, number>();
    for (const seen of replica) {
      const expected = ends.get(seen.queue) ?? history.startOf(name, seen.queue);
      ends.set(seen.queue, seen.offset + 1);
      if (seen.offset === expected) continue;
      const summary = `${name} gave ${placeOf(seen)} where offset ${expected} was expected`;
      yield { kind, summary, evidence: history.evidenceOf(null, seen) };
    }
    const byValue = new Map(replica.map((seen) => [seen.value, seen]));
    for (const receipt of history.receipts) {
      const seen = byValue.get(receipt.value);
      // A receipt for an offset that holds another message has been reported above.
      if (seen === undefined || receipt.offset < (ends.get(receipt.queue) ?? 0)) continue;
      const summary = `message ${seen.value} has a receipt for ${placeOf(receipt)}, and ${name} has it at ${placeOf(seen)}`;
      yield { kind, summary, evidence: history.evidenceOf(seen.value, receipt, seen) };
    }
  }
}

export function* replicasThatDiffer(history: IndexedHistory): Iterable<Anomaly> {
  const queuesOf = (name: string): string =>
    [...(history.starts.get(name)?.keys() ?? [])].toSorted((a, b) => a - b).join();
  const replicas = [...history.replicas].map(([name, seen]) => ({
    name,
    byPlace: new Map(seen.map((each) => [placeOf(each), each])),
  }));
  for (const other of replicas) {
    const first = replicas.find(({ name }) => queuesOf(name) === queuesOf(other.name));
    if (first === undefined || first === other) continue;
    for (const place of new Set([...first.byPlace.keys(), ...other.byPlace.keys()])) {
      const [a, b] = [first.byPlace.get(place), other.byPlace.get(place)];
      if (a?.value === b?.value) continue;
      const summary = `at ${place}, ${first.name} has ${contentOf(a)} and ${other.name} has ${contentOf(b)}`;
      yield {
        kind: "replicas differ",
        summary,
        evidence: history.evidenceOf(null, ...[a, b].flatMap((each) => each ?? [])),
      };
      break;
    }
  }
}

/** A stored message takes at most this much besides its body. */
export const OVERHEAD_BYTES = 100;
/** A message of a RocketMQ client also has a dedup key, and the name of the host that it came from. */
const ROCKETMQ_OVERHEAD_BYTES = OVERHEAD_BYTES + 128;

/** The size of a queue, in the log and the archives together, must be that of its messages, and the same on every replica. */
export function* wrongSizes({ events, rocketMq }: IndexedHistory): Iterable<Anomaly> {
  const kind = "wrong size";
  const overheadBytes = rocketMq ? ROCKETMQ_OVERHEAD_BYTES : OVERHEAD_BYTES;
  const reads = eventsOf(events, "read");
  for (const sizes of grouped(eventsOf(events, "size"), (size) => `${placeOf(size)} to ${size.end}`)) {
    const [first] = sizes;
    if (first === undefined) continue;
    const { source, queue, offset, end, bytes } = first;
    const other = sizes.find((size) => size.bytes !== bytes);
    const summary = `${source} says that queue ${queue} has ${bytes} bytes`;
    if (other) yield { kind, summary: `${summary}, and ${other.source} says ${other.bytes}`, evidence: [first, other] };
    const ranges = reads.filter((read) => read.source === source && read.queue === queue);
    const count = ranges.reduce((sum, { values }) => sum + values.length, 0);
    const bodyBytes = ranges.reduce((sum, range) => sum + (range.bodyBytes ?? 0), 0);
    // Reading stops at the last marker, and more messages may follow it.
    const mostBytes = count === end - offset ? bodyBytes + count * overheadBytes : Infinity;
    if (bytes < bodyBytes || bytes > mostBytes)
      yield { kind, summary: `${summary}, and its ${count} messages have bodies of ${bodyBytes}`, evidence: [first] };
  }
}

function contentOf(seen: Observation | undefined): string {
  if (seen === undefined) return "nothing";
  return seen.value === null ? "a corrupt message" : `message ${seen.value}`;
}
