/** This component is a page that shows one table, which the server filters by name and splits into pages. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Page } from "../../src/api/paging.js";
import type { Loaded } from "../api.js";
import { Await, Title, type WithChildren } from "./layout.js";
import { type Column, Pager, Table } from "./table.js";

interface ListPageProps<Row> extends WithChildren {
  readonly title: string;
  /** The hook that loads one page of rows. */
  readonly useRows: (query: { filter: string; page: number }) => Loaded<Page<Row>>;
  readonly keyOf: (row: Row) => string;
  readonly columns: readonly Column<Row>[];
  /** The text for a list that has no rows at all. */
  readonly empty: string;
  /** The text for a filter that matches no row. */
  readonly noMatch: string;
}

/** The children appear beside the filter box. */
export function ListPage<Row>({ title, useRows, keyOf, columns, empty, noMatch, children }: ListPageProps<Row>): VNode {
  const [query, setQuery] = useState({ filter: "", page: 0 });
  return (
    <>
      <Title text={title}>
        <input
          type="search"
          aria-label="Filter by name"
          placeholder="Filter by name"
          onInput={(event) => setQuery({ filter: event.currentTarget.value, page: 0 })}
        />
        {children}
      </Title>
      <Await view={useRows(query)}>
        {(list) => (
          <div class="card">
            <Table rows={list.rows} keyOf={keyOf} columns={columns} empty={query.filter === "" ? empty : noMatch} />
            <Pager of={list} onPageChange={(page) => setQuery({ ...query, page })} />
          </div>
        )}
      </Await>
    </>
  );
}
