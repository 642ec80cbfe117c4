/** The assignment strategy: a pure function that decides which consumer should own each queue of a topic. */

/** The consumer group's other queues. They decide who gets the remainder when a topic's queues do not divide evenly. */
export interface Elsewhere {
  /** How many queues of the consumer group's other topics the consumer owns on this broker group. */
  loadOf(consumerId: string): number;
  /**
   * If the consumer group's topics span several broker groups, the number of their queues on the broker groups that
   * sort before this one, and otherwise null. Each leader rotates its list of consumers by this number before it hands
   * out the remainder, so the totals are even although the leaders do not talk to each other.
   */
  readonly before: number | null;
}

const NOTHING_ELSEWHERE: Elsewhere = { loadOf: () => 0, before: null };

/**
 * Spreads one topic's queues evenly over consumers, moving as few as it can.
 * `owners` maps each queue to its present owner. A queue whose owner is not among `consumers` counts as unowned.
 * With no consumers, every queue goes to "".
 */
export function balance(
  owners: ReadonlyMap<number, string>,
  consumers: readonly string[],
  elsewhere: Elsewhere = NOTHING_ELSEWHERE,
): Map<number, string> {
  const held = new Map<string, number[]>(consumers.toSorted().map((id) => [id, []]));
  const free: number[] = [];
  for (const [queueId, owner] of owners) (held.get(owner) ?? free).push(queueId);
  const { before } = elsewhere;
  const turn = before === null ? 0 : before % held.size;
  // The remainder goes to the consumers with the least other load. Ties follow the rotation, or else the present owners.
  const shares = [...[...held].slice(turn), ...[...held].slice(0, turn)]
    .map(([id, queues]) => ({ id, queues, load: elsewhere.loadOf(id) }))
    .toSorted((a, b) => a.load - b.load || (before === null ? b.queues.length - a.queues.length : 0))
    .map(({ id, queues }, rank) => ({ id, queues, share: Math.ceil((owners.size - rank) / held.size) }));
  for (const { queues, share } of shares) free.push(...queues.splice(share));
  const target = new Map<number, string>();
  for (const { id, queues, share } of shares) {
    for (const queueId of [...queues, ...free.splice(0, share - queues.length)]) target.set(queueId, id);
  }
  for (const queueId of free) target.set(queueId, "");
  return target;
}
