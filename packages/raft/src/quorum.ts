/** The arithmetic of majorities. */

export function quorumOf(voters: number): number {
  return Math.floor(voters / 2) + 1;
}

/**
 * The greatest value that a majority has reached, given one value for every voter. A leader asks this a dozen times for
 * each entry, and for so few values counting is much quicker than sorting.
 */
export function reachedByQuorum(values: readonly number[]): number {
  const quorum = quorumOf(values.length);
  let greatest = values.length === 0 ? 0 : -Infinity;
  for (const candidate of values) {
    if (candidate <= greatest) continue;
    let reached = 0;
    for (const value of values) if (value >= candidate) reached++;
    if (reached >= quorum) greatest = candidate;
  }
  return greatest;
}
