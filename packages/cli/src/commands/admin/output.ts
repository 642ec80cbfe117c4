import type { Admin, Placement } from "@ordomq/client";
import { escapeControlChars } from "@ordomq/terminal";
import { getBorderCharacters, table as layOut } from "table";
import type { ClientOptions } from "../with-client.js";
import { nodeAt } from "./node-address.js";

export interface AdminOptions extends ClientOptions {
  readonly json?: boolean;
  /** In seconds. */
  readonly timeout: number;
  /** In seconds. The command is repeated until it is interrupted. */
  readonly interval?: number;
}

export interface PlacementOptions extends AdminOptions {
  readonly clusterName?: string;
  readonly brokerAddr?: string;
}

export type Cell = string | number | boolean | null | undefined;

/** What a command has to show. */
export interface CommandOutput {
  /** For `--json`. */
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
  return layOut(cells, style)
    .trimEnd()
    .split("\n")
    .map((line) => line.trimEnd())
    .join("\n");
}

function oneLine(cell: Cell): string {
  return escapeControlChars(String(cell === "" ? "-" : (cell ?? "-"))).replaceAll("\t", "\\x09");
}

/** In local time, as `resetOffsetByTime` reads it. */
export function formatTime(ms: number | null | undefined): string | null {
  if (ms === null || ms === undefined) return null;
  return new Date(ms - new Date(ms).getTimezoneOffset() * 60_000)
    .toISOString()
    .slice(0, -1)
    .replace("T", "#")
    .replace(".", ":");
}

export function deadlineOf({ timeout }: AdminOptions): { deadlineMs: number } {
  return { deadlineMs: timeout * 1000 };
}

/** mqadmin's `-b` is an address in some commands and a name in others. Here it is either. */
export async function brokerNameOf(admin: Admin, nameOrAddress: string | undefined): Promise<string | undefined> {
  return nameOrAddress?.includes(":") ? (await nodeAt(admin, nameOrAddress)).brokerName : nameOrAddress;
}

export async function placementOf(admin: Admin, options: PlacementOptions): Promise<Placement> {
  const brokerName = await brokerNameOf(admin, options.brokerAddr);
  return {
    cluster: options.clusterName,
    brokerNames: brokerName === undefined ? undefined : [brokerName],
    ...deadlineOf(options),
  };
}
