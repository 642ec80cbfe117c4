/** The bodies of commands, which are JSON but for the keys of some maps. */
import { invalid, messageOf } from "@ordomq/protocol";
import { z } from "zod";

/** A body of JSON costs far more memory and time than its bytes. */
const MAX_BODY_BYTES = 2 * 1024 * 1024;

/**
 * Writes a `Map` as RocketMQ does, with a number or an object as a bare key. There is no whitespace, since the Go client
 * splits such maps as text.
 */
export function encodeBody(value: unknown): Buffer {
  return Buffer.from(textOf(value));
}

/** Throws an `OrdoError` that names the cause unless the body is plain JSON of this shape. */
export function parseBody<T>(schema: z.ZodType<T>, body: Buffer): T {
  if (body.length > MAX_BODY_BYTES)
    throw invalid(`the body has ${body.length} bytes, over the limit of ${MAX_BODY_BYTES}`);
  try {
    return schema.parse(JSON.parse(body.toString()));
  } catch (error) {
    throw invalid(
      `the body is malformed: ${(error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error)).slice(0, 500)}`,
    );
  }
}

function textOf(value: unknown): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(textOf).join(",")}]`;
  const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  return `{${entries.flatMap(([key, item]) => (item === undefined ? [] : `${textOf(key)}:${textOf(item)}`)).join(",")}}`;
}
