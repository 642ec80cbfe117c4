/** This module has the helpers that define a call of the console's API and validate its input. */
import { OrdoError } from "@ordomq/protocol";
import { z } from "zod";
import type { Session } from "../sessions.js";

/** Pages refresh every second, so a call should fail quickly when a broker group has no leader. */
export const SHORT_DEADLINE = { deadlineMs: 3000 } as const;

/** One call of the API. The web pages import its input and output types. */
export interface ApiCall<Input, Output> {
  /** This field is never set. It only carries the input type. */
  readonly input?: Input;
  run(session: Session, input: unknown): Promise<Output>;
}

export function apiCall<Shape extends z.ZodRawShape, Output>(
  shape: Shape,
  run: (session: Session, input: z.output<z.ZodObject<Shape>>) => Promise<Output> | Output,
): ApiCall<z.input<z.ZodObject<Shape>>, Output> {
  const schema = z.object(shape);
  return { run: async (session, input) => run(session, argumentsOf(schema, input)) };
}

export function argumentsOf<T>(schema: z.ZodType<T>, input: unknown): T {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  const problems = parsed.error.issues.map(({ path, message }) => `${path.join(".") || "the request"}: ${message}`);
  throw new OrdoError("INVALID_ARGUMENT", problems.join("; "), { outcome: "refused" });
}

export const text = z.string();
export const nonNegativeInt = z.coerce.number<number | string>().int().min(0);

export function sum<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}
