/** Throws, which stops the node, if an internal assumption does not hold. Invariants stay on in production. */
export function invariant(holds: boolean, violation: string, evidence: object = {}): asserts holds {
  if (!holds) throw new Error(`Broken invariant: ${violation} ${JSON.stringify(evidence)}`);
}
