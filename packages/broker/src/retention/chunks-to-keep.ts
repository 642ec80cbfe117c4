/** Divides the dedup keys or the decisions that a trim copies among log entries. */
import type { LeaderContext } from "../leader/leader-context.js";

/** An entry ends with the item that reaches either of these. Sends with its dedup keys wait until it is applied. */
const PER_ENTRY = { items: 1024, bytes: 256 * 1024 } as const;
/** The work of looking an item up and of indexing it again, in the scheduler's units. */
const ITEM_WORK = 8;

/** Yields each entry's items in a turn of the leader's background work, and leaves out those of deleted topics. */
export async function* chunksToKeep<Item extends { readonly topic: string; readonly topicId: number }>(
  { leadership, scheduler }: LeaderContext,
  logged: readonly Item[],
  sizeOf: (item: Item) => number,
): AsyncGenerator<Item[]> {
  const items = logged.filter(({ topic, topicId }) => leadership.state.topics.get(topic, topicId));
  let [from, bytes] = [0, 0];
  for (const [i, item] of items.entries()) {
    bytes += sizeOf(item);
    if (bytes < PER_ENTRY.bytes && i + 1 - from < PER_ENTRY.items && i + 1 < items.length) continue;
    await scheduler.turn("background", "copies of a trim", ITEM_WORK * (i + 1 - from));
    yield items.slice(from, i + 1);
    [from, bytes] = [i + 1, 0];
  }
}
