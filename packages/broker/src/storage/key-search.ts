/** Answers a search by key: the messages of a time range that have it as a look-up key or as their order key. */
import { decodeRecord, type FindReply, type FindRequest, type Found, type LogPlace } from "@ordomq/protocol";
import { oldestWithOrderKey, type TopicScope, withLookUpKey } from "./candidates.js";
import { compareInLog } from "./indexes/lookup-index.js";
import {
  detached,
  locate,
  LOG_START,
  PageBudget,
  placeOf,
  queueOf,
  type RecordTest,
  scan,
  scanOrderKey,
  type ScanScope,
  type ScanStep,
} from "./key-scan.js";

type Search = Pick<FindRequest, "fromMs" | "toMs" | "maxMessages" | "cursor">;

/**
 * Merges two scans by time. The index of look-up keys is sorted by time and that of order keys by entry, which differ
 * once the clocks have been set back. So the cursor has a place in each.
 */
export async function searchByKey(scope: ScanScope, key: string, search: Search): Promise<FindReply> {
  const { fromMs, toMs } = search;
  const budget = new PageBudget(search.maxMessages);
  const orderKey = Buffer.from(key);
  const hasLookUpKey: RecordTest = (records, at) => decodeRecord(records, at).keys.includes(key);
  const cursor = {
    lookUpKey: search.cursor?.lookUpKey ?? { ...LOG_START, timeMs: fromMs },
    orderKey: search.cursor?.orderKey ?? (await lastPlaceBefore(scope, orderKey, fromMs)),
  };
  const candidates = withLookUpKey(scope, key, cursor.lookUpKey, toMs);
  // A message that has the key in both ways comes from the first scan alone.
  const orderKeySteps = scanOrderKey(scope, orderKey, cursor.orderKey, (records, at) => !hasLookUpKey(records, at));
  const scans = {
    lookUpKey: scan(scope, candidates, cursor.lookUpKey, hasLookUpKey),
    orderKey: withinTimes(scope, orderKeySteps, search),
  };
  const heads = { lookUpKey: (await scans.lookUpKey.next()).value, orderKey: (await scans.orderKey.next()).value };
  const found: Found[] = [];
  for (;;) {
    const name = comesFirst(heads.lookUpKey, heads.orderKey) ? "lookUpKey" : "orderKey";
    const step = heads[name];
    if (step === undefined) return { found };
    if (!budget.admit(step)) return { found, next: cursor };
    const { place, message } = step;
    cursor[name] = place;
    if (message !== null) {
      const stored = { outcome: "released", half: false, dueAtMs: 0 } as const;
      found.push({ ...stored, queueId: place.queueId, delivery: detached(message), cursor: { ...cursor } });
    }
    heads[name] = (await scans[name].next()).value;
  }
}

function comesFirst(a: ScanStep | undefined, b: ScanStep | undefined): boolean {
  if (a === undefined || b === undefined) return b === undefined;
  return (a.place.timeMs - b.place.timeMs || compareInLog(a.place, b.place)) < 0;
}

async function* withinTimes(
  { reader }: TopicScope,
  steps: AsyncIterable<ScanStep>,
  { fromMs, toMs }: Search,
): AsyncGenerator<ScanStep, undefined> {
  for await (const step of steps) {
    const { entryIndex, timeMs } = step.place;
    if (timeMs >= fromMs && timeMs <= toMs) yield step;
    else if (reader.state.time.searchTimeOf(entryIndex, timeMs) > toMs) return;
    else yield { ...step, message: null };
  }
}

/**
 * Skips the key's messages before a time without reading them. Each round searches the queue of the next one by time, so
 * there is at most one round for each queue.
 */
async function lastPlaceBefore(scope: TopicScope, orderKey: Buffer, timeMs: number): Promise<LogPlace> {
  const { reader } = scope;
  for (let place = LOG_START; ;) {
    let later: LogPlace | null = null;
    for await (const candidate of timeMs === 0 ? [] : oldestWithOrderKey(scope, orderKey, place.entryIndex + 1)) {
      if ((await locate(scope, candidate)) === null) continue;
      const { queueId } = candidate;
      const offset = await reader.offsetOf(queueOf(scope, queueId), { at: { $case: "timeMs", value: timeMs } });
      if (offset > candidate.offset) later = await placeOf(scope, queueId, offset - 1);
      break;
    }
    if (later === null) return place;
    place = later;
  }
}
