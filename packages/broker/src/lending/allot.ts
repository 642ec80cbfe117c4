/** Distributes prefetched messages over the POP receives that are waiting. */
import type { Item } from "./stock.js";

const LOAN_BYTES = 2 * 1024 * 1024;
/** The most messages that one log entry delivers. */
const ROUND_MESSAGES = 4096;

export interface Demand {
  readonly maxMessages: number;
  /** The receiver handles a batch in parallel, so it gets only the first message of each ordering group. */
  readonly onePerLane: boolean;
}

interface Share {
  readonly onePerLane: boolean;
  readonly items: Item[];
  room: number;
  bytes: number;
}

/** Serves the demands first come, first served. An ordering group goes to one receive, from its start and without gaps. */
export function allot(items: Iterable<Item>, demands: readonly Demand[]): Item[][] {
  const shares = demands.map(({ maxMessages: room, onePerLane }): Share => ({ onePerLane, items: [], room, bytes: 0 }));
  const takers = new Map<string, Share>();
  let first = 0;
  let count = 0;
  for (const item of items) {
    while (shares[first]?.room === 0) first++;
    if (first === shares.length || count === ROUND_MESSAGES) break;
    const taker = item.lane === null ? undefined : takers.get(item.lane);
    if (taker?.onePerLane === true) continue;
    const share = taker ?? shares[first];
    if (share === undefined) break;
    if (item.lane !== null) takers.set(item.lane, share);
    share.bytes += item.slice.records.length;
    if (share.room > 0 && (share.items.length === 0 || share.bytes <= LOAN_BYTES)) {
      share.items.push(item);
      share.room--;
      count++;
    }
    if (share.bytes >= LOAN_BYTES) share.room = 0;
  }
  return shares.map((share) => share.items);
}

/**
 * Whether a receive could take more of an ordering group that it is given. Once the batch is delivered, the rest of that
 * ordering group has to wait until the batch is acknowledged.
 */
export function cutsLaneShort(shares: readonly (readonly Item[])[], demands: readonly Demand[]): boolean {
  return demands.some(({ maxMessages, onePerLane }, i) => {
    const items = shares[i] ?? [];
    return !onePerLane && items.length < maxMessages && items.some(({ lane }) => lane !== null);
  });
}
