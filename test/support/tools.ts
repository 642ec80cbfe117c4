/** Finds the outside programs that some tests need. */
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/**
 * The path of the first of these programs on PATH. Without one the tests are skipped, unless CI_REQUIRE_TOOLS is set.
 */
export function needs(context, ...names) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const path = names.flatMap((name) => folders.map((folder) => join(folder, name))).find((each) => existsSync(each));
  if (path !== undefined) return path;
  if (process.env.CI_REQUIRE_TOOLS === "1") throw new Error(`${names[0]} is not installed`);
  console.log(`    Skipped, since ${names[0]} is not installed:`);
  return context.skip();
}
