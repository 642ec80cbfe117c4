/** This module locks a store, so that no node can start on it while a tool works on it. */
import { Ballast, explainFullDisk, lockStore, type StoreLocation } from "@ordomq/commitlog";
import { checkStoreFormat } from "../start-broker.js";

/** `use` is given a `disk` that deletes the store's ballast file (its reserved space) when it runs out of space. */
export async function withStoreLock<Options extends StoreLocation, T>(
  options: Options,
  use: (options: Options) => Promise<T>,
): Promise<T> {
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

/** Unlike a running node, a tool does not wait for disk space. */
function failAtOnce(): Promise<void> {
  return Promise.reject(new Error("no disk space"));
}
