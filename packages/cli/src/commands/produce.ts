/** `ordo produce` sends one message for each input line. After a failure, it reports which lines were not stored. */
import type { Producer } from "@ordomq/client";
import { checkName, messageOf, toOrdoError } from "@ordomq/protocol";
import { CliError, pluralize, printNote, readLines, stopRequested } from "@ordomq/terminal";
import { type LineOptions, toMessage } from "./produce-line.js";
import { type ClientOptions, withClient } from "./with-client.js";

export interface ProduceOptions extends ClientOptions, LineOptions {
  readonly timeout: number;
  /** Prints each stored line's receipt. */
  readonly json?: boolean;
}

/**
 * `refused` and `unknown` hold the numbers of the failed lines, by outcome. Reading stops at the first failure, so both
 * lists are bounded by the number of sends in flight.
 */
interface Report {
  lines: number;
  stored: number;
  readonly refused: number[];
  readonly unknown: number[];
  first: { readonly line: number; readonly problem: string } | null;
}

export async function produce(file: string, options: ProduceOptions): Promise<void> {
  checkName("topic", options.topic);
  const abort = new AbortController();
  const report = await withClient(options, (client) => {
    void stopRequested().then(() => abort.abort());
    return sendLines(client.producer({ deadlineMs: options.timeout * 1000 }), file, options, abort);
  });
  const stored = `${pluralize(report.stored, "message")} stored`;
  if (!abort.signal.aborted) return printNote(`${stored}.`);
  const parts = [
    report.first ? `line ${report.first.line}: ${report.first.problem}` : "interrupted",
    stored,
    report.refused.length > 0 ? `Not stored: ${describeLines(report.refused)}` : [],
    report.unknown.length > 0 ? `Perhaps stored: ${describeLines(report.unknown)}` : [],
    `Nothing after line ${report.lines} was sent`,
  ];
  throw new CliError(`${parts.flat().join(". ")}.`);
}

async function sendLines(
  producer: Producer,
  file: string,
  options: ProduceOptions,
  abort: AbortController,
): Promise<Report> {
  const report: Report = { lines: 0, stored: 0, refused: [], unknown: [], first: null };
  const fail = (line: number, error: unknown): void => {
    report[toOrdoError(error).outcome ?? "refused"].push(line);
    if (line < (report.first?.line ?? Infinity)) report.first = { line, problem: messageOf(error) };
    abort.abort();
  };
  const send = async (line: number, bytes: Buffer): Promise<void> => {
    try {
      const message = toMessage(bytes, options);
      if (message === null) return;
      const receipt = await producer.send(message);
      report.stored++;
      if (options.json) process.stdout.write(`${JSON.stringify({ line, ...receipt })}\n`);
    } catch (error) {
      fail(line, error);
    }
  };
  try {
    for await (const bytes of readLines(file, abort.signal)) {
      void send(++report.lines, bytes);
      await producer.ready();
      // Unread receipts would otherwise pile up in memory. An empty write ends after the earlier ones, or fails with them.
      if (process.stdout.writableNeedDrain) await new Promise((resolve) => process.stdout.write("", resolve));
    }
  } catch (error) {
    if (report.lines === 0) throw error;
    fail(++report.lines, error);
  }
  await producer.close();
  return report;
}

/** Formats line numbers like "lines 3, 7-9". */
function describeLines(lines: readonly number[]): string {
  const ranges: [number, number][] = [];
  for (const line of lines.toSorted((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last?.[1] === line - 1) last[1] = line;
    else ranges.push([line, line]);
  }
  return `${lines.length === 1 ? "line" : "lines"} ${ranges.map(([from, to]) => (from === to ? from : `${from}-${to}`)).join(", ")}`;
}
