/** Reads the bodies that RocketMQ's servers write, in which the key of a map may be a bare number or an object. */
import { invalid, messageOf, quoted } from "@ordomq/protocol";
import { z } from "zod";

const MAX_DEPTH = 32;

/**
 * Throws an `OrdoError` that names the cause unless the body has this shape. A key that is no string becomes its JSON
 * text. The limit on the connection's frames bounds the size.
 */
export function parseLenientBody<T>(schema: z.ZodType<T>, body: Buffer): T {
  try {
    return schema.parse(parse(body.toString()));
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw invalid(`the body is malformed: ${problem.slice(0, 500)}`);
  }
}

/** The schema of a map. Unlike `z.record`, it keeps the key "__proto__", which is a valid name for a topic. */
export function mapOf<T>(value: z.ZodType<T>): z.ZodType<Map<string, T>> {
  return z.preprocess(
    (input) => (typeof input === "object" && input !== null ? new Map(Object.entries(input)) : input),
    z.map(z.string(), value),
  );
}

function parse(text: string): unknown {
  const tokens = /\s*("[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+|$)/y;
  const read = (): string => {
    const token = tokens.exec(text)?.[1];
    if (token === undefined) throw new Error("a string does not end");
    return token;
  };
  let token = read();
  const isAt = (expected: string): boolean => token === expected;
  const take = (expected: string): void => {
    if (!isAt(expected))
      throw new Error(`expected ${expected === "" ? "the end" : expected}, and found ${quoted(token)}`);
    token = read();
  };
  const list = <Item>(end: string, item: () => Item): Item[] => {
    const items: Item[] = [];
    while (!isAt(end)) {
      if (items.length > 0) take(",");
      items.push(item());
    }
    take(end);
    return items;
  };
  const entry = (depth: number): [string, unknown] => {
    const key = value(depth);
    take(":");
    return [typeof key === "string" ? key : JSON.stringify(key), value(depth)];
  };
  const value = (depth: number): unknown => {
    if (depth > MAX_DEPTH) throw new Error(`it is nested over ${MAX_DEPTH} deep`);
    const first = token;
    token = read();
    if (first === "{") return Object.fromEntries(list("}", () => entry(depth + 1)));
    return first === "[" ? list("]", () => value(depth + 1)) : JSON.parse(first);
  };
  const result = value(0);
  take("");
  return result;
}
