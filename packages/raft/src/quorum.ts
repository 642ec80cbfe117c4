/** The arithmetic of majorities. */

export function quorumOf(voters: number): number {
  return Math.floor(voters / 2) + 1;
}

/** The greatest value that a majority has reached, given one value for every voter. */
export function reachedByQuorum(values: number[]): number {
  return values.toSorted((a, b) => b - a)[quorumOf(values.length) - 1] ?? 0;
}
