/** Translates a RocketMQ filter expression, of tags or SQL, into OrdoMQ's filter and validates it. */
import { compileFilter, type Filter } from "@ordomq/protocol";
import { Code, type FilterExpression, FilterType } from "./schema.js";
import { StatusError, withStatusCode } from "./status.js";

export function filterOf(given: FilterExpression | undefined): Filter {
  const { type = FilterType.TAG, expression = "" } = given ?? {};
  const isSql = type === FilterType.SQL;
  if (!isSql && type !== FilterType.TAG && type !== FilterType.FILTER_TYPE_UNSPECIFIED)
    throw new StatusError(Code.ILLEGAL_FILTER_EXPRESSION, "a filter is of the type TAG or SQL");
  const filter = isSql ? { tags: "", sql: expression } : { tags: expression, sql: "" };
  withStatusCode(Code.ILLEGAL_FILTER_EXPRESSION, () => compileFilter(filter));
  return filter;
}
