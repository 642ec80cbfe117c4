/** This module filters the lists of the console's API by name, and splits them into pages. */
import { nonNegativeInt, text } from "./call.js";

export const PAGE_ROWS = 25;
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
