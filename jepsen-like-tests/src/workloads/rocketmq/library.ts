/** Finds and loads RocketMQ's own Node client, which is not a dependency of OrdoMQ. */
import { createRequire } from "node:module";
import { join } from "node:path";
import { CliError } from "@ordomq/terminal";
import type * as RocketMq from "rocketmq-client-nodejs";

const NAME = "rocketmq-client-nodejs";
/** The release that the RocketMQ front end is tested with. */
const VERSION = "1.0.8";

export type Library = typeof RocketMq;

/** Returns the path of the client's entry point. */
export function findLibrary(): string {
  for (const from of [import.meta.url, join(process.cwd(), "package.json")]) {
    try {
      return createRequire(from).resolve(NAME);
    } catch {
      // The client may still be found in the next location.
    }
  }
  throw new CliError(
    `the workload rocketmq needs ${NAME}, which is neither beside ordomq nor in the working directory; run "npm install ${NAME}@${VERSION}"`,
  );
}

/** The client always logs under the home folder, so this sets the process's home folder to `home`. */
export function loadLibrary(path: string, home: string): Library {
  process.env["HOME"] = home;
  const load: (path: string) => Library = createRequire(import.meta.url);
  return load(path);
}
