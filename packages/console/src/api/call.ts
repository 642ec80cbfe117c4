/** This module has the building blocks of the console's API: validated calls, and filtered and paged lists. */
import { OrdoError } from "@ordomq/protocol";
import { z } from "zod";
import type { Session } from "../sessions.js";

/** Pages refresh every second, so a call should fail quickly when a broker group has no leader. */
export const SHORT_DEADLINE = { deadlineMs: 3000 } as const;
export const PAGE_ROWS = 25;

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
export const listQuery = { filter: text.default(""), page: nonNegativeInt.default(0) };

export interface Page<Row> {
  readonly rows: Row[];
  /** The number of rows that match the filter, on all pages. */
  readonly total: number;
  readonly page: number;
  readonly pages: number;
}

/** A list can shrink while a user reads it, so a page number past the end gives the last page. */
export function pagingOf(rows: number, requestedPage: number): { page: number; pages: number } {
  const pages = Math.ceil(rows / PAGE_ROWS);
  return { page: Math.max(0, Math.min(requestedPage, pages - 1)), pages };
}

/** Calls `describe` only for the rows on the requested page, since each row costs calls to the brokers. */
export async function pageOf<Item, Row>(
  items: readonly (readonly [name: string, item: Item])[],
  { filter, page: requestedPage }: { filter: string; page: number },
  describe: (name: string, item: Item) => Promise<Row>,
): Promise<Page<Row>> {
  const matching = items.filter(([name]) => name.toLowerCase().includes(filter.trim().toLowerCase()));
  const { page, pages } = pagingOf(matching.length, requestedPage);
  const shown = matching.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS);
  return {
    rows: await Promise.all(shown.map(([name, item]) => describe(name, item))),
    total: matching.length,
    page,
    pages,
  };
}

export function sum<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}
