/** This module defines the output of an admin command, and formats its tables. */
import { formatBytes } from "@ordomq/protocol";
import { escapeControlChars } from "@ordomq/terminal";
import { getBorderCharacters, table as renderTable } from "table";

export type Cell = string | number | boolean | null | undefined;

export interface CommandOutput {
  /** `--json` prints this value in place of `text`. */
  readonly result: unknown;
  readonly text: string;
  /** These go to standard error. */
  readonly notes?: readonly string[];
}

export function table<Row>(rows: readonly Row[], columns: Readonly<Record<string, (row: Row) => Cell>>): string {
  const cells = [Object.keys(columns), ...rows.map((row) => Object.values(columns).map((cell) => oneLine(cell(row))))];
  const style = {
    border: getBorderCharacters("void"),
    columnDefault: { paddingLeft: 0, paddingRight: 2 },
    drawHorizontalLine: (): boolean => false,
  };
  return renderTable(cells, style)
    .trimEnd()
    .split("\n")
    .map((line) => line.trimEnd())
    .join("\n");
}

function oneLine(cell: Cell): string {
  return escapeControlChars(String(cell === "" ? "-" : (cell ?? "-"))).replaceAll("\t", "\\x09");
}

/** Formats a time in the local zone, in the form that `resetOffsetByTime` accepts. */
export function formatTime(ms: number | null | undefined): string | null {
  if (ms === null || ms === undefined) return null;
  return new Date(ms - new Date(ms).getTimezoneOffset() * 60_000)
    .toISOString()
    .slice(0, -1)
    .replace("T", "#")
    .replace(".", ":");
}

/** An estimate begins with a tilde. The text has no space, so that a script can split a row at its spaces. */
export function formatSize(bytes: number, isExact: boolean = true): string {
  return `${isExact ? "" : "~"}${formatBytes(bytes).replace(" ", "")}`;
}
