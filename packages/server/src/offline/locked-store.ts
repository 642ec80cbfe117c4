/** This module locks a store, so that no node can start on it while a tool works on it. */
import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { Ballast, explainFullDisk, lockStore, type StoreLocation } from "@ordomq/commitlog";
import { CliError } from "@ordomq/terminal";
import { checkStoreFormat } from "../start-broker.js";

/** `use` is given a `disk` that deletes the store's ballast file (its reserved space) when it runs out of space. */
export async function withStoreLock<Options extends StoreLocation, T>(
  options: Options,
  use: (options: Options) => Promise<T>,
): Promise<T> {
  requireDirectories(options);
  await checkStoreFormat(options);
  const lock = await lockStore(options);
  try {
    const { disk } = new Ballast({ ...lock.ballast, disk: options.disk, bytes: 0, waitToRetry: failAtOnce });
    return await use({ ...options, disk });
  } catch (error) {
    throw explainFullDisk(error, options.rootDirectory);
  } finally {
    await lock.release();
  }
}

/** Throws if a file stands where a directory of the store, or one above it, must be. They need not exist yet. */
export function requireDirectories({ rootDirectory, logDirectory }: StoreLocation): void {
  for (let path of [rootDirectory, logDirectory]) {
    while (!existsSync(path) && dirname(path) !== path) path = dirname(path);
    if (!statSync(path).isDirectory())
      throw new CliError(`${path} is a file, but a backup or a store needs a directory there`);
  }
}

/** Unlike a running node, a tool does not wait for disk space. */
function failAtOnce(): Promise<void> {
  return Promise.reject(new Error("no disk space"));
}
