/**
 * Schemas for the options that producers, consumers and admin calls have in common, and the function that checks them.
 */
import { checkName, LIMITS, messageOf, OrdoError, type Outcome, type Position } from "@ordomq/protocol";
import { z } from "zod";

const DEFAULT_DEADLINE_MS = 30_000;

/** A duration. Node's timers cannot wait 2^31 ms or longer. */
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

/** A place in a queue: its start (`"first"`), its end (`"last"`), or the first message stored at or after a time. */
export type Place = "first" | "last" | Time;

export const place = z.union(
  [z.enum(["first", "last"]), time],
  'expected "first", "last", a Date, or milliseconds since 1970',
);

export function positionOf(at: z.infer<typeof place>): Position {
  return { at: typeof at === "number" ? { $case: "timeMs", value: at } : { $case: "edge", value: at } };
}

/** For calls that take exactly one of an offset and a `Place`. `what` begins the error message. */
export function exactPositionOf(
  what: string,
  at: number | undefined,
  other: z.infer<typeof place> | undefined,
): Position {
  if (at !== undefined && other === undefined) return { at: { $case: "offset", value: at } };
  if (at === undefined && other !== undefined) return positionOf(other);
  throw new OrdoError("INVALID_ARGUMENT", `${what}, ${at === undefined ? "and has neither" : "but not both"}`);
}

export function validName(kind: "topic" | "group"): z.ZodType<string> {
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

/**
 * Checks options and fills in their defaults, or throws `INVALID_ARGUMENT`. Callers in plain JavaScript get no help
 * from the types, and a misspelt option must not be ignored.
 */
export function parseOptions<T>(what: string, schema: z.ZodType<T>, options: unknown, outcome?: Outcome): T {
  const parsed = schema.safeParse(options);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join(".")}: ${message}` : message,
  );
  throw new OrdoError("INVALID_ARGUMENT", `bad options for ${what}: ${problems.join("; ")}`, { outcome });
}
