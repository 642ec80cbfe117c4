/** Reads and writes durations and sizes as people do. */

const MS_PER_UNIT = new Map(Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 }));
const SIZE_PREFIXES = "KMGTP";

/** Parses Go's notation with days added, as in `1d12h` or `1.5m`. Returns milliseconds, or null for any other text. */
export function parseDuration(text: string): number | null {
  const part = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;
  if (text === "" || text.replaceAll(part, "") !== "") return null;
  const parts = [...text.matchAll(part)].map(([, count, unit = ""]) => Number(count) * (MS_PER_UNIT.get(unit) ?? 0));
  return Math.round(parts.reduce((sum, ms) => sum + ms, 0));
}

/** The text is exact, so that `parseDuration` gives the same number back. */
export function formatDuration(ms: number): string {
  let [text, rest] = ["", ms];
  for (const [unit, unitMs] of MS_PER_UNIT) {
    if (rest >= unitMs) text += `${Math.floor(rest / unitMs)}${unit}`;
    rest %= unitMs;
  }
  return text || "0ms";
}

/** Parses a size like `4096`, `500MB` (powers of 1,000) or `1.5 GiB` (powers of 1,024). Returns null for any other text. */
export function parseBytes(text: string): number | null {
  const match = /^(\d+(?:\.\d+)?) ?(?:(?:([KMGTP])(I)?)?B)?$/.exec(text.toUpperCase());
  if (match === null) return null;
  const [, count, prefix, binary] = match;
  const power = prefix === undefined ? 0 : 1 + SIZE_PREFIXES.indexOf(prefix);
  return Math.round(Number(count) * (binary === undefined ? 1000 : 1024) ** power);
}

/** The size is rounded to one decimal. */
export function formatBytes(bytes: number): string {
  const power = Math.min(SIZE_PREFIXES.length, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${power === 0 ? "" : `${SIZE_PREFIXES[power - 1]}i`}B`;
}
