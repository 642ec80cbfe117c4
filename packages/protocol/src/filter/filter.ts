/** This module compiles a subscription's tag or SQL filter into a function that tests messages. */
import { OrdoError, quoted } from "../errors.js";
import type { Filter } from "../generated/ordomq/v1/common.js";
import { LIMITS } from "../limits.js";
import type { RecordHeader } from "../record.js";
import { parseSql } from "./sql.js";
import { badFilter } from "./tokens.js";

export type Matcher = (message: Pick<RecordHeader, "tag" | "properties">) => boolean;

/** Returns null for a filter that matches everything. Throws `INVALID_FILTER`, with the position of the error. */
export function compileFilter(filter: Filter | undefined): Matcher | null {
  const { tags = "", sql = "" } = filter ?? {};
  if (tags !== "" && sql !== "") throw new OrdoError("INVALID_ARGUMENT", "a filter has tags or sql, but not both");
  const expression = tags + sql;
  if (expression.length > LIMITS.filterLength) {
    throw badFilter(expression, LIMITS.filterLength, `a filter has at most ${LIMITS.filterLength} characters`);
  }
  if (sql !== "") {
    const condition = parseSql(sql);
    return ({ tag, properties }): boolean =>
      condition(
        (name) => (name === "TAGS" ? tag : Object.hasOwn(properties, name) ? properties[name] : null) ?? null,
      ) === true;
  }
  const wanted = parseTags(tags);
  return wanted === null ? null : ({ tag }): boolean => tag !== undefined && wanted.has(tag);
}

/** Describes a filter canonically: two filters with the same description match the same messages. */
export function describeFilter(filter: Filter | undefined): string {
  if (filter?.sql) return `sql ${JSON.stringify(filter.sql.trim())}`;
  const tags = parseTags(filter?.tags ?? "");
  return tags === null ? "no filter" : `tags ${JSON.stringify([...tags].toSorted().join(" || "))}`;
}

/**
 * As in RocketMQ, the expression is split at each `||`, and empty parts are dropped. RocketMQ treats a part such as
 * `a|b`, or a `*` among other parts, as an ordinary tag. An expression with only such parts would match no message, and
 * the consumer group would acknowledge every message unseen, so it is rejected.
 */
function parseTags(expression: string): Set<string> | null {
  if (expression === "" || expression.trim() === "*") return null;
  const tags = expression.split("||").flatMap((part) => part.trim() || []);
  if (tags.some((tag) => tag !== "*" && !tag.includes("|"))) return new Set(tags);
  const [first] = tags;
  if (first === undefined) throw badFilter(expression, expression.length, "expected a tag");
  if (first === "*")
    throw badFilter(
      expression,
      expression.indexOf("*"),
      `${quoted("*")} matches every tag, so it cannot be combined with others`,
    );
  throw badFilter(expression, expression.indexOf(first) + first.indexOf("|"), "tags are joined by ||");
}
