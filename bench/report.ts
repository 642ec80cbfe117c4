/** This module runs measurements in interleaved rounds, prints their results, and checks them against targets. */
import { readFileSync } from "node:fs";
import { z } from "zod";

export function versionOf(name: string): string {
  const url = new URL(name === "ordomq" ? "../package.json" : `../node_modules/${name}/package.json`, import.meta.url);
  return z.object({ version: z.string() }).parse(JSON.parse(readFileSync(url, "utf8"))).version;
}

export function median(samples: readonly number[]): number {
  const sorted = samples.toSorted((a, b) => a - b);
  return ((sorted[Math.floor((sorted.length - 1) / 2)] ?? NaN) + (sorted[Math.floor(sorted.length / 2)] ?? NaN)) / 2;
}

function formatNumber(value: number): string {
  return value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 2 : 0 });
}

/** Prints a measure's median and range, and returns the median. */
export function show(label: string, samples: readonly number[]): number {
  const range =
    samples.length > 1 ? `   (${formatNumber(Math.min(...samples))} to ${formatNumber(Math.max(...samples))})` : "";
  console.log(`  ${label.padEnd(46)}${formatNumber(median(samples)).padStart(10)}${range}`);
  return median(samples);
}

/** Prints a measure under two conditions, and returns the ratio of the second's median to the first's. */
export function showPair<Name extends string>(
  title: string,
  [base, other]: readonly [Name, Name],
  samples: (name: Name) => number[],
): number {
  console.log(`\n${title}`);
  const baseline = show(base, samples(base));
  return show(other, samples(other)) / baseline;
}

/** Prints whether a value meets its target. A miss sets the exit code to 1. */
export function checkTarget(label: string, value: number, bound: "at least" | "at most", target: number): void {
  const met = bound === "at least" ? value >= target : value <= target;
  console.log(
    `  ${label.padEnd(46)}${formatNumber(value).padStart(10)}   target ${bound} ${formatNumber(target)}: ${met ? "met" : "MISSED"}`,
  );
  if (!met) process.exitCode = 1;
}

/**
 * Measures each name once in every round, and rotates the order, so that a slow minute of the machine affects all
 * alike.
 */
export async function interleaved<Name extends string, T>(
  rounds: number,
  names: readonly Name[],
  measure: (name: Name, round: number) => Promise<T>,
): Promise<(name: Name) => T[]> {
  const samples = new Map(names.map((name): [Name, T[]] => [name, []]));
  for (let round = 0; round < rounds; round++) {
    const first = round % names.length;
    for (const name of [...names.slice(first), ...names.slice(0, first)])
      samples.get(name)?.push(await measure(name, round));
  }
  return (name) => samples.get(name) ?? [];
}
