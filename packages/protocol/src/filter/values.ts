/**
 * This module holds the value conversions and three-valued logic of SQL filters. A property is text, and is converted
 * to a number or a truth value when it is compared with one.
 */

/** Null is SQL's unknown. */
export type Truth = boolean | null;

export type Comparison = "=" | "<>" | "<" | "<=" | ">" | ">=";

type Value = string | number | bigint | boolean;

/** Returns null unless the text is a decimal number. Integers are exact, since ids are often too long for a double. */
export function numberOf(text: string): number | bigint | null {
  if (/^[+-]?\d{1,40}$/.test(text)) return BigInt(text);
  return /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i.test(text) ? Number(text) : null;
}

export function truthOf(text: string): Truth {
  const lower = text.toLowerCase();
  return lower === "true" || lower === "false" ? lower === "true" : null;
}

export function compare(left: Value | null, comparison: Comparison, right: Value | null): Truth {
  if (left === null || right === null) return null;
  if (left < right) return comparison.startsWith("<");
  return left > right ? comparison.includes(">") : comparison.endsWith("=");
}

export function not(truth: Truth): Truth {
  return truth === null ? null : !truth;
}
