import { OrdoError, type Outcome } from "@ordomq/protocol";
import { z } from "zod";

export const DEFAULT_DEADLINE_MS = 30_000;

/** Timers cannot wait longer than 2^31 ms. */
export const milliseconds = z
  .number()
  .positive()
  .max(2 ** 31 - 1);

/** Callers in plain JavaScript get no help from the types, and a misspelt option must not be ignored. */
export function parseOptions<T>(what: string, schema: z.ZodType<T>, options: unknown, outcome?: Outcome): T {
  const parsed = schema.safeParse(options);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join(".")}: ${message}` : message,
  );
  throw new OrdoError("INVALID_ARGUMENT", `bad options for ${what}: ${problems.join("; ")}`, { outcome });
}
