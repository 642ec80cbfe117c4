/** This module parses the values of mqadmin's flags. */
import type { Place } from "@ordomq/client";
import { attributesOf, compileFilter, type Matcher, messageTypeOf } from "@ordomq/protocol";
import { flagParser, integerFlag } from "@ordomq/terminal";
import { InvalidArgumentError } from "commander";
import type { TopicAttributes } from "../../commands/admin/topics.js";
import { positionFlag } from "../flag-parsers.js";

const JAVA_LONG_MAX = "9223372036854775807";

/** Accepts only true and false. mqadmin reads `yes` and `1` as false, which the user is unlikely to mean. */
export function booleanFlag(text: string): boolean {
  if (!/^(true|false)$/i.test(text)) throw new InvalidArgumentError("It must be true or false.");
  return text.toLowerCase() === "true";
}

/** Accepts what `positionFlag` does, and also -1 for the end and dates without leading zeros. */
export function timestampFlag(text: string): Place {
  if (text === "-1" || text === JAVA_LONG_MAX) return "last";
  // Some tutorials write -3600000 to mean an hour ago, but that value makes RocketMQ skip every message.
  if (text.startsWith("-")) throw new InvalidArgumentError("Times are not relative. Give a date, or -1 for the end.");
  if (/^(\d{1,7}|\d{13})$/.test(text)) return Number(text);
  if (/^\d{10}$/.test(text))
    throw new InvalidArgumentError(`It looks like seconds since 1970; in milliseconds, that is ${text}000.`);
  const [, year, ...fields] = /^(\d{4})-(\d\d?)-(\d\d?)[# ](\d\d?):(\d\d?):(\d\d?):(\d{1,3})$/.exec(text) ?? [];
  if (year === undefined) return positionFlag(text);
  const [month, day, hours, minutes, seconds, ms = ""] = fields.map((field) => field.padStart(2, "0"));
  return positionFlag(`${year}-${month}-${day}#${hours}:${minutes}:${seconds}:${ms.padStart(3, "0")}`);
}

/** Wraps a parser so that -1 gives "any", because mqadmin treats -1 as if the flag were left out. */
export function unlessMinusOne(parse: (text: string) => number): (text: string) => number | "any" {
  return (text) => (text === "-1" ? "any" : parse(text));
}

/** Parses a topic's `perm`. It ignores PERM_INHERIT, the lowest bit, which RocketMQ uses only on its template topic. */
export function permissionFlag(text: string): 2 | 4 | 6 {
  const bits = integerFlag(0, 7)(text) & 6;
  if (bits === 2 || bits === 4 || bits === 6) return bits;
  throw new InvalidArgumentError("It must be 2, 4 or 6. To stop all use, set 4 and run updateSubGroup -s false.");
}

export function charsetFlag(text: string): string {
  try {
    return new TextDecoder(text).encoding;
  } catch {
    throw new InvalidArgumentError("It must be a character set, such as UTF-8 or GBK.");
  }
}

export const tagFilterFlag = flagParser((tags): Matcher => compileFilter({ tags, sql: "" }) ?? ((): boolean => true));

export function retryQueueCountFlag(text: string): number {
  const count = integerFlag(0, 2 ** 31)(text);
  if (count > 0) return count;
  throw new InvalidArgumentError("With 0, RocketMQ drops a message that fails. For no retries, use -r 0.");
}

export const topicAttributesFlag = flagParser((text): TopicAttributes => ({ messageType: messageTypeOf(text) }));

export const groupAttributesFlag = flagParser((text): string => {
  const [name] = attributesOf(text).keys();
  if (name === undefined) return text;
  throw new InvalidArgumentError(`A consumer group has no attributes, so ${name} would have no effect.`);
});
