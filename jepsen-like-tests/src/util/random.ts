/** Provides seeded randomness, so that a seed replays a run. */
/** Returns a number in [0, 1). */
export type Random = () => number;

/** Returns a generator that scrambles a counter, so that neighbouring seeds give unrelated numbers. */
export function seededRandom(seed: number): Random {
  let counter = scramble(seed);
  return (): number => scramble((counter = (counter + 0x9e3779b9) >>> 0)) / 2 ** 32;
}

function scramble(value: number): number {
  const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}

export function oneOf<T>(random: Random, choices: readonly T[]): T {
  const choice = choices[Math.floor(random() * choices.length)];
  if (choice === undefined) throw new Error("there is nothing to choose from");
  return choice;
}

export function shuffled<T>(random: Random, items: readonly T[]): T[] {
  return items
    .map((item) => ({ item, rank: random() }))
    .toSorted((a, b) => a.rank - b.rank)
    .map(({ item }) => item);
}

/** Returns a whole number in the range, with each order of magnitude equally likely. */
export function logUniform(random: Random, min: number, max: number): number {
  return Math.round(min * (max / min) ** random());
}
