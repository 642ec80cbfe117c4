import { mkdtempSync, rmSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";

/** Says what machine this is, and returns a folder that goes when the process ends, as every server does. */
export function beginBenchmark(): string {
  console.log(`Node ${process.version}, ${cpus().length} cores (${cpus()[0]?.model}); 3 replicas on loopback`);
  const directory = mkdtempSync(join(tmpdir(), "ordo-bench-"));
  process.once("exit", () => rmSync(directory, { recursive: true, force: true, maxRetries: 10 }));
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));
  return directory;
}
