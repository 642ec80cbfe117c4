/**
 * Spreads queues evenly over consumers, moving as few as it can.
 * `owners` maps each queue to its present owner; one that is not among `consumers` counts as nobody.
 * With no consumers, every queue goes to "".
 *
 * Where a topic lies on several broker groups, `before` counts the queues of those that precede this one. Each leader
 * then gives its odd queues to the consumers whose turn it is, so that the whole is even without the leaders talking.
 */
export function balance(
  owners: ReadonlyMap<number, string>,
  consumers: readonly string[],
  before: number | null = null,
): Map<number, string> {
  const held = new Map<string, number[]>(consumers.toSorted().map((id) => [id, []]));
  const free: number[] = [];
  for (const [queueId, owner] of owners) (held.get(owner) ?? free).push(queueId);
  // Otherwise those who hold the most keep the odd queues that do not divide evenly.
  const turn = before === null ? 0 : before % held.size;
  const shares = [...[...held].slice(turn), ...[...held].slice(0, turn)]
    .toSorted(([, a], [, b]) => (before === null ? b.length - a.length : 0))
    .map(([id, queues], rank) => ({ id, queues, share: Math.ceil((owners.size - rank) / held.size) }));
  for (const { queues, share } of shares) free.push(...queues.splice(share));
  const target = new Map<number, string>();
  for (const { id, queues, share } of shares) {
    for (const queueId of [...queues, ...free.splice(0, share - queues.length)]) target.set(queueId, id);
  }
  for (const queueId of free) target.set(queueId, "");
  return target;
}
