/** The assignment strategy: a pure function that decides which consumer should own each queue of a topic. */

/** The consumer group's other queues. They decide who gets the remainder when a topic's queues do not divide evenly. */
export interface OtherLoad {
  /** How many queues of the consumer group's other topics the consumer owns on this broker group. */
  loadOf(consumerId: string): number;
  /**
   * If the consumer group's topics span several broker groups, the number of their queues on the broker groups that
   * sort before this one, and otherwise null. Each leader rotates its list of consumers by this number before it hands
   * out the remainder, so the totals are even although the leaders do not talk to each other.
   */
  readonly before: number | null;
}

const NO_OTHER_LOAD: OtherLoad = { loadOf: () => 0, before: null };

/**
 * Spreads one topic's queues evenly over consumers, moving as few as it can.
 * `owners` maps each queue to its present owner. A queue whose owner is not among `consumers` counts as unowned.
 * With no consumers, every queue goes to "".
 */
export function balance(
  owners: ReadonlyMap<number, string>,
  consumers: readonly string[],
  otherLoad: OtherLoad = NO_OTHER_LOAD,
): Map<number, string> {
  const queuesByConsumer = new Map<string, number[]>(consumers.toSorted().map((id) => [id, []]));
  const free: number[] = [];
  for (const [queueId, owner] of owners) (queuesByConsumer.get(owner) ?? free).push(queueId);
  const { before } = otherLoad;
  const rotation = before === null ? 0 : before % queuesByConsumer.size;
  // The remainder goes to the consumers with the least other load. Ties are broken by the rotation or, if there is
  // none, in favor of the consumers that own the most queues now.
  const shares = [...[...queuesByConsumer].slice(rotation), ...[...queuesByConsumer].slice(0, rotation)]
    .map(([id, queues]) => ({ id, queues, load: otherLoad.loadOf(id) }))
    .toSorted((a, b) => a.load - b.load || (before === null ? b.queues.length - a.queues.length : 0))
    .map(({ id, queues }, rank) => ({ id, queues, share: Math.ceil((owners.size - rank) / queuesByConsumer.size) }));
  for (const { queues, share } of shares) free.push(...queues.splice(share));
  const target = new Map<number, string>();
  for (const { id, queues, share } of shares) {
    for (const queueId of [...queues, ...free.splice(0, share - queues.length)]) target.set(queueId, id);
  }
  for (const queueId of free) target.set(queueId, "");
  return target;
}
