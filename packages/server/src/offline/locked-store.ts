/** This module opens a store under its lock, so that no node can start on it while a tool works on it. */
import {
  Ballast,
  type CommitLog,
  explainFullDisk,
  lockStore,
  restrictToOwner,
  type StoreLocation,
} from "@ordomq/commitlog";
import { checkStoreFormat } from "../start-broker.js";

/** `open` is given a `disk` that deletes the store's ballast file (its reserved space) when it runs out of space. */
export async function withLockedStore<Options extends StoreLocation, T>(
  options: Options,
  open: (options: Options) => Promise<CommitLog>,
  use: (store: CommitLog) => Promise<T>,
): Promise<T> {
  await checkStoreFormat(options);
  const lock = await lockStore(options);
  try {
    const { disk } = new Ballast({ ...lock.ballast, disk: options.disk, bytes: 0, waitToRetry: failAtOnce });
    const store = await open({ ...options, disk });
    return await restrictToOwner(options)
      .then(() => use(store))
      .finally(() => store.close());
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
