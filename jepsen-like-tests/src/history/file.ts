/** Writes and reads a history as JSON Lines: the header, then one event on each line. */
import { closeSync, openSync, writeFileSync } from "node:fs";
import { CliError, readLines } from "@ordomq/terminal";
import { z } from "zod";
import {
  type Event,
  eventSchema,
  type Header,
  headerSchema,
  type History,
  HISTORY_FORMAT,
  HISTORY_VERSION,
} from "./events.js";
import { jsonOf } from "./json.js";

/** The limit exists because the checkers keep a history in memory. */
export const MAX_EVENTS = 6_000_000;
const LINES_PER_WRITE = 1000;

export class HistoryWriter {
  readonly #file: number;
  #lines: string[];

  constructor(path: string, header: Header) {
    this.#file = openSync(path, "w");
    this.#lines = [JSON.stringify(header)];
  }

  add(event: Event): void {
    if (this.#lines.push(JSON.stringify(event)) >= LINES_PER_WRITE) this.flush();
  }

  flush(): void {
    if (this.#lines.length > 0) writeFileSync(this.#file, `${this.#lines.join("\n")}\n`);
    this.#lines = [];
  }

  close(): void {
    this.flush();
    closeSync(this.#file);
  }
}

export async function readHistory(path: string): Promise<History> {
  let header: Header | undefined;
  const events: Event[] = [];
  let number = 0;
  for await (const bytes of readLines(path, new AbortController().signal)) {
    const place = `${path}:${++number}`;
    const line = bytes.toString().trim();
    if (line === "") continue;
    if (header === undefined) header = parseHeader(place, line);
    else if (events.push(parse(place, eventSchema, jsonOf(line))) > MAX_EVENTS) {
      throw new CliError(`${path} has over ${MAX_EVENTS} events, which is more than can be checked`);
    }
  }
  if (header === undefined) throw new CliError(`${path} is empty`);
  return { header, events };
}

function parseHeader(place: string, line: string): Header {
  const value = jsonOf(line);
  const start = z.object({ format: z.literal(HISTORY_FORMAT), version: z.number() }).safeParse(value);
  if (!start.success) throw new CliError(`${place}: this is not the first line of a history that ordo chaos wrote`);
  if (start.data.version > HISTORY_VERSION) {
    const problem = `the history has format version ${start.data.version}, and this OrdoMQ reads up to ${HISTORY_VERSION}`;
    throw new CliError(`${place}: ${problem}`);
  }
  return parse(place, headerSchema, value);
}

function parse<T>(place: string, schema: z.ZodType<T>, value: unknown): T {
  if (value === undefined)
    throw new CliError(`${place}: the line is not JSON; if the run was killed in the middle of it, delete it`);
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw new CliError(`${place}: ${issue?.path.join(".") || "the line"} is wrong: ${issue?.message}`);
}
