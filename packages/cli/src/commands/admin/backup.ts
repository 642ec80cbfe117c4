/** This module runs `ordo admin backup`, which copies a running broker group's log and archives to a directory. */
import type { Client } from "@ordomq/client";
import { CliError } from "@ordomq/terminal";
import { brokerNameOf, deadlineOf, type PlacementOptions } from "./options.js";
import { type CommandOutput, table } from "./output.js";

export async function backup(
  { admin }: Client,
  options: PlacementOptions & { directory: string; base?: string; withoutBucketData?: boolean },
): Promise<CommandOutput> {
  if (options.directory === "") throw new CliError("the backup needs a directory");
  if (options.base === "") throw new CliError("--base needs the directory of an earlier backup");
  // The import is dynamic because no other admin command needs the server package.
  const { loadStoreTools } = await import("@ordomq/server");
  const { writeBackup } = await loadStoreTools();
  const source = await admin.backupSource({
    brokerName: await brokerNameOf(admin, options.brokerAddr),
    ...deadlineOf(options),
  });
  const result = await writeBackup(source, options);
  const text = table([result], {
    BROKER: (row) => row.brokerName,
    "LAST ENTRY": (row) => row.lastIndex,
    BYTES: (row) => row.bytes,
    DIRECTORY: (row) => row.directory,
    ARCHIVES: (row) => row.archives,
    "BYTES COPIED": (row) => row.copied.bytes,
    ...(result.bucketBytes > 0 && { "BYTES LEFT IN BUCKET": () => result.bucketBytes }),
  });
  return { result, text };
}
