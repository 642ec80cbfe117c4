/** This module has the table and pager components. */
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import type { Page } from "../../src/api/paging.js";
import { count } from "../format.js";
import { Empty } from "./layout.js";

const INITIAL_ROWS = 200;

export type Column<Row> = readonly [
  title: string,
  cell: (row: Row) => ComponentChildren,
  kind?: "number" | "wide" | "actions",
];

interface TableProps<Row> {
  readonly rows: readonly Row[];
  /** A stable key keeps the focus on a row while the rows around it change. */
  readonly keyOf: (row: Row) => string;
  readonly columns: readonly Column<Row>[];
  readonly empty: ComponentChildren;
}

export function Table<Row>({ rows, keyOf, columns, empty }: TableProps<Row>): VNode {
  const [rowLimit, setRowLimit] = useState(INITIAL_ROWS);
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {columns.map(([title, , kind]) => (
              <th key={title} scope="col" class={kind}>
                <span>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, rowLimit).map((row) => (
            <tr key={keyOf(row)}>
              {columns.map(([title, cell, kind]) => (
                <td key={title} class={kind}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > rowLimit && (
        <div class="pager">
          <button onClick={() => setRowLimit(rowLimit * 5)}>Show more of the {count(rows.length)}</button>
        </div>
      )}
    </div>
  );
}

export function Pager({
  of: { page, pages },
  onPageChange,
}: {
  of: Page<unknown>;
  onPageChange: (page: number) => void;
}): VNode | null {
  if (pages < 2) return null;
  return (
    <nav class="pager" aria-label="Pages">
      <button disabled={page === 0} onClick={() => onPageChange(page - 1)}>
        Previous
      </button>
      Page {page + 1} of {count(pages)}
      <button disabled={page >= pages - 1} onClick={() => onPageChange(page + 1)}>
        Next
      </button>
    </nav>
  );
}
