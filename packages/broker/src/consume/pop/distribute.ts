/** Distributes prefetched messages over the POP receives that are waiting. */
import type { PrefetchedMessage } from "./prefetch-buffer.js";

const BATCH_BYTES = 2 * 1024 * 1024;
/** The most messages that one log entry delivers. */
const ROUND_MESSAGES = 4096;

export interface Demand {
  readonly maxMessages: number;
  /** The receiver handles a batch in parallel, so it gets only the first message of each ordering group. */
  readonly onePerOrderingGroup: boolean;
}

interface Share {
  readonly onePerOrderingGroup: boolean;
  readonly messages: PrefetchedMessage[];
  freeSlots: number;
  bytes: number;
}

/**
 * Serves the demands in arrival order. The messages of one ordering group all go to the same receive, starting with the
 * first and without gaps.
 */
export function distribute(messages: Iterable<PrefetchedMessage>, demands: readonly Demand[]): PrefetchedMessage[][] {
  const shares = demands.map(({ maxMessages: freeSlots, onePerOrderingGroup }): Share => ({
    onePerOrderingGroup,
    messages: [],
    freeSlots,
    bytes: 0,
  }));
  const shareByOrderingGroup = new Map<string, Share>();
  let first = 0;
  let count = 0;
  for (const message of messages) {
    while (shares[first]?.freeSlots === 0) first++;
    if (first === shares.length || count === ROUND_MESSAGES) break;
    const earlierShare = message.orderingGroup === null ? undefined : shareByOrderingGroup.get(message.orderingGroup);
    if (earlierShare?.onePerOrderingGroup === true) continue;
    const share = earlierShare ?? shares[first];
    if (share === undefined) break;
    if (message.orderingGroup !== null) shareByOrderingGroup.set(message.orderingGroup, share);
    share.bytes += message.slice.records.length;
    if (share.freeSlots > 0 && (share.messages.length === 0 || share.bytes <= BATCH_BYTES)) {
      share.messages.push(message);
      share.freeSlots--;
      count++;
    }
    if (share.bytes >= BATCH_BYTES) share.freeSlots = 0;
  }
  return shares.map((share) => share.messages);
}

/**
 * Whether a receive has room for more messages of an ordering group in its batch. If so, waiting for them pays: once
 * the batch is delivered, the rest of that ordering group has to wait until the batch is acknowledged.
 */
export function cutsOrderingGroupShort(
  shares: readonly (readonly PrefetchedMessage[])[],
  demands: readonly Demand[],
): boolean {
  return demands.some(({ maxMessages, onePerOrderingGroup }, i) => {
    const messages = shares[i] ?? [];
    return (
      !onePerOrderingGroup &&
      messages.length < maxMessages &&
      messages.some(({ orderingGroup }) => orderingGroup !== null)
    );
  });
}
