/**
 * This module parses RocketMQ's subset of SQL92 directly into functions.
 *
 *   or        = and { OR and }
 *   and       = condition { AND condition }
 *   condition = NOT condition | "(" or ")" | operand [ test ]
 *   test      = comparison operand | IS [NOT] NULL
 *             | [NOT] ( BETWEEN operand AND operand | IN "(" operand { "," operand } ")" | textTest text )
 */
import { LIMITS } from "../limits.js";
import { badFilter, type Token, tokenize } from "./tokens.js";
import { compare, type Comparison, not, numberOf, type Truth, truthOf } from "./values.js";

/** Returns a property's value, or null if the message lacks it. */
export type Lookup = (name: string) => string | null;
export type Predicate = (lookup: Lookup) => Truth;

interface Operand {
  readonly type: "property" | "text" | "number" | "truth value";
  readonly at: number;
  readonly read: (lookup: Lookup) => string | null;
}

const COMPARISONS: readonly Comparison[] = ["=", "<>", "<", "<=", ">", ">="];
const TEXT_TESTS = [
  ["CONTAINS", "includes"],
  ["STARTSWITH", "startsWith"],
  ["ENDSWITH", "endsWith"],
] as const;
const READERS = {
  property: (text: string): string => text,
  text: (text: string): string => text,
  number: numberOf,
  "truth value": truthOf,
} as const;

/** Throws `INVALID_FILTER`, with the position of the error. */
export function parseSql(expression: string): Predicate {
  return new Parser(expression).parse();
}

class Parser {
  readonly #expression: string;
  /** The remaining tokens in reverse order, so the next token is last. */
  readonly #tokens: Token[];
  #depth = 0;

  constructor(expression: string) {
    this.#expression = expression;
    this.#tokens = tokenize(expression).toReversed();
  }

  parse(): Predicate {
    const condition = this.#or();
    if (this.#next.kind !== "end") throw this.#expected("AND, OR or the end");
    return condition;
  }

  get #next(): Token {
    return this.#tokens.at(-1) ?? { kind: "end", value: "", at: this.#expression.length };
  }

  #or(): Predicate {
    return combine(
      true,
      this.#list("OR", () => this.#and()),
    );
  }

  #and(): Predicate {
    return combine(
      false,
      this.#list("AND", () => this.#condition()),
    );
  }

  #condition(): Predicate {
    const { at } = this.#next;
    const opener = this.#take("NOT") ? "NOT" : this.#take("(") ? "(" : null;
    if (opener === null) return this.#test(this.#operand());
    if (++this.#depth > LIMITS.filterDepth) throw this.#errorAt(at, `it is nested over ${LIMITS.filterDepth} deep`);
    const inner = opener === "NOT" ? negated(this.#condition()) : this.#or();
    if (opener === "(") this.#require(")", "AND, OR or )");
    this.#depth--;
    return inner;
  }

  #test(left: Operand): Predicate {
    const comparison = this.#take("!=") ? "<>" : COMPARISONS.find((each) => this.#take(each));
    if (comparison !== undefined) return this.#comparison(left, comparison);
    if (this.#take("IS")) {
      const present = this.#take("NOT");
      this.#require("NULL");
      return (lookup): Truth => (left.read(lookup) !== null) === present;
    }
    const inverted = this.#take("NOT");
    const test = this.#keywordTest(left);
    if (test !== null) return inverted ? negated(test) : test;
    if (inverted) throw this.#expected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH");
    if (left.type === "truth value") return (lookup): Truth => truthOf(left.read(lookup) ?? "");
    throw this.#expected("a comparison, IS, BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH");
  }

  #keywordTest(left: Operand): Predicate | null {
    if (this.#take("BETWEEN")) {
      const atLeast = this.#comparison(left, ">=");
      this.#require("AND");
      return combine(false, [atLeast, this.#comparison(left, "<=")]);
    }
    if (this.#take("IN")) {
      this.#require("(");
      const choices = this.#list(",", () => this.#comparison(left, "="));
      this.#require(")", "a comma or )");
      return combine(true, choices);
    }
    const [, method] = TEXT_TESTS.find(([word]) => this.#take(word)) ?? [];
    if (method === undefined) return null;
    const { kind, value } = this.#next;
    if (kind !== "text") throw this.#expected("'text' in single quotes");
    this.#tokens.pop();
    return (lookup): Truth => left.read(lookup)?.[method](value) ?? null;
  }

  /**
   * Parses the right operand. A property is converted to the type of the literal that it is compared with. Two
   * properties are compared as text for equality, and as numbers for order.
   */
  #comparison(left: Operand, comparison: Comparison): Predicate {
    const right = this.#operand();
    const isOrdering = comparison !== "=" && comparison !== "<>";
    const literals = [left, right].filter(({ type }) => type !== "property");
    const type = isOrdering ? "number" : (literals[0]?.type ?? "text");
    const mismatched = literals.find((literal) => literal.type !== type);
    if (mismatched !== undefined)
      throw this.#errorAt(mismatched.at, `expected a ${type} here, not a ${mismatched.type}`);
    const read = READERS[type];
    return (lookup): Truth => {
      const [a, b] = [left.read(lookup), right.read(lookup)];
      return a === null || b === null ? null : compare(read(a), comparison, read(b));
    };
  }

  #operand(): Operand {
    const { kind, value, at } = this.#next;
    if (this.#take("TRUE") || this.#take("FALSE")) return { type: "truth value", at, read: () => value };
    if (this.#take("NULL")) throw this.#errorAt(at, "nothing equals NULL; write IS NULL or IS NOT NULL");
    if (kind === "symbol" || kind === "end") throw this.#expected("a property's name, a number or 'text'");
    this.#tokens.pop();
    return kind === "name"
      ? { type: "property", at, read: (lookup) => lookup(value) }
      : { type: kind, at, read: () => value };
  }

  #list(separator: string, parse: () => Predicate): Predicate[] {
    const conditions = [parse()];
    while (this.#take(separator)) conditions.push(parse());
    return conditions;
  }

  #take(symbol: string): boolean {
    const { kind, value } = this.#next;
    return kind === "symbol" && value === symbol && this.#tokens.pop() !== undefined;
  }

  #require(symbol: string, what: string = symbol): void {
    if (!this.#take(symbol)) throw this.#expected(what);
  }

  #expected(what: string): Error {
    return this.#errorAt(this.#next.at, `expected ${what}`);
  }

  #errorAt(at: number, problem: string): Error {
    return badFilter(this.#expression, at, problem);
  }
}

/** Combines predicates with OR if `decisive` is true, and with AND if it is false. */
function combine(decisive: boolean, conditions: readonly Predicate[]): Predicate {
  return (lookup): Truth => {
    let result: Truth = !decisive;
    for (const condition of conditions) {
      const truth = condition(lookup);
      if (truth === decisive) return decisive;
      if (truth === null) result = null;
    }
    return result;
  };
}

function negated(condition: Predicate): Predicate {
  return (lookup): Truth => not(condition(lookup));
}
