import { join, resolve } from "node:path";
import type { Client } from "@ordomq/client";
import { systemRandomness } from "@ordomq/runtime";
import { CliError } from "@ordomq/terminal";
import { brokerNameOf, type CommandOutput, deadlineOf, type PlacementOptions, table } from "./output.js";

const BACKUP_SEGMENT_BYTES = 256 * 1024 * 1024;

export async function backup(
  { admin }: Client,
  options: PlacementOptions & { directory: string },
): Promise<CommandOutput> {
  if (options.directory === "") throw new CliError("the backup needs a directory");
  // No other admin command needs the servers' code.
  const [{ copyLog }, { nodeDisk }, { withStore }] = await Promise.all([
    import("@ordomq/broker"),
    import("@ordomq/commitlog"),
    import("../store-recover.js"),
  ]);
  const { brokerName, pages } = await admin.readLog({
    brokerName: await brokerNameOf(admin, options.brokerAddr),
    ...deadlineOf(options),
  });
  const rootDirectory = resolve(options.directory);
  const place = {
    disk: nodeDisk,
    rootDirectory,
    logDirectory: join(rootDirectory, "commitlog"),
    segmentBytes: BACKUP_SEGMENT_BYTES,
  };
  const result = await withStore(
    { ...place, groupName: brokerName, newStoreId: systemRandomness.id(), repairable: false },
    (store) => copyLog(store, pages),
    ({ lastIndex, logBytes }) => Promise.resolve({ brokerName, directory: rootDirectory, lastIndex, bytes: logBytes }),
  );
  const text = table([result], {
    BROKER: (row) => row.brokerName,
    "LAST ENTRY": (row) => row.lastIndex,
    BYTES: (row) => row.bytes,
    DIRECTORY: (row) => row.directory,
  });
  return { result, text };
}
