/**
 * `npm run plant-bugs`. Shows that the checks can fail: plants each bug in a scratch copy, and expects it caught.
 * With `--build-only` it only shows that each still builds. `--seeds` limits the search for each bug.
 */
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import type { Bug } from "./bug.js";
import { BUGS } from "./bugs.js";
const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const SOURCES = ["packages", "jepsen-like-tests", "scripts", "package.json", "tsconfig.json", "tsconfig.build.json"];
const SIMULATOR = "dist/jepsen-like-tests/src/simulator/main.js";
const LIMIT_MS = 900_000;

function node(cwd: string, ...args: string[]): { passed: boolean; output: string } {
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { cwd, encoding: "utf8", timeout: LIMIT_MS });
  return { passed: status === 0, output: stdout + stderr };
}

function build(scratch: string): void {
  const { passed, output } = node(scratch, "scripts/build.js");
  if (!passed) throw new Error(`the scratch copy does not build:\n${output}`);
}

/** Returns the seed and the anomalies that catch the bug, or null. That seed must pass without the bug. */
function search(scratch: string, { workload, archive }: Bug): string | null {
  const only = [...(workload === undefined ? [] : ["--workload", workload]), ...(archive ? ["--archive"] : [])];
  build(scratch);
  const { output } = node(scratch, SIMULATOR, "--bail", "--seeds", values.seeds, ...only);
  const [first] = [...output.matchAll(/^seed (\d+): fail: (.*)$/gm)].toSorted((a, b) => Number(a[1]) - Number(b[1]));
  const [, seed, reasons = ""] = first ?? [];
  if (seed === undefined && output.includes(" 0 failed")) return null;
  if (seed === undefined) throw new Error(`the simulator did not finish:\n${output}`);
  if (!node(ROOT, SIMULATOR, "--from", seed, "--seeds", "1", ...only).output.includes(" 0 failed")) {
    throw new Error(`seed ${seed} fails with no bug planted`);
  }
  return `seed ${seed}: ${reasons
    .split("); ")
    .map((reason) => reason.split(" (", 1)[0])
    .join(", ")}`;
}

/** Plants a bug, and returns a function that removes it. */
function plant(scratch: string, { name, file, right, wrong }: Bug): () => void {
  const path = join(scratch, "packages", file);
  const source = readFileSync(path, "utf8");
  const parts = source.split(right);
  if (parts.length !== 2) throw new Error(`"${name}" no longer fits ${file}`);
  writeFileSync(path, parts.join(wrong));
  return (): void => writeFileSync(path, source);
}

function searchAll(scratch: string, bugs: readonly Bug[]): void {
  let caught = 0;
  for (const bug of bugs) {
    const undo = plant(scratch, bug);
    const how = search(scratch, bug);
    undo();
    if (how !== null) caught++;
    console.log(`${how === null ? "MISSED" : "caught"}  ${bug.name.padEnd(56)}${how ?? ""}`);
  }
  console.log(`${caught} of ${bugs.length} planted bugs were caught.`);
  if (caught < bugs.length) process.exitCode = 1;
}

/** Each build has one bug in every file that has any left, so that a few builds cover them all. */
function buildAll(scratch: string, bugs: readonly Bug[]): void {
  for (let left = bugs; left.length > 0;) {
    const round = [...new Map(left.map((bug) => [bug.file, bug])).values()];
    const undos = round.map((bug) => plant(scratch, bug));
    build(scratch);
    for (const undo of undos) undo();
    left = left.filter((bug) => !round.includes(bug));
  }
  console.log(`All ${bugs.length} planted bugs build.`);
}

const { values, positionals: wanted } = parseArgs({
  options: { "build-only": { type: "boolean" }, seeds: { type: "string", default: "1000" } },
  allowPositionals: true,
});
const bugs = BUGS.filter(({ name }) => wanted.length === 0 || wanted.some((words) => name.includes(words)));
if (bugs.length === 0) throw new Error(`no bug's name contains ${wanted.join(" or ")}`);
const scratch = mkdtempSync(join(tmpdir(), "ordomq-bugs-"));
try {
  for (const name of SOURCES)
    cpSync(join(ROOT, name), join(scratch, name), {
      recursive: true,
      filter: (path) => basename(path) !== "node_modules",
    });
  symlinkSync(join(ROOT, "node_modules"), join(scratch, "node_modules"));
  (values["build-only"] === true ? buildAll : searchAll)(scratch, bugs);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
