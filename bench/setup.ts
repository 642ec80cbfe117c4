/** This module prepares the process for a benchmark run. */
import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";

/** The flags of `npm run bench`. main.ts describes each. */
export interface BenchOptions {
  readonly rounds: number;
  readonly groups: number;
  readonly groupsSeconds: number;
  readonly floods: readonly string[];
  readonly floodSeconds: number;
  readonly topics: number;
  readonly saturationSeconds: number;
}

/** Prints the machine's description, and returns a temporary folder that is removed when the process exits. */
export function beginBenchmark(): string {
  console.log(`Node ${process.version}, ${cpus().length} cores (${cpus()[0]?.model}); 3 replicas on loopback`);
  const directory = mkdtempSync(join(tmpdir(), "ordo-bench-"));
  process.once("exit", () => rmSync(directory, { recursive: true, force: true, maxRetries: 10 }));
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));
  return directory;
}
