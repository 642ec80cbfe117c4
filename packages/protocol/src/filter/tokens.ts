/** This module splits a SQL filter into tokens, and builds errors that point at a position in a filter. */
import { OrdoError, quoted } from "../errors.js";

const KEYWORDS = new Set("AND OR NOT BETWEEN IN IS NULL TRUE FALSE CONTAINS STARTSWITH ENDSWITH".split(" "));
const PATTERNS = [
  ["number", /[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?(?![\p{L}\p{N}_$.])/iuy],
  ["name", /[\p{L}_$][\p{L}\p{N}_$.]*/uy],
  ["symbol", /<>|!=|<=|>=|[=<>(),]/y],
] as const;

export interface Token {
  /** A keyword is a symbol, in upper case. */
  readonly kind: "name" | "text" | "number" | "symbol" | "end";
  readonly value: string;
  /** The token's position in the expression. */
  readonly at: number;
}

/** `at` counts UTF-16 units from 0, and the error counts characters from 1. */
export function badFilter(expression: string, at: number, problem: string): OrdoError {
  const position = Array.from(expression.slice(0, at)).length + 1;
  const near = at < expression.length ? `, at ${quoted(expression.slice(at, at + 20))}` : ", its end";
  return new OrdoError("INVALID_FILTER", `the filter is wrong at position ${position}${near}: ${problem}`, {
    position,
  });
}

/** The last token is always of the kind `end`. */
export function tokenize(expression: string): Token[] {
  const tokens: Token[] = [];
  for (let at = 0; at < expression.length;) {
    const character = expression.charAt(at);
    if (/\s/.test(character)) {
      at++;
      continue;
    }
    const [token, end] = character === "'" || character === '"' ? readQuoted(expression, at) : readBare(expression, at);
    tokens.push(token);
    at = end;
  }
  return [...tokens, { kind: "end", value: "", at: expression.length }];
}

/** Single quotes enclose text, and double quotes enclose a name. A doubled quote is an escaped quote. */
function readQuoted(expression: string, at: number): [token: Token, end: number] {
  const quote = expression.charAt(at);
  let close = expression.indexOf(quote, at + 1);
  while (close >= 0 && expression[close + 1] === quote) close = expression.indexOf(quote, close + 2);
  if (close < 0) throw badFilter(expression, at, "this quote is never closed");
  const value = expression.slice(at + 1, close).replaceAll(quote + quote, quote);
  return [{ kind: quote === "'" ? "text" : "name", value, at }, close + 1];
}

function readBare(expression: string, at: number): [token: Token, end: number] {
  for (const [kind, pattern] of PATTERNS) {
    pattern.lastIndex = at;
    const [value] = pattern.exec(expression) ?? [];
    if (value === undefined) continue;
    const keyword = /^[a-z]+$/i.test(value) && KEYWORDS.has(value.toUpperCase());
    return [keyword ? { kind: "symbol", value: value.toUpperCase(), at } : { kind, value, at }, at + value.length];
  }
  throw badFilter(expression, at, "this is no name, number, 'text' or operator");
}
