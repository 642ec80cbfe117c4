/** The paths of a store's files, apart from its segments. */
import { join } from "node:path";
import type { Disk } from "./disk.js";

/** Where a store is. The two directories may be the same. */
export interface StoreLocation {
  readonly disk: Disk;
  readonly rootDirectory: string;
  readonly logDirectory: string;
}

export function pathOf({ rootDirectory }: StoreLocation, file: "identity" | "vote" | "checkpoint" | "backup"): string {
  // The prefix avoids a clash with RocketMQ's file "checkpoint", which has the same default directory.
  return join(rootDirectory, `ordo.${file}`);
}

/** The snapshot is kept beside the segments, which are of no use without it. */
export function snapshotPath({ logDirectory }: StoreLocation): string {
  return join(logDirectory, "ordo.start");
}

/** The identity is kept twice, so that the log's owner is known even when the root directory is lost. */
export function identityPaths(location: StoreLocation): [string, string] {
  return [pathOf(location, "identity"), join(location.logDirectory, "ordo.owner")];
}

export function ballastPath(directory: string): string {
  return join(directory, "ordo.reserve");
}
