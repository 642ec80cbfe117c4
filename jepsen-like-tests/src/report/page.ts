/** Renders the HTML report of a run. */
import { createHash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { pluralize } from "@ordomq/terminal";
import type { CheckResult, Finding } from "../checkers/check.js";
import { eventsOf, type Header } from "../history/events.js";
import { SCRIPT, STYLE } from "./assets.js";
import { figuresOf } from "./figures.js";
import { seriesOf } from "./series.js";

const MAX_ROWS = 5000;

/** Returns one page that needs no network. A history can come from anyone, so all its text is escaped. */
export async function renderReport(header: Header, result: CheckResult): Promise<string> {
  const { verdict, findings, coverageGaps, faults, history, endMs } = result;
  const [library = "", libraryStyle] = await Promise.all(["uPlot.iife.min.js", "uPlot.min.css"].map(chartAsset));
  const script = `${library}\n${SCRIPT}`;
  const policy = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${createHash("sha256").update(script).digest("base64")}'`;
  const reasons = {
    pass: "no anomaly",
    fail: findings.map(({ kind }) => kind).join(", "),
    inconclusive: coverageGaps.join("; "),
  };
  const leaders = eventsOf(history.events, "leader").toSorted((a, b) => a.term - b.term);
  const run = `${header.runner}, seed ${header.seed}, ${pluralize(header.nodes.length, "node")}, workload ${header.workload}, ${seconds(endMs)}`;
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>${verdict.toUpperCase()}: OrdoMQ under faults</title>
<style>${libraryStyle}${STYLE}</style>
<h1>OrdoMQ under faults</h1>
<p class="hint">${escaped(run)}</p>
<p class="verdict ${verdict}">${verdict.toUpperCase()}: ${escaped(reasons[verdict])}</p>
<table>${figuresOf(result)
    .map(([what, figure]) => `<tr><th>${what}<td>${escaped(figure)}`)
    .join("\n")}</table>
${findings.map(findingSection).join("\n")}
<h2>Send latency, in ms</h2>
<p class="hint">Faults are shaded; point at one to name it. Drag to zoom, and double-click to zoom out.</p>
<p id="pointed"></p>
<div id="latency"></div>
<h2>Messages per second</h2>
<div id="throughput"></div>
<h2>Leaders by term</h2>
<div id="terms"></div>
<details><summary>${pluralize(leaders.length, "leader")}</summary>
${table(
  ["Term", "Leader", "Elected at"],
  leaders.map(({ term, node, t }) => [String(term), node, seconds(t)]),
)}
</details>
<h2>Faults</h2>
${table(
  ["At", "For", "Fault", "Where", "Effects"],
  faults.map(({ fromMs, toMs, kind, detail, effects }) => [
    seconds(fromMs),
    seconds(toMs - fromMs),
    kind,
    detail,
    effects.join(", ") || "none",
  ]),
)}
<script type="application/json" id="series">${JSON.stringify(seriesOf(result)).replaceAll("<", "\\u003c")}</script>
<script>${script}</script>
</html>
`;
}

function findingSection({ kind, count, examples }: Finding): string {
  const cases = examples.map(({ summary, evidence }, i) => {
    const lines = evidence.map((event) => JSON.stringify(event)).join("\n");
    return `<details${i === 0 ? " open" : ""}><summary>${escaped(summary)}</summary><pre>${escaped(lines)}</pre></details>`;
  });
  const rest = count > examples.length ? `<p class="hint">and ${count - examples.length} more</p>` : "";
  return `<h2>${escaped(kind)}: ${pluralize(count, "case")}</h2>\n${cases.join("\n")}${rest}`;
}

function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  const body = rows.slice(0, MAX_ROWS).map((row) => `<tr>${row.map((cell) => `<td>${escaped(cell)}`).join("")}`);
  const rest = rows.length > MAX_ROWS ? `<p class="hint">and ${rows.length - MAX_ROWS} more</p>` : "";
  return `<table><thead><tr>${head.map((cell) => `<th>${cell}`).join("")}<tbody>\n${body.join("\n")}</table>${rest}`;
}

function chartAsset(name: string): Promise<string> {
  return readFile(createRequire(import.meta.url).resolve(`uplot/dist/${name}`), "utf8");
}

function seconds(ms: number): string {
  return `${(ms / 1000).toFixed(1)}\u00A0s`;
}

function escaped(text: string): string {
  return text.replaceAll(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
