/** Builds earlier releases of OrdoMQ from the repository's git history, for the tests that run them beside this one. */
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT } from "./processes.js";

const CACHE = join(ROOT, "node_modules", ".cache", "ordomq-releases");
const COMMAND_LIMIT_MS = 300_000;

function run(cwd, command, ...args) {
  const { status, stdout, stderr, error } = spawnSync(command, args, { cwd, timeout: COMMAND_LIMIT_MS });
  if (status !== 0) throw new Error(`${command} ${args.join(" ")} failed: ${error ?? `\n${stdout}${stderr}`}`);
}

function build(commit, directory) {
  if (spawnSync("git", ["cat-file", "-e", `${commit}^{commit}`], { cwd: ROOT }).status !== 0) {
    throw new Error(
      `commit ${commit} is not in the git history of ${ROOT}; in a shallow clone, run "git fetch --unshallow"`,
    );
  }
  // The folder gets its name last, so that an interrupted build is not taken for a finished one.
  const unfinished = `${directory}.unfinished`;
  rmSync(unfinished, { recursive: true, force: true });
  mkdirSync(unfinished, { recursive: true });
  run(ROOT, "git", "archive", "--output", join(unfinished, "source.tar"), commit);
  run(unfinished, "tar", "-xf", "source.tar");
  run(unfinished, "npm", "run", "setup");
  renameSync(unfinished, directory);
}

/**
 * Returns the path of a release's `ordo` command, and its SDK. The first call for a commit builds it, with the
 * libraries that its own lock file names.
 */
export async function loadRelease(commit) {
  const directory = join(CACHE, commit);
  if (!existsSync(directory)) build(commit, directory);
  return {
    ordoPath: join(directory, "dist/cli/src/main.js"),
    sdk: await import(pathToFileURL(join(directory, "dist/client/src/sdk.js")).href),
  };
}
