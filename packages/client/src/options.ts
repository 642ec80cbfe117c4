import { checkName, LIMITS, messageOf, OrdoError, type Outcome, type Position } from "@ordomq/protocol";
import { z } from "zod";

const DEFAULT_DEADLINE_MS = 30_000;

/** Timers cannot wait longer than 2^31 ms. */
export const milliseconds = z
  .number()
  .positive()
  .max(2 ** 31 - 1);

export const deadlineMs = milliseconds.default(DEFAULT_DEADLINE_MS);
export const delayMs = z.number().min(0).max(LIMITS.delayMs).transform(Math.ceil);
export const queueId = z
  .int()
  .min(0)
  .max(LIMITS.queuesPerShard - 1);
export const offset = z.int().min(0);
export const retries = z
  .int()
  .min(0)
  .max(2 ** 31);

/** A `Date`, or milliseconds since 1970. */
export type Time = Date | number;

export const time = z
  .union([z.date().transform(Number), z.number()], "expected a Date, or milliseconds since 1970")
  .pipe(z.number().min(0).max(LIMITS.timeMs).transform(Math.ceil));

/** Either end of a queue, or its first message that was stored at or after a time. */
export type Place = "first" | "last" | Time;

export const place = z.union(
  [z.enum(["first", "last"]), time],
  'expected "first", "last", a Date, or milliseconds since 1970',
);

export function positionOf(at: z.infer<typeof place>): Position {
  return { at: typeof at === "number" ? { $case: "timeMs", value: at } : { $case: "edge", value: at } };
}

/** For calls that take an offset or another place, but not both. */
export function exactPositionOf(
  what: string,
  at: number | undefined,
  other: z.infer<typeof place> | undefined,
): Position {
  if (at !== undefined && other === undefined) return { at: { $case: "offset", value: at } };
  if (at === undefined && other !== undefined) return positionOf(other);
  throw new OrdoError("INVALID_ARGUMENT", `${what}, and not both`);
}

export function named(kind: "topic" | "group"): z.ZodType<string> {
  return z.string().superRefine((name, context) => {
    try {
      checkName(kind, name);
    } catch (error) {
      context.addIssue({ code: "custom", message: messageOf(error) });
    }
  });
}

export function callback<T>(): z.ZodType<T> {
  return z.custom<T>((value) => typeof value === "function", "expected a function");
}

/** Callers in plain JavaScript get no help from the types, and a misspelt option must not be ignored. */
export function parseOptions<T>(what: string, schema: z.ZodType<T>, options: unknown, outcome?: Outcome): T {
  const parsed = schema.safeParse(options);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join(".")}: ${message}` : message,
  );
  throw new OrdoError("INVALID_ARGUMENT", `bad options for ${what}: ${problems.join("; ")}`, { outcome });
}
